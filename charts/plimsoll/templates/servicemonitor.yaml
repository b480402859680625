{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "plimsoll.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) .Values.serviceMonitor.labels (include "plimsoll.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  # Sets the job label to "plimsoll", as the alerts expect, whatever the release is called.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "plimsoll.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- if include "plimsoll.rebalance.watches" . }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "plimsoll.rebalance.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict) .Values.serviceMonitor.labels (include "plimsoll.rebalance.labels" . | fromJson) | toJson }}
spec:
  jobLabel: plimsoll/job
  selector:
    matchLabels:
      {{- include "plimsoll.rebalance.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
{{- end }}
