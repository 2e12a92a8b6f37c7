{{- define "ykconsole.console" }}
{{- $values := .Values.console }}
{{- $service := printf "ykconsole-console.%s" .Release.Namespace }}
{{- $hosts := list "ykconsole-console" $service (print $service ".svc") (print $service ".svc.cluster.local") }}
role: console
values: {{ toJson $values }}
servicePort: 80
secret: {name: {{ quote .Values.filesSecret }}, path: /etc/ykconsole}
# Not a Helm hook: this works the same under Argo CD, and several may run at once.
initContainers:
  - name: migrate
    command: [ykconsole, migrate]
    values: {{ toJson $values }}
    env: {{- include "ykconsole.databaseEnv" . | nindent 6 }}
containers:
  - name: console
    command: [ykconsole, console]
    values: {{ toJson $values }}
    scheme: HTTP
    env:
      {{- include "ykconsole.databaseEnv" . | nindent 6 }}
      # Every address, because kubectl port-forward comes in by loopback.
      YKCONSOLE_BIND: 0.0.0.0
      YKCONSOLE_PORT: {{ $values.port }}
      YKCONSOLE_ALLOWED_HOSTS: {{ concat $hosts (list .Values.ingress.host) $values.allowedHosts | compact | join "," | quote }}
      {{- if .Values.ingress.host }}
      YKCONSOLE_TRUSTED_PROXIES: 1
      {{- end }}
{{- if include "ykconsole.external" . }}
      YKCONSOLE_SECRET_KEY: {{ include "ykconsole.fromSecret" .Values.external.secretKey }}
{{- else }}
  - {{ include "ykconsole.workerContainer" . | fromYaml | toJson }}
claim: ykconsole-console
alone: true
{{- end }}
{{- end }}

{{- include "ykconsole.deployment" (list . (include "ykconsole.console" . | fromYaml)) }}

{{- if not (include "ykconsole.external" .) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "ykconsole.namespaced" (list . "console") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: {{ quote .Values.persistence.size }}
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
