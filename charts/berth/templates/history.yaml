# The operator keeps the run times of deleted jobs here.
apiVersion: v1
kind: ConfigMap
metadata:
  name: berth-history
  namespace: {{ .Release.Namespace }}
  labels: {{- include "berth.labels" . | nindent 4 }}
