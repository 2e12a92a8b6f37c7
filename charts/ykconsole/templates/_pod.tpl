{{/*
The parts that the Deployments share. Unless it says otherwise, a helper takes a map of `root` (the root
context), `component`, and `values` (the component's section of the values).
*/}}

{{/* Takes a component's values. */}}
{{- define "ykconsole.rollingUpdate" -}}
type: RollingUpdate
rollingUpdate:
  {{- /* On the host network an extra pod would wait for ever for a node with a free port. */}}
  maxSurge: {{ if .hostNetwork }}0{{ else }}1{{ end }}
  maxUnavailable: {{ if or .hostNetwork (gt (int .replicas) 1) }}1{{ else }}0{{ end }}
{{- end }}

{{- define "ykconsole.network" -}}
{{ if .values.hostNetwork }}host{{ else }}pod{{ end }}
{{- end }}

{{- define "ykconsole.podMetadata" -}}
labels:
  {{- include "ykconsole.selector" .component | nindent 2 }}
  ykconsole/network: {{ include "ykconsole.network" . }}
  {{- /* YuniKorn's own admission controller leaves app=yunikorn alone, so we never wait in a queue. */}}
  app: yunikorn
  {{- range $key, $value := mergeOverwrite dict (.root.Values.commonLabels | default dict) (.values.podLabels | default dict) }}
  {{ toJson $key }}: {{ toJson $value }}
  {{- end }}
{{- $annotations := dict "kubectl.kubernetes.io/default-container" .component }}
annotations: {{ mergeOverwrite $annotations (.values.podAnnotations | default dict) | toJson }}
{{- end }}

{{/* The pod's network, user and pull secrets. */}}
{{- define "ykconsole.podSettings" -}}
{{- /* The links of our own Services would look like settings: YKCONSOLE_WEBHOOK_PORT=tcp://... */ -}}
enableServiceLinks: false
hostNetwork: {{ .values.hostNetwork | default false }}
dnsPolicy: {{ if .values.hostNetwork }}ClusterFirstWithHostNet{{ else }}ClusterFirst{{ end }}
{{- range $key, $value := pick .values "dnsConfig" "hostAliases" }}
{{- with $value }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- $context := .root.Values.podSecurityContext | default dict }}
{{- if include "ykconsole.openshift" .root }}
{{- /* OpenShift assigns ids from the namespace's range, and would refuse the image's. */}}
{{- range $key, $id := pick $context "runAsUser" "runAsGroup" "fsGroup" }}
{{- if eq (int $id) 65532 }}{{ $context = omit $context $key }}{{ end }}
{{- end }}
{{- end }}
securityContext: {{ toJson $context }}
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Which nodes the pod may run on. */}}
{{- define "ykconsole.scheduling" -}}
{{- range $key, $value := pick .values "nodeSelector" "tolerations" "priorityClassName" }}
{{- with $value }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- $affinity := .values.affinity | default dict }}
{{- $keepApart := and (gt (int .values.replicas) 1) (not (hasKey $affinity "podAntiAffinity")) }}
{{- if or $affinity $keepApart }}
affinity:
  {{- range $key, $value := $affinity }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- if $keepApart }}
  podAntiAffinity:
    {{- if .values.hostNetwork }}
    requiredDuringSchedulingIgnoredDuringExecution:
      - {{- include "ykconsole.sameNode" . | nindent 8 }}
    {{- else }}
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm: {{- include "ykconsole.sameNode" . | nindent 10 }}
    {{- end }}
  {{- end }}
{{- end }}
{{- with .values.topologySpreadConstraints }}
topologySpreadConstraints:
  {{- range . }}
  - {{- range $key, $value := . }}
    {{ toJson $key }}: {{ toJson $value }}
    {{- end }}
    {{- /* Without a selector, a constraint counts no pods and does nothing. */}}
    {{- if not (hasKey . "labelSelector") }}
    labelSelector:
      matchLabels: {{- include "ykconsole.selector" $.component | nindent 8 }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Only pods on the same network keep apart, or the old ones would block a move off the host's. */}}
{{- define "ykconsole.sameNode" -}}
topologyKey: kubernetes.io/hostname
labelSelector:
  matchLabels:
    {{- include "ykconsole.selector" .component | nindent 4 }}
    ykconsole/network: {{ include "ykconsole.network" . }}
{{- end }}

{{/* What every container has. */}}
{{- define "ykconsole.containerSettings" -}}
{{- with .root.Values.image }}
{{- $tagged := printf "%s:%s" .repository (.tag | default $.root.Chart.AppVersion) -}}
image: {{ list $tagged .digest | compact | join "@" | toJson }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
workingDir: /data
{{- with .values.envFrom }}
envFrom: {{ toJson . }}
{{- end }}
resources: {{ toJson .values.resources }}
{{- $context := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
securityContext: {{ mergeOverwrite $context (.root.Values.containerSecurityContext | default dict) | toJson }}
{{- end }}

{{/* The `volumeMounts` of the console, the worker and beat. */}}
{{- define "ykconsole.volumeMounts" -}}
- {name: data, mountPath: /data}
- {name: tmp, mountPath: /tmp}
{{- if .root.Values.filesSecret }}
- {name: secret, mountPath: /etc/ykconsole, readOnly: true}
{{- end }}
{{- include "ykconsole.items" .values.extraVolumeMounts }}
{{- end }}

{{/* Their `volumes`, besides `data`. */}}
{{- define "ykconsole.volumes" -}}
- {name: tmp, emptyDir: {medium: Memory}}
{{- with .root.Values.filesSecret }}
- {name: secret, secret: {secretName: {{ toJson . }}}}
{{- end }}
{{- include "ykconsole.items" .values.extraVolumes }}
{{- end }}

{{/* Takes a list, and writes it as further items of a YAML list. */}}
{{- define "ykconsole.items" -}}
{{- range . }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* Takes the root context. This container runs in the console's pod, or in a pod of its own. */}}
{{- define "ykconsole.workerContainer" -}}
{{- $worker := dict "root" . "component" "worker" "values" .Values.worker }}
{{- $prometheus := dict }}
{{- with .Values.prometheus }}
{{- with .tokenFile }}{{ $_ := set $prometheus "YKCONSOLE_PROMETHEUS_TOKEN_FILE" . }}{{ end }}
{{- with .caFile }}{{ $_ := set $prometheus "YKCONSOLE_PROMETHEUS_CA_FILE" . }}{{ end }}
{{- end -}}
- name: worker
  command: [ykconsole, worker{{ if include "ykconsole.external" . }}, --no-beat{{ end }}]
  {{- include "ykconsole.containerSettings" $worker | nindent 2 }}
  env: {{- include "ykconsole.databaseEnv" (list . $prometheus .Values.worker.env) | indent 4 }}
  {{- /*
  It also fails while the worker waits for a long migration. Restarts over ten minutes apart never lead to a
  back-off, which would outlast the wait.
  */}}
  livenessProbe:
    exec: {command: [ykconsole, worker-health]}
    periodSeconds: 60
    timeoutSeconds: 20
    failureThreshold: 12
  volumeMounts: {{- include "ykconsole.volumeMounts" $worker | nindent 4 }}
{{- end }}

{{/* Takes the scheme and the name of the port. */}}
{{- define "ykconsole.probes" -}}
startupProbe:
  httpGet: {scheme: {{ .scheme }}, port: {{ .port }}, path: /healthz}
  periodSeconds: 2
  failureThreshold: 150
readinessProbe:
  httpGet: {scheme: {{ .scheme }}, port: {{ .port }}, path: /readyz}
  periodSeconds: 2
  timeoutSeconds: 5
livenessProbe:
  httpGet: {scheme: {{ .scheme }}, port: {{ .port }}, path: /healthz}
  timeoutSeconds: 10
  failureThreshold: 6
{{- end }}
