{{- /* Mistakes that span several values. values.schema.json checks each by itself. */}}

{{- $external := include "ykconsole.external" . }}
{{- range $name, $source := .Values.external }}
{{- if ne (empty $source.secret) (empty $external) }}
{{- fail "external: name a Secret for all of databaseUrl, redisUrl and secretKey, or for none" }}
{{- end }}
{{- end }}

{{- range $component, $values := pick .Values "console" "worker" }}
{{- if and (gt (int $values.replicas) 1) (not $external) }}
{{- fail (printf "%s.replicas: more than 1 needs PostgreSQL and Redis, under `external`" $component) }}
{{- end }}
{{- end }}

{{- with .Values }}
{{- if and .webhook.hostNetwork .console.hostNetwork (eq (int .webhook.port) (int .console.port)) }}
{{- fail "webhook.port and console.port must differ when both are on the host network" }}
{{- end }}
{{- end }}

{{- range $component, $values := pick .Values "webhook" "console" }}
{{- if and $values.hostNetwork (eq (int $values.port) 10250) }}
{{- fail (printf "%s.port: with %s.hostNetwork, 10250 is the kubelet's; choose another port" $component $component) }}
{{- end }}
{{- end }}

{{- /* Names that the chart needs for itself. */}}

{{- $selected := list "app" "app.kubernetes.io/name" "app.kubernetes.io/component" "ykconsole/network" "pod-template-hash" }}
{{- $labelsByPath := dict "commonLabels" .Values.commonLabels }}
{{- range $component, $values := pick .Values "webhook" "console" "worker" "beat" }}
{{- $_ := set $labelsByPath (print $component ".podLabels") $values.podLabels }}
{{- range $values.extraVolumes }}
{{- if has .name (list "data" "tmp" "secret") }}
{{- fail (printf "%s.extraVolumes: the chart has a volume named %s; choose another name" $component .name) }}
{{- end }}
{{- end }}
{{- end }}
{{- range $path, $labels := $labelsByPath }}
{{- range $key, $_ := $labels }}
{{- if has $key $selected }}
{{- fail (printf "%s: pods are selected by the label %s, so it cannot be changed; choose another key" $path $key) }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Values that would have no effect. One that is left at its default in values.yaml does not count. */}}

{{- if not $external }}
{{- $console := .Values.console }}
{{- range $key, $value := omit .Values.worker "replicas" "resources" "env" "envFrom" "extraVolumeMounts" }}
{{- $isSet := eq $key "serviceAccount" | ternary (dig "serviceAccount" "annotations" "" $.Values.worker) $value }}
{{- $inEffect := get $console $key }}
{{- if and (eq $key "nodeSelector") $value $inEffect }}
{{- /* The console may select more. A platform's file sets both, and users add to the console's. */}}
{{- $value = mergeOverwrite (deepCopy $inEffect) $value }}
{{- end }}
{{- if and $isSet (not (deepEqual $value $inEffect)) }}
{{- fail (printf "worker.%s: without `external`, the worker runs in the console's pod; set console.%s instead" $key $key) }}
{{- end }}
{{- end }}
{{- if and (eq (int .Values.worker.replicas) 0) (ne (int $console.replicas) 0) }}
{{- fail "worker.replicas: without `external`, the worker runs in the console's pod; set console.replicas instead" }}
{{- end }}
{{- range $key, $value := .Values.beat }}
{{- if $value }}
{{- fail (printf "beat.%s: without `external`, beat is part of the worker; remove this value, or set `external`" $key) }}
{{- end }}
{{- end }}
{{- range $name, $default := dict "databaseUrl" "database-url" "redisUrl" "redis-url" "secretKey" "secret-key" }}
{{- if ne (get $.Values.external $name).key $default }}
{{- fail (printf "external.%s.key: also set external.%s.secret" $name $name) }}
{{- end }}
{{- end }}
{{- end }}

{{- range $key, $value := .Values.persistence }}
{{- if and $value (not (and (eq $key "size") (eq $value "10Gi"))) }}
{{- if $external }}
{{- fail (printf "persistence.%s: with `external`, there is no volume; remove this value, or set it to null" $key) }}
{{- else if and $.Values.persistence.existingClaim (ne $key "existingClaim") }}
{{- fail (printf "persistence.%s: the chart does not change persistence.existingClaim; set this on the claim, and to null here" $key) }}
{{- end }}
{{- end }}
{{- end }}

{{- range $key, $value := .Values.ingress }}
{{- if and $value (not $.Values.ingress.host) }}
{{- fail (printf "ingress.%s: also set ingress.host" $key) }}
{{- end }}
{{- end }}

{{- with .Values.monitoring }}
{{- if and .labels (not (or .serviceMonitor .alerts)) }}
{{- fail "monitoring.labels: also set monitoring.serviceMonitor or monitoring.alerts" }}
{{- end }}
{{- if and .dashboardLabels (not .dashboard) (not (deepEqual .dashboardLabels (dict "grafana_dashboard" "1"))) }}
{{- fail "monitoring.dashboardLabels: also set monitoring.dashboard" }}
{{- end }}
{{- if and (ne .tokenSecret "ykconsole-metrics") (not .serviceMonitor) }}
{{- fail "monitoring.tokenSecret: also set monitoring.serviceMonitor" }}
{{- end }}
{{- end }}
