{{- if .Values.extender.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: berth-extender
  namespace: {{ .Release.Namespace }}
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  {{- with .Values.extender.clusterIP }}
  clusterIP: {{ . | quote }}
  {{- end }}
  # Only the leader has a plan.
  selector:
    app.kubernetes.io/name: berth
    berth.dev/leader: "true"
  ports:
    - {name: extender, port: 80, targetPort: http}
{{- end }}
