"""Adjustments and switches. Both are written only under the lock of `policy.draft`."""

from typing import cast

from django.db import models

from ykconsole.common.fields import ValueField
from ykconsole.engine.policy import effective
from ykconsole.engine.queues.model import QueueResources
from ykconsole.policy.models import Revision


class Adjustment(models.Model):
    """A loan, a pause or an exemption. It is outside the policy, so that no `apply` lifts it."""

    kind = models.CharField(max_length=16)
    queue = models.TextField(blank=True)
    namespace = models.TextField(blank=True)
    resources = ValueField[QueueResources](QueueResources, default=QueueResources)
    until = models.DateTimeField()
    reason = models.TextField()
    author = models.TextField()
    created_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True, db_index=True)  # after an outage, later than `until`
    ended_by = models.TextField(blank=True)  # empty unless it was ended early

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"adjustment {self.pk}"

    @property
    def settings(self) -> str:
        return effective.describe_settings(self.value)

    @property
    def value(self) -> effective.Adjustment:
        return effective.Adjustment(
            id=self.pk or 0,
            kind=cast(effective.AdjustmentKind, self.kind),
            queue=self.queue,
            namespace=self.namespace,
            resources=self.resources if self.resources != QueueResources() else None,
            until=self.until,
            reason=self.reason,
            author=self.author,
        )


class Switch(models.Model):
    """What is in force on top of a revision, from `at` until the next switch or revision.

    Everything reads the last switch and not the clock, so processes whose clocks differ still agree.
    A revision that has had no schedule and no adjustment has no switch.
    """

    revision = models.ForeignKey(Revision, models.CASCADE, related_name="+")
    at = models.DateTimeField(db_index=True)
    next_at = models.DateTimeField(null=True)  # when something next starts or ends
    schedules = ValueField[list[str]](list[str], default=list)  # by name
    adjustments = ValueField[list[int]](list[int], default=list)  # by id
    digest = models.CharField(max_length=64)  # of the effective policy
    queues_hash = models.CharField(max_length=64)  # the semantic hash of its queues
    policy_loaded_at = models.DateTimeField(null=True)
    queues_loaded_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"switch {self.pk}"
