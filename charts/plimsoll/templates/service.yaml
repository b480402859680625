apiVersion: v1
kind: Service
metadata:
  {{- include "plimsoll.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "plimsoll.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8889, targetPort: metrics}
