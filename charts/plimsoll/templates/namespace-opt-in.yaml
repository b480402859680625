{{- if .Values.namespaceOptIn.enabled -}}
{{- $apiVersion := "" -}}
{{- range list "v1alpha1" "v1beta1" "v1" -}}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) -}}
{{- $apiVersion = printf "admissionregistration.k8s.io/%s" . -}}
{{- end -}}
{{- end -}}
{{- if not $apiVersion -}}
{{- fail "namespaceOptIn needs MutatingAdmissionPolicy, which this cluster does not serve (it does from 1.36). Use deploy/kyverno.yaml, or set schedulerName on the pods." -}}
{{- end -}}
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ include "plimsoll.fullname" . }}
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchLabels:
        plimsoll/scheduler: {{ .Values.schedulerName | quote }}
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
        expression: "[JSONPatch{op: 'add', path: '/spec/schedulerName', value: '{{ .Values.schedulerName }}'}]"
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ include "plimsoll.fullname" . }}
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  policyName: {{ include "plimsoll.fullname" . }}
{{- end }}
