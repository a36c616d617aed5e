{{- range $n := until (int .Values.jobs) }}
---
apiVersion: berth.dev/v1alpha1
kind: HpcJob
metadata: {name: preprocess-{{ $n }}}
spec:
  resources: {cpu: {{ $.Values.cpu }}}
  walltime: 45s
  # A job that dies at its walltime on the slow node runs again on another.
  requeueOn: {slowNode: true}
  image: {{ $.Values.image }}
  env: [{name: PART, value: "{{ $n }}"}]
  script: if [ "$BERTH_NODE" = {{ squote $.Values.slowNode }} ]; then sleep 50; else sleep 5; fi
{{- end }}
