apiVersion: berth.dev/v1alpha1
kind: Queue
metadata: {name: nightly}
spec:
  defaults: {image: busybox, walltime: 1h}
