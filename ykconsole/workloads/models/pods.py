"""The pods that exist, and the compact records of those that were deleted."""

from datetime import datetime, timedelta
from typing import Any

import msgspec
from django.db import models
from django.db.models import Q
from django.urls import reverse

from ykconsole.common.fields import CompactTimeField, NameField, UidField, ValueField
from ykconsole.engine.applications.outcomes import last_known_outcome
from ykconsole.engine.applications.pods import PodFacts
from ykconsole.engine.forecast.cluster import requests_of
from ykconsole.engine.k8s.objects import Spec
from ykconsole.engine.queues.amounts import Amounts
from ykconsole.workloads.models.objects import Strings

_read_spec = msgspec.json.Decoder(Spec).decode


OVERRIDDEN = ~Q(override="") & Q(live=True)
FREEING = OVERRIDDEN & Q(oversized=False)
ON_NODE = ~Q(node="") & Q(live=True, oversized=False)
OOM_KILLED = Q(oom_killed_at__isnull=False)
UNSUCCESSFUL = ~Q(outcome="succeeded")
BYPASSED = Q(bypassed_at__isnull=False, live=True)


class Pod(models.Model):
    """A pod in the mirror. Soon after it is deleted, a `PodRecord` takes its place.

    It holds no environment variables or commands, and no annotations except YuniKorn's and our own.
    """

    uid = models.TextField(primary_key=True)
    version = models.TextField()
    namespace = models.TextField()
    name = models.TextField()
    owner = models.TextField()  # Kind/name of its controller
    user = models.TextField()
    app_id = models.TextField()  # empty unless YuniKorn schedules it
    scheduler_name = models.TextField()
    labels = ValueField[Strings](Strings)
    annotations = ValueField[Strings](Strings)
    # The engine's Spec as JSON. The node name is left out, so that identical pods have the same text.
    spec = models.TextField()
    submitted = models.TextField()  # the spec before our override or a resize; empty if it had neither
    admitted = models.TextField(db_default="")  # the spec before a resize; empty if it had none
    constraints = models.TextField(db_default="")  # what it needs of a node, as JSON; empty if nothing

    created_at = models.DateTimeField()
    started_at = models.DateTimeField(null=True)  # it holds its requests from when it gets a node
    ended_at = models.DateTimeField(null=True)
    gone_at = models.DateTimeField(null=True)
    live = models.BooleanField()  # it exists and has not ended
    phase = models.TextField()
    status_reason = models.TextField()
    node = models.TextField()
    gates = models.TextField()
    claims = models.TextField()
    placeholder = models.BooleanField()
    terminating = models.BooleanField()

    outcome = models.TextField(db_default="")  # empty while it is live, unless it is being preempted
    end_reason = models.TextField(db_default="")
    exit_code = models.IntegerField(null=True)
    oom_kills = models.IntegerField(db_default=0)
    oom_killed_at = models.DateTimeField(null=True)  # the last time

    # Whom its resource-hours count for. Both are its application's, and are set once it has a node.
    queue = models.TextField(db_default="")
    app_user = models.TextField(db_default="")
    charged_until = models.DateTimeField(null=True)  # the daily totals have its use before this time

    escape = models.TextField()  # how it escaped the policy; empty if it did not
    bypassed_at = models.DateTimeField(null=True)  # when it last took resources that its queue did not check
    override = models.TextField()
    revision = models.IntegerField(null=True)
    # Requests, in millicores and bytes.
    cpu = models.BigIntegerField()
    memory = models.BigIntegerField()
    original_cpu = models.BigIntegerField()
    original_memory = models.BigIntegerField()
    freed_cpu = models.BigIntegerField(db_default=0)  # by the override, whatever a resize did later
    freed_memory = models.BigIntegerField(db_default=0)
    extra = models.TextField(db_default="")  # other resources and its overhead, as JSON; empty if none
    oversized = models.BooleanField(db_default=False)  # too large for any machine, so in no total

    class Meta:
        indexes = [
            models.Index(fields=["app_id", "gone_at"], name="pod_by_application"),
            models.Index(fields=["namespace"], name="pod_by_namespace"),
            models.Index(fields=["name"], opclasses=["text_pattern_ops"], name="pod_by_name"),
            models.Index(fields=["created_at"], name="pod_by_age"),
            models.Index(fields=["created_at"], condition=~Q(escape=""), name="pod_escaped"),
            models.Index(fields=["app_id"], condition=BYPASSED, name="pod_bypassed"),
            models.Index(fields=["created_at"], condition=Q(node="", gone_at=None), name="pod_unbound"),
            models.Index(fields=["gone_at"], condition=Q(gone_at__isnull=False), name="pod_gone"),
            # A covering index, so that summing the freed requests does not read the table's large rows.
            models.Index(
                fields=[
                    "override",
                    "namespace",
                    "original_cpu",
                    "freed_cpu",
                    "original_memory",
                    "freed_memory",
                ],
                condition=FREEING,
                name="pod_overridden",
            ),
            models.Index(fields=["node", "cpu", "memory"], condition=ON_NODE, name="pod_on_node"),
            models.Index(fields=["node"], condition=ON_NODE & ~Q(extra=""), name="pod_with_extra"),
            models.Index(fields=["oom_killed_at"], condition=OOM_KILLED, name="pod_oom_killed"),
        ]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def get_absolute_url(self) -> str:
        return reverse("workloads:pod", args=[self.uid])

    @property
    def facts(self) -> PodFacts:
        return PodFacts(*(getattr(self, name) for name in PodFacts.__struct_fields__))

    @property
    def known_outcome(self) -> str:
        """Its outcome, even if an outage or an earlier version left the column empty."""
        return self.outcome or ("" if self.live else last_known_outcome(self.phase))

    @property
    def requests(self) -> Amounts:
        return requests_of(self.cpu, self.memory, self.extra)

    @property
    def wait_seconds(self) -> float | None:
        return (self.started_at - self.created_at).total_seconds() if self.started_at else None

    @property
    def present_spec(self) -> Spec:
        return _read_spec(self.spec)

    @property
    def admitted_spec(self) -> Spec:
        return _read_spec(self.admitted or self.spec)

    @property
    def submitted_spec(self) -> Spec:
        return _read_spec(self.submitted or self.spec)


class SharedColumns(models.Model):
    """Values of `Pod` columns that many records have in common, stored once under their hash."""

    hash = models.BigIntegerField(primary_key=True)
    columns = ValueField[dict[str, Any]](dict[str, Any])
    used_at = models.DateTimeField(db_index=True)  # by a new record; it can be out of date by `USE_INTERVAL`

    USE_INTERVAL = timedelta(minutes=10)

    def __str__(self) -> str:
        return str(self.hash)


def _shared_columns() -> Any:
    return models.ForeignKey(SharedColumns, models.DO_NOTHING, "+", db_constraint=False, db_index=False)


class PodRecord(models.Model):
    """What is kept of a deleted pod. The columns have `Pod`'s names, so that one filter serves both.

    The columns of fixed size come first, largest first, because PostgreSQL pads each to its size.
    """

    uid = UidField(primary_key=True)
    created_at = CompactTimeField[datetime]()
    started_at = CompactTimeField[datetime | None](null=True)
    ended_at = CompactTimeField[datetime]()
    gone_at = CompactTimeField[datetime]()
    oom_killed_at = CompactTimeField[datetime | None](null=True)
    bypassed_at = CompactTimeField[datetime | None](null=True)
    sizes = _shared_columns()
    origin = _shared_columns()  # who submitted it, and what placement reads
    exit_code = models.IntegerField(null=True)
    oom_kills = models.IntegerField()
    revision = models.IntegerField(null=True)
    placeholder = models.BooleanField()

    namespace = models.TextField()
    name = NameField()
    app_id = NameField()
    owner = models.TextField()
    queue = NameField()
    node = models.TextField()
    phase = models.TextField()
    status_reason = models.TextField()
    outcome = models.TextField()
    end_reason = models.TextField()
    escape = models.TextField()
    override = models.TextField()

    class Meta:
        indexes = [
            models.Index(fields=["app_id", "ended_at"], name="record_by_application"),
            models.Index(fields=["namespace"], name="record_by_namespace"),
            models.Index(fields=["name"], name="record_by_name"),
            models.Index(fields=["queue"], name="record_by_queue"),
            models.Index(fields=["created_at"], name="record_by_age"),
            models.Index(fields=["gone_at"], name="record_gone"),
            models.Index(fields=["override"], condition=~Q(override=""), name="record_overridden"),
            models.Index(fields=["created_at"], condition=~Q(escape=""), name="record_escaped"),
            models.Index(fields=["oom_killed_at"], condition=OOM_KILLED, name="record_oom_killed"),
            models.Index(
                fields=["outcome", "created_at"], condition=UNSUCCESSFUL, name="record_unsuccessful"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def as_pod(self) -> Pod:
        """Return it as an unsaved `Pod`. Load it with `select_related`."""
        sizes, origin = self.sizes.columns, self.origin.columns
        own = {name: getattr(self, name) for name in RECORD_COLUMNS}
        annotations = origin["annotations"] | sizes["annotations"]
        return Pod(**origin | sizes | own | {"annotations": annotations}, live=False, terminating=False)


RECORD_COLUMNS = [field.name for field in PodRecord._meta.fields if not field.is_relation]
