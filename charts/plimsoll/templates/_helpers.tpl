{{/* Short enough that a pod's name, which identifies the lease's holder, is never truncated. */}}
{{- define "plimsoll.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-plimsoll" .Release.Name) (contains "plimsoll" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 40 | trimSuffix "-" -}}
{{- end -}}

{{- define "plimsoll.releaseLabels" -}}
app.kubernetes.io/name: plimsoll
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* These never change, because a Deployment's selector cannot. */}}
{{- define "plimsoll.selectorLabels" -}}
{{ include "plimsoll.releaseLabels" . }}
app.kubernetes.io/component: scheduler
{{- end -}}

{{- define "plimsoll.labels" -}}
{{ include "plimsoll.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* The metadata of a namespaced object. */}}
{{- define "plimsoll.metadata" -}}
name: {{ include "plimsoll.fullname" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "plimsoll.labels" . | nindent 2 }}
{{- end -}}

{{- define "plimsoll.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "plimsoll.fullname" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end -}}

{{- define "plimsoll.image" -}}
{{- $repository := required "Set image.repository: docs/install.md says how to build and push the image." .Values.image.repository -}}
{{- printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) -}}
{{- end -}}

{{/* A managed cluster reports v1.32.4-eks-abc, or only v1.34, and neither is the tag of an image. */}}
{{- define "plimsoll.clusterVersion" -}}
{{- $cluster := semver (regexFind "[0-9]+\\.[0-9]+(\\.[0-9]+)?" .Capabilities.KubeVersion.Version) -}}
{{- printf "v%d.%d.%d" $cluster.Major $cluster.Minor $cluster.Patch -}}
{{- end -}}

{{- define "plimsoll.schedulerTag" -}}
{{- .Values.scheduler.image.tag | default (include "plimsoll.clusterVersion" .) -}}
{{- end -}}

{{/* Empty if the tag names no version. */}}
{{- define "plimsoll.schedulerVersion" -}}
{{- regexFind "^v?1\\.[0-9]+(\\.[0-9]+)?" (include "plimsoll.schedulerTag" .) -}}
{{- end -}}

{{/*
Only /readyz waits until kube-scheduler has read the cluster, and it came in 1.31.
An image of unknown version may be one minor version older than the cluster.
*/}}
{{- define "plimsoll.schedulerReadinessPath" -}}
{{- $version := include "plimsoll.schedulerVersion" . -}}
{{- $minor := sub (semver (include "plimsoll.clusterVersion" .)).Minor 1 -}}
{{- if $version }}{{ $minor = (semver $version).Minor }}{{ end -}}
{{- ternary "/readyz" "/healthz" (ge (int $minor) 31) -}}
{{- end -}}

{{- define "plimsoll.priorityClassName" -}}
{{- .Values.priorityClass.name | default (ternary (include "plimsoll.fullname" .) "" .Values.priorityClass.create) -}}
{{- end -}}

{{- define "plimsoll.containerSecurityContext" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end -}}

{{/* A mesh's proxy would intercept calls to the API server, and could keep the scheduler from starting. */}}
{{- define "plimsoll.noSidecarLabels" -}}
sidecar.istio.io/inject: "false"
istio.io/dataplane-mode: none
kuma.io/sidecar-injection: disabled
{{- end -}}

{{- define "plimsoll.noSidecarAnnotations" -}}
linkerd.io/inject: disabled
consul.hashicorp.com/connect-inject: "false"
{{- end -}}

{{/* Kubernetes expands $(NAME) in arguments, and reads $$ as one $. */}}
{{- define "plimsoll.arg" -}}
{{- . | replace "$" "$$" | toJson -}}
{{- end -}}

{{- define "plimsoll.schedulerConfiguration" -}}
{{- if eq .Values.schedulerName "default-scheduler" -}}
{{- fail "schedulerName must not be default-scheduler: the two would compete for every pod." -}}
{{- end -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceNamespace: {{ .Release.Namespace | quote }}
  resourceName: {{ include "plimsoll.fullname" . }}
profiles:
  - schedulerName: {{ .Values.schedulerName | quote }}
extenders:
  {{- if .Values.pinCpu.enabled }}
  - urlPrefix: http://127.0.0.1:8888/cores
    filterVerb: filter
    bindVerb: bind
    managedResources:
      - {name: plimsoll/pin-cpu, ignoredByScheduler: true}
    nodeCacheCapable: true
    ignorable: false
    httpTimeout: 1s
  {{- end }}
  - urlPrefix: http://127.0.0.1:8888
    filterVerb: select
    prioritizeVerb: prioritize
    weight: 1
    nodeCacheCapable: true
    ignorable: true
    httpTimeout: 1s
{{- end -}}
