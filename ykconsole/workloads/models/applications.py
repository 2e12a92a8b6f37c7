"""The history of applications, and of their preemptions."""

from datetime import datetime, timedelta

from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from ykconsole.common.fields import ValueField
from ykconsole.engine.applications.history import Transition
from ykconsole.engine.applications.mismatches import Mismatch
from ykconsole.engine.applications.preemptions import PreemptionCause
from ykconsole.engine.applications.reasons import Reason
from ykconsole.engine.queues.amounts import Amounts

WAITING = ~Q(reason="") & Q(finished_at__isnull=True)
LACKS_OUTCOME = Q(latest=False, outcome="")
SHARED = Q(spans_namespaces=True, finished_at__isnull=True)


class Application(models.Model):
    """One run of an application id. The columns are the fields of the engine's `ApplicationRecord`."""

    app_id = models.TextField()
    submitted_at = models.DateTimeField()
    latest = models.BooleanField()
    state = models.TextField()
    state_since = models.DateTimeField()
    started_at = models.DateTimeField(null=True)
    wait_seconds = models.FloatField(null=True)
    finished_at = models.DateTimeField(null=True)
    timeline = ValueField[tuple[Transition, ...]](tuple[Transition, ...])
    outcome = models.TextField(db_default="")
    outcome_detail = models.TextField(db_default="")

    queue = models.TextField()
    user = models.TextField()
    groups = ValueField[tuple[str, ...]](tuple[str, ...])
    namespace = models.TextField()
    namespaces = ValueField[tuple[str, ...]](tuple[str, ...])
    spans_namespaces = models.BooleanField()

    core_state = models.TextField()
    instance = models.TextField()
    listed_at = models.DateTimeField(null=True)
    used = ValueField[Amounts](Amounts)
    pending = ValueField[Amounts](Amounts)
    reserved_nodes = models.IntegerField()

    shim_state = models.TextField()
    pod_state = models.TextField()
    live_pods = models.IntegerField()
    waiting_pods = models.IntegerField()
    waiting_since = models.DateTimeField(null=True)

    reason = models.TextField()
    reasons = ValueField[tuple[Reason, ...]](tuple[Reason, ...])
    mismatches = ValueField[tuple[Mismatch, ...]](tuple[Mismatch, ...], db_column="drift")
    out_of_sync = models.BooleanField()
    suspicions = ValueField[dict[str, datetime]](dict[str, datetime])
    checked_at = models.DateTimeField()
    due_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["app_id", "submitted_at"], name="application_run")]
        indexes = [
            models.Index(fields=["app_id"], condition=Q(latest=True), name="application_latest"),
            models.Index(fields=["submitted_at"], name="application_by_age"),
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="application_due"),
            models.Index(fields=["checked_at"], condition=WAITING, name="application_waiting"),
            models.Index(fields=["finished_at"], name="application_finished"),
            models.Index(fields=["state"], name="application_by_state"),
            models.Index(fields=["id"], condition=Q(out_of_sync=True), name="application_out_of_sync"),
            models.Index(fields=["app_id"], condition=Q(spans_namespaces=True), name="application_spanning"),
            models.Index(fields=["queue"], opclasses=["text_pattern_ops"], name="application_by_queue"),
            models.Index(fields=["namespace"], name="application_by_namespace"),
            models.Index(fields=["outcome"], name="application_by_outcome"),
            models.Index(fields=["wait_seconds"], name="application_by_wait"),
            models.Index(fields=["id"], condition=LACKS_OUTCOME, name="application_lacks_outcome"),
        ]

    def __str__(self) -> str:
        return self.app_id

    def get_absolute_url(self) -> str:
        return reverse("workloads:application", args=[self.pk])

    @property
    def time_in_state(self) -> timedelta:
        return timezone.now() - self.state_since


class Preemption(models.Model):
    """A pod that the scheduler took away. It has no taker if a lowered maximum was the cause."""

    uid = models.TextField(primary_key=True)  # the victim's
    at = models.DateTimeField(db_index=True)
    cause = models.TextField()
    namespace = models.TextField()
    name = models.TextField()
    app_id = models.TextField()
    queue = models.TextField()
    resources = ValueField[Amounts](Amounts)
    taker_uid = models.TextField()
    taker_namespace = models.TextField()
    taker_name = models.TextField()
    taker_app_id = models.TextField()
    taker_queue = models.TextField()
    revision = models.IntegerField(null=True, db_index=True)  # the last to change the settings behind it
    # The feed has only UIDs, and can be ahead of the mirror. This is set until the names are filled in.
    unlinked_since = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["app_id"], name="preemption_by_victim"),
            models.Index(fields=["taker_app_id"], name="preemption_by_taker"),
            models.Index(
                fields=["at"], condition=Q(unlinked_since__isnull=False), name="preemption_unlinked"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.victim} was preempted {self.why}"

    @property
    def victim(self) -> str:
        return f"{self.namespace}/{self.name}" if self.name else f"Pod {self.uid}"

    @property
    def why(self) -> str:
        revision = f" (revision {self.revision})" if self.revision else ""
        if self.cause == PreemptionCause.QUOTA:
            return f"because {self.queue} was above a lowered maximum{revision}"
        return f"for {self.taker_app_id} in {self.taker_queue}"
