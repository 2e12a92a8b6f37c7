"""The mirror of the cluster's small kinds."""

from datetime import datetime
from typing import Any

from django.db import models
from msgspec import Struct

from ykconsole.common.fields import ValueField
from ykconsole.engine.forecast.cluster import UtilizationTarget
from ykconsole.engine.k8s.objects import LimitRangeItem
from ykconsole.engine.k8s.scheduling import Taint
from ykconsole.engine.queues.amounts import Amounts

Strings = dict[str, str]


class MirroredObject(models.Model):
    """Base class for the small Kubernetes kinds, whose rows are compared whole to detect a change."""

    key = models.TextField(primary_key=True)  # name, or namespace/name
    name = models.TextField()

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.key


class NamespaceVersion(Struct, frozen=True):
    until: datetime
    labels: Strings
    annotations: Strings


class Namespace(MirroredObject):
    labels = ValueField[Strings](Strings, default=dict)
    annotations = ValueField[Strings](Strings, default=dict)  # only YuniKorn's
    terminating = models.BooleanField(db_default=False)
    changed_at = models.DateTimeField(null=True)
    # What it may have been like before its last few edits. A pod is audited late after an outage.
    earlier = ValueField[tuple[NamespaceVersion, ...]](tuple[NamespaceVersion, ...], default=tuple)


class LimitRange(MirroredObject):
    namespace = models.TextField(db_index=True)
    items = ValueField[tuple[LimitRangeItem, ...]](tuple[LimitRangeItem, ...])
    changed_at = models.DateTimeField(null=True)


class ResourceQuota(MirroredObject):
    namespace = models.TextField(db_index=True)
    hard = ValueField[Strings](Strings)
    used = ValueField[Strings](Strings, default=dict)
    scopes = ValueField[list[str]](list[str], default=list)
    scope_selector = ValueField[list[dict[str, Any]]](list[dict[str, Any]], default=list)  # matchExpressions


class HorizontalPodAutoscaler(MirroredObject):
    namespace = models.TextField()
    target = models.TextField()  # Kind/name
    metrics = ValueField[tuple[UtilizationTarget, ...]](tuple[UtilizationTarget, ...])


class PriorityClass(MirroredObject):
    forbids_preemption = models.BooleanField()
    global_default = models.BooleanField(db_default=False)


class Node(MirroredObject):
    allocatable = ValueField[Amounts](Amounts)
    schedulable = models.BooleanField(default=True)
    labels = ValueField[Strings](Strings, default=dict)
    taints = ValueField[tuple[Taint, ...]](tuple[Taint, ...], default=tuple)
