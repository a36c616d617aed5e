# Whoever may create pods in a namespace, through the built-in roles, may create HpcJobs there.
{{- range $name, $role := dict
  "berth-view" (dict "into" (list "view") "verbs" (list "get" "list" "watch"))
  "berth-edit" (dict "into" (list "edit" "admin") "verbs" (list "create" "update" "patch" "delete" "deletecollection"))
}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "berth.labels" $ | nindent 4 }}
    {{- range $role.into }}
    rbac.authorization.k8s.io/aggregate-to-{{ . }}: "true"
    {{- end }}
rules:
  - apiGroups: [berth.dev]
    resources: [hpcjobs]
    verbs: {{ toJson $role.verbs }}
{{- end }}
