"""Records what each queue uses."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from django.db import transaction

from ykconsole.clients.yunikorn import SchedulerClient, SchedulerError
from ykconsole.common.staleness import is_stale
from ykconsole.engine.applications.core import CoreQueue
from ykconsole.engine.applications.events import storable_name
from ykconsole.engine.applications.excess import is_lowered_below
from ykconsole.engine.applications.oversized import is_oversized
from ykconsole.engine.applications.resource_time import without_strays
from ykconsole.engine.queues.amounts import Amounts, exceeded_resources
from ykconsole.engine.queues.names import ROOT, path_and_ancestors
from ykconsole.workloads.models import Application, Gap, ItemKind, SchedulerQueue, Source
from ykconsole.workloads.observe import samples
from ykconsole.workloads.observe.sources import record_failure, record_success
from ykconsole.workloads.observe.triage import BadItem, Triage
from ykconsole.workloads.observe.upsert import batched, upsert

# A few settings, such as maxapplications, change with no event.
REREAD_AFTER = timedelta(minutes=5)
MAX_QUEUE_DEPTH = 100
CATCH_UP = timedelta(seconds=3)
_REMOVED = {
    "status": "Removed",
    "used": {},
    "pending": {},
    "cpu": 0,
    "memory": 0,
    "running_apps": 0,
    "above_max": False,
}
# Forecasts need fresh numbers, but a large tree takes too long to read every second.
QUEUES_PER_SECOND, MAX_PAUSE_SECONDS = 1000, 5


def follow_queues(scheduler: SchedulerClient, now: datetime) -> None:
    """Read and store the queue tree, unless the event feed shows no change since a recent read."""
    sources = Source.objects.in_bulk([Source.QUEUES, Source.SCHEDULER])
    source, feed = sources.get(Source.QUEUES) or Source(name=Source.QUEUES), sources.get(Source.SCHEDULER)
    cursor = feed.cursor if feed and not feed.stale_at(now) else ""
    age = now - (source.changed_at or now)
    try:
        if not cursor or cursor != source.cursor or age >= REREAD_AFTER:
            pause = min(SchedulerQueue.objects.count() // QUEUES_PER_SECOND, MAX_PAUSE_SECONDS)
            if timedelta() < age < timedelta(seconds=pause):
                return
            store_queues(scheduler.queues(), now, _missed_since(source, now))
            if not source.fresh_at:
                Gap.objects.create(source=Source.QUEUES, start=None, end=now)
            source.changed_at = now
    except SchedulerError as error:
        record_failure(source, error)
    else:
        record_success(source, cursor, now)


def _missed_since(source: Source, now: datetime) -> datetime | None:
    if not source.fresh_at or not is_stale(source.fresh_at, "", now):
        return None
    # The worker may have been killed after it stored a gap, and before it recorded its success.
    last = Gap.objects.filter(source=Source.QUEUES, end__gt=source.fresh_at).last()
    return last.end if last else source.fresh_at


def fill_gaps() -> None:
    """Work out the usage in each gap from the pods, once their changes in it have been read."""
    times = Source.objects.filter(name__in=(Source.PODS, Source.SCHEDULER)).values_list("fresh_at", flat=True)
    if len(read_at := list(filter(None, times))) == 2:
        for gap in Gap.objects.filter(
            source=Source.QUEUES, filled=False, start__isnull=False, end__lt=min(read_at) - CATCH_UP
        ):
            samples.fill(gap)


def store_queues(root: CoreQueue, now: datetime, missed_since: datetime | None = None) -> None:
    """Store the tree. If it was not read for a while, nothing is taken to have been used in that time."""
    stored: dict[str, Any] = {row["path"]: row for row in SchedulerQueue.objects.values()}
    pending_by_queue, offered = cache(_pending_by_queue), root.max_resource

    @transaction.atomic
    def write(rows: list[dict[str, Any]]) -> None:
        befores = [stored.get(row["path"]) or samples.idle(row) for row in rows]
        if missed_since:
            busy = [before for before in befores if before["used"] or before["pending"]]
            samples.record_changes([(before, samples.idle(before)) for before in busy], missed_since, offered)
            befores = [samples.idle(before) for before in befores]
        samples.record_changes(list(zip(befores, rows, strict=True)), now, offered)
        upsert(SchedulerQueue, rows, ["path"])

    def store(queues: list[CoreQueue]) -> None:
        changed = []
        for queue in queues:
            row = _row(queue)
            if is_oversized(queue.pending_resource):
                row["pending"] = pending_by_queue().get(row["path"], {})
            row |= {name: without_strays(row[name], offered) for name in ("used", "pending")}
            before = stored.get(row["path"])
            was_busy = missed_since and before and (before["used"] or before["pending"])
            if not before or was_busy or any(before[name] != value for name, value in row.items()):
                times = {"changed_at": now, "max_lowered_at": before and _max_lowered_at(before, queue, now)}
                changed.append(row | times)
        if changed:
            write(changed)

    queues = [queue for queue in root.walk() if queue.path.count(".") <= MAX_QUEUE_DEPTH]
    triage = Triage(ItemKind.QUEUE, _identify, lambda: now)
    triage.begin_full_read()
    triage.process(map(_readable, queues), store)
    triage.end_full_read()
    for paths in batched(stored.keys() - {storable_name(queue.path) for queue in queues}):
        write([stored[path] | _REMOVED | {"changed_at": now, "removed_at": now} for path in paths])
        SchedulerQueue.with_removed.filter(path__in=paths, managed=True).delete()
    if missed_since:
        Gap.objects.create(source=Source.QUEUES, start=missed_since, end=now)


def _identify(queue: CoreQueue) -> tuple[str, str]:
    name = storable_name(queue.path)
    return name, name


def _readable(queue: CoreQueue) -> CoreQueue | BadItem:
    if queue.path.count(".") == MAX_QUEUE_DEPTH:
        cause = (
            f"it is {MAX_QUEUE_DEPTH} levels below the root, so it and the queues below it are not recorded"
        )
        return BadItem(*_identify(queue), cause)
    return BadItem(*_identify(queue), queue.unreadable) if queue.unreadable else queue


def _pending_by_queue() -> dict[str, Amounts]:
    """Add up what the applications wait for. Unlike the scheduler's sums, this has no oversized request."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    waiting = Application.objects.filter(finished_at=None).exclude(pending={})
    for queue, pending in waiting.values_list("queue", "pending"):
        for path in path_and_ancestors(queue):
            totals[path].update(pending)
    return {path: dict(total) for path, total in totals.items()}


def _row(queue: CoreQueue) -> dict[str, Any]:
    return {
        "path": storable_name(queue.path),
        "leaf": queue.is_leaf,
        "managed": queue.is_managed,
        "status": queue.status,
        "removed_at": None,
        "guaranteed": queue.guaranteed_resource,
        "max": queue.max_resource,
        "used": queue.allocated_resource,
        "pending": queue.pending_resource,
        "cpu": queue.allocated_resource.get("vcore", 0),
        "memory": queue.allocated_resource.get("memory", 0),
        "running_apps": queue.running_apps,
        "max_apps": min(queue.max_running_apps, 2**62),
        # The root's maximum is the size of the cluster, which nobody sets.
        "above_max": queue.path != ROOT
        and bool(exceeded_resources(queue.allocated_resource, queue.max_resource)),
    }


def _max_lowered_at(before: dict[str, Any], queue: CoreQueue, now: datetime) -> datetime | None:
    # The earlier usage counts too, because a restarted scheduler has not yet found all of its pods.
    usages = before["used"], queue.allocated_resource
    lowered = any(is_lowered_below(used, before["max"], queue.max_resource) for used in usages)
    return now if lowered else before["max_lowered_at"]
