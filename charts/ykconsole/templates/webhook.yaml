{{- /* The replicas write the webhook configurations and their CA themselves, so every render is the same. */}}

{{- define "ykconsole.webhook" }}
{{- $values := .Values.webhook }}
role: webhook
values: {{ toJson $values }}
servicePort: 443
secret: {name: {{ quote $values.tlsSecret }}, path: /tls}
# A drain lasts up to three times as long while calls keep coming.
graceSeconds: {{ mul 4 $values.drainSeconds | add 20 }}
containers:
  - name: webhook
    command: [ykconsole, webhook]
    values: {{ toJson $values }}
    scheme: HTTPS
    env:
      {{- include "ykconsole.clusterEnv" . | nindent 6 }}
      # Not every address: on the host network, a node may have a public one.
      YKCONSOLE_BIND: {fieldRef: {fieldPath: status.podIP}}
      YKCONSOLE_REPLICA_NAME: {fieldRef: {fieldPath: metadata.name}}
      YKCONSOLE_WEBHOOK_PORT: {{ $values.port }}
      YKCONSOLE_WEBHOOK_SERVICE: ykconsole-webhook
      YKCONSOLE_WEBHOOK_OWNER: ykconsole-webhook
      YKCONSOLE_WEBHOOK_FAILURE_POLICY: {{ $values.failurePolicy }}
      YKCONSOLE_WEBHOOK_EXCLUDE_NAMESPACES: {{ join "," $values.excludeNamespaces | quote }}
      YKCONSOLE_WEBHOOK_DRAIN_SECONDS: {{ $values.drainSeconds }}
      {{- if $values.tlsSecret }}
      YKCONSOLE_WEBHOOK_TLS_DIR: /tls
      {{- end }}
{{- end }}

{{- include "ykconsole.deployment" (list . (include "ykconsole.webhook" . | fromYaml)) }}
