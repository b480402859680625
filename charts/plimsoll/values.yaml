image:
  # Required. docs/install.md says how to build and push the image.
  repository: ""
  # The chart's appVersion by default.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Pods opt in with this spec.schedulerName.
schedulerName: plimsoll

# decide chooses each pod's node. advise only scores nodes for kube-scheduler. observe changes no placement.
mode: decide
# level spreads load evenly, shrink also leaves unneeded nodes to empty, pack fills nodes by requests, and none leaves
# pods to kube-scheduler. Under Cluster Autoscaler, shrink needs rebalance.enabled.
# A pool's node label plimsoll/strategy overrides this, and a pod's annotation overrides both.
strategy: level
# The node label whose value names a node's pool. By default it is plimsoll/pool, or else the cloud provider's node pool label.
poolLabel: ""
# A node is hot above this percentage of utilization. Nodes that a new pod would make hot are ranked lower.
ceiling: 85
# The resources whose utilization is evened out across nodes.
levelledResources: [cpu, memory]
# Set one to false if Cluster Autoscaler runs with the flag of that name set to false.
clusterAutoscaler:
  skipNodesWithLocalStorage: true
  skipNodesWithSystemPods: true
# text or json.
logFormat: text
# Export up to five series per node, which the dashboard's per-node panels need.
nodeMetrics: true

usage:
  # auto, requests, metrics-server or prometheus. auto takes Prometheus if it has a URL, then metrics-server if the
  # cluster has it, and otherwise goes by requests.
  source: auto
  prometheus:
    # Prometheus, or another store with its query API.
    url: ""
    # Secrets in the release's namespace, with the keys token and ca.crt.
    tokenSecret: ""
    caSecret: ""
    # Sent with each query, such as X-Scope-OrgID: team-a. They show in the pod's spec, so put a token in tokenSecret.
    headers: {}
    # Label matchers that pick this cluster out of a store that holds several, such as cluster="prod".
    selector: ""
    # PromQL that replaces a built-in query, by name: node-cpu, node-memory, node-time, node-pressure, pod-cpu, pod-memory, pod-time.
    queries: {}

# Pin cores for pods that request plimsoll/pin-cpu. Those pods wait while Plimsoll is down.
pinCpu:
  enabled: false
  # How many of a node's cores may be shared at once. null means no limit.
  maxSharedCores: null

# More flags and environment variables for `plimsoll serve`.
extraArgs: []
extraEnv: []
# For Plimsoll's container. The request suits up to 1,500 nodes, and the limit any cluster. See docs/install.md#sizing.
resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 768Mi}

# The kube-scheduler container that runs beside Plimsoll.
scheduler:
  image:
    repository: registry.k8s.io/kube-scheduler
    # The cluster's own version by default, without a provider's suffix: v1.32.4-eks-abc gives v1.32.4.
    tag: ""
    pullPolicy: IfNotPresent
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}

# One replica is active, and the others stand by.
replicaCount: 2
priorityClass:
  # The chart's own class has the priority 1,000,000,000. With create: false, name an existing class, or none.
  create: true
  name: ""
# Created only if replicaCount is above 1.
podDisruptionBudget:
  enabled: true
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
# On OpenShift, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
fullnameOverride: ""

# Send the new pods of each namespace labelled plimsoll/scheduler=<schedulerName> to this scheduler.
# Needs MutatingAdmissionPolicy; deploy/kyverno.yaml does the same without it.
namespaceOptIn:
  enabled: false

# Evict a few pods from nodes that stay over the ceiling, and empty nodes that stay spare (unneeded).
# The rebalancer has its own ServiceAccount.
rebalance:
  enabled: false
  # With a schedule, such as "17 * * * *", a CronJob runs in place of the Deployment. It also evens out nodes under the ceiling.
  schedule: ""
  # The most pods to move off hot nodes in an hour, 10 by default. With a schedule, the most to move in a run, 2 by default.
  maxMoves: null
  # Without a schedule, a node must be over the ceiling for this long before its pods are evicted.
  hotForMinutes: 10
  # Without a schedule, a node must be spare for this long before it is emptied. null means hotForMinutes.
  spareForMinutes: null
  # With a schedule, usage is averaged over this long. With less than 5 minutes, noise alone causes evictions.
  windowMinutes: 5
  # A floor makes a pool's autoscaler keep enough nodes for the pool's usage, so it costs money. docs/pools.md has recipes.
  #   - pool: general    # as `plimsoll top` names it
  #     selector: {karpenter.sh/nodepool: general, node.kubernetes.io/instance-type: m7i.2xlarge}    # nodes of one size
  #     maximum: 40      # the most nodes that you agree to pay for
  #     tolerations: []  # for a pool with taints
  floors: []
  # A floor keeps enough nodes to hold its pool's utilization at this percentage.
  floorTarget: 74
  floorImage: registry.k8s.io/pause:3.10
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 1Gi}

# kube-prometheus-stack finds the ServiceMonitor and PrometheusRule by a label: set labels.release to the name of its release.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # Where your copy of docs/alerts.md can be read.
  runbookUrl: docs/alerts.md

# A ConfigMap with the Grafana dashboard. Grafana's sidecar finds it by these labels.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

# Deny ingress to every port except the metrics port.
networkPolicy:
  enabled: false
  # NetworkPolicy peers that may scrape. With none, anyone may.
  metricsFrom: []
