"""Resource-hours and waits for any dates: the daily totals, plus the pods that are still in the mirror."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Literal

from django.db import connection
from django.db.models import Case, F, Max, Q, QuerySet, Sum, TextField, Value, When
from django.db.models.functions import Coalesce, Greatest, Least, NullIf
from msgspec import Struct

from ykconsole.common.fields import Epoch
from ykconsole.common.snapshots import consistent_reads
from ykconsole.engine.applications.resource_time import DAY, Means, to_hours
from ykconsole.engine.forecast.cluster import read_extra
from ykconsole.engine.queues.amounts import VCORE
from ykconsole.workloads.filtersets import in_queue_subtree
from ykconsole.workloads.models import DailyUsage, DailyWaits, Pod, Source
from ykconsole.workloads.usage import UsageGap, Waits, as_of, gaps_in

Grouping = Literal["queue", "namespace", "user"]

_NAMES: dict[str, Any] = {
    "queue": F("queue"),
    "namespace": F("namespace"),
    "user": Coalesce(NullIf("app_user", Value("")), "user", output_field=TextField()),
}


class ReportRow(Struct, rename="camel"):
    """`hours` are core-hours for `vcore`, GiB-hours for sizes, and plain hours for devices.

    `waits` are from creation until a node, for the pods that got one on these dates. `name` is empty for the
    pods whose queue or user is not known.
    """

    name: str
    hours: Means
    waits: Waits


class ReportDay(Struct):
    day: date
    hours: Means


class UsageReport(Struct):
    by: Grouping
    first_day: date
    last_day: date
    end: datetime  # the time up to which live pods are counted
    rows: list[ReportRow]
    days: list[ReportDay]
    gaps: list[UsageGap]


def usage_report(
    by: Grouping, first_day: date, last_day: date, name: str = "", depth: int = 0
) -> UsageReport:
    """Report on these days in UTC, both included.

    `name` selects one row, or a queue with those below it. `depth` adds up the queues below that level.
    """
    start = datetime.combine(first_day, time(), UTC)
    end = min(datetime.combine(last_day, time(), UTC) + timedelta(days=1), as_of(Source.PODS))
    selected = Q() if not name else in_queue_subtree("key", name.lower()) if by == "queue" else Q(key=name)
    days = Q(by=by, day__range=(first_day, last_day))
    usage, past_waits = (
        model._default_manager.annotate(key=F("name")).filter(days, selected)
        for model in (DailyUsage, DailyWaits)
    )
    pods = Pod.objects.annotate(key=_NAMES[by]).filter(selected, started_at__lt=end, oversized=False)

    def row_of(key: str) -> str:
        return ".".join(key.split(".")[: depth + 1]) if depth and by == "queue" else key

    by_name: dict[str, Means] = defaultdict(lambda: defaultdict(float))
    by_day: dict[date, Means] = defaultdict(lambda: defaultdict(float))
    waits: dict[str, Waits] = defaultdict(Waits)
    with consistent_reads():
        mirrored = _MirroredTotals(pods.exclude(app_id=""), start, end)
        for key, resource, seconds in (
            *usage.values_list("key", "resource").annotate(Sum("seconds")),
            *mirrored.usage,
        ):
            by_name[row_of(key)][resource] += seconds
        for day, resource, seconds in (
            *usage.values_list("day", "resource").annotate(Sum("seconds")),
            *mirrored.days(),
        ):
            by_day[day][resource] += seconds
        sums = past_waits.values_list("key").annotate(
            Sum("count"), Sum("total_seconds"), Max("longest_seconds")
        )
        for key, *totals in (*sums, *mirrored.waits):
            waits[row_of(key)].add(*totals)
    rows = [ReportRow(key, to_hours(by_name[key]), waits[key]) for key in by_name.keys() | waits.keys()]
    rows.sort(key=lambda row: (-row.hours.get(VCORE, 0), row.name))
    every_day = (first_day + timedelta(days=number) for number in range((last_day - first_day).days + 1))
    series = [ReportDay(day, to_hours(by_day[day])) for day in every_day]
    return UsageReport(by, first_day, last_day, end, rows, series, gaps_in(Source.PODS, start, end))


class _MirroredTotals:
    """What the mirror's pods have held and is not in the daily totals yet, from one pass over them."""

    def __init__(self, pods: QuerySet[Any], start: datetime, end: datetime) -> None:
        self._first_day = start.date()
        self.usage: list[tuple[str, str, float]] = []
        self.waits: list[tuple[str, int, float, float]] = []
        # By day and resource: the change in the amount held, and the seconds of it that the day lacks.
        self._changes: dict[tuple[int, str], list[float]] = defaultdict(lambda: [0.0, 0.0])
        for key, extra, first, last, *sums in self._sums(pods, start, end):
            counts, cpu, memory, waits = sums[0:3], sums[3:6], sums[6:9], sums[9:]
            held = {VCORE: cpu, "memory": memory}
            for resource, each in (read_extra(extra) if extra else {}).items():
                # A pod's overhead is CPU and memory too.
                own = held.get(resource, (0, 0, 0))
                held[resource] = [part + each * total for part, total in zip(own, counts, strict=True)]
            for resource, (amount, since, until) in held.items():
                self.usage.append((key, resource, until - since))
                for day, sign, seconds in ((int(first), 1, since), (int(last), -1, until)):
                    change = self._changes[day, resource]
                    change[0] += sign * amount
                    change[1] += sign * (seconds - amount * day * DAY)
            if waits[0]:
                self.waits.append((key, waits[0], waits[1], waits[2]))

    @staticmethod
    def _sums(pods: QuerySet[Any], start: datetime, end: datetime) -> Any:
        """Each resource has three sums: of the amount, and of it times the pod's start and its end."""
        began, origin = Coalesce("charged_until", "started_at"), Value(start.timestamp())
        since = Epoch(Greatest(began, Value(start))) - origin
        until = Greatest(since, Epoch(Least(Coalesce("ended_at", Value(end)), Value(end))) - origin)
        counts_wait = Q(charged_until=None, placeholder=False, started_at__gte=start)
        wait = Case(When(counts_wait, then=Epoch("started_at") - Epoch("created_at")))
        rows = pods.exclude(ended_at__lt=start).annotate(since=since, until=until, wait=wait)
        # With a limit, the database works the times out once for each pod, and not again for each sum.
        inner = rows.values("key", "extra", "cpu", "memory", "since", "until", "wait")[: 2**62]
        sql, parameters = inner.query.sql_with_params()
        amounts = (
            "CAST(1 AS double precision)",
            "CAST(cpu AS double precision)",
            "CAST(memory AS double precision)",
        )
        sums = [f"sum({amount} * {factor})" for amount in amounts for factor in ("1", "since", "until")]
        with connection.cursor() as cursor:
            cursor.execute(
                f"SELECT key, extra, floor(since / {DAY}), floor(until / {DAY}), {', '.join(sums)}, "
                f"count(wait), sum(wait), max(wait) FROM ({sql}) pods GROUP BY 1, 2, 3, 4",
                parameters,
            )
            return cursor.fetchall()

    def days(self) -> Iterator[tuple[date, str, float]]:
        last = max((day for day, _ in self._changes), default=-1)
        for resource in {resource for _, resource in self._changes}:
            level = 0.0
            for day in range(last + 1):
                amount, lacking = self._changes.get((day, resource), (0.0, 0.0))
                level += amount
                yield self._first_day + timedelta(days=day), resource, max(0.0, level * DAY - lacking)
