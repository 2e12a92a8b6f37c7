from django.apps import AppConfig
from django.db.models.signals import post_delete


class ChangesConfig(AppConfig):
    name = "ykconsole.changes"

    def ready(self) -> None:
        from ykconsole.accounts.models import User
        from ykconsole.changes import lifecycle, metrics
        from ykconsole.common.metrics import register

        post_delete.connect(lifecycle.set_aside, User)
        register("changes", metrics.collect)
