# "components" exists only in RBAC rules. The verbs are the standard ones, so the garbage
# collector, which may update and delete every resource, needs no exception.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeconfig-teams
  labels:
    app.kubernetes.io/part-of: nodeconfig
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [config.nodeconfig.dev]
      apiVersions: ["*"]
      resources: [clusterconfigs]
      operations: [CREATE, UPDATE, DELETE]
  variables:
  # The CRD refuses a change of the component. In a deletion of a collection the request
  # has no name, and the policy runs once for each object.
  - name: config
    expression: "request.operation == 'CREATE' ? object : oldObject"
  - name: verb
    expression: request.operation.lowerAscii()
  validations:
  - expression: >-
      authorizer.group('config.nodeconfig.dev').resource('components')
      .name(variables.config.spec.component).check(variables.verb).allowed()
    reason: Forbidden
    messageExpression: >-
      request.userInfo.username + ' may not ' + variables.verb + ' ' + variables.config.metadata.name +
      ', a config of the component ' + variables.config.spec.component + '; that needs the verb ' + variables.verb +
      ' on components.config.nodeconfig.dev with the resourceName ' + variables.config.spec.component
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeconfig-teams
  labels:
    app.kubernetes.io/part-of: nodeconfig
spec:
  policyName: nodeconfig-teams
  validationActions: [Deny]
