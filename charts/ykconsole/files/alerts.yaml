# A Prometheus rule file. The runbook has a section for each alert.
groups:
  - name: ykconsole
    interval: 10s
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
          name!~"probe[.].*", error_type="calling_webhook_error"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: The API server's calls to the webhook are failing.
      - alert: YkconsoleWebhookProbeFailing
        expr: ykconsole_webhook_reachable == 0 and ykconsole_webhook_ready == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pod }} is ready, but the API server's test call to the webhook gets no answer."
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
      - alert: YkconsoleApplicationJoined
        expr: max(ykconsole_pods_joined) > 0
        labels: {severity: critical}
        annotations:
          summary: "Pods that have the queue and user of another namespace's application: {{ $value }}."
      - alert: YkconsolePresetNode
        expr: max(ykconsole_pods_escaped{kind="preset-node"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "Pods that were created with a nodeName, so that no queue could hold them back: {{ $value }}."
      - alert: YkconsoleQueueAboveMax
        expr: max(sum without (cause) (ykconsole_queues_above_max{cause!="lowered"})) > 0
        labels: {severity: warning}
        annotations:
          summary: "Queues that hold more than their maximum, where a lowered maximum does not explain it: {{ $value }}."
      - alert: YkconsoleResourcesLeaked
        expr: max(ykconsole_applications_out_of_sync{kind="leaked"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "Applications that the scheduler charges for pods that they no longer have: {{ $value }}."
      - alert: YkconsoleMirrorStale
        expr: max by (source) (ykconsole_source_stale{source=~"pods|scheduler|queues"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The worker cannot read the {{ $labels.source }}, so the alerts about pods and queues may be wrong."
      - alert: YkconsoleItemsSetAside
        expr: max by (kind) (ykconsole_items_set_aside) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The worker cannot handle {{ $value }} items of the kind {{ $labels.kind }}."
      - alert: YkconsoleHistoryShortened
        expr: max(ykconsole_history_shortened) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The storage budget is full, so the history covers fewer days than are configured.
      - alert: YkconsoleLongWait
        expr: max by (team, queue) (ykconsole_queue_longest_wait_seconds) > 1800
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A pod in {{ $labels.queue }} has waited for {{ $value | humanizeDuration }}."
      # A queue that has all its GPUs is owed nothing, however little of its guaranteed CPU it uses.
      - alert: YkconsoleGuaranteeNotMet
        expr: >-
          min by (team, queue) (
            (
              max by (team, queue, resource) (ykconsole_queue_used_resources)
              < bool max by (team, queue, resource) (ykconsole_queue_guaranteed_resources)
            ) and max by (team, queue, resource) (ykconsole_queue_pending_resources) > 0
          ) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} has waiting pods, and holds less than it is guaranteed."
      - alert: YkconsolePreemption
        expr: max by (team, queue, cause) (ykconsole_preemptions_last_hour) > 0
        labels: {severity: info}
        annotations:
          summary: "Pods of {{ $labels.queue }} that were preempted in the last hour, for {{ $labels.cause }}: {{ $value }}."
      - alert: YkconsoleOomKills
        expr: max by (team, namespace) (ykconsole_oom_kills_last_hour) > 0
        labels: {severity: warning}
        annotations:
          summary: "OOM kills in {{ $labels.namespace }} in the last hour: {{ $value }}."
