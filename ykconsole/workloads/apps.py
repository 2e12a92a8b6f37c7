from django.apps import AppConfig


class WorkloadsConfig(AppConfig):
    name = "ykconsole.workloads"

    def ready(self) -> None:
        from ykconsole.common import metrics
        from ykconsole.policy.signals import replacing_queues
        from ykconsole.workloads import history_metrics
        from ykconsole.workloads.disruption import refuse_disruption
        from ykconsole.workloads.metrics import collect

        replacing_queues.connect(refuse_disruption)
        metrics.register("workloads", collect)
        metrics.register("history", history_metrics.collect)
