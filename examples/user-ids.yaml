# In a namespace with the label example.com/uid, every pod runs as that user, and only in the groups
# of the annotation example.com/gids, such as "1000,2001". Enforce the `restricted` level there too.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: user-ids}
spec:
  matchConstraints:
    namespaceSelector:
      matchExpressions: [{key: example.com/uid, operator: Exists}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/ephemeralcontainers], operations: [UPDATE]}
  variables:
    - name: uid
      expression: int(namespaceObject.metadata.labels['example.com/uid'])
    - name: gids
      expression: namespaceObject.metadata.annotations['example.com/gids'].split(',').map(it, int(it.trim()))
    - name: containers
      expression: >-
        dyn(object.spec.containers) + dyn(object.spec.?initContainers.orValue([]))
        + dyn(object.spec.?ephemeralContainers.orValue([]))
  validations:
    - expression: >-
        object.spec.?securityContext.?runAsUser.orValue(-1) == variables.uid
        && variables.containers.all(it, it.?securityContext.?runAsUser.orValue(variables.uid) == variables.uid)
      reason: Forbidden
      messageExpression: "'set securityContext.runAsUser to ' + string(variables.uid)"
    - expression: >-
        object.spec.?securityContext.?runAsGroup.orValue(-1) in variables.gids
        && object.spec.?securityContext.?fsGroup.orValue(variables.gids[0]) in variables.gids
        && object.spec.?securityContext.?supplementalGroups.orValue([]).all(it, it in variables.gids)
        && variables.containers.all(it, it.?securityContext.?runAsGroup.orValue(variables.gids[0]) in variables.gids)
      reason: Forbidden
      messageExpression: >-
        'set securityContext.runAsGroup, and use no group but ' + namespaceObject.metadata.annotations['example.com/gids']
    # Otherwise the image's own /etc/group can add any group.
    - expression: object.spec.?securityContext.?supplementalGroupsPolicy.orValue('') == 'Strict'
      reason: Forbidden
      message: set securityContext.supplementalGroupsPolicy to Strict
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: user-ids}
spec:
  policyName: user-ids
  validationActions: [Deny]
