# A class of nodes that Cluster Autoscaler adds on demand, and a gang that needs three of them.
apiVersion: berth.dev/v1alpha1
kind: NodeClass
metadata:
  name: cloud
spec:
  nodeSelector:
    matchLabels: {example.com/pool: cloud}
  tolerations:
    - {key: example.com/cloud, operator: Exists}
  autoscaling: {}
---
apiVersion: berth.dev/v1alpha1
kind: HpcJob
metadata:
  name: burst
spec:
  image: busybox
  command: [sleep, "60"]
  tasks: 10
  tasksPerNode: 4
  resources: {memory: 1Gi}
  walltime: 1h
  placement:
    nodeClasses: [cloud]
