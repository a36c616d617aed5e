# A queue, and two jobs that use it. They may be applied in any order, and any number of times.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [jobs.yaml, queue.yaml]
