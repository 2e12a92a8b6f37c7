from django.apps import AppConfig


class DeliveryConfig(AppConfig):
    name = "ykconsole.delivery"

    def ready(self) -> None:
        from ykconsole.delivery import drift, metrics, partitions
        from ykconsole.policy import signals
        from ykconsole.web.metrics import register

        signals.publishing.connect(partitions.refuse_dropped_partitions)
        signals.revision_published.connect(drift.nudge_worker)
        signals.draft_discarded.connect(drift.cancel_adoptions)
        register("delivery", metrics.collect)
