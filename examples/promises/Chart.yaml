# 420 jobs that are all promised a start: 20 urgent ones, each pinned to a host, and 400 others.
#
#   helm template examples/promises | kubectl apply -f -
#   kubectl get hpcjobs -o wide
apiVersion: v2
name: promises
version: 0.1.0
