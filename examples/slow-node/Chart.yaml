# A sweep of like jobs that take ten times as long on one node. After three of them there, the rest
# keep off it. Name a node in values.yaml, and make each job fill a node to see it soonest.
#
#   helm template examples/slow-node | kubectl apply -f -
#   kubectl get events --field-selector reason=SlowNode
apiVersion: v2
name: slow-node
version: 0.1.0
