{{- if .Values.networkPolicy.enabled }}
# The metrics and the extender ask for no credentials. A node's own probes are always let in.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: berth
  namespace: {{ .Release.Namespace }}
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: operator
  policyTypes: [Ingress]
  {{- with .Values.networkPolicy.operatorPeers }}
  ingress:
    - from: {{ toJson . }}
      ports: [{port: http}]
  {{- end }}
{{- range .Values.networkPolicy.jobNamespaces }}
---
# On any port, as MPI picks its own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: berth-jobs
  namespace: {{ . | quote }}
  labels: {{- include "berth.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchExpressions: [{key: berth.dev/job, operator: Exists}]
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {}}]
{{- end }}
{{- else if or .Values.networkPolicy.operatorPeers .Values.networkPolicy.jobNamespaces }}
{{- fail "networkPolicy.operatorPeers and networkPolicy.jobNamespaces need networkPolicy.enabled" }}
{{- end }}
