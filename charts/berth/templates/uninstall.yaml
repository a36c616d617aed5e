# With the operator gone, nothing would take Berth's finalizer off its pods, and they could never
# be deleted. This hook does, after the rest of the release is removed.
{{- define "berth.uninstallMetadata" -}}
name: berth-uninstall
labels: {{- include "berth.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "berth.uninstallMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "berth.uninstallMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [berth]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "berth.uninstallMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-uninstall}
subjects:
  - {kind: ServiceAccount, name: berth-uninstall, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "berth.uninstallMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  template:
    spec:
      serviceAccountName: berth-uninstall
      restartPolicy: OnFailure
      {{- include "berth.pod" . | nindent 6 }}
      containers:
        - name: clean-up
          {{- include "berth.container" . | nindent 10 }}
          args: [clean-up]
