{{/* Flags that `serve` and `rebalance` share, so that a replacement pod goes to the node that was planned. */}}
{{- define "plimsoll.commonArgs" -}}
{{- $prometheus := .Values.usage.prometheus -}}
- --strategy={{ .Values.strategy }}
{{- with .Values.poolLabel }}
- --pool-label={{ . }}
{{- end }}
- --ceiling={{ .Values.ceiling }}%
- --resources={{ join "," .Values.levelledResources }}
{{- $autoscaler := .Values.clusterAutoscaler | default dict }}
{{- if eq (toString $autoscaler.skipNodesWithLocalStorage) "false" }}
- --skip-nodes-with-local-storage=false
{{- end }}
{{- if eq (toString $autoscaler.skipNodesWithSystemPods) "false" }}
- --skip-nodes-with-system-pods=false
{{- end }}
- --usage={{ .Values.usage.source }}
{{- with $prometheus.url }}
- {{ include "plimsoll.arg" (print "--prometheus-url=" .) }}
{{- end }}
{{- if $prometheus.tokenSecret }}
- --prometheus-token-file=/etc/prometheus-token/token
{{- end }}
{{- if $prometheus.caSecret }}
- --prometheus-ca-file=/etc/prometheus-ca/ca.crt
{{- end }}
{{- range $name, $value := $prometheus.headers }}
- {{ include "plimsoll.arg" (printf "--prometheus-header=%s: %s" $name $value) }}
{{- end }}
{{- with $prometheus.selector }}
- {{ include "plimsoll.arg" (print "--prometheus-selector=" .) }}
{{- end }}
{{- range $name, $query := $prometheus.queries }}
- {{ include "plimsoll.arg" (printf "--prometheus-%s-query=%s" $name $query) }}
{{- end }}
{{- end -}}

{{- define "plimsoll.mounts" -}}
{{- $prometheus := .Values.usage.prometheus -}}
- {name: tmp, mountPath: /tmp}
{{- if $prometheus.tokenSecret }}
- {name: prometheus-token, mountPath: /etc/prometheus-token, readOnly: true}
{{- end }}
{{- if $prometheus.caSecret }}
- {name: prometheus-ca, mountPath: /etc/prometheus-ca, readOnly: true}
{{- end }}
{{- end -}}

{{- define "plimsoll.volumes" -}}
{{- $prometheus := .Values.usage.prometheus -}}
- name: tmp
  emptyDir: {medium: Memory, sizeLimit: 8Mi}
{{- /* Optional, because a missing Secret would keep kube-scheduler from starting too. */}}
{{- with $prometheus.tokenSecret }}
- name: prometheus-token
  secret: {secretName: {{ quote . }}, optional: true}
{{- end }}
{{- with $prometheus.caSecret }}
- name: prometheus-ca
  secret: {secretName: {{ quote . }}, optional: true}
{{- end }}
{{- end -}}

{{- define "plimsoll.readsMetricsApi" -}}
{{- $usage := .Values.usage -}}
{{- if or (eq $usage.source "metrics-server") (and (eq $usage.source "auto") (not $usage.prometheus.url)) }}true{{ end -}}
{{- end -}}
