apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "plimsoll.metadata" . | nindent 2 }}
data:
  scheduler.yaml: |
    {{- include "plimsoll.schedulerConfiguration" . | nindent 4 }}
