# ykconsole apply examples/policy.yaml
apiVersion: ykconsole/v1
kind: Policy
spec:
  routing:
    enabled: true
  namespacePatterns:
    - pattern: ^cert-manager$
      description: Must start before anything else can
    - pattern: ^monitoring$
      list: noLabel
  overrides:
    - name: batch
      description: Batch jobs rarely use their limits
      priority: 10
      namespaceSelector:
        matchLabels: {tier: batch}
      memoryRequestToLimitPercent: 50
      cpuRequestToLimitPercent: 25
      limitCPUToMemoryPercent: 200
    - name: trial
      description: See what halving CPU requests would free
      priority: 20
      mode: audit
      namespaceSelector:
        pattern: ^dev-
      cpuRequestToRequestPercent: 50
      skipGuaranteed: true
