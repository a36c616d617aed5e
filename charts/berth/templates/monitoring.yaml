apiVersion: v1
kind: Service
metadata:
  name: berth-metrics
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: operator
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- $labels := merge (include "berth.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: berth
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: metrics
  endpoints:
    - {port: http, path: /metrics}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: berth
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.grafanaDashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: berth-grafana
  namespace: {{ .Release.Namespace }}
  # Grafana's sidecar loads the ConfigMaps that have this label.
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data:
  berth.json: {{ .Files.Get "files/grafana.json" | toJson }}
{{- end }}
