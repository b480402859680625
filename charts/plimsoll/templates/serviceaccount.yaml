apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "plimsoll.metadata" . | nindent 2 }}
