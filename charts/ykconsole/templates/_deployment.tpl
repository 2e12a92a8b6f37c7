{{/*
A role's Deployment, with its Service and disruption budget where it needs them. Takes the root context and:
  role, values    its name, and its section of the values
  containers      each has name, command, values and env, and a scheme (if it listens) or a livenessProbe
  initContainers  the same
  servicePort     if others call it
  secret          {name, path} to mount, if the name is not empty
  claim           a PersistentVolumeClaim for the data folder
  alone           true if an old and a new pod must never overlap
  offline         true if it does not talk to the cluster
  graceSeconds    how long it may take to stop
*/}}
{{- define "ykconsole.deployment" -}}
{{- $root := first . }}
{{- $pod := last . }}
{{- $values := $pod.values }}
{{- $several := gt (int $values.replicas) 1 }}
{{- $selector := include "ykconsole.selector" $pod.role | fromYaml }}
{{- /* Only pods on the same network keep apart, or the old ones would block a move off the host's. */}}
{{- $labels := merge (dict "ykconsole/network" (empty $values.hostNetwork | ternary "pod" "host")) $selector }}
{{- $metadata := include "ykconsole.namespaced" (list $root $pod.role) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- $metadata | nindent 2 }}
spec:
  replicas: {{ int $values.replicas }}
  minReadySeconds: 5
  selector:
    matchLabels: {{ toJson $selector }}
  strategy:
    {{- if $pod.alone }}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate:
      {{- /* On the host network an extra pod would wait for ever for a node with a free port. */}}
      maxSurge: {{ if $values.hostNetwork }}0{{ else }}1{{ end }}
      maxUnavailable: {{ if or $values.hostNetwork $several }}1{{ else }}0{{ end }}
    {{- end }}
  template:
    metadata:
      {{- /* YuniKorn's own admission controller leaves app=yunikorn alone, so we never wait in a queue. */}}
      labels: {{ merge (dict "app" "yunikorn") $labels | toJson }}
      annotations:
        kubectl.kubernetes.io/default-container: {{ $pod.role }}
        {{- with $values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- if $pod.offline }}
      automountServiceAccountToken: false
      {{- else }}
      serviceAccountName: ykconsole-{{ $pod.role }}
      {{- end }}
      {{- /* The links of our own Services would look like settings: YKCONSOLE_WEBHOOK_PORT=tcp://... */}}
      enableServiceLinks: false
      hostNetwork: {{ $values.hostNetwork | default false }}
      dnsPolicy: {{ if $values.hostNetwork }}ClusterFirstWithHostNet{{ else }}ClusterFirst{{ end }}
      terminationGracePeriodSeconds: {{ $pod.graceSeconds | default 30 }}
      securityContext: {{ toJson $root.Values.podSecurityContext }}
      {{- range $key, $value := pick $values "nodeSelector" "tolerations" "priorityClassName" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- with $root.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- if $several }}
      {{- $apart := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" $labels) }}
      affinity:
        podAntiAffinity:
          {{- if $values.hostNetwork }}
          requiredDuringSchedulingIgnoredDuringExecution: [{{ toJson $apart }}]
          {{- else }}
          preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: {{ toJson $apart }}}]
          {{- end }}
      {{- end }}
      {{- range $kind, $containers := pick $pod "initContainers" "containers" }}
      {{ $kind }}:
        {{- range $containers }}
        - {{ include "ykconsole.container" (dict "image" $root.Values.image "chart" $root.Chart "pod" $pod "container" .) | indent 10 | trim }}
        {{- end }}
      {{- end }}
      volumes:
        - name: data
          {{- if $pod.claim }}
          persistentVolumeClaim: {claimName: {{ $pod.claim }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- /* In memory, because the webhook's private key passes through it. */}}
        - name: tmp
          emptyDir: {medium: Memory}
        {{- with $pod.secret.name }}
        - name: secret
          secret: {secretName: {{ quote . }}}
        {{- end }}
{{- with $pod.servicePort }}
---
apiVersion: v1
kind: Service
metadata: {{- $metadata | nindent 2 }}
spec:
  selector: {{ toJson $selector }}
  ports:
    {{- /* By name, so that old and new pods both answer while the number changes. */}}
    - {name: {{ $pod.role }}, port: {{ . }}, targetPort: {{ $pod.role }}}
{{- end }}
{{- if $several }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- $metadata | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ toJson $selector }}
{{- end }}
{{- end }}

{{- define "ykconsole.container" -}}
{{- $own := .container -}}
name: {{ $own.name }}
image: {{ printf "%s:%s" .image.repository (.image.tag | default .chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .image.pullPolicy }}
command: {{ toJson $own.command }}
workingDir: /data
env:
  {{- $env := dict "YKCONSOLE_DATA_DIR" "/data" "TMPDIR" "/tmp" }}
  {{- range list $own.env $own.values.env }}
  {{- range $name, $value := . }}{{ $_ := set $env $name $value }}{{ end }}
  {{- end }}
  {{- range $name, $value := $env }}
  - name: {{ quote $name }}
    {{- if kindIs "map" $value }}
    valueFrom: {{ toJson $value }}
    {{- else }}
    value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
    {{- end }}
  {{- end }}
{{- with $own.scheme }}
ports:
  - {name: {{ $own.name }}, containerPort: {{ int $own.values.port }}}
startupProbe:
  {httpGet: {scheme: {{ . }}, port: {{ $own.name }}, path: /healthz}, periodSeconds: 2, failureThreshold: 150}
readinessProbe:
  {httpGet: {scheme: {{ . }}, port: {{ $own.name }}, path: /readyz}, periodSeconds: 2, timeoutSeconds: 5}
livenessProbe:
  {httpGet: {scheme: {{ . }}, port: {{ $own.name }}, path: /healthz}, timeoutSeconds: 10, failureThreshold: 6}
{{- end }}
{{- with $own.livenessProbe }}
livenessProbe: {{ toJson . }}
{{- end }}
resources: {{ toJson $own.values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: data, mountPath: /data}
  - {name: tmp, mountPath: /tmp}
  {{- if .pod.secret.name }}
  - {name: secret, mountPath: {{ .pod.secret.path }}, readOnly: true}
  {{- end }}
{{- end }}
