{{- $prometheus := .Values.usage.prometheus }}
{{- if and (not $prometheus.url) (or (eq .Values.usage.source "prometheus") $prometheus.tokenSecret $prometheus.caSecret $prometheus.headers $prometheus.selector $prometheus.queries) }}
{{- fail "Reading usage from Prometheus needs usage.prometheus.url." }}
{{- end }}
{{- $schedulerTag := include "plimsoll.schedulerTag" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "plimsoll.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "plimsoll.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $noSidecar := include "plimsoll.noSidecarLabels" . | fromYaml }}
        {{- merge (include "plimsoll.labels" . | fromYaml) .Values.podLabels $noSidecar | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ include "plimsoll.schedulerConfiguration" . | sha256sum | quote }}
        kubectl.kubernetes.io/default-container: plimsoll
        {{- merge (dict) .Values.podAnnotations (include "plimsoll.noSidecarAnnotations" . | fromYaml) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "plimsoll.fullname" . }}
      enableServiceLinks: false
      {{- with include "plimsoll.priorityClassName" . }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      nodeSelector:
        {{- merge (dict) .Values.nodeSelector (dict "kubernetes.io/os" "linux") | toYaml | nindent 8 }}
      {{- with pick .Values "imagePullSecrets" "tolerations" "affinity" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "plimsoll.selectorLabels" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: kube-scheduler
          image: {{ printf "%s:%s" .Values.scheduler.image.repository $schedulerTag | quote }}
          imagePullPolicy: {{ .Values.scheduler.image.pullPolicy }}
          command: [kube-scheduler]
          args:
            - --config=/etc/plimsoll/scheduler.yaml
            {{- range .Values.scheduler.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: scheduler, containerPort: 10259}
          livenessProbe:
            httpGet: {path: /healthz, port: scheduler, scheme: HTTPS}
            initialDelaySeconds: 15
            timeoutSeconds: 5
            terminationGracePeriodSeconds: 2
          readinessProbe:
            httpGet: {path: {{ include "plimsoll.schedulerReadinessPath" . }}, port: scheduler, scheme: HTTPS}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.scheduler.resources | nindent 12 }}
          securityContext:
            {{- include "plimsoll.containerSecurityContext" . | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/plimsoll, readOnly: true}
        - name: plimsoll
          image: {{ include "plimsoll.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen=127.0.0.1:8888
            - --metrics-listen=:8889
            - --mode={{ .Values.mode }}
            {{- include "plimsoll.commonArgs" . | nindent 12 }}
            - --log-format={{ .Values.logFormat }}
            {{- if eq (toString .Values.nodeMetrics) "false" }}
            - --no-node-metrics
            {{- end }}
            - --scheduler-name={{ .Values.schedulerName }}
            - --scheduler-lease={{ .Release.Namespace }}/{{ include "plimsoll.fullname" . }}
            {{- with include "plimsoll.schedulerVersion" . }}
            - --scheduler-version={{ . }}
            {{- end }}
            {{- if not (kindIs "invalid" .Values.pinCpu.maxSharedCores) }}
            - --max-shared-cores={{ .Values.pinCpu.maxSharedCores }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8889}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 3
            failureThreshold: 60
            terminationGracePeriodSeconds: 2
          # Restart quickly: a hung Plimsoll delays each pod by two timeouts, while a stopped one delays none.
          # A frozen process cannot act on SIGTERM, so it gets the kubelet's shortest grace period.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
            terminationGracePeriodSeconds: 2
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "plimsoll.containerSecurityContext" . | nindent 12 }}
          volumeMounts:
            {{- include "plimsoll.mounts" . | nindent 12 }}
      volumes:
        - name: config
          configMap: {name: {{ include "plimsoll.fullname" . }}}
        {{- include "plimsoll.volumes" . | nindent 8 }}
