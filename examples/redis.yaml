# Redis on a core of its own, with its background saves on a core that it shares.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: pinned
value: 0
# kube-scheduler does not know about cores, so it could evict pods from a node that has none free.
preemptionPolicy: Never
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis
  namespace: default
spec:
  replicas: 1
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
    spec:
      schedulerName: plimsoll
      priorityClassName: pinned
      containers:
        - name: redis
          image: redis:7.4
          args: [redis-server, --server-cpulist, $(OWN_CPUS), --bgsave-cpulist, $(SHARED_CPU)]
          env:
            - name: OWN_CPUS
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['plimsoll/own-cpus']"}
            - name: SHARED_CPU
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['plimsoll/shared-cpu']"}
          resources:
            requests: {cpu: 1200m, memory: 1Gi}
            limits: {plimsoll/pin-cpu: 1}
