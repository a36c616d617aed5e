slowNode: node1
jobs: 200
cpu: 1
image: busybox
