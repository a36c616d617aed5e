# A job runs once for each name. To run it again, give it a new one. Set no ttlAfterFinished:
# a job that has expired would be created again, and would run again.
apiVersion: berth.dev/v1alpha1
kind: HpcJob
metadata: {name: report-1, namespace: default}
spec:
  queue: nightly
  after: [{job: model-1}]
  script: echo "the model has run"
---
apiVersion: berth.dev/v1alpha1
kind: HpcJob
metadata: {name: model-1, namespace: default}
spec:
  queue: nightly
  tasks: 2
  resources: {cpu: 500m, memory: 256Mi}
  script: echo "part $BERTH_INDEX"
