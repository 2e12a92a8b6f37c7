# ykconsole explain examples/pod.yaml --policy examples/policy.yaml --policy examples/queues.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: reports
  labels: {tier: batch}
  annotations: {yunikorn.apache.org/parentqueue: root.analytics}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits, namespace: reports}
spec:
  limits:
    - type: Container
      max: {cpu: 4}
---
apiVersion: v1
kind: Pod
metadata: {name: nightly, namespace: reports}
spec:
  containers:
    - name: main
      image: busybox
      resources:
        limits: {memory: 4Gi}
