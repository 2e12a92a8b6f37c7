# With no values, the console and the worker share one pod, with SQLite and the embedded broker on a volume.

image:
  # Build the Dockerfile, push it to your registry and name it here.
  repository: ykconsole
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

yunikorn:
  namespace: yunikorn
  # The scheduler's REST API. Empty means yunikorn-service in that namespace.
  url: ""

webhook:
  # On some clusters, such as EKS with Calico, the API server cannot reach pod addresses.
  hostNetwork: true
  # On the host network each replica needs a node of its own: use 1 on a cluster with one node.
  replicas: 2
  # Not 9089, which YuniKorn's own admission controller holds on the host network until it is removed.
  port: 9189
  # RE2 patterns for namespaces that get neither routing nor overrides, whatever the policy says.
  namespaceBlacklist: ["^kube-system$"]
  # While no replica answers, Ignore admits ordinary pods unchanged and Fail refuses them.
  failurePolicy: Ignore
  # Names of namespaces that never fail closed: those of the network plugin, DNS and whatever else the
  # webhook needs in order to start. kube-system, YuniKorn's namespace and our own never do.
  excludeNamespaces: []
  # A Secret with tls.crt, tls.key and ca.crt, such as cert-manager's. Empty means our own CA.
  tlsSecret: ""
  # How long the cluster may take to notice that a replica is leaving, or that the CA has changed.
  drainSeconds: 5
  # No CPU limit, since throttling would delay every pod in the cluster.
  resources:
    requests: {cpu: 100m, memory: 160Mi}
    limits: {memory: 512Mi}
  # Each of webhook, console and worker takes these five. A variable is text, or the body of a valueFrom.
  env: {}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}

console:
  hostNetwork: false
  # More than 1 needs `external`.
  replicas: 1
  port: 8000
  # Host names besides localhost, the Service's and the ingress's.
  allowedHosts: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

worker:
  # More than 1 needs `external`.
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

# The volume for SQLite. An uninstall keeps it.
persistence:
  size: 10Gi
  # Empty means the cluster's default. SQLite needs a block device, not NFS.
  storageClass: ""

# Name a Secret for all three to run on PostgreSQL and Redis, with the worker and beat in pods of their own.
external:
  databaseUrl: {secret: "", key: database-url}
  redisUrl: {secret: "", key: redis-url}
  secretKey: {secret: "", key: secret-key}

# A Secret to mount at /etc/ykconsole in the console and the worker, such as PostgreSQL's CA certificate.
filesSecret: ""

ingress:
  # Empty means no ingress.
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

# For the Prometheus operator.
monitoring:
  serviceMonitor: false
  alerts: false
  # What your Prometheus selects by.
  labels: {}
  # The console's metrics name tenants' queues, so reading them takes a viewer's token, under the key `token`.
  tokenSecret: ykconsole-metrics

# On OpenShift, which assigns ids, set the three numbers to null.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
