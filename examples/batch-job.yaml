# A plain Job whose three pods start together. The annotations are optional.
apiVersion: batch/v1
kind: Job
metadata:
  name: render
  annotations:
    berth.dev/queue: default
    berth.dev/walltime: 30m
spec:
  parallelism: 3
  completions: 3
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: render
          # The lab's image. On your own cluster, any image with a shell will do.
          image: lab.local/busybox:1
          command: [echo, rendered]
          resources:
            requests: {cpu: 100m}
