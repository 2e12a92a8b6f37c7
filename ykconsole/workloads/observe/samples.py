"""Keeps each queue's amounts over time, in steps of five minutes and of an hour."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from django.db import transaction
from django.db.models import OuterRef, Q, Subquery, TextField, Value
from django.db.models.functions import Coalesce, NullIf
from msgspec import Struct

from ykconsole.engine.applications.resource_time import (
    Level,
    Means,
    StepSummary,
    larger,
    shifted,
    without_strays,
)
from ykconsole.engine.forecast.cluster import requests_of
from ykconsole.engine.queues.amounts import Amounts
from ykconsole.engine.queues.names import ROOT, path_and_ancestors
from ykconsole.workloads.models import (
    Application,
    Gap,
    Pod,
    PodRecord,
    QueueSample,
    SchedulerQueue,
    SharedColumns,
)
from ykconsole.workloads.observe.upsert import batched, upsert

Row = Mapping[str, Any]  # of a `SchedulerQueue`
STEPS = (QueueSample.FINE, QueueSample.COARSE)


class Sample(Struct, gc=False):
    queue: str
    step: int
    at: datetime
    guaranteed: Amounts = {}
    max: Amounts = {}
    used: Amounts = {}
    peak: Amounts = {}
    mean: Means = {}
    pending: Amounts = {}
    peak_pending: Amounts = {}
    mean_pending: Means = {}


def idle(row: Row) -> Row:
    return {**row, "used": {}, "pending": {}}


def _stored(step: int, paths: Iterable[str], **times: Any) -> Iterator[Sample]:
    rows = QueueSample.objects.filter(step=step, queue__in=paths, **times)
    return (Sample(*row) for row in rows.values_list(*Sample.__struct_fields__))


def _start_of_step(moment: float, step: int) -> datetime:
    return datetime.fromtimestamp(moment // step * step, UTC)


def offered_resources() -> Container[str]:
    """The root's maximum is the sum of the nodes."""
    return SchedulerQueue.objects.filter(path=ROOT).values_list("max", flat=True).first() or {}


def _save(samples: list[Sample], offered: Container[str]) -> None:
    for sample in samples:
        for name in ("used", "peak", "mean", "pending", "peak_pending", "mean_pending"):
            setattr(sample, name, without_strays(getattr(sample, name), offered))
    upsert(QueueSample, samples, ["queue", "step", "at"])


def record_changes(changes: Sequence[tuple[Row, Row]], moment: datetime, offered: Container[str]) -> None:
    """Record that each queue went from its first row to its second. Call it once for each change."""
    for step in STEPS if changes else ():
        at = _start_of_step(moment.timestamp(), step)
        rest = 1 - (moment - at).total_seconds() / step
        current = {each.queue: each for each in _stored(step, [new["path"] for _, new in changes], at=at)}
        samples = []
        for old, new in changes:
            used, pending = old["used"], old["pending"]
            sample = current.get(new["path"]) or Sample(
                new["path"], step, at, peak=used, mean=used, peak_pending=pending, mean_pending=pending
            )
            sample.guaranteed, sample.max = new["guaranteed"], new["max"]
            sample.used, sample.pending = new["used"], new["pending"]
            sample.peak, sample.peak_pending = (
                larger(sample.peak, sample.used),
                larger(sample.peak_pending, sample.pending),
            )
            sample.mean = shifted(sample.mean, used, sample.used, rest)
            sample.mean_pending = shifted(sample.mean_pending, pending, sample.pending, rest)
            samples.append(sample)
        _save(samples, offered)


def fill(gap: Gap) -> None:
    """Add what the pods' own times say about a gap, for which the samples have every queue as idle."""
    assert gap.start
    start, end = gap.start.timestamp(), gap.end.timestamp()
    offered = offered_resources()
    used, pending = _levels(gap.start, gap.end, offered)
    bounds = {row[0]: row[1:] for row in SchedulerQueue.with_removed.values_list("path", "guaranteed", "max")}
    with transaction.atomic():
        for step in STEPS:
            for paths in batched(used.keys() | pending.keys(), 50):
                times = {"at__gte": _start_of_step(start, step), "at__lte": gap.end}
                stored = {(each.queue, each.at): each for each in _stored(step, paths, **times)}
                samples = []
                for path in paths:
                    for seconds, held, asked in _merged(used[path].steps(step), pending[path].steps(step)):
                        at = datetime.fromtimestamp(seconds, UTC)
                        sample = stored.get((path, at)) or Sample(path, step, at, *bounds.get(path, ({}, {})))
                        sample.mean = shifted(sample.mean, {}, held.mean, 1)
                        sample.mean_pending = shifted(sample.mean_pending, {}, asked.mean, 1)
                        sample.peak = larger(sample.peak, held.peak)
                        sample.peak_pending = larger(sample.peak_pending, asked.peak)
                        if seconds + step <= end:
                            sample.used, sample.pending = held.last, asked.last
                        samples.append(sample)
                _save(samples, offered)
        gap.filled = True
        gap.save()


def _merged(*series: dict[int, StepSummary]) -> Iterator[tuple[Any, ...]]:
    """Yield each step in which any of the series changes, with a summary from each."""
    summaries = [StepSummary() for _ in series]
    for at in sorted({at for steps in series for at in steps}):
        summaries = [
            steps.get(at) or StepSummary(dict(before.last), before.last, before.last)
            for steps, before in zip(series, summaries, strict=True)
        ]
        yield at, *summaries


def _levels(
    start: datetime, end: datetime, offered: Container[str]
) -> tuple[dict[str, Level], dict[str, Level]]:
    """Return what the pods of each queue, and of the queues below it, held and waited for."""
    leaves: tuple[dict[str, Level], dict[str, Level]] = defaultdict(Level), defaultdict(Level)

    def within(moment: datetime | None) -> float:
        return min(max(moment or end, start), end).timestamp()

    for queue, asked, created_at, started_at, ended_at in _pods_during(start, end):
        requests = without_strays(asked, offered)
        leaves[0][queue].add(requests, within(started_at or ended_at), within(ended_at))
        leaves[1][queue].add(requests, within(created_at), within(started_at or ended_at))
    totals: tuple[dict[str, Level], dict[str, Level]] = defaultdict(Level), defaultdict(Level)
    for levels, total in zip(leaves, totals, strict=True):
        for queue, level in levels.items():
            for path in path_and_ancestors(queue):
                total[path].include(level)
    return totals


def _pods_during(start: datetime, end: datetime) -> Iterator[tuple[Any, ...]]:
    during = Q(created_at__lt=end) & ~Q(ended_at__lt=start) & ~Q(app_id="")
    # A pod has its own queue only once it has a node.
    latest = Application.objects.filter(app_id=OuterRef("app_id"), latest=True).values("queue")[:1]
    queue, times = (
        Coalesce(NullIf("queue", Value("")), Subquery(latest), Value(""), output_field=TextField()),
        ("created_at", "started_at", "ended_at"),
    )
    mirrored = Pod.objects.filter(during, Q(live=True) | Q(ended_at__isnull=False), oversized=False, gates="")
    for path, cpu, memory, extra, *rest in mirrored.values_list(queue, "cpu", "memory", "extra", *times):
        yield path, requests_of(cpu, memory, extra), *rest
    records = PodRecord.objects.filter(during, gone_at__gte=start)
    sizes = dict(
        SharedColumns.objects.filter(hash__in=records.values("sizes")).values_list("hash", "columns")
    )
    for path, key, *rest in records.values_list("queue", "sizes", *times).iterator():
        if (size := sizes.get(key)) and not size["oversized"]:
            yield path, requests_of(size["cpu"], size["memory"], size["extra"]), *rest
