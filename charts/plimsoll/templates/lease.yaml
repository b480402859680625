{{- /* kube-scheduler would make this itself, but then `helm uninstall` would leave it behind. */ -}}
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "plimsoll.metadata" . | nindent 2 }}
