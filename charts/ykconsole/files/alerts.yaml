# A Prometheus rule file. The runbook has a section for each alert.
groups:
  - name: ykconsole
    rules:
      - alert: YkconsoleWebhookDown
        expr: absent(ykconsole_webhook_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No webhook replica is ready, so new pods miss admission or are refused.
      - alert: YkconsoleWebhookErrors
        expr: increase(ykconsole_webhook_errors_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} met an internal error, and admitted a pod unchanged."
      - alert: YkconsoleWebhookUnreachable
        expr: >-
          sum(increase(apiserver_admission_webhook_fail_open_count{name=~".+[.]webhook[.]ykconsole[.]internal"}[5m])) > 0
          or sum(increase(apiserver_admission_webhook_rejection_count{name=~".+[.]webhook[.]ykconsole[.]internal",
          error_type="calling_webhook_error"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: The API server's calls to the webhook are failing.
      - alert: YkconsoleWebhookStale
        expr: max without (cache) (ykconsole_webhook_cache_age_seconds) > 120
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} cannot follow the cluster, and decides from old data."
      - alert: YkconsolePolicyUnusable
        expr: ykconsole_webhook_policy_error == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pod }} cannot use the stored policy. A new replica would not become ready."
      - alert: YkconsoleRegistrationFailing
        expr: ykconsole_webhook_registration_error == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} cannot keep the webhook's registration up to date."
      - alert: YkconsoleCertificate
        expr: >-
          ykconsole_webhook_certificate_error == 1
          or ykconsole_webhook_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} cannot renew its certificate, or serves one that expires within a week."
      - alert: YkconsoleConsoleDown
        expr: absent(ykconsole_published_revision)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The console or its database does not answer. Pods are not affected.
      - alert: YkconsoleWorkerUnhealthy
        expr: max(ykconsole_worker_healthy) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A worker task is failing or has stopped. Pods are not affected.
      - alert: YkconsoleNotLoaded
        expr: max by (target, state) (ykconsole_delivery_state{state=~"saved|written"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The newest revision's {{ $labels.target }} got no further than {{ $labels.state }}."
      - alert: YkconsoleDrift
        expr: max by (target) (ykconsole_delivery_state{state="drift"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Something else has changed the {{ $labels.target }}. Nothing is written there until an admin decides."
