{{- if .Values.rebalance.enabled -}}
{{- if or (ne .Values.mode "decide") (eq .Values.usage.source "requests") -}}
{{- fail "rebalance needs mode decide, so that Plimsoll places the replacements, and a source of usage." -}}
{{- end -}}
{{- if .Values.rebalance.schedule -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "plimsoll.rebalance.metadata" . | nindent 2 }}
spec:
  schedule: {{ .Values.rebalance.schedule | quote }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 600
  jobTemplate:
    spec:
      # A run that stopped because a replacement pod did not start must not be followed by more evictions.
      backoffLimit: 0
      activeDeadlineSeconds: 7200
      template:
        {{- include "plimsoll.rebalance.pod" . | nindent 8 }}
{{- else -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "plimsoll.rebalance.metadata" . | nindent 2 }}
spec:
  # Scheduling does not depend on the rebalancer, so it needs no standby.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "plimsoll.rebalance.selectorLabels" . | nindent 6 }}
  template:
    {{- include "plimsoll.rebalance.pod" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "plimsoll.rebalance.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ set (include "plimsoll.rebalance.labels" . | fromJson) "plimsoll/job" "plimsoll-rebalance" | toJson }}
spec:
  selector:
    {{- include "plimsoll.rebalance.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8889, targetPort: metrics}
{{- end }}
{{- end }}
