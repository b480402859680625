# Twelve replicas of three hours each. The sooner they are all done, the more the job pays.
job: {replicas: 12, cpu: 2, memory: 4Gi, disk: 10Gi, hours: 3}
reward: {amount: 40, steepness: 2}
pools:
  - name: spot
    free: {cpu: 8, memory: 32Gi, disk: 100Gi}
    price: {cpu: 0.02, memory: 0.003, disk: 0.0001}
    discount: 0.9
  - name: on-demand
    free: {cpu: 12, memory: 24Gi, disk: 200Gi}
    price: {cpu: 0.06, memory: 0.008, disk: 0.0002}
  - name: burst
    free: {cpu: 64, memory: 128Gi, disk: 400Gi}
    price: {cpu: 0.8, memory: 0.1, disk: 0.001}
