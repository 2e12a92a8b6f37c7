from django.apps import AppConfig


class WorkloadsConfig(AppConfig):
    name = "ykconsole.workloads"

    def ready(self) -> None:
        from ykconsole.common import metrics
        from ykconsole.policy.signals import offering_resources, replacing_queues
        from ykconsole.workloads import history_metrics
        from ykconsole.workloads.disruption import refuse_disruption
        from ykconsole.workloads.metrics import collect
        from ykconsole.workloads.mirror import total_allocatable

        replacing_queues.connect(refuse_disruption)
        offering_resources.connect(total_allocatable)
        metrics.register("workloads", collect)
        metrics.register("history", history_metrics.collect)
