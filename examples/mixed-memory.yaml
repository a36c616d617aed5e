# One queue over nodes of 256 GiB to 1.5 TiB. Label each node with its kind:
#   kubectl label node NAME memory=standard    # or large, or huge
#
# Berth needs none of these classes to send each job to the least scarce nodes that suit it. They
# are here to limit spills, and to show use and stranded cores in `kubectl get nodeclasses`.
apiVersion: berth.dev/v1alpha1
kind: NodeClass
metadata: {name: standard}
spec:
  nodeSelector:
    matchLabels: {memory: standard}
---
apiVersion: berth.dev/v1alpha1
kind: NodeClass
metadata: {name: large}
spec:
  nodeSelector:
    matchLabels: {memory: large}
  spill: {maxShare: 25%, maxWalltime: 4h}
---
apiVersion: berth.dev/v1alpha1
kind: NodeClass
metadata: {name: huge}
spec:
  nodeSelector:
    matchLabels: {memory: huge}
  spill: {maxShare: 0%}
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata: {name: mixed}
spec:
  nodeClasses: [standard, large, huge]
  defaults: {walltime: 12h}
---
apiVersion: berth.dev/v1alpha1
kind: HpcJob
metadata: {name: align}
spec:
  queue: mixed
  tasks: 8
  resources: {memory: 4Gi}
  placement: {maxNodes: 2}
  image: busybox
  command: [sleep, "60"]
---
apiVersion: berth.dev/v1alpha1
kind: HpcJob
metadata: {name: assemble}
spec:
  queue: mixed
  tasks: 8
  resources: {memory: 16Gi}
  placement: {maxNodes: 2}
  image: busybox
  command: [sleep, "60"]
