{{- /* Declared so that `helm uninstall` removes the Lease. If a tool such as Argo CD skips it, kube-scheduler creates it. */ -}}
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "plimsoll.metadata" . | nindent 2 }}
