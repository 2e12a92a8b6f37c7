"""Keeps the history within its age and its storage budget, by deleting the oldest detail in small batches."""

import heapq
from datetime import datetime, timedelta
from functools import reduce
from itertools import islice
from operator import add
from typing import Any, NamedTuple

from django.db.models import BigIntegerField, Exists, F, Func, OuterRef, Q, QuerySet, Sum, TextField, Value

from ykconsole.worker.periodic import stopping
from ykconsole.workloads.models import (
    GROUPINGS,
    Application,
    DailyUsage,
    DailyWaits,
    Gap,
    HistorySize,
    PodRecord,
    Preemption,
    QueueSample,
    SchedulerQueue,
    SharedColumns,
    Source,
)
from ykconsole.workloads.observe.upsert import BATCH

FINE_SAMPLE_RETENTION = timedelta(days=2)
DAILY_TOTAL_DAYS = 2 * 366
MAX_BATCHES = 400
# Measuring reads every row, so a larger history is measured less often.
MEASURED_BYTES_PER_MINUTE = 250 * 2**20


class _OctetLength(Func):
    function, output_field = "octet_length", BigIntegerField()

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return self.as_sql(compiler, connection, template="length(CAST(%(expressions)s AS BLOB))", **extra)


class _Detail(NamedTuple):
    """The rows of one table that may be deleted, once the time in the column `age` is old enough."""

    rows: QuerySet[Any]
    age: str
    # What a row takes besides its texts, with its indexes. Measured on both databases.
    overhead: int
    indexed_texts: tuple[str, ...] = ()

    @property
    def size(self) -> Any:
        fields = self.rows.model._meta.fields
        texts = [field.name for field in fields if field.get_internal_type() == TextField.__name__]
        return reduce(
            add, (_OctetLength(F(name)) for name in (*texts, *self.indexed_texts)), Value(self.overhead)
        )


def _details() -> list[_Detail]:
    # Naming the steps lets the database use the index on step and time.
    samples = (QueueSample.objects.filter(step=step) for step in (QueueSample.FINE, QueueSample.COARSE))
    return [
        _Detail(PodRecord.objects.all(), "gone_at", 240, ("name", "app_id")),
        # A finished application that still has live pods is a mismatch, so it must stay visible.
        _Detail(
            Application.objects.filter(finished_at__isnull=False, live_pods=0),
            "finished_at",
            400,
            ("app_id",) * 2,
        ),
        _Detail(Preemption.objects.all(), "at", 200, ("uid",)),
        _Detail(SchedulerQueue.with_removed.filter(removed_at__isnull=False), "removed_at", 150, ("path",)),
        _Detail(SharedColumns.objects.all(), "used_at", 120),
        *(_Detail(rows, "at", 150, ("queue",)) for rows in samples),
    ]


def prune(now: datetime, days: int, budget_bytes: int = 0) -> None:
    """Delete the detail that is older than `days`, or that does not fit the budget. 0 turns either off.

    Fine samples always expire, because the hourly ones cover the same time.
    """
    _delete_samples(QueueSample.objects.filter(step=QueueSample.FINE), now - FINE_SAMPLE_RETENTION)
    size = HistorySize.objects.first() or HistorySize(bytes=0, measured_at=now - timedelta(days=1))
    by_age = now - timedelta(days=days) if days else None
    if cutoff := max(filter(None, (by_age, size.dropped_before)), default=None):
        _delete_detail(cutoff)
    if now - size.measured_at >= timedelta(minutes=size.bytes // MEASURED_BYTES_PER_MINUTE):
        _hold_to_budget(size, now, budget_bytes, cutoff)
    if days:
        oldest = now - timedelta(days=max(days, DAILY_TOTAL_DAYS))
        for model in (DailyUsage, DailyWaits):
            _delete_in_batches(model._default_manager.filter(by__in=GROUPINGS, day__lt=oldest.date()))
        _delete_in_batches(Gap.objects.filter(source__in=(Source.PODS, Source.QUEUES), end__lt=oldest))


def _hold_to_budget(
    size: HistorySize, now: datetime, budget_bytes: int, pruned_until: datetime | None
) -> None:
    size.measured_at, size.bytes = now, _measure()
    if budget_bytes and (cutoff := _cutoff_for(size.bytes - budget_bytes, pruned_until)):
        size.dropped_before = cutoff
        size.save()
        _delete_detail(cutoff)
        size.bytes = _measure()
        if size.bytes > 1.01 * budget_bytes:
            size.measured_at = now - timedelta(days=1)  # go on in the next run
    size.save()


def _measure() -> int:
    return sum(each.rows.aggregate(total=Sum(each.size, default=0))["total"] for each in _details())


def _cutoff_for(excess_bytes: int, pruned_until: datetime | None) -> datetime | None:
    """Return the time before which the rows take this much, or as much as one run can delete.

    What is left from before `pruned_until` is still needed, and so frees nothing.
    """
    limit, cutoff = MAX_BATCHES * BATCH, None
    oldest_first = (
        each.rows.filter(Q(**{f"{each.age}__gte": pruned_until}) if pruned_until else Q())
        .order_by(each.age)
        .values_list(each.age, each.size)[:limit]
        .iterator()
        for each in _details()
    )
    for at, row_bytes in islice(heapq.merge(*oldest_first), limit) if excess_bytes > 0 else ():
        cutoff = at + timedelta(microseconds=1)
        if (excess_bytes := excess_bytes - row_bytes) <= 0:
            break
    return cutoff


def _delete_detail(cutoff: datetime) -> None:
    for detail in _details():
        if detail.rows.model is QueueSample:
            _delete_samples(detail.rows, cutoff)
        elif detail.rows.model is not SharedColumns:
            _delete_in_batches(detail.rows.filter(**{f"{detail.age}__lt": cutoff}))
    oldest = PodRecord.objects.order_by("gone_at").values_list("gone_at", flat=True).first()
    unused_since = min(cutoff, oldest or cutoff) - SharedColumns.USE_INTERVAL
    _delete_in_batches(SharedColumns.objects.filter(used_at__lt=unused_since))


def _delete_samples(samples: QuerySet[QueueSample], cutoff: datetime) -> None:
    """A sample holds until the next one, so the last one before the cutoff stays while its queue does."""
    later = samples.filter(queue=OuterRef("queue"), at__gt=OuterRef("at"), at__lte=cutoff)
    has_queue = Exists(SchedulerQueue.with_removed.filter(path=OuterRef("queue")))
    _delete_in_batches(samples.filter(Q(Exists(later)) | ~Q(has_queue), at__lt=cutoff))


def _delete_in_batches(rows: QuerySet[Any]) -> None:
    for _ in range(MAX_BATCHES):
        keys = list(rows.values_list("pk", flat=True)[:BATCH])
        if not keys or stopping.is_set():
            return
        rows.filter(pk__in=keys).delete()
