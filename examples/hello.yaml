# Four tasks that each run a script. Read their output with:
#   kubectl logs -l berth.dev/job=hello --tail=-1
apiVersion: berth.dev/v1alpha1
kind: HpcJob
metadata:
  name: hello
spec:
  tasks: 4
  resources: {cpu: 500m, memory: 64Mi}
  walltime: 10m
  # The lab's image. On your own cluster, any image with a shell will do.
  image: lab.local/busybox:1
  script: |
    echo "task $BERTH_INDEX of $BERTH_TASKS on $BERTH_NODE"
  # What the `restricted` Pod Security level asks of any pod.
  template:
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: main
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
