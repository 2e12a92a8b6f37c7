{{- define "ykconsole.workerContainer" }}
name: worker
command: [ykconsole, worker{{ if include "ykconsole.external" . }}, --no-beat{{ end }}]
values: {{ toJson .Values.worker }}
env: {{- include "ykconsole.databaseEnv" . | nindent 2 }}
# It also fails while Redis or beat is down. Restarts over ten minutes apart never lead to a back-off,
# which would outlast the outage.
livenessProbe:
  exec: {command: [ykconsole, worker-health]}
  periodSeconds: 60
  timeoutSeconds: 20
  failureThreshold: 12
{{- end }}

{{- define "ykconsole.worker" }}
role: worker
values: {{ toJson .Values.worker }}
secret: {name: {{ quote .Values.filesSecret }}, path: /etc/ykconsole}
containers:
  - {{ include "ykconsole.workerContainer" . | fromYaml | toJson }}
{{- end }}

{{- define "ykconsole.beat" }}
role: beat
values: {{ omit .Values.worker "replicas" | merge (dict "replicas" 1) | toJson }}
secret: {name: {{ quote .Values.filesSecret }}, path: /etc/ykconsole}
alone: true
offline: true
containers:
  - name: beat
    command: [ykconsole, beat]
    values:
      resources: {requests: {cpu: 20m, memory: 128Mi}, limits: {memory: 256Mi}}
    env:
      YKCONSOLE_REDIS_URL: {{ include "ykconsole.fromSecret" .Values.external.redisUrl }}
{{- end }}

{{- if include "ykconsole.external" . }}
{{- include "ykconsole.deployment" (list . (include "ykconsole.worker" . | fromYaml)) }}
{{- include "ykconsole.deployment" (list . (include "ykconsole.beat" . | fromYaml)) }}
{{- end }}
