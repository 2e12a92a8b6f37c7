"""The mirror, as a forecast sees it. Each part is read when it is first needed."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from datetime import timedelta
from functools import cached_property
from typing import Any

import msgspec
from django.db import connection
from django.db.models import Count, F, Min, Q, QuerySet, Sum, TextField, Value
from django.db.models.functions import Cast, Coalesce, NullIf
from django.utils import timezone

from ykconsole.engine.admission.deployment import DeploymentSettings
from ykconsole.engine.forecast import cluster
from ykconsole.engine.forecast.cluster import (
    LiveApplication,
    ReportedQueue,
    StoredPod,
    holder_name,
    read_extra,
)
from ykconsole.engine.forecast.controllers import CONTROLLERS
from ykconsole.engine.k8s.objects import NamespaceInfo
from ykconsole.engine.k8s.quotas import Quota
from ykconsole.engine.k8s.scheduling import read_constraints
from ykconsole.engine.queues.amounts import VCORE, Amounts, add_to, other_resources
from ykconsole.timetable.models import Adjustment
from ykconsole.workloads import mirror
from ykconsole.workloads.freshness import Freshness, freshness
from ykconsole.workloads.models import (
    ON_NODE,
    WAITING,
    Application,
    HorizontalPodAutoscaler,
    Namespace,
    Node,
    Pod,
    PodRecord,
    PriorityClass,
    SchedulerQueue,
    SharedColumns,
    Source,
)

# An application that has ended is replayed for this long, since it is likely to be submitted again.
RECENT = timedelta(days=1)
ROWS_PER_FETCH = 1000
# For more keys than this, reading the whole table is faster.
MAX_KEYS = 5000

_APPLICATION_COLUMNS = LiveApplication.__struct_fields__
_POD_COLUMNS = [
    {
        "created_at": Cast("created_at", TextField()),
        "labels": Cast("labels", TextField()),
        "annotations": Cast("annotations", TextField()),
        "submitted": Coalesce(NullIf("submitted", Value(""), output_field=TextField()), F("spec")),
    }.get(name, name)
    for name in StoredPod.__struct_fields__
]


def _in_queue(queue: str) -> QuerySet[Application]:
    inside = Q(queue=queue) | Q(queue__startswith=f"{queue}.")
    return Application.objects.filter(inside, finished_at=None).exclude(core_state="")


def _requests(pods: QuerySet[Pod], *keys: str) -> dict[tuple[str, ...], Amounts]:
    """Add up what the pods ask the scheduler for, by these columns."""
    sums = pods.values_list(*keys).annotate(count=Count("*"), cpus=Sum("cpu"), bytes=Sum("memory"))
    totals = {tuple(key): {"pods": count, VCORE: cpu, "memory": size} for *key, count, cpu, size in sums}
    for *key, extra, count in pods.exclude(extra="").values_list(*keys, "extra").annotate(count=Count("*")):
        add_to(totals.setdefault(tuple(key), {}), read_extra(extra), count)
    return totals


def other_requests_by_namespace(pods: QuerySet[Pod]) -> dict[str, Amounts]:
    """Add up what the pods ask for of the resources besides CPU and memory."""
    totals: dict[str, Amounts] = {}
    shapes = pods.exclude(extra="").values_list("namespace", "extra").annotate(count=Count("*"))
    for namespace, extra, count in shapes:
        add_to(totals.setdefault(namespace, {}), other_resources(read_extra(extra)), count)
    return totals


class MirroredCluster(cluster.ClusterView, ExitStack):
    """Call `pods_in` inside a `with` block: a streamed query blocks the connection until it is closed."""

    def __init__(self, deployment: DeploymentSettings | None = None) -> None:
        ExitStack.__init__(self)
        self.deployment = deployment or DeploymentSettings()

    @cached_property
    def freshness(self) -> Freshness:
        return freshness()

    @cached_property
    def _pauses(self) -> dict[str, str]:
        rows = Adjustment.objects.filter(kind="pause", ended_at=None).reverse()
        return {row.queue: f"Paused {row.value.terms}" for row in rows}

    def pause_note(self, queue: str) -> str:
        return self._pauses.get(queue, "")

    @cached_property
    def _read_sources(self) -> set[str]:
        lacking = dict(Source.objects.exclude(fresh_at=None).values_list("name", "lacks_columns"))
        # Without the nodes' labels or the pods' needs, a forecast about nodes would be wrong.
        return lacking.keys() - ({"nodes", "priorityclasses"} if any(lacking.values()) else set())

    @cached_property
    def stale(self) -> Collection[str]:  # type: ignore[override]
        return {source.name for source in self.freshness.stale}

    @cached_property
    def doubts(self) -> Sequence[str]:  # type: ignore[override]
        return [f"anything newer or missing: {text[0].lower()}{text[1:]}" for text in self.freshness.warnings]

    @cached_property
    def namespaces(self) -> Mapping[str, NamespaceInfo]:  # type: ignore[override]
        return mirror.namespaces()

    def namespace(self, name: str) -> NamespaceInfo | None:
        return mirror.namespaces([name]).get(name)

    def knows_namespaces(self) -> bool:
        return "namespaces" in self._read_sources

    def is_terminating(self, namespace: str) -> bool:
        return Namespace.objects.filter(key=namespace, terminating=True).exists()

    def quotas_in(self, namespaces: Collection[str] | None) -> Sequence[Quota]:
        return mirror.quotas(namespaces if namespaces is not None and len(namespaces) <= MAX_KEYS else None)

    @cached_property
    def autoscalers(self) -> Sequence[cluster.Autoscaler] | None:  # type: ignore[override]
        if Source.AUTOSCALERS not in mirror.sources():
            return None
        rows = HorizontalPodAutoscaler.objects.order_by("key").values_list(
            *cluster.Autoscaler.__struct_fields__
        )
        return list(itertools.starmap(cluster.Autoscaler, rows))

    @cached_property
    def priority_classes(self) -> Mapping[str, cluster.PriorityClass] | None:  # type: ignore[override]
        if "priorityclasses" not in self._read_sources:
            return None
        rows = PriorityClass.objects.values_list(*cluster.PriorityClass.__struct_fields__)
        return {row[0]: cluster.PriorityClass(*row) for row in rows}

    @cached_property
    def nodes(self) -> Sequence[cluster.Node] | None:  # type: ignore[override]
        if "nodes" not in self._read_sources:
            return None
        rows = Node.objects.order_by("key").values_list(*cluster.Node.__struct_fields__)
        return list(itertools.starmap(cluster.Node, rows))

    @cached_property
    def reservations(self) -> Sequence[cluster.Reservation]:  # type: ignore[override]
        reserving = Application.objects.filter(WAITING, reserved_nodes__gt=0)
        if not (counts := dict(reserving.values_list("app_id", "reserved_nodes"))):
            return []
        waiting = Pod.objects.filter(app_id__in=reserving.values("app_id"), node="", gone_at=None, live=True)
        shapes = waiting.values_list("app_id", "constraints", "cpu", "memory", "extra").annotate(
            count=Count("*")
        )
        found = []
        for app_id, constraints, cpu, memory, extra, pods in shapes.order_by("app_id"):
            asked = {VCORE: cpu, "memory": memory}
            add_to(asked, read_extra(extra) if extra else {})
            nodes = min(pods, counts.get(app_id, 0))
            found.append(cluster.Reservation(app_id, nodes, read_constraints(constraints), asked))
        return found

    @cached_property
    def queues(self) -> Mapping[str, ReportedQueue] | None:  # type: ignore[override]
        rows = SchedulerQueue.objects.values_list("path", *ReportedQueue.__struct_fields__[1:])
        return {row[0]: ReportedQueue(*row) for row in rows} or None

    def application(self, app_id: str) -> LiveApplication | None:
        rows = Application.objects.filter(app_id=app_id, latest=True, finished_at=None).exclude(queue="")
        return next(itertools.starmap(LiveApplication, rows.values_list(*_APPLICATION_COLUMNS)), None)

    def applications_in(
        self, queue: str, user: str = "", limit: int | None = None
    ) -> Sequence[LiveApplication]:
        rows = _in_queue(queue).filter(Q(user=user) if user else Q()).values_list(*_APPLICATION_COLUMNS)
        return list(itertools.starmap(LiveApplication, rows[:limit]))

    def _recent_applications(self) -> QuerySet[Application]:
        since = timezone.now() - RECENT
        return Application.objects.filter(Q(finished_at=None) | Q(finished_at__gte=since), latest=True)

    def queues_of(self, app_ids: Collection[str]) -> Mapping[str, str]:
        rows = self._recent_applications().filter(Q(app_id__in=app_ids) if len(app_ids) <= MAX_KEYS else Q())
        return dict(rows.values_list("app_id", "queue"))

    def count_applications(self) -> int:
        return self._recent_applications().count()

    def _replayable_pods(self) -> QuerySet[Pod]:
        ended_recently = ~Q(app_id="") & (Q(gone_at=None) | Q(gone_at__gte=timezone.now() - RECENT))
        return Pod.objects.filter(Q(live=True) | ended_recently, oversized=False)

    def pods_in(self, namespaces: Collection[str] | None) -> Iterable[StoredPod]:
        pods = self._replayable_pods().filter(Q() if namespaces is None else Q(namespace__in=namespaces))
        # In this order, the pods that a replay handles together lie together in memory.
        rows = self.enter_context(closing(_streamed(pods.order_by("namespace").values_list(*_POD_COLUMNS))))
        if namespaces is not None and not namespaces:
            return ()
        return itertools.chain(itertools.starmap(StoredPod, rows), _recently_deleted(namespaces))

    def running_in(self, queue: str) -> Sequence[StoredPod]:
        pods = Pod.objects.filter(ON_NODE, app_id__in=_in_queue(queue).values("app_id"), terminating=False)
        return list(itertools.starmap(StoredPod, pods.values_list(*_POD_COLUMNS)))

    def namespaces_using(self, queues: Collection[str], words: Collection[str]) -> set[str]:
        inside = Q(queue__in=queues) | Q(
            *(Q(queue__startswith=f"{name}.") for name in queues), _connector=Q.OR
        )
        applications = self._recent_applications().filter(inside).values_list("namespaces", flat=True)
        found = {name for namespaces in applications.distinct() for name in namespaces}
        if words:
            # Only these annotations and labels can name a queue.
            texts = self._replayable_pods().annotate(
                label_text=Cast("labels", TextField()), annotation_text=Cast("annotations", TextField())
            )
            mentions = (
                Q(user__icontains=word)
                | Q(label_text__contains='queue"', label_text__icontains=word)
                | Q(annotation_text__contains='/queue"', annotation_text__icontains=word)
                for word in words
            )
            found.update(
                texts.filter(Q(*mentions, _connector=Q.OR)).values_list("namespace", flat=True).distinct()
            )
            origins = SharedColumns.objects.filter(
                used_at__gte=timezone.now() - RECENT - SharedColumns.USE_INTERVAL
            )
            origins = origins.annotate(text=Cast("columns", TextField())).filter(
                Q(*(Q(text__icontains=word) for word in words), _connector=Q.OR)
            )
            records = _recent_records().filter(origin__in=origins.values("hash"))
            found.update(records.values_list("namespace", flat=True).distinct())
        return found

    def joined_namespaces(self) -> Iterable[Collection[str]]:
        spanning = self._recent_applications().filter(spans_namespaces=True)
        return list(spanning.values_list("namespaces", flat=True).distinct())

    def requests_by_namespace(self) -> Mapping[str, Amounts]:
        pods = Pod.objects.filter(live=True, oversized=False)
        rows = pods.values_list("namespace").annotate(count=Count("*"), cpus=Sum("cpu"), bytes=Sum("memory"))
        others = other_requests_by_namespace(pods)
        return {
            name: {"pods": count, VCORE: cpu, "memory": size, **others.get(name, {})}
            for name, count, cpu, size in rows
        }

    def requests_by_node(self) -> Mapping[str, Amounts]:
        return {node: asked for (node,), asked in _requests(Pod.objects.filter(ON_NODE), "node").items()}

    def holders(self, nodes: Collection[str]) -> Mapping[str, Amounts]:
        held: dict[str, Amounts] = defaultdict(dict)
        for key, asked in _requests(
            Pod.objects.filter(ON_NODE, node__in=nodes), "app_id", "namespace"
        ).items():
            add_to(held[holder_name(*key)], asked)
        return held

    def has_waiting_replicas(self, app_ids: Collection[str]) -> bool:
        owned = Q(*(Q(owner__startswith=f"{kind}/") for kind in CONTROLLERS), _connector=Q.OR)
        return Pod.objects.filter(owned, app_id__in=app_ids, node="", gone_at=None, live=True).exists()


def _recent_records() -> QuerySet[PodRecord]:
    return PodRecord.objects.filter(gone_at__gte=timezone.now() - RECENT).exclude(app_id="")


def _recently_deleted(namespaces: Collection[str] | None) -> Iterator[StoredPod]:
    """Yield enough of the deleted pods to place their applications again: one of those that are alike."""
    records = _recent_records().filter(Q() if namespaces is None else Q(namespace__in=namespaces))
    groups = records.values_list("namespace", "app_id", "origin").annotate(
        first=Min("created_at"),
        a_name=Min("name"),
        an_owner=Min("owner"),
        a_uid=Min(Cast("uid", TextField())),
    )
    rows = list(groups.order_by("namespace"))
    origins = {
        key: (
            *(msgspec.json.encode(columns[name]).decode() for name in ("labels", "annotations")),
            columns["spec"],
        )
        for key, columns in SharedColumns.objects.filter(hash__in=records.values("origin")).values_list(
            "hash", "columns"
        )
    }
    for namespace, app_id, origin, created_at, name, owner, uid in rows:
        if origin in origins:
            yield StoredPod(
                uid, namespace, name, owner, app_id, str(created_at), False, 0, 0, *origins[origin]
            )


def _streamed(rows: QuerySet[Pod, Any]) -> Generator[tuple[Any, ...], None, None]:
    if connection.vendor != "postgresql":
        yield from rows.iterator(ROWS_PER_FETCH)
        return
    # With `iterator`, PostgreSQL builds the whole result first, and is then idle while Python processes each
    # batch. With `stream`, both work at the same time.
    with connection.cursor() as cursor, connection.wrap_database_errors:
        yield from cursor.stream(*rows.query.sql_with_params(), size=ROWS_PER_FETCH)
