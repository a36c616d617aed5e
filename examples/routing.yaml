# One queue that feeds two pools, each with a queue for small jobs and one for large ones. A job
# runs in whichever pool has room first. Mark the nodes with:
#   kubectl label node NAME pool=a
#   kubectl label node NAME pool=b
apiVersion: berth.dev/v1alpha1
kind: NodeClass
metadata:
  name: pool-a
spec:
  nodeSelector:
    matchLabels: {pool: a}
---
apiVersion: berth.dev/v1alpha1
kind: NodeClass
metadata:
  name: pool-b
spec:
  nodeSelector:
    matchLabels: {pool: b}
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata:
  name: batch
spec:
  routeTo: [small-a, large-a, small-b, large-b]
  defaults: {walltime: 12h}
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata:
  name: small-a
spec:
  nodeClasses: [pool-a]
  perJob:
    min: {cpu: 1}
    max: {cpu: 80}
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata:
  name: large-a
spec:
  nodeClasses: [pool-a]
  perJob:
    min: {cpu: 81}
  perUser: {runningJobs: 5}
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata:
  name: small-b
spec:
  nodeClasses: [pool-b]
  perJob:
    min: {cpu: 1}
    max: {cpu: 80}
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata:
  name: large-b
spec:
  nodeClasses: [pool-b]
  perJob:
    min: {cpu: 81}
  perUser: {runningJobs: 5}
---
apiVersion: berth.dev/v1alpha1
kind: License
metadata:
  name: solver
spec:
  count: 12
---
apiVersion: berth.dev/v1alpha1
kind: HpcJob
metadata:
  name: wing
spec:
  queue: batch
  tasks: 4
  licenses: {solver: 4}
  image: busybox
  script: echo "task $BERTH_INDEX on $BERTH_NODE"
