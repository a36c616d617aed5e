# A mesh, then a sweep of four cases, each of which is plotted as soon as it is solved.
apiVersion: berth.dev/v1alpha1
kind: HpcJob
metadata:
  name: mesh
spec:
  image: busybox
  script: echo meshing
---
apiVersion: berth.dev/v1alpha1
kind: HpcJob
metadata:
  name: solve
spec:
  array: {indices: 1-4, parallelism: 2}
  after:
    - {job: mesh, outcome: Succeeded}
  retries: 1
  image: busybox
  script: echo "solving case $BERTH_ARRAY_INDEX"
---
apiVersion: berth.dev/v1alpha1
kind: HpcJob
metadata:
  name: plot
spec:
  array: {indices: 1-4}
  after:
    - {job: solve, eachIndex: true}
  image: busybox
  script: echo "plotting case $BERTH_ARRAY_INDEX"
