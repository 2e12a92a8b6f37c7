"""What queues, namespaces and users hold, now and over time."""

from django.db import models

from ykconsole.common.fields import ValueField
from ykconsole.engine.applications.resource_time import Means
from ykconsole.engine.queues.amounts import Amounts


class PresentQueueManager(models.Manager["SchedulerQueue"]):
    def get_queryset(self) -> models.QuerySet["SchedulerQueue"]:
        return super().get_queryset().filter(removed_at=None)


class SchedulerQueue(models.Model):
    """A queue as the scheduler reports it, dynamic ones included."""

    path = models.TextField(primary_key=True)
    leaf = models.BooleanField()
    managed = models.BooleanField()
    status = models.TextField()
    guaranteed = ValueField[Amounts](Amounts)
    max = ValueField[Amounts](Amounts)
    used = ValueField[Amounts](Amounts)
    pending = ValueField[Amounts](Amounts)
    cpu = models.BigIntegerField()  # copied from `used`, for sorting
    memory = models.BigIntegerField()
    running_apps = models.IntegerField()
    max_apps = models.BigIntegerField()
    above_max = models.BooleanField(db_default=False)
    max_lowered_at = models.DateTimeField(null=True)  # when it was last lowered to less than was in use
    changed_at = models.DateTimeField()
    # The scheduler removes a dynamic queue whenever it is idle. Its row stays for as long as the history.
    removed_at = models.DateTimeField(null=True)

    with_removed = models.Manager["SchedulerQueue"]()
    objects = PresentQueueManager()

    class Meta:
        db_table = "workloads_queue"

    def __str__(self) -> str:
        return self.path


class QueueSample(models.Model):
    """A queue's amounts in a time step in which they changed.

    `used` and `pending` are the last ones, and hold until the next sample. The means assume that too.
    """

    FINE, COARSE = 300, 3600

    queue = models.TextField()
    step = models.IntegerField()  # seconds
    at = models.DateTimeField()  # the start of the step
    guaranteed = ValueField[Amounts](Amounts)
    max = ValueField[Amounts](Amounts)
    used = ValueField[Amounts](Amounts)
    peak = ValueField[Amounts](Amounts)
    pending = ValueField[Amounts](Amounts)
    peak_pending = ValueField[Amounts](Amounts, default=dict)
    mean = ValueField[Means](Means, default=dict)
    mean_pending = ValueField[Means](Means, default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["queue", "step", "at"], name="queue_sample")]
        indexes = [models.Index(fields=["step", "at"], name="queue_sample_by_age")]

    def __str__(self) -> str:
        return f"{self.queue} at {self.at}"


GROUPINGS = ("queue", "namespace", "user")


class DailyTotal(models.Model):
    """A sum over the pods of one queue, namespace or user, for one day in UTC.

    A pod is added when it leaves the mirror, so a report must add the pods that are still there.
    """

    by = models.TextField()
    day = models.DateField()
    name = models.TextField()
    namespace = models.TextField(db_default="")  # of the pods, so that a team can be shown its own part

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self.name} on {self.day}"


class DailyUsage(DailyTotal):
    resource = models.TextField()
    seconds = models.FloatField()  # times the amount, in the scheduler's units

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["by", "day", "name", "namespace", "resource"], name="daily_usage")
        ]
        indexes = [models.Index(fields=["namespace", "by", "day"], name="daily_usage_by_namespace")]


class DailyWaits(DailyTotal):
    """How long the pods that got a node on that day had waited for it."""

    count = models.BigIntegerField()
    total_seconds = models.FloatField()
    longest_seconds = models.FloatField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["by", "day", "name", "namespace"], name="daily_waits")]
        indexes = [models.Index(fields=["namespace", "by", "day"], name="daily_waits_by_namespace")]
