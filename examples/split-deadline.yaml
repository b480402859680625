# The cheapest way to be done in four hours, with one pool read from the cluster.
job: {replicas: 10, cpu: 1, memory: 2Gi, hours: 2}
deadlineHours: 4
pools:
  - name: ours
    nodeSelector: {kubernetes.io/hostname: large}
    price: {cpu: 0.01}
  - name: rented
    free: {cpu: 32, memory: 64Gi}
    price: {cpu: 0.05, memory: 0.005}
