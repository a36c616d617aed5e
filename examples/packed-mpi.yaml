# A 512-core MPI job that waits for the fewest nodes, in one rack. Berth chooses the tasks on each.
# Tell it where the nodes stand:
#   kubectl label node NAME example.com/block=b1 example.com/rack=r1
apiVersion: berth.dev/v1alpha1
kind: NodeClass
metadata: {name: fabric}
spec:
  nodeSelector:
    matchExpressions: [{key: example.com/rack, operator: Exists}]
  topology:
    - {name: block, label: example.com/block}
    - {name: rack, label: example.com/rack}
---
apiVersion: berth.dev/v1alpha1
kind: HpcJob
metadata: {name: packed}
spec:
  launch: MPI
  tasks: 512
  walltime: 2h
  placement:
    compact: true
    topology: {within: rack, relaxAfter: 6h}
  image: registry.example/solver:7 # any image with MPI
  command: [mpirun, hostname]
