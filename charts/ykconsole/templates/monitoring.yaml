{{- $monitoring := .Values.monitoring }}
{{- $metadata := include "ykconsole.namespaced" (list . "monitoring" $monitoring.labels) }}

{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ykconsole}
  endpoints:
    {{- /* It is sent no credential, and must stay readable when its certificate is the trouble. */}}
    - port: webhook
      scheme: https
      tlsConfig: {insecureSkipVerify: true}
    - port: console
      interval: 10s
      {{- /* Otherwise a tenant's namespace would be renamed to exported_namespace, to make room for ours. */}}
      honorLabels: true
      authorization:
        credentials: {name: {{ toJson $monitoring.tokenSecret }}, key: token}
{{- end }}

{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- $metadata | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}

{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "ykconsole.namespaced" (list . "dashboard" $monitoring.dashboardLabels) | nindent 2 }}
data:
  ykconsole.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
