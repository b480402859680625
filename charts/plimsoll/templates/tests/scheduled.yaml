{{- /* To run at all, this pod must be placed by the release's scheduler. It then calls the service. */ -}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "plimsoll.fullname" . }}-test
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "plimsoll.releaseLabels" . | nindent 4 }}
    app.kubernetes.io/component: test
    {{- include "plimsoll.noSidecarLabels" . | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    {{- include "plimsoll.noSidecarAnnotations" . | nindent 4 }}
spec:
  schedulerName: {{ .Values.schedulerName | quote }}
  restartPolicy: Never
  automountServiceAccountToken: false
  securityContext:
    {{- toYaml .Values.podSecurityContext | nindent 4 }}
  nodeSelector:
    {{- merge (dict) .Values.nodeSelector (dict "kubernetes.io/os" "linux") | toYaml | nindent 4 }}
  {{- pick .Values "imagePullSecrets" "tolerations" | toYaml | nindent 2 }}
  containers:
    - name: test
      image: {{ include "plimsoll.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command:
        - python
        - -c
        - |
          import sys, urllib.request
          urllib.request.urlopen(sys.argv[1] + "/readyz", timeout=10)
          metrics = urllib.request.urlopen(sys.argv[1] + "/metrics", timeout=10).read()
          sys.exit(0 if b"plimsoll_stepping_aside 0.0" in metrics else "Plimsoll is falling back to the default scheduler")
      args: ["http://{{ include "plimsoll.fullname" . }}.{{ .Release.Namespace }}.svc:8889"]
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 64Mi}
      securityContext:
        {{- include "plimsoll.containerSecurityContext" . | nindent 8 }}
