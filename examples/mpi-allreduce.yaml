# Six Open MPI ranks on three nodes, as a non-root user, from an image that has no ssh.
# `cargo demo` runs this. Read its output with:
#   kubectl logs -l berth.dev/job=allreduce,berth.dev/index=0 --tail=-1
apiVersion: berth.dev/v1alpha1
kind: HpcJob
metadata:
  name: allreduce
spec:
  launch: MPI
  tasks: 6
  tasksPerNode: 2
  resources: {cpu: 1, memory: 128Mi}
  walltime: 5m
  image: lab.local/openmpi:4
  workingDir: /opt/solver
  command: [mpirun, ./allreduce]
  # What the `restricted` Pod Security level asks of any pod.
  template:
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: main
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
