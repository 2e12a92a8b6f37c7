from django.apps import AppConfig


class DeliveryConfig(AppConfig):
    name = "ykconsole.delivery"

    def ready(self) -> None:
        from ykconsole.common.metrics import register
        from ykconsole.delivery import drift, metrics, partitions
        from ykconsole.policy import signals

        signals.publishing.connect(partitions.refuse_dropped_partitions)
        signals.revision_published.connect(drift.trigger_delivery)
        signals.adoption_published.connect(drift.approve_adopted)
        register("delivery", metrics.collect)
