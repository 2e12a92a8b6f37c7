{{- /* Mistakes that span several values. values.schema.json checks each by itself. */}}

{{- $external := include "ykconsole.external" . }}
{{- range $name, $source := .Values.external }}
{{- if ne (empty $source.secret) (empty $external) }}
{{- fail "external: name a Secret for all of databaseUrl, redisUrl and secretKey, or for none" }}
{{- end }}
{{- end }}

{{- range $role, $values := pick .Values "console" "worker" }}
{{- if and (gt (int $values.replicas) 1) (not $external) }}
{{- fail (printf "%s.replicas: more than 1 needs PostgreSQL and Redis, under `external`" $role) }}
{{- end }}
{{- end }}

{{- with .Values }}
{{- if and .webhook.hostNetwork .console.hostNetwork (eq (int .webhook.port) (int .console.port)) }}
{{- fail "webhook.port and console.port must differ when both are on the host network" }}
{{- end }}
{{- end }}
