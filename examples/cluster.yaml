# A snapshot of two nodes and two pods, as `kubectl get nodes,pods -A -o yaml` would give it, cut short.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: small}
    status:
      allocatable: {cpu: "2", memory: 8Gi, pods: "110"}
  - apiVersion: v1
    kind: Node
    metadata: {name: large}
    status:
      allocatable: {cpu: "10", memory: 40Gi, pods: "110"}
  - apiVersion: v1
    kind: Pod
    metadata: {name: mail, namespace: default}
    spec:
      nodeName: small
      containers:
        - name: mail
          resources:
            requests: {cpu: "1", memory: 4Gi}
  - apiVersion: v1
    kind: Pod
    metadata: {name: search, namespace: default}
    spec:
      nodeName: large
      containers:
        - name: search
          resources:
            requests: {cpu: "6", memory: 16Gi}
