{{- define "berth.viewerRules" }}
  - apiGroups: [berth.dev]
    resources: [hpcjobs]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods, pods/log]
    verbs: [get, list, watch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list, watch]
{{- end }}
{{- define "berth.submitterRules" }}
{{- include "berth.viewerRules" . }}
  - apiGroups: [berth.dev]
    resources: [hpcjobs]
    verbs: [create, update, patch, delete, deletecollection]
  # For `berth exec` and interactive jobs.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-viewer
  labels:
    {{- include "berth.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules: {{- include "berth.viewerRules" . }}
---
# Whoever may create pods in a namespace, through the built-in roles, may create HpcJobs there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-submitter
  labels:
    {{- include "berth.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules: {{- include "berth.submitterRules" . }}
---
# It writes no status, so it can neither forge a charge nor erase one but with its whole Account.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-administrator
  labels: {{- include "berth.labels" . | nindent 4 }}
rules:
  {{- include "berth.submitterRules" . }}
  - apiGroups: [berth.dev]
    resources: [queues, nodeclasses, reservations, accounts, licenses]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  # To cordon a node, and for `berth nodes clear`.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  # For `berth doctor`.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [berth]
    verbs: [get, list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [list]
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
