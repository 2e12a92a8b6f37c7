{{/*
A container's `env` list. Each helper takes the root context and then maps of variables, of which the last
one wins. A value is text, a number, a boolean, or the body of a valueFrom.
*/}}

{{- define "ykconsole.env" -}}
{{- $env := dict "YKCONSOLE_DATA_DIR" "/data" "TMPDIR" "/tmp" }}
{{- range rest . }}
{{- range $name, $value := . }}{{ $_ := set $env $name $value }}{{ end }}
{{- end }}
{{- range $name, $value := $env }}
- name: {{ toJson $name }}
  {{- if kindIs "map" $value }}
  valueFrom: {{ toJson $value }}
  {{- else }}
  value: {{ kindIs "string" $value | ternary $value (toJson $value) | toJson }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Adds the variables of every component that talks to the cluster. */}}
{{- define "ykconsole.clusterEnv" -}}
{{- $root := first . }}
{{- $env := dict
  "YKCONSOLE_IN_CLUSTER" true
  "YKCONSOLE_NAMESPACE" $root.Release.Namespace
  "YKCONSOLE_YUNIKORN_NAMESPACE" $root.Values.yunikorn.namespace
  "ADMISSION_CONTROLLER_NAMESPACE_BLACKLIST" (join "," $root.Values.webhook.namespaceBlacklist)
}}
{{- include "ykconsole.env" (concat (list $root $env) (rest .)) }}
{{- end }}

{{/* Also adds those of the console and the worker. */}}
{{- define "ykconsole.databaseEnv" -}}
{{- $root := first . }}
{{- $yunikorn := $root.Values.yunikorn }}
{{- $url := $yunikorn.url | default (printf "http://yunikorn-service.%s.svc:9080" $yunikorn.namespace) }}
{{- $env := dict "YKCONSOLE_SCHEDULER_URL" $url }}
{{- with ($root.Values.prometheus).url }}{{ $_ := set $env "YKCONSOLE_PROMETHEUS_URL" . }}{{ end }}
{{- range $key, $value := $root.Values.history }}
{{- $_ := set $env (get (dict "days" "YKCONSOLE_HISTORY_DAYS" "megabytes" "YKCONSOLE_HISTORY_MB") $key) $value }}
{{- end }}
{{- if include "ykconsole.external" $root }}
{{- with $root.Values.external }}
{{- range $name, $source := dict "YKCONSOLE_DATABASE_URL" .databaseUrl "YKCONSOLE_REDIS_URL" .redisUrl }}
{{- $_ := set $env $name (dict "secretKeyRef" (dict "name" $source.secret "key" $source.key)) }}
{{- end }}
{{- end }}
{{- end }}
{{- include "ykconsole.clusterEnv" (concat (list $root $env) (rest .)) }}
{{- end }}
