apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth
  namespace: {{ .Release.Namespace }}
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        {{- include "berth.labels" . | nindent 8 }}
        app.kubernetes.io/component: operator
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: berth
      {{- include "berth.pod" . | nindent 6 }}
      # A standby on the leader's node would die with it.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: berth
              app.kubernetes.io/component: operator
      containers:
        - name: operator
          {{- include "berth.container" . | nindent 10 }}
          args:
            - operator
            - --listen=$(POD_IP):8080
            - --namespace={{ .Release.Namespace }}
            - --agent-image={{ include "berth.image" . }}
            - --create-default-queue={{ .Values.createDefaultQueue }}
            - --start-timeout={{ .Values.jobs.startTimeout }}
            - --node-timeout={{ .Values.jobs.nodeTimeout }}
            - --max-disruptions={{ .Values.jobs.maxDisruptions }}
            - --half-life={{ .Values.fairShare.halfLife }}
            {{- if .Values.extender.enabled }}
            - --extender
            - --pod=$(POD_NAME)
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
