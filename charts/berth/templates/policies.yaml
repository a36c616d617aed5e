{{- $operator := printf "'system:serviceaccount:%s:berth'" .Release.Namespace }}
{{- /* Whoever may write a job's status can do anything to it already. */}}
{{- $isTrusted := "authorizer.group('berth.dev').resource('hpcjobs').subresource('status').check('patch').allowed()" }}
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
# A pod's ticket says who pays for it, and its finalizer keeps it until they have. So only the
# operator may write either, or change what was priced.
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
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/resize], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: not-the-operator
      expression: request.userInfo.username != {{ $operator }}
  variables:
    - name: tickets
      expression: >-
        [oldObject, object].map(pod, pod == null ? '' : pod.metadata.?annotations[?'berth.dev/ticket'].orValue(''))
    - name: isSameAttempt
      expression: >-
        request.?subResource.orValue('') == ''
        && ['job-uid', 'attempt', 'array-index', 'index'].all(name,
        object.metadata.?labels[?'berth.dev/' + name] == oldObject.metadata.?labels[?'berth.dev/' + name])
        && ('berth.dev/outcome' in object.metadata.?finalizers.orValue([]))
        == ('berth.dev/outcome' in oldObject.metadata.?finalizers.orValue([]))
  validations:
    - expression: >-
        (variables.tickets[0] == variables.tickets[1] && (variables.tickets[0] == '' || variables.isSameAttempt))
        || {{ $isTrusted }}
      reason: Forbidden
      message: Only Berth may write a pod's berth.dev/ticket, or change that pod's attempt, size or finalizer
---
# RBAC cannot limit a create or a delete by the form of a name.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-keys
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, DELETE]}
  variables:
    - name: isKeys
      expression: >-
        (object == null ? oldObject : object).metadata.name.matches('-[0-9]+-keys-[0-9a-f]{16}$')
  validations:
    - expression: >-
        !variables.isKeys || request.operation == 'DELETE'
        || {{ $isTrusted }}
      reason: Forbidden
      message: Only Berth may create a Secret that is named as a job's keys are
    - expression: variables.isKeys || request.userInfo.username != {{ $operator }}
      reason: Forbidden
      message: Berth may create and delete no Secret but a job's keys
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-expiry
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [berth.dev], apiVersions: ["*"], resources: [hpcjobs], operations: [DELETE]}
  matchConditions:
    - name: the-operator
      expression: request.userInfo.username == {{ $operator }}
  validations:
    - expression: has(oldObject.spec.ttlAfterFinished) && oldObject.?status.?finishedAt.hasValue()
      reason: Forbidden
      message: Berth may delete only a finished job with a ttlAfterFinished
{{- range list "berth-user" "berth-ticket" "berth-keys" "berth-expiry" }}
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
