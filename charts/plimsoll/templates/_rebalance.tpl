{{- define "plimsoll.rebalance.name" -}}
{{ include "plimsoll.fullname" . }}-rebalance
{{- end -}}

{{- define "plimsoll.rebalance.selectorLabels" -}}
{{ include "plimsoll.releaseLabels" . }}
app.kubernetes.io/component: rebalance
{{- end -}}

{{- define "plimsoll.rebalance.labels" -}}
{{- merge (include "plimsoll.rebalance.selectorLabels" . | fromYaml) (include "plimsoll.labels" . | fromYaml) | toJson -}}
{{- end -}}

{{- define "plimsoll.rebalance.metadata" -}}
name: {{ include "plimsoll.rebalance.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{ include "plimsoll.rebalance.labels" . }}
{{- end -}}

{{/* Empty unless the rebalancer runs as a Deployment. */}}
{{- define "plimsoll.rebalance.watches" -}}
{{- if and .Values.rebalance.enabled (not .Values.rebalance.schedule) }}true{{ end -}}
{{- end -}}

{{/* Takes a list of the root context and a pool's name. A pool's name may be long, or have characters that an object's name may not. */}}
{{- define "plimsoll.floor.name" -}}
{{- $word := regexReplaceAll "[^a-z0-9]+" (lower (last .)) "-" | trunc 10 | trimAll "-" -}}
{{ include "plimsoll.fullname" (first .) }}-floor-{{ $word }}-{{ last . | sha256sum | trunc 5 }}
{{- end -}}

{{- define "plimsoll.rebalance.pod" -}}
{{- $watches := not .Values.rebalance.schedule -}}
metadata:
  labels: {{ merge (include "plimsoll.rebalance.labels" . | fromJson) .Values.podLabels (include "plimsoll.noSidecarLabels" . | fromYaml) | toJson }}
  annotations: {{ merge (dict) (ternary .Values.podAnnotations (dict) $watches) (include "plimsoll.noSidecarAnnotations" . | fromYaml) | toJson }}
spec:
  serviceAccountName: {{ include "plimsoll.rebalance.name" . }}
  restartPolicy: {{ ternary "Always" "Never" $watches }}
  enableServiceLinks: false
  securityContext: {{ toJson .Values.podSecurityContext }}
  nodeSelector: {{ merge (dict) .Values.nodeSelector (dict "kubernetes.io/os" "linux") | toJson }}
  {{- pick .Values "imagePullSecrets" "tolerations" | toYaml | nindent 2 }}
  containers:
    - name: rebalance
      image: {{ include "plimsoll.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args:
        - rebalance
        - --apply
        - --scheduler-name={{ .Values.schedulerName }}
        - --scheduler-lease={{ .Release.Namespace }}/{{ include "plimsoll.fullname" . }}
        - --max-moves={{ .Values.rebalance.maxMoves | default (ternary 10 2 $watches) }}
        - --log-format={{ .Values.logFormat }}
        {{- if $watches }}
        - --watch
        - --hot-for={{ .Values.rebalance.hotForMinutes | default 10 }}m
        {{- with .Values.rebalance.spareForMinutes }}
        - --spare-for={{ . }}m
        {{- end }}
        - --metrics-listen=:8889
        {{- range .Values.rebalance.floors }}
        - {{ include "plimsoll.arg" (printf "--floor=%s=%s/%s:%d" .pool $.Release.Namespace (include "plimsoll.floor.name" (list $ .pool)) (int .maximum)) }}
        {{- end }}
        {{- if .Values.rebalance.floors }}
        {{- $target := .Values.rebalance.floorTarget | default 74 }}
        {{- if gt (float64 $target) (float64 .Values.ceiling) }}{{ fail "rebalance.floorTarget must not be over the ceiling." }}{{ end }}
        - --floor-target={{ $target }}%
        {{- end }}
        {{- else }}
        - --window={{ .Values.rebalance.windowMinutes }}m
        {{- end }}
        {{- include "plimsoll.commonArgs" . | nindent 8 }}
        {{- range .Values.rebalance.extraArgs }}
        - {{ toJson . }}
        {{- end }}
      env: {{ toJson .Values.extraEnv }}
      {{- if $watches }}
      ports:
        - {name: metrics, containerPort: 8889}
      startupProbe:
        httpGet: {path: /healthz, port: metrics}
        periodSeconds: 2
        timeoutSeconds: 3
        failureThreshold: 60
      livenessProbe:
        httpGet: {path: /healthz, port: metrics}
        timeoutSeconds: 5
      readinessProbe:
        httpGet: {path: /readyz, port: metrics}
        timeoutSeconds: 5
      {{- end }}
      resources: {{ toJson .Values.rebalance.resources }}
      securityContext:
        {{- include "plimsoll.containerSecurityContext" . | nindent 8 }}
      volumeMounts:
        {{- include "plimsoll.mounts" . | nindent 8 }}
  volumes:
    {{- include "plimsoll.volumes" . | nindent 4 }}
{{- end -}}
