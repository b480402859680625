{{- if .Values.prometheusRule.enabled -}}
{{- $ours := printf "job=\"plimsoll\",namespace=%q,service=%q" .Release.Namespace (include "plimsoll.fullname" .) -}}
{{- $rebalance := printf "job=\"plimsoll-rebalance\",namespace=%q,service=%q" .Release.Namespace (include "plimsoll.rebalance.name" .) -}}
{{- $rules := .Files.Get "files/alerts.yaml" | replace "job=\"plimsoll\"" $ours | replace "job=\"plimsoll-rebalance\"" $rebalance | fromYaml -}}
{{- range (first $rules.groups).rules -}}
{{- $_ := set .annotations "runbook_url" (replace "docs/alerts.md" $.Values.prometheusRule.runbookUrl .annotations.runbook_url) -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "plimsoll.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) .Values.prometheusRule.labels (include "plimsoll.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
