# Two departments that share a cluster, and a small sandbox for everyone else.
#
# A namespace annotated yunikorn.apache.org/parentqueue=root.analytics runs in
# root.analytics.<namespace>. One with no annotation runs in root.sandbox.<namespace>.
partitions:
  - name: default
    nodesortpolicy:
      type: binpacking
    placementrules:
      # A pod may name a queue that exists, if an access list admits its user.
      - name: provided
      - name: tag
        value: namespace
        create: true
        parent:
          name: tag
          value: namespace.parentqueue
      - name: tag
        value: namespace
        create: true
        parent:
          name: fixed
          value: root.sandbox
    queues:
      - name: root
        adminacl: " platform-admins"
        queues:
          - name: analytics
            parent: true
            submitacl: "*"
            resources:
              guaranteed: {vcore: 64, memory: 256Gi}
              max: {vcore: 160, memory: 640Gi, nvidia.com/gpu: 8}
            childtemplate:
              maxapplications: 50
              resources:
                max: {vcore: 64, memory: 256Gi}
            limits:
              - limit: No one user takes the whole department
                users: ["*"]
                maxresources: {vcore: 48, memory: 192Gi}
          - name: services
            parent: true
            submitacl: " site-reliability"
            resources:
              guaranteed: {vcore: 48, memory: 128Gi}
              max: {vcore: 96, memory: 256Gi}
            properties:
              preemption.policy: disabled
            queues:
              - name: frontend
                submitacl: " web-developers"
                resources:
                  guaranteed: {vcore: 16, memory: 32Gi}
              - name: databases
                resources:
                  guaranteed: {vcore: 24, memory: 80Gi}
                properties:
                  priority.offset: "100"
          - name: sandbox
            parent: true
            submitacl: "*"
            resources:
              max: {vcore: 32, memory: 128Gi}
            childtemplate:
              maxapplications: 10
              properties:
                application.sort.policy: fair
              resources:
                max: {vcore: 4, memory: 16Gi}
