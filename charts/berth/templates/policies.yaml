# The operator trusts a job's spec.user only if this policy and its binding, by these names, are
# older than the job.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-user
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [berth.dev], apiVersions: ["*"], resources: [hpcjobs], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: in-another-name
      expression: >-
        has(object.spec.user) && object.spec.user != request.userInfo.username
        && !(request.userInfo.username in {{ toJson .Values.users.delegates }})
  variables:
    # What an administrator needs, and nothing that changes what runs.
    - name: open
      expression: "['suspend', 'cancel', 'priority', 'queue', 'walltime']"
  validations:
    - expression: request.operation != 'CREATE'
      reason: Forbidden
      messageExpression: "'spec.user must be your own name, which is ' + request.userInfo.username"
    - expression: >-
        request.operation == 'CREATE'
        || (dyn(oldObject.spec).all(field, field in variables.open || field in dyn(object.spec))
        && dyn(object.spec).all(field, field in variables.open
        || (field in dyn(oldObject.spec) && dyn(object.spec)[field] == dyn(oldObject.spec)[field])))
      reason: Forbidden
      message: In another user's job, you may change only suspend, cancel, priority, queue and walltime
---
# A pod's ticket says who pays for it, so only the operator may write one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-ticket
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: berth.dev/job-uid, operator: Exists}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: not-the-operator
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:berth'
  variables:
    - name: tickets
      expression: >-
        [oldObject, object].map(pod, pod == null ? '' : pod.metadata.?annotations[?'berth.dev/ticket'].orValue(''))
    - name: isSameAttempt
      expression: >-
        ['job-uid', 'attempt', 'array-index'].all(name,
        object.metadata.?labels[?'berth.dev/' + name] == oldObject.metadata.?labels[?'berth.dev/' + name])
        && object.metadata.?ownerReferences.orValue([]).all(owner,
        owner.kind != 'HpcJob' || owner.uid == object.metadata.labels['berth.dev/job-uid'])
        && (!('berth.dev/outcome' in object.metadata.?finalizers.orValue([]))
        || 'berth.dev/outcome' in oldObject.metadata.?finalizers.orValue([]))
  validations:
    - expression: >-
        (variables.tickets[0] == variables.tickets[1] && (variables.tickets[0] == '' || variables.isSameAttempt))
        || authorizer.group('berth.dev').resource('hpcjobs').subresource('status').check('patch').allowed()
      reason: Forbidden
      message: Only Berth may write a pod's berth.dev/ticket, or change which attempt that pod belongs to
{{- range list "berth-user" "berth-ticket" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ . }}
  labels: {{- include "berth.labels" $ | nindent 4 }}
spec:
  policyName: {{ . }}
  validationActions: [Deny]
{{- end }}
