{{- if .Values.rebalance.enabled -}}
{{- $name := include "plimsoll.rebalance.name" . -}}
{{- $lease := printf "%s-rebalance" .Values.schedulerName -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "plimsoll.rebalance.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{ include "plimsoll.rebalance.labels" . }}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list{{ if not .Values.rebalance.schedule }}, watch{{ end }}]}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  # To tell which nodes an autoscaler would keep.
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list{{ if not .Values.rebalance.schedule }}, watch{{ end }}]}
  # To tell where a pod with a volume can run.
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list]}
  # To tell whether an evicted pod will be replaced.
  - {apiGroups: [apps], resources: [replicasets, deployments, statefulsets], verbs: [list]}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
  {{- if include "plimsoll.readsMetricsApi" . }}
  - {apiGroups: [metrics.k8s.io], resources: [nodes, pods], verbs: [list]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{ include "plimsoll.rebalance.labels" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "plimsoll.rebalance.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "plimsoll.fullname" . | quote }}], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ quote $lease }}], verbs: [get, patch]}
  # Argo CD skips Leases, and RBAC cannot limit a create to one name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  {{- range .Values.rebalance.floors }}
  - {apiGroups: [apps], resources: [deployments/scale], resourceNames: [{{ include "plimsoll.floor.name" (list $ .pool) }}], verbs: [patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "plimsoll.rebalance.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
{{- /* Declared so that `helm uninstall` removes the Lease. */}}
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: {{ quote $lease }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "plimsoll.rebalance.labels" . }}
{{- end }}
