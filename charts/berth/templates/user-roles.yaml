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
---
# Users need to see which queues there are, and a namespace's roles cannot grant that.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-discovery
  labels: {{- include "berth.labels" . | nindent 4 }}
rules:
  - apiGroups: [berth.dev]
    resources: [queues, nodeclasses, reservations, licenses]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-discovery
  labels: {{- include "berth.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-discovery}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
