from django.apps import AppConfig


class WorkloadsConfig(AppConfig):
    name = "ykconsole.workloads"

    def ready(self) -> None:
        from ykconsole.common import metrics
        from ykconsole.policy.signals import offering_resources, replacing_queues
        from ykconsole.workloads import history_metrics
        from ykconsole.workloads.disruption import refuse_disruption
        from ykconsole.workloads.metrics import collect, collect_queues
        from ykconsole.workloads.mirror import total_allocatable
        from ykconsole.workloads.team_labels import with_team_labels

        replacing_queues.connect(refuse_disruption)
        offering_resources.connect(total_allocatable)
        metrics.register("workloads", lambda: with_team_labels(collect()))
        metrics.register("history", lambda: with_team_labels(history_metrics.collect()))
        metrics.register_for_teams("workloads", lambda actor: with_team_labels(collect_queues(actor)))
        metrics.register_for_teams("history", lambda actor: with_team_labels(history_metrics.collect(actor)))
