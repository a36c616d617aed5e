image:
  # Your registry's copy of Berth's image. MPI and script jobs pull it too, for the agent.
  repository: berth
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# Pull secrets for the operator's own pods, such as [{name: registry}].
imagePullSecrets: []

# One replica leads, and the others stand by.
replicas: 1

# On the first start of an install with no Queue, create one named "default".
createDefaultQueue: true

jobs:
  # How long a placed gang may take to start, image pulls included, before it gives up its nodes.
  startTimeout: 15m
  # How long a node may be not ready before the jobs that run on it are requeued.
  nodeTimeout: 5m
  # How often the cluster may end a job's attempt (lost node, eviction, failed start) before the
  # job fails.
  maxDisruptions: 10

fairShare:
  # How long it takes for usage to count half.
  halfLife: 7d

users:
  # Who may submit and edit jobs in others' names, such as a portal:
  # [system:serviceaccount:portal:portal].
  delegates: []

extender:
  # Advise kube-scheduler, through the Service berth-extender.
  enabled: false
  # A fixed address for that Service, as kube-scheduler often cannot use the cluster's DNS.
  clusterIP: ""

networkPolicy:
  # Let nothing reach the operator's port but operatorPeers.
  enabled: false
  # As in a NetworkPolicy's `from`: your Prometheus and, with the extender, kube-scheduler's hosts.
  operatorPeers: []
  # Namespaces whose job pods only their own namespace may reach.
  jobNamespaces: []

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  grafanaDashboard: false
  # Labels for those three, such as the one that your Prometheus selects by: {release: prometheus}.
  labels: {}

log:
  # A level, or tracing directives such as "info,berth_controller=debug".
  level: info
  # json or text.
  format: json

# Memory grows with the cluster's pods, and a limit that is too low would stop all scheduling.
resources:
  requests:
    cpu: 100m
    memory: 128Mi

priorityClassName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
