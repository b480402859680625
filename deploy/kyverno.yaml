# Namespace opt-in for a cluster without MutatingAdmissionPolicy, with Kyverno 1.17 or newer.
#   kubectl label namespace NAMESPACE plimsoll/scheduler=plimsoll
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata:
  name: plimsoll
spec:
  failurePolicy: Ignore
  # Only pods are rewritten. A schedulerName left in a Deployment would leave its pods Pending once Plimsoll is gone.
  autogen:
    podControllers:
      controllers: []
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchLabels:
        plimsoll/scheduler: plimsoll
  matchConditions:
    - name: names-no-other-scheduler
      expression: object.spec.?schedulerName.orValue('default-scheduler') == 'default-scheduler'
    - name: needs-a-node
      expression: object.spec.?nodeName.orValue('') == ''
    - name: not-of-a-daemon-set
      expression: "!object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet')"
    - name: not-in-kube-system
      expression: request.namespace != 'kube-system'
    - name: not-plimsoll-itself
      expression: object.metadata.?labels[?'app.kubernetes.io/name'].orValue('') != 'plimsoll'
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: "[JSONPatch{op: 'add', path: '/spec/schedulerName', value: 'plimsoll'}]"
