"""What queues have used over time, and how long their applications waited."""

import bisect
import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal

from django.db.models import Count, Max, Q, QuerySet, Sum
from django.utils import timezone
from msgspec import Struct

from ykconsole.engine.applications.resource_time import Means, shifted, to_hours
from ykconsole.engine.queues.amounts import Amounts
from ykconsole.engine.queues.names import path_and_ancestors
from ykconsole.workloads.filtersets import in_queue_subtree
from ykconsole.workloads.freshness import freshness
from ykconsole.workloads.models import Application, Gap, QueueSample, SchedulerQueue, Source

Span = Literal["6h", "24h", "7d", "30d"]
SPANS: dict[Span, timedelta] = {
    "6h": timedelta(hours=6),
    "24h": timedelta(hours=24),
    "7d": timedelta(days=7),
    "30d": timedelta(days=30),
}
WAIT_BANDS = (10, 60, 600, 3600)  # seconds
MAX_WAITS = 50_000  # a queue's page covers this many of the newest applications


class UsagePoint(Struct, rename="camel"):
    """The peaks and means are those of the step that starts at `at`.

    `used` and `pending` are the amounts at the end of that step, and hold until the next point.
    """

    at: datetime
    guaranteed: Amounts
    max: Amounts
    used: Amounts
    peak: Amounts
    pending: Amounts
    peak_pending: Amounts
    mean: Means
    mean_pending: Means

    def continued_at(self, at: datetime) -> "UsagePoint":
        """Return the point of a later step, in which nothing changed."""
        return _steady_point(at, self.guaranteed, self.max, self.used, self.pending)


def _steady_point(
    at: datetime, guaranteed: Amounts, maximum: Amounts, used: Amounts, pending: Amounts
) -> UsagePoint:
    return UsagePoint(at, guaranteed, maximum, used, used, pending, pending, dict(used), dict(pending))


class Waits(Struct, rename="camel"):
    count: int = 0
    total_seconds: float = 0
    longest_seconds: float = 0

    @property
    def mean_seconds(self) -> float | None:
        return self.total_seconds / self.count if self.count else None

    def add(self, count: int, total: float, longest: float) -> None:
        self.count += count
        self.total_seconds += total
        self.longest_seconds = max(self.longest_seconds, longest)


class UsageGap(Struct, rename="camel"):
    """A time in which the worker was not watching. `start` is null for the time before it first did.

    With `fromPods`, the amounts for that time come from the pods' own timestamps. Otherwise some are missing.
    """

    start: datetime | None
    end: datetime
    from_pods: bool

    def overlaps(self, start: datetime | None, end: datetime) -> bool:
        return (start is None or start < self.end) and (self.start is None or self.start < end)


class UsageHistory(Struct, rename="camel"):
    """`waits` are from submission to first running, for the applications that have run."""

    queue: str
    start: datetime
    end: datetime  # when the scheduler last answered
    step_seconds: int
    points: list[UsagePoint]
    hours: Means
    gaps: list[UsageGap]
    waits: Waits
    median_wait_seconds: float | None
    p95_wait_seconds: float | None
    wait_bands: list[int]  # how many waited up to 10 s, 1 min, 10 min and 1 h, and longer

    def intervals(self) -> Iterator[tuple[UsagePoint, datetime]]:
        """Yield points that cover the whole time, each with its end."""
        step = timedelta(seconds=self.step_seconds)
        for point, until in zip(self.points, [*(each.at for each in self.points[1:]), self.end], strict=True):
            yield point, min(point.at + step, until)
            if point.at + step < until:
                yield point.continued_at(point.at + step), until


def as_of(source: str = Source.QUEUES) -> datetime:
    """Return the time up to which usage is known: now, or the source's last answer if that is stale."""
    return freshness().stale_since(source) or timezone.now()


def gaps_in(source: str, start: datetime, end: datetime) -> list[UsageGap]:
    rows = Gap.objects.filter(Q(start=None) | Q(start__lt=end), source=source, end__gt=start)
    gaps = [UsageGap(*row) for row in rows.values_list("start", "end", "filled")]
    missed_pods = gaps_in(Source.PODS, start, end) if source == Source.QUEUES and gaps else []
    for gap in gaps:
        gap.from_pods &= not any(gap.overlaps(other.start, other.end) for other in missed_pods)
    return gaps


def _started_applications(since: datetime) -> QuerySet[Application]:
    return Application.objects.filter(submitted_at__gte=since, wait_seconds__isnull=False)


def waits_by_queue(since: datetime) -> dict[str, Waits]:
    """Return the wait times by queue path. A parent includes the applications of the queues below it."""
    waits: dict[str, Waits] = defaultdict(Waits)
    rows = (
        _started_applications(since)
        .values_list("queue")
        .annotate(n=Count("*"), s=Sum("wait_seconds"), m=Max("wait_seconds"))
    )
    for queue, *totals in rows:
        for path in path_and_ancestors(queue):
            waits[path].add(*totals)
    return waits


def history(path: str, span: Span) -> UsageHistory | None:
    """Return a queue's usage over `span`, or None if the queue is unknown or its history was pruned."""
    end = as_of()
    start = end - SPANS[span]
    step = QueueSample.FINE if SPANS[span] <= timedelta(days=1) else QueueSample.COARSE
    if not (points := _points(path, step, start, end)):
        return None
    started = _started_applications(start).filter(in_queue_subtree("queue", path)).order_by("-submitted_at")
    seconds = sorted(each or 0.0 for each in started.values_list("wait_seconds", flat=True)[:MAX_WAITS])
    cumulative = [0, *(bisect.bisect(seconds, limit) for limit in WAIT_BANDS), len(seconds)]
    found = UsageHistory(
        path,
        start,
        end,
        step,
        points,
        hours={},
        gaps=gaps_in(Source.QUEUES, start, end),
        waits=Waits(len(seconds), sum(seconds), max(seconds, default=0)),
        median_wait_seconds=statistics.median(seconds) if seconds else None,
        p95_wait_seconds=seconds[math.ceil(0.95 * len(seconds)) - 1] if seconds else None,
        wait_bands=[high - low for low, high in itertools.pairwise(cumulative)],
    )
    total: Means = {}
    for point, until in found.intervals():
        total = shifted(total, {}, point.mean, (until - point.at).total_seconds())
    found.hours = to_hours(total)
    return found


def _points(path: str, step: int, start: datetime, end: datetime) -> list[UsagePoint]:
    samples = QueueSample.objects.filter(queue=path, step=step).values_list(*UsagePoint.__struct_fields__)
    points = [UsagePoint(*row) for row in samples.filter(at__gt=start).order_by("at")]
    if earlier := samples.filter(at__lte=start).order_by("-at").first():
        points.insert(0, UsagePoint(*earlier).continued_at(start))
    elif not points and (queue := SchedulerQueue.with_removed.filter(path=path).first()):
        points = [_steady_point(start, queue.guaranteed, queue.max, queue.used, queue.pending)]
    if points and 0 < (elapsed := (end - points[-1].at).total_seconds() / step) < 1:
        # The stored means of the last step include its time to come.
        last = points[-1]
        last.mean = shifted({}, {}, shifted(last.mean, last.used, {}, 1 - elapsed), 1 / elapsed)
        last.mean_pending = shifted(
            {}, {}, shifted(last.mean_pending, last.pending, {}, 1 - elapsed), 1 / elapsed
        )
    return points
