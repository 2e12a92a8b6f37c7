"""The mirror of the cluster, and its history. Only the worker writes these rows."""

from ykconsole.workloads.models.applications import LACKS_OUTCOME, SHARED, WAITING, Application, Preemption
from ykconsole.workloads.models.objects import (
    HorizontalPodAutoscaler,
    LimitRange,
    MirroredObject,
    Namespace,
    NamespaceVersion,
    Node,
    PriorityClass,
    ResourceQuota,
)
from ykconsole.workloads.models.pods import (
    BYPASSED,
    FREEING,
    ON_NODE,
    OOM_KILLED,
    OVERRIDDEN,
    RECORD_COLUMNS,
    UNSUCCESSFUL,
    Pod,
    PodRecord,
    SharedColumns,
)
from ykconsole.workloads.models.sources import Gap, HistorySize, ItemKind, SetAsideItem, Source
from ykconsole.workloads.models.usage import GROUPINGS, DailyUsage, DailyWaits, QueueSample, SchedulerQueue

__all__ = [
    "BYPASSED",
    "FREEING",
    "GROUPINGS",
    "LACKS_OUTCOME",
    "ON_NODE",
    "OOM_KILLED",
    "OVERRIDDEN",
    "RECORD_COLUMNS",
    "SHARED",
    "UNSUCCESSFUL",
    "WAITING",
    "Application",
    "DailyUsage",
    "DailyWaits",
    "Gap",
    "HistorySize",
    "HorizontalPodAutoscaler",
    "ItemKind",
    "LimitRange",
    "MirroredObject",
    "Namespace",
    "NamespaceVersion",
    "Node",
    "Pod",
    "PodRecord",
    "Preemption",
    "PriorityClass",
    "QueueSample",
    "ResourceQuota",
    "SchedulerQueue",
    "SetAsideItem",
    "SharedColumns",
    "Source",
]
