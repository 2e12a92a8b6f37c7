"""What the worker reads: how far it has come, what it missed, and what it could not handle."""

from datetime import datetime

from django.db import models

from ykconsole.common import html
from ykconsole.common.staleness import is_stale


class Source(models.Model):
    """One input of the mirror: how far the worker has read it, and when it last answered."""

    SCHEDULER, QUEUES, PODS = "scheduler", "queues", "pods"
    # Only the impact needs it, so the mirror does not count as stale without it.
    AUTOSCALERS = "horizontalpodautoscalers"

    name = models.TextField(primary_key=True)
    cursor = models.TextField(default="")  # empty if the next read must be a full one
    fresh_at = models.DateTimeField(null=True)
    changed_at = models.DateTimeField(null=True)
    error = models.TextField(default="")
    # Set by a migration that adds columns to its rows. The worker then reads and writes all of them again.
    lacks_columns = models.BooleanField(default=False, db_default=False)

    def __str__(self) -> str:
        return self.name

    @property
    def stale(self) -> bool:
        return is_stale(self.fresh_at, self.error)

    def stale_at(self, now: datetime) -> bool:
        return is_stale(self.fresh_at, self.error, now)


class ItemKind(models.TextChoices):
    POD = "pod", "pod"
    APPLICATION = "application", "application"
    QUEUE = "queue", "queue"
    NAMESPACE = "namespace", "namespace"
    NODE = "node", "node"
    LIMIT_RANGE = "limitrange", "LimitRange"
    RESOURCE_QUOTA = "resourcequota", "ResourceQuota"
    PRIORITY_CLASS = "priorityclass", "PriorityClass"
    AUTOSCALER = "horizontalpodautoscaler", "HorizontalPodAutoscaler"


class SetAsideItem(models.Model):
    """Something that the worker could not handle. The mirror lacks it, or holds an older version."""

    UNLISTED = ""  # the key of the row that stands for all items beyond the limit on rows

    kind = models.TextField()
    key = models.TextField()  # a pod's UID; otherwise the name
    name = models.TextField()
    cause = models.TextField()
    since = models.DateTimeField()
    retry_at = models.DateTimeField()

    class Meta:
        ordering = ["since", "kind", "key"]
        constraints = [models.UniqueConstraint(fields=["kind", "key"], name="set_aside_item")]

    def __str__(self) -> str:
        return f"{self.label} {self.name}: {self.cause}"

    @property
    def label(self) -> str:
        return str(ItemKind(self.kind).label)


class Gap(models.Model):
    """A time in which the worker missed what a source did."""

    source = models.TextField()
    start = models.DateTimeField(null=True)  # null for the time before the first read
    end = models.DateTimeField()
    filled = models.BooleanField(default=False)  # queue usage has been worked out from the pods' own times

    class Meta:
        ordering = ["end"]
        indexes = [models.Index(fields=["source", "end"], name="gap_by_age")]

    def __str__(self) -> str:
        return f"{self.source} until {self.end}"


class HistorySize(models.Model):
    """The one row that holds the last measurement of the history against its budget."""

    bytes = models.BigIntegerField()
    measured_at = models.DateTimeField()
    dropped_before = models.DateTimeField(null=True)  # the budget, and not age, ends the history here

    def __str__(self) -> str:
        return html.memory(self.bytes)
