{{- if .Values.priorityClass.create -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "plimsoll.priorityClassName" . | quote }}
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
value: 1000000000
description: High priority for the Plimsoll scheduler, since other pods depend on it to be scheduled.
{{- end }}
