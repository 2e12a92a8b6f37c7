{{/* Names do not depend on the release's: a cluster has one registration, and so one installation. */}}

{{- define "ykconsole.selector" -}}
app.kubernetes.io/name: ykconsole
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes the root context and a role. */}}
{{- define "ykconsole.metadata" -}}
{{- $root := first . -}}
name: ykconsole-{{ last . }}
labels:
  {{- include "ykconsole.selector" (last .) | nindent 2 }}
  app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
{{- end }}

{{- define "ykconsole.namespaced" -}}
namespace: {{ (first .).Release.Namespace | quote }}
{{ include "ykconsole.metadata" . }}
{{- end }}

{{/* Not empty when PostgreSQL and Redis are used. */}}
{{- define "ykconsole.external" -}}
{{ .Values.external.databaseUrl.secret }}
{{- end }}

{{/* The variables of every role that talks to the cluster. */}}
{{- define "ykconsole.clusterEnv" -}}
YKCONSOLE_IN_CLUSTER: "true"
YKCONSOLE_NAMESPACE: {{ .Release.Namespace | quote }}
YKCONSOLE_YUNIKORN_NAMESPACE: {{ .Values.yunikorn.namespace | quote }}
ADMISSION_CONTROLLER_NAMESPACE_BLACKLIST: {{ join "," .Values.webhook.namespaceBlacklist | quote }}
{{- end }}

{{/* The variables of the console and the worker. */}}
{{- define "ykconsole.databaseEnv" -}}
{{ include "ykconsole.clusterEnv" . }}
{{- with .Values.yunikorn }}
YKCONSOLE_SCHEDULER_URL: {{ .url | default (printf "http://yunikorn-service.%s.svc:9080" .namespace) | quote }}
{{- end }}
{{- if include "ykconsole.external" . }}
YKCONSOLE_DATABASE_URL: {{ include "ykconsole.fromSecret" .Values.external.databaseUrl }}
YKCONSOLE_REDIS_URL: {{ include "ykconsole.fromSecret" .Values.external.redisUrl }}
{{- end }}
{{- end }}

{{- define "ykconsole.fromSecret" -}}
{{ dict "secretKeyRef" (dict "name" .secret "key" .key) | toJson }}
{{- end }}
