# A Prometheus rule file, usable as it is. The chart narrows each selector to its own release.
groups:
  - name: plimsoll
    rules:
      - alert: PlimsollDown
        # The first two lines always match. They supply labels to route by, from the past day's targets if there were any.
        expr: >-
          (group by (job, namespace, service) (last_over_time(up{job="plimsoll"}[1d]))
          or absent_over_time(up{job="plimsoll"}[1d]))
          unless on () plimsoll_active{job="plimsoll"} == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No Plimsoll replica is both reachable and active. The active replica is the one whose kube-scheduler holds the lease.
          runbook_url: docs/alerts.md#plimsolldown

      - alert: PlimsollPodsNotAttempted
        # A standby cannot tell that a pod is being bound, so every replica has to agree.
        expr: min without (instance, pod) (plimsoll_unattempted_pod_age_seconds{job="plimsoll"}) > 300
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A pod that names this scheduler has waited over 5 minutes for a first attempt.
          runbook_url: docs/alerts.md#plimsollpodsnotattempted

      - alert: PlimsollSteppingAside
        expr: plimsoll_stepping_aside{job="plimsoll"} == 1 and plimsoll_active{job="plimsoll"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Plimsoll's view of the cluster is not current, so it falls back to the default scheduler for every pod.
          runbook_url: docs/alerts.md#plimsollsteppingaside

      - alert: PlimsollUsageStale
        expr: >-
          plimsoll_usage_coverage_ratio{job="plimsoll",kind="nodes"} < 0.9
          and ignoring (kind, source) plimsoll_usage_source{job="plimsoll",source!="requests"}
          and ignoring (kind) plimsoll_active{job="plimsoll"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of the nodes have no fresh sample of their usage.
          runbook_url: docs/alerts.md#plimsollusagestale

      - alert: PlimsollPodUsageMissing
        # If node samples are missing too, then either no source is configured or PlimsollUsageStale fires.
        expr: >-
          plimsoll_usage_coverage_ratio{job="plimsoll",kind="pods"} < 0.8
          and ignoring (kind) plimsoll_usage_coverage_ratio{job="plimsoll",kind="nodes"} >= 0.9
          and ignoring (kind) plimsoll_active{job="plimsoll"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The nodes are measured, but more than a fifth of the running pods have no fresh sample of their usage.
          runbook_url: docs/alerts.md#plimsollpodusagemissing

      - alert: PlimsollNodeInTrouble
        expr: >-
          max without (instance, pod) (plimsoll_node_in_trouble{job="plimsoll"} == 1
          and ignoring (node, reason) plimsoll_active{job="plimsoll"} == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Pods are stuck on this node although their workloads run on others, or its kubelet keeps rejecting them.
          runbook_url: docs/alerts.md#plimsollnodeintrouble

      - alert: PlimsollNodeStaysHot
        # Without a source of usage the figures are requests, and high requests do not mean high load.
        expr: >-
          max without (instance, pod) (plimsoll_pool_nodes_over_ceiling{job="plimsoll"} > 0
          and plimsoll_pool_headroom_ratio{job="plimsoll"} > 0.1
          and ignoring (pool, source) plimsoll_usage_source{job="plimsoll",source="requests"} == 0
          and ignoring (pool) plimsoll_active{job="plimsoll"} == 1)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A node has been over the ceiling for 30 minutes, though its pool has room.
          runbook_url: docs/alerts.md#plimsollnodestayshot

      - alert: PlimsollPoolNeedsNodes
        expr: >-
          max without (instance, pod)
          (plimsoll_pool_nodes_needed{job="plimsoll"} - plimsoll_pool_nodes{job="plimsoll"} > 0
          and ignoring (pool, source) plimsoll_usage_source{job="plimsoll",source="requests"} == 0
          and ignoring (pool) plimsoll_active{job="plimsoll"} == 1)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A pool uses more than its nodes can hold under the ceiling, however its pods are placed.
          runbook_url: docs/alerts.md#plimsollpoolneedsnodes

      - alert: PlimsollWorkloadOverRequest
        # The series has a gap while new pods warm up or the lease changes hands, which must not restart the 4 hours.
        # The metric itself leaves out a workload whose pods are under 100m or 128Mi over their requests.
        expr: >-
          max_over_time((max without (instance, pod) (plimsoll_workload_usage_request_ratio{job="plimsoll"}
          and ignoring (workload, resource) plimsoll_active{job="plimsoll"} == 1))[30m:1m]) > 1.25
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: For about 4 hours, a workload has used over 1.25 times what it requests.
          # Whoever creates a pod can put any text in its owner's name, and this is pasted into a shell.
          description: >-
            To see what it should request, run:
            plimsoll rightsize --prometheus-url URL --workload {{ $labels.workload | reReplaceAll "[^A-Za-z0-9/.-]" "_" }}
          runbook_url: docs/alerts.md#plimsollworkloadoverrequest

      - alert: PlimsollCannotRelieve
        expr: max without (instance, pod) (plimsoll_rebalance_nodes_waiting{job="plimsoll-rebalance"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: For 30 minutes, rebalance has been unable to move pods off a node that needs relief.
          runbook_url: docs/alerts.md#plimsollcannotrelieve

      - alert: PlimsollRebalancePaused
        expr: max without (instance, pod) (plimsoll_rebalance_paused{job="plimsoll-rebalance"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: For 30 minutes, rebalance has paused all evictions.
          runbook_url: docs/alerts.md#plimsollrebalancepaused

      - alert: PlimsollFloorAtMaximum
        expr: >-
          max without (instance, pod)
          (plimsoll_floor_nodes{job="plimsoll-rebalance"} >= plimsoll_floor_max_nodes{job="plimsoll-rebalance"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A floor has reached its maximum number of nodes, so its pool will not grow with its usage.
          runbook_url: docs/alerts.md#plimsollflooratmaximum

      - alert: PlimsollFloorPodsPending
        expr: max without (instance, pod) (plimsoll_floor_pods_pending{job="plimsoll-rebalance"}) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: For 20 minutes, the autoscaler has not added all the nodes that a floor asks for.
          runbook_url: docs/alerts.md#plimsollfloorpodspending

      - alert: PlimsollFloorHeld
        expr: max without (instance, pod) (plimsoll_floor_held{job="plimsoll-rebalance"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: For 30 minutes, a floor has not followed its pool's usage.
          runbook_url: docs/alerts.md#plimsollfloorheld

      - alert: PlimsollSlowDecisions
        expr: >-
          histogram_quantile(0.99,
          sum without (route, outcome) (rate(plimsoll_request_duration_seconds_bucket{job="plimsoll"}[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One call in a hundred takes over 250 ms, and kube-scheduler gives up at 1 s.
          runbook_url: docs/alerts.md#plimsollslowdecisions

      - alert: PlimsollSchedulerVersionSkew
        expr: >-
          max without (instance, pod)
          (plimsoll_scheduler_version_skew{job="plimsoll"} > 1 or plimsoll_scheduler_version_skew{job="plimsoll"} < 0)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Plimsoll's kube-scheduler is newer than the API server, or over one minor version older.
          runbook_url: docs/alerts.md#plimsollschedulerversionskew
