"""Prometheus metrics for workloads. The number of values of each label is limited."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta

from django.db.models import Count, Min, Q
from django.db.models.functions import Length
from django.utils import timezone
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from ykconsole.accounts.roles import COMMAND_LINE, Actor
from ykconsole.common.html import shown_resources
from ykconsole.engine.applications.admission_audit import Escape
from ykconsole.engine.applications.excess import ExcessCause
from ykconsole.engine.applications.lifecycle import ApplicationState
from ykconsole.engine.applications.mismatches import MismatchKind
from ykconsole.engine.applications.reasons import Cause
from ykconsole.engine.forecast.node_loads import NO_GROUP, GroupLoad, group_loads, is_device, total_load
from ykconsole.engine.queues.amounts import VCORE, Amounts
from ykconsole.workloads import bypasses, mirror, nodes, reports, usage
from ykconsole.workloads.freshness import set_aside_summary
from ykconsole.workloads.models import WAITING, Application, ItemKind, SchedulerQueue
from ykconsole.workloads.scope import visible

MAX_QUEUES = MAX_TROUBLED_QUEUES = MAX_OVERRIDES = 100
MAX_POOLS, MAX_RESOURCES = 50, 12
OTHER_POOLS = "(other)"
_RESOURCES = (("vcore", "cpu_cores", 1000), ("memory", "memory_bytes", 1))


def _gauge(
    name: str, help_text: str, label: str, values: Mapping[str, float], all_values: Iterable[str] = ()
) -> Metric:
    """Return a gauge with one label.

    If the label has a fixed set of values, pass it as `all_values`. A missing value is then reported as 0.
    """
    family = GaugeMetricFamily(f"ykconsole_{name}", help_text, labels=[label])
    for value in all_values or values:
        family.add_metric([str(value)], values.get(value, 0))
    return family


def _resource_gauge(
    name: str, help_text: str, label: str, values: Mapping[str, Amounts], resources: Sequence[str]
) -> Metric:
    family = GaugeMetricFamily(
        f"ykconsole_{name}_resources", f"{help_text}, in cores, bytes or units", labels=[label, "resource"]
    )
    for value, amounts in values.items():
        for resource in resources:
            if resource in amounts:
                family.add_metric([value, resource], amounts[resource] / (1000 if resource == VCORE else 1))
    return family


def _reported_resources(*amounts_by_priority: Iterable[Amounts]) -> list[str]:
    names = [name for amounts in amounts_by_priority for name in shown_resources(amounts)]
    return list(dict.fromkeys(["pods", *names]))[:MAX_RESOURCES]


def collect() -> Iterator[Metric]:
    sources = mirror.sources()
    stale = {name: source.stale for name, source in sources.items()}
    yield _gauge("source_stale", "1 while what we follow is not current", "source", stale)
    fresh_at = {name: source.fresh_at.timestamp() for name, source in sources.items() if source.fresh_at}
    yield _gauge("source_fresh_timestamp_seconds", "When it was last current", "source", fresh_at)
    counts = summary.counts if (summary := set_aside_summary()) else {}
    yield _gauge("items_set_aside", "Items that the worker could not handle", "kind", counts, ItemKind.values)
    yield from _applications()
    yield from _pods()
    yield from _queues()
    yield from _nodes()


def _applications() -> Iterator[Metric]:
    states = dict(Application.objects.values_list("state").annotate(count=Count("*")))
    yield _gauge("applications", "Applications in the history", "state", states, ApplicationState)
    rows = list(
        Application.objects.filter(WAITING).values_list("reason").annotate(Count("pk"), Min("state_since"))
    )
    waiting = {reason: count for reason, count, _ in rows}
    yield _gauge("applications_waiting", "Applications with a waiting pod", "reason", waiting, Cause)
    longest = {reason: (timezone.now() - since).total_seconds() for reason, _, since in rows}
    help_text = "The longest that one of those has been in its state"
    yield _gauge("applications_waiting_state_seconds", help_text, "reason", longest, Cause)
    mismatches = Application.objects.filter(out_of_sync=True).values_list("mismatches", flat=True)
    kinds = Counter(str(mismatch.kind) for found in mismatches for mismatch in found)
    yield _gauge(
        "applications_out_of_sync", "Applications whose core and pods disagree", "kind", kinds, MismatchKind
    )


def _pods() -> Iterator[Metric]:
    escaped = reports.escaped_pods()
    yield _gauge("pods_escaped", "Live pods that missed admission or were skipped", "kind", escaped, Escape)
    help_text = "Live pods in an application of another namespace"
    yield GaugeMetricFamily("ykconsole_pods_joined", help_text, reports.joined_pods())
    rows = {
        row["override"]: reports.to_freed_totals(row) for row in reports.freed_by("override")[:MAX_OVERRIDES]
    }
    cpu, memory = {n: f.cpu / 1000 for n, f in rows.items()}, {n: f.memory for n, f in rows.items()}
    yield _gauge("override_freed_cpu_cores", "CPU requests taken off live pods", "override", cpu)
    yield _gauge("override_freed_memory_bytes", "Memory requests taken off live pods", "override", memory)


def _lacks_guarantee(queue: SchedulerQueue) -> bool:
    """Return whether it is below its guarantee in every guaranteed resource that its pods wait for."""
    wanted = [name for name in queue.guaranteed if queue.pending.get(name)]
    return bool(wanted) and all(queue.used.get(name, 0) < queue.guaranteed[name] for name in wanted)


def _reported_queues(actor: Actor) -> list[SchedulerQueue]:
    """Return the queues that are always reported, and then those of the others that an alert must see."""
    # Configured queues first, and a parent before its children.
    rows = visible(actor, SchedulerQueue.objects.order_by("-managed", Length("path"), "path"))
    first = list(rows[:MAX_QUEUES])
    if len(first) < MAX_QUEUES:
        return first
    others = rows.filter(~Q(pending={}) | Q(above_max=True)).exclude(path__in=[queue.path for queue in first])
    troubled = [queue for queue in others if queue.above_max or any(queue.pending.values())]
    troubled.sort(key=lambda queue: (not _lacks_guarantee(queue), not queue.above_max))
    return first + troubled[:MAX_TROUBLED_QUEUES]


def _queue_resources(queues: Sequence[SchedulerQueue]) -> Iterator[Metric]:
    # A tenant's waiting pod can name any resource, so those that only waiting pods name come last.
    resources = _reported_resources(
        *([getattr(queue, column) for queue in queues] for column in ("used", "guaranteed", "max", "pending"))
    )
    zeros = {
        queue.path: dict.fromkeys(
            [VCORE, "memory", *queue.used, *queue.pending, *queue.guaranteed, *queue.max], 0
        )
        for queue in queues
    }
    for column in ("used", "pending", "guaranteed", "max"):
        values = {queue.path: getattr(queue, column) for queue in queues}
        if column in ("used", "pending"):
            values = {path: zeros[path] | amounts for path, amounts in values.items()}
        yield _resource_gauge(f"queue_{column}", f"The queue's {column} amount", "queue", values, resources)


def _queues() -> Iterator[Metric]:
    causes = Counter(str(found.cause) for found in bypasses.queues_above_max().values())
    yield _gauge("queues_above_max", "Queues that hold more than their maximum", "cause", causes, ExcessCause)
    yield from collect_queues(COMMAND_LINE)


def collect_queues(actor: Actor) -> Iterator[Metric]:
    queues = _reported_queues(actor)
    yield from _queue_resources(queues)
    for column in ("used", "pending", "guaranteed", "max"):
        for resource, unit, scale in _RESOURCES:
            amounts = {queue.path: getattr(queue, column) for queue in queues}
            # An amount that is not set is reported as 0, except for a guarantee or a maximum.
            defaults_to_zero = column in ("used", "pending")
            values = {
                path: amount.get(resource, 0) / scale
                for path, amount in amounts.items()
                if defaults_to_zero or resource in amount
            }
            yield _gauge(f"queue_{column}_{unit}", f"The queue's {column} amount", "queue", values)
    waits = usage.waits_by_queue(usage.as_of() - timedelta(hours=1))
    means = {q.path: mean for q in queues if (mean := waits[q.path].mean_seconds) is not None}
    yield _gauge(
        "queue_mean_wait_seconds", "Of applications submitted in the last hour that ran", "queue", means
    )


def _reported_pools() -> list[GroupLoad]:
    """Return the largest pools, and the rest as one, so that a sum over them is the cluster's total."""
    loads = nodes.read_loads()
    pools = sorted(group_loads(loads), key=lambda pool: -pool.nodes)[:MAX_POOLS]
    names = {pool.name for pool in pools}
    rest = [load for load in loads if (load.pool or NO_GROUP) not in names]
    return [*pools, total_load(rest, OTHER_POOLS)] if rest else pools


def _nodes() -> Iterator[Metric]:
    pools = _reported_pools()
    yield _gauge("pool_nodes", "Nodes in the pool", "pool", {pool.name: pool.nodes for pool in pools})
    cordoned = {pool.name: pool.cordoned for pool in pools}
    yield _gauge("pool_cordoned_nodes", "Those of them that are cordoned", "pool", cordoned)
    resources = _reported_resources(pool.allocatable for pool in pools)
    for field, help_text, reported in (
        ("allocatable", "What the pool's nodes offer to pods", resources),
        ("requested", "What the pods on them request", resources),
        (
            "stranded",
            "Free devices that lack the CPU or memory to be used",
            list(filter(is_device, resources)),
        ),
    ):
        values = {pool.name: dict.fromkeys(pool.allocatable, 0) | getattr(pool, field) for pool in pools}
        yield _resource_gauge(f"pool_{field}", help_text, "pool", values, reported)
