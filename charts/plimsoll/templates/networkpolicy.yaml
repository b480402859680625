{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "plimsoll.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "plimsoll.releaseLabels" . | nindent 6 }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [scheduler, rebalance]}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: metrics, protocol: TCP}
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
        # For `helm test`.
        - podSelector:
            matchLabels:
              {{- include "plimsoll.releaseLabels" $ | nindent 14 }}
      {{- end }}
{{- end }}
