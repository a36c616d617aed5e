# A pool of nodes that only Berth uses, and a queue for it. Mark the nodes with:
#   kubectl label node NAME pool=hpc
#   kubectl taint node NAME pool=hpc:NoSchedule
apiVersion: berth.dev/v1alpha1
kind: NodeClass
metadata:
  name: hpc
spec:
  nodeSelector:
    matchLabels: {pool: hpc}
  tolerations:
    - {key: pool, value: hpc, effect: NoSchedule}
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata:
  name: hpc
spec:
  nodeClasses: [hpc]
  defaults: {walltime: 1h}
  perJob: {maxWalltime: 2d}
