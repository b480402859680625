# Written by `make generate`.
# Replace example.com/plimsoll with your image, and v1.34.3 with your version.
apiVersion: v1
kind: Namespace
metadata:
  name: plimsoll
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "plimsoll"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
value: 1000000000
description: High priority for the Plimsoll scheduler, since other pods depend on it to be scheduled.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: plimsoll
  namespace: "plimsoll"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
      app.kubernetes.io/instance: "plimsoll"
      app.kubernetes.io/component: scheduler
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll
  namespace: "plimsoll"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: plimsoll
  namespace: "plimsoll"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
data:
  scheduler.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      leaderElect: true
      resourceNamespace: "plimsoll"
      resourceName: plimsoll
    profiles:
      - schedulerName: "plimsoll"
    extenders:
      - urlPrefix: http://127.0.0.1:8888
        filterVerb: select
        prioritizeVerb: prioritize
        weight: 1
        nodeCacheCapable: true
        ignorable: true
        httpTimeout: 1s
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-metrics
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-kube-scheduler
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects:
  - kind: ServiceAccount
    name: plimsoll
    namespace: "plimsoll"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-metrics
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "plimsoll-metrics"}
subjects:
  - kind: ServiceAccount
    name: plimsoll
    namespace: "plimsoll"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-volume-scheduler
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects:
  - kind: ServiceAccount
    name: plimsoll
    namespace: "plimsoll"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll
  namespace: "plimsoll"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [plimsoll]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: plimsoll-authentication-reader
  namespace: kube-system
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - kind: ServiceAccount
    name: plimsoll
    namespace: "plimsoll"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: plimsoll
  namespace: "plimsoll"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: plimsoll}
subjects:
  - kind: ServiceAccount
    name: plimsoll
    namespace: "plimsoll"
---
apiVersion: v1
kind: Service
metadata:
  name: plimsoll
  namespace: "plimsoll"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: scheduler
  ports:
    - {name: metrics, port: 8889, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: plimsoll
  namespace: "plimsoll"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
      app.kubernetes.io/instance: "plimsoll"
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/component: scheduler
        app.kubernetes.io/instance: plimsoll
        app.kubernetes.io/name: plimsoll
        app.kubernetes.io/version: 0.1.0
        istio.io/dataplane-mode: none
        kuma.io/sidecar-injection: disabled
        sidecar.istio.io/inject: "false"
      annotations:
        checksum/config: "8d8d50a490d5f2c364621424a45cab06f5cd70bf5c9d2ba01467c3b18fe69215"
        kubectl.kubernetes.io/default-container: plimsoll
        consul.hashicorp.com/connect-inject: "false"
        linkerd.io/inject: disabled
    spec:
      serviceAccountName: plimsoll
      enableServiceLinks: false
      priorityClassName: "plimsoll"
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      affinity: {}
      imagePullSecrets: []
      tolerations: []
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: plimsoll
              app.kubernetes.io/instance: "plimsoll"
              app.kubernetes.io/component: scheduler
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: plimsoll
              app.kubernetes.io/instance: "plimsoll"
              app.kubernetes.io/component: scheduler
      containers:
        - name: kube-scheduler
          image: "registry.k8s.io/kube-scheduler:v1.34.3"
          imagePullPolicy: IfNotPresent
          command: [kube-scheduler]
          args:
            - --config=/etc/plimsoll/scheduler.yaml
          ports:
            - {name: scheduler, containerPort: 10259}
          livenessProbe:
            httpGet: {path: /healthz, port: scheduler, scheme: HTTPS}
            initialDelaySeconds: 15
            timeoutSeconds: 5
            terminationGracePeriodSeconds: 2
          readinessProbe:
            httpGet: {path: /readyz, port: scheduler, scheme: HTTPS}
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/plimsoll, readOnly: true}
        - name: plimsoll
          image: "example.com/plimsoll:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --listen=127.0.0.1:8888
            - --metrics-listen=:8889
            - --mode=decide
            - --strategy=level
            - --ceiling=85%
            - --resources=cpu,memory
            - --usage=auto
            - --log-format=text
            - --scheduler-name=plimsoll
            - --scheduler-lease=plimsoll/plimsoll
            - --scheduler-version=v1.34.3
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
            limits:
              memory: 768Mi
            requests:
              cpu: 250m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: plimsoll}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: plimsoll
  namespace: "plimsoll"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
