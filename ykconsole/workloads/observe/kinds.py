"""Stores the small kinds in the mirror: namespaces, LimitRanges, quotas, nodes and the like."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone
from msgspec import Raw, field

from ykconsole.engine.admission.routing import forbids_preemption
from ykconsole.engine.applications.events import storable_name
from ykconsole.engine.forecast.cluster import UtilizationTarget
from ykconsole.engine.k8s.objects import YUNIKORN, LimitRangeItem, PartialObject
from ykconsole.engine.k8s.scheduling import Taint
from ykconsole.engine.queues.amounts import parse_quantities
from ykconsole.workloads import models
from ykconsole.workloads.models import ItemKind
from ykconsole.workloads.observe.objects import qualified_name
from ykconsole.workloads.observe.upsert import batched, upsert

Row = dict[str, Any]

MAX_EARLIER_VERSIONS = 5


class _ManagedFieldsEntry(PartialObject):
    time: datetime | None = None
    fields_v1: Raw = Raw(b"{}")


class _ItemMetadata(PartialObject):
    name: str
    creation_timestamp: datetime
    namespace: str = ""
    deletion_timestamp: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    managed_fields: list[_ManagedFieldsEntry] = []


class _ScopeSelector(PartialObject):
    match_expressions: list[dict[str, Any]] = []


class _ScaleTarget(PartialObject):
    kind: str = ""
    name: str = ""


class _MetricTarget(PartialObject):
    average_utilization: int | None = None
    average_value: str | None = None


class _ResourceMetric(PartialObject):
    name: str
    target: _MetricTarget
    container: str = ""


class _Metric(PartialObject):
    resource: _ResourceMetric | None = None
    container_resource: _ResourceMetric | None = None


class _ItemSpec(PartialObject):
    limits: tuple[LimitRangeItem, ...] | None = None
    hard: dict[str, str] = {}
    scopes: list[str] = []
    scope_selector: _ScopeSelector = field(default_factory=_ScopeSelector)
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()
    scale_target_ref: _ScaleTarget = field(default_factory=_ScaleTarget)
    metrics: tuple[_Metric, ...] = ()


class _ItemStatus(PartialObject):
    used: dict[str, str] = {}
    allocatable: dict[str, str] = {}


class ClusterObject(PartialObject):
    """An object of any of these kinds, with only the fields that the mirror needs."""

    metadata: _ItemMetadata
    spec: _ItemSpec = field(default_factory=_ItemSpec)
    status: _ItemStatus = field(default_factory=_ItemStatus)
    global_default: bool = False

    @property
    def key(self) -> str:
        return qualified_name(self.metadata)

    @property
    def changed_at(self) -> datetime:
        """When the object last changed. Pods created earlier may have been admitted with other values.

        Kubernetes drops fractions of a second, so the time of an edit is rounded up.
        """
        created = self.metadata.creation_timestamp
        edited = max((edit.time for edit in self.metadata.managed_fields if edit.time), default=created)
        return edited + timedelta(seconds=1) if edited > created else created


@dataclass(frozen=True)
class MirroredKind:
    """One Kubernetes kind: its API path, its model, and the function that builds a row's columns."""

    path: str
    item_kind: ItemKind
    model: type[models.MirroredObject]
    columns: Callable[[ClusterObject], Row]
    # Returns the columns that also depend on the stored row, if there is one.
    history: Callable[[ClusterObject, Row, Row | None], Row] = lambda *_: {}

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def store(self, items: Sequence[ClusterObject], deleted: Iterable[str] = ()) -> bool:
        """Write the changed items, remove the deleted ones, and return whether any row changed.

        Most updates, such as a node's heartbeat, change no field that the mirror stores.
        """
        changed, stored = False, self.model._default_manager
        for batch in batched(items):
            rows = [{"key": item.key, "name": item.metadata.name, **self.columns(item)} for item in batch]
            known: dict[str, Any] = {
                row["key"]: row for row in stored.filter(key__in=[item.key for item in batch]).values()
            }
            for item, row in zip(batch, rows, strict=True):
                row |= self.history(item, row, known.get(item.key))
            new = [row for row in rows if row != known.get(row["key"])]
            upsert(self.model, new, ["key"])
            changed |= bool(new)
        for keys in batched(deleted):
            changed |= bool(stored.filter(key__in=keys).delete()[0])
        return changed

    def keys(self) -> set[str]:
        return set(self.model._default_manager.values_list("key", flat=True))


def _namespace(item: ClusterObject) -> Row:
    annotations = {key: value for key, value in item.metadata.annotations.items() if key.startswith(YUNIKORN)}
    return {
        "labels": item.metadata.labels,
        "annotations": annotations,
        "terminating": bool(item.metadata.deletion_timestamp),
        "changed_at": item.changed_at,
    }


def _earlier_versions(item: ClusterObject, row: Row, stored: Row | None) -> Row:
    if stored is None:
        created = item.metadata.creation_timestamp
        # What was written later may not have been there at first. Managed fields name it as "f:key".
        edits = [each for each in item.metadata.managed_fields if each.time and each.time > created]
        written = b"".join(each.fields_v1 for each in edits)
        stored = dict[str, Any](earlier=(), changed_at=created) | {
            kind: {key: text for key, text in row[kind].items() if f'"f:{key}"'.encode() not in written}
            for kind in ("labels", "annotations")
        }
    if (stored["labels"], stored["annotations"]) == (row["labels"], row["annotations"]):
        return {"earlier": stored["earlier"]}
    # Removing a label may leave no time behind.
    is_dated = stored["changed_at"] and row["changed_at"] > stored["changed_at"]
    until = row["changed_at"] if is_dated else timezone.now()
    version = models.NamespaceVersion(until, stored["labels"], stored["annotations"])
    return {"earlier": (*stored["earlier"], version)[-MAX_EARLIER_VERSIONS:]}


def _limit_range(item: ClusterObject) -> Row:
    return {
        "namespace": item.metadata.namespace,
        "items": item.spec.limits or (),
        "changed_at": item.changed_at,
    }


def _quota(item: ClusterObject) -> Row:
    return {
        "namespace": item.metadata.namespace,
        "hard": item.spec.hard,
        "used": item.status.used,
        "scopes": item.spec.scopes,
        "scope_selector": item.spec.scope_selector.match_expressions,
    }


def _autoscaler(item: ClusterObject) -> Row:
    target, metrics = item.spec.scale_target_ref, item.spec.metrics
    return {
        "namespace": item.metadata.namespace,
        "target": storable_name(f"{target.kind}/{target.name}"),
        # The controller goes by these two fields, and not by the target's `type`.
        "metrics": tuple(
            UtilizationTarget(storable_name(each.name), percent, storable_name(each.container))
            for each in filter(None, (metric.resource or metric.container_resource for metric in metrics))
            if (percent := each.target.average_utilization) and each.target.average_value is None
        ),
    }


def _priority_class(item: ClusterObject) -> Row:
    return {
        "forbids_preemption": forbids_preemption(item.metadata.annotations),
        "global_default": item.global_default,
    }


def _node(item: ClusterObject) -> Row:
    allocatable: dict[str, int] = {}
    for name, text in item.status.allocatable.items():
        with suppress(ValueError):  # the quantity is out of range
            allocatable |= parse_quantities({name: text})
    return {
        "allocatable": allocatable,
        "schedulable": not item.spec.unschedulable,
        "labels": item.metadata.labels,
        "taints": item.spec.taints,
    }


NAMESPACES = MirroredKind(
    "/api/v1/namespaces", ItemKind.NAMESPACE, models.Namespace, _namespace, _earlier_versions
)
LIMIT_RANGES = MirroredKind("/api/v1/limitranges", ItemKind.LIMIT_RANGE, models.LimitRange, _limit_range)
QUOTAS = MirroredKind("/api/v1/resourcequotas", ItemKind.RESOURCE_QUOTA, models.ResourceQuota, _quota)
PRIORITY_CLASSES = MirroredKind(
    "/apis/scheduling.k8s.io/v1/priorityclasses",
    ItemKind.PRIORITY_CLASS,
    models.PriorityClass,
    _priority_class,
)
NODES = MirroredKind("/api/v1/nodes", ItemKind.NODE, models.Node, _node)
AUTOSCALERS = MirroredKind(
    "/apis/autoscaling/v2/horizontalpodautoscalers",
    ItemKind.AUTOSCALER,
    models.HorizontalPodAutoscaler,
    _autoscaler,
)
KINDS = (NAMESPACES, LIMIT_RANGES, QUOTAS, PRIORITY_CLASSES, NODES, AUTOSCALERS)
