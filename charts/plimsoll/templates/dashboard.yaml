{{- if .Values.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "plimsoll.fullname" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) .Values.dashboard.labels (include "plimsoll.labels" . | fromYaml) | toYaml | nindent 4 }}
  annotations:
    {{- toYaml .Values.dashboard.annotations | nindent 4 }}
data:
  plimsoll.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
