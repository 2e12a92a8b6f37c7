# With no values, the console and the worker share one pod, with SQLite and the embedded broker on a volume.
# The folder `platforms` has values for OpenShift, EKS, GKE and AKS.

# On OpenShift the chart leaves the user and group ids to the cluster, grants the SCC for the host network, and
# writes an Ingress that becomes a Route. `auto` asks the cluster, which `helm template` cannot do.
openshift: auto

# Added to every object and every pod.
commonLabels: {}

image:
  # Build the Dockerfile, push it to your registry and name it here.
  repository: ykconsole
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:..., to pin the image whatever its tag points at.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

yunikorn:
  namespace: yunikorn
  # The scheduler's REST API. Empty means yunikorn-service in that namespace.
  url: ""

# Where real use is read, for advice. It must hold cAdvisor's series. Empty means none.
prometheus:
  url: ""
  # The worker's paths of a bearer token and of a CA, such as /etc/ykconsole/token from `filesSecret`.
  tokenFile: ""
  caFile: ""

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
  service:
    annotations: {}
  # The console and the worker take this too.
  serviceAccount:
    annotations: {}

  # Each of webhook, console, worker and beat takes the rest of this section. These four are for its container.
  # No CPU limit, since throttling would delay every pod in the cluster.
  resources:
    requests: {cpu: 100m, memory: 160Mi}
    limits: {memory: 512Mi}
  # A variable is text, or the body of a valueFrom. It replaces one that the chart sets.
  env: {}
  envFrom: []
  extraVolumeMounts: []

  # These are for its pod and its Deployment.
  extraVolumes: []
  # They run before the chart's own. With `restartPolicy: Always`, one can be a database proxy.
  extraInitContainers: []
  extraContainers: []
  nodeSelector: {}
  tolerations: []
  # The chart keeps replicas on separate nodes. A podAntiAffinity here replaces that rule.
  affinity: {}
  # A constraint with no labelSelector counts the component's own pods.
  topologySpreadConstraints: []
  priorityClassName: ""
  dnsConfig: {}
  hostAliases: []
  # The labels that pods are selected by, such as `app`, are refused.
  podLabels: {}
  podAnnotations: {}
  deploymentAnnotations: {}

console:
  hostNetwork: false
  # More than 1 needs `external`.
  replicas: 1
  port: 8000
  # Host names besides localhost, the Service's and the ingress's.
  allowedHosts: []
  service:
    # The console serves plain HTTP, so a load balancer must add TLS.
    type: ClusterIP
    annotations: {}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

# Without `external`, the worker is a container in the console's pod. Set the values for that pod under `console`.
worker:
  # More than 1 needs `external`.
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

# Only with `external`. Unless it has its own, beat takes the worker's nodeSelector, tolerations, node affinity,
# priorityClassName, podLabels and podAnnotations. It requests 20m and 128Mi, with a limit of 256Mi.
beat: {}

# The volume for SQLite. An uninstall keeps it.
persistence:
  size: 10Gi
  # Empty means the cluster's default. SQLite needs a block device, not NFS.
  storageClass: ""
  annotations: {}
  # A PersistentVolumeClaim of your own, to use instead.
  existingClaim: ""

# How much history is kept. 0 means no limit.
history: {}
  # days: 30
  # The storage budget, half of the default volume. Beyond it the oldest detail is dropped early.
  # megabytes: 5120

# Name a Secret for all three to run on PostgreSQL and Redis, with the worker and beat in pods of their own.
external:
  databaseUrl: {secret: "", key: database-url}
  redisUrl: {secret: "", key: redis-url}
  secretKey: {secret: "", key: secret-key}

# A Secret to mount at /etc/ykconsole in the console, the worker and beat, such as PostgreSQL's CA certificate.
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
  # A ConfigMap with the Grafana dashboard, and the labels by which Grafana's sidecar finds it.
  dashboard: false
  dashboardLabels: {grafana_dashboard: "1"}

# 65532 is the image's user. On OpenShift, an id that has this value is left out.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}

# Added to each container's own, which has a read-only root, no capabilities and no privilege escalation.
containerSecurityContext: {}
