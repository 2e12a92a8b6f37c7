# ykconsole test examples/tests.yaml --policy examples/policy.yaml --policy examples/queues.yaml
apiVersion: ykconsole/v1
kind: PolicyTest
cases:
  - name: reports land in analytics, with half of their memory
    file: pod.yaml
    groups: [analysts]
    expect:
      outcome: runs
      queue: root.analytics.reports
      requests: {cpu: 1, memory: 2Gi}
  - name: the sandbox is too small for 8 cores
    namespace: playground
    workload:
      apiVersion: v1
      kind: Pod
      spec:
        containers:
          - {name: main, image: busybox, resources: {requests: {cpu: 8}}}
    expect: {outcome: never, queue: root.sandbox.playground}
