"""Reads one day at a time from Prometheus, and stores its summaries."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, timedelta

from django.db import transaction
from django.db.models import Q

from ykconsole.advice.day_pods import pods_of, start_of
from ykconsole.advice.models import KEPT_DAYS, Day, GroupSummary
from ykconsole.clients.prometheus import MAX_SERIES, PrometheusClient, PrometheusError, TooMuchData
from ykconsole.engine.advice.rule import MAX_DAYS
from ykconsole.engine.advice.summaries import (
    Group,
    PodDay,
    PodUse,
    Summariser,
    Summary,
    add_unknown_steps,
    choose_pods,
)
from ykconsole.worker.periodic import stopping
from ykconsole.workloads.freshness import shortened_history
from ykconsole.workloads.models import Gap, Namespace, Pod, Source

# Time for the day's last scrapes to arrive.
SETTLING = timedelta(minutes=15)
RETRY_FAILED, RETRY_PARTIAL = timedelta(minutes=15), timedelta(hours=6)
LONGEST_MIRROR_GAP = timedelta(hours=1)
DEADLINE_SECONDS = 15 * 60
CONTAINERS_PER_QUERY, NAMESPACES_PER_COUNT = 200, 50
UNKNOWN_PODS = "ykconsole does not know all of that day's pods"


def collect_next(connect: Callable[[], PrometheusClient], now: datetime) -> Day | None:
    """Read the newest day that is due. A day is due only once the mirror has seen its end."""
    watched_until = Source.objects.filter(name=Source.PODS).values_list("fresh_at", flat=True).first()
    if not watched_until:
        return None
    today = (min(now, watched_until) - SETTLING).date()
    settled = set(Day.objects.filter(Q(retry_at=None) | Q(retry_at__gt=now)).values_list("day", flat=True))
    days = (today - timedelta(days=age) for age in range(1, MAX_DAYS + 1))
    day = next((day for day in days if day not in settled), None)
    # Yesterday is always tried, so that a wrong URL or token shows at once.
    if day and (day == today - timedelta(days=1) or _may_know_pods_of(day)):
        return collect(connect, day, now)
    return None


def _may_know_pods_of(day: date) -> bool:
    end = start_of(day + timedelta(days=1))
    before_first_run = Gap.objects.filter(source=Source.PODS, start=None, end__gte=end).exists()
    return not before_first_run or Pod.objects.filter(started_at__lt=end).exists()


def collect(connect: Callable[[], PrometheusClient], day: date, now: datetime) -> Day:
    attempt, summaries = Day(day=day, state=Day.PARTIAL, read_at=now), dict[Group, Summary]()
    try:
        client = connect()
        client.check()  # a day without pods makes no other query
        summaries = _read(client, attempt)
    except PrometheusError as error:
        attempt.state, attempt.cause, attempt.retry_at = Day.FAILED, str(error), now + RETRY_FAILED
    store_day(attempt, summaries)
    return attempt


@transaction.atomic
def store_day(attempt: Day, summaries: dict[Group, Summary]) -> None:
    attempt.save()
    GroupSummary.objects.filter(day=attempt.day).delete()
    rows = (
        GroupSummary(day=attempt.day, summary=each, **group._asdict()) for group, each in summaries.items()
    )
    GroupSummary.objects.bulk_create(rows, batch_size=500)


def prune(now: datetime) -> None:
    for model in (GroupSummary, Day):
        if (old := model.objects.filter(day__lt=now.date() - timedelta(days=KEPT_DAYS))).exists():
            old.delete()


def _mirror_missed(day: date) -> bool:
    start, end = start_of(day), start_of(day + timedelta(days=1))
    gaps = Gap.objects.filter(source=Source.PODS, end__gt=start).exclude(start__gte=end)
    missed = sum((min(gap.end, end) - max(gap.start or start, start) for gap in gaps), timedelta())
    return missed > LONGEST_MIRROR_GAP or (shortened_history() or start) > start


def _read(client: PrometheusClient, attempt: Day) -> dict[Group, Summary]:
    """Return the day's summaries if it is whole, and fill in `attempt`."""
    pods, deadline = list(pods_of(attempt.day)), time.monotonic() + DEADLINE_SECONDS
    chosen, summariser = choose_pods(pods, attempt.day.toordinal()), Summariser()
    attempt.pods, attempt.measured_pods, refusal = len(pods), len(chosen), ""
    start = int(start_of(attempt.day).timestamp())
    waiting = list(_batches(chosen))
    while waiting:
        batch = waiting.pop()
        _require_time(deadline)
        try:
            use = client.read_day({(pod.group.namespace, pod.name) for pod in batch}, start)
        except TooMuchData as error:
            # One namespace must not cost the others their day.
            parts = [list(part) for _, part in itertools.groupby(batch, lambda pod: pod.group.namespace)]
            if len(parts) > 1:
                waiting += parts
                continue
            use, refusal = {}, f" ({error})"
        for pod in batch:
            summariser.add(pod, use.get((pod.group.namespace, pod.name)) or PodUse())
    if missing := summariser.missing_hours():
        attempt.cause = f"Prometheus lacks most pods' cAdvisor series in {len(missing)} of 24 hours{refusal}"
        # Late data, such as a remote store's, arrives within a day or so.
        if attempt.read_at < start_of(attempt.day) + timedelta(days=2):
            attempt.retry_at = attempt.read_at + RETRY_PARTIAL
        return {}
    summaries = summariser.summaries()
    if _mirror_missed(attempt.day):
        # The pods that still exist need not be typical of their namespace, unless they were most of it.
        attempt.cause = UNKNOWN_PODS
        if not pods or not (steps := _count_steps(client, start, deadline)):
            return {}
        add_unknown_steps(summaries, steps)
    attempt.state = Day.WHOLE
    return summaries


def _count_steps(client: PrometheusClient, start: int, deadline: float) -> dict[str, float]:
    """Return what `count_steps` says of every namespace, or nothing if that is too much to ask."""
    names, steps = list(Namespace.objects.values_list("key", flat=True)), dict[str, float]()
    for first in range(0, len(names), NAMESPACES_PER_COUNT):
        _require_time(deadline)
        try:
            steps |= client.count_steps(names[first : first + NAMESPACES_PER_COUNT], start)
        except TooMuchData:
            return {}
    return steps


def _require_time(deadline: float) -> None:
    if stopping.is_set():
        raise PrometheusError("the worker stopped while it was reading")
    if time.monotonic() > deadline:
        raise PrometheusError(f"the day took over {DEADLINE_SECONDS // 60} minutes to read")


def _batches(pods: Iterable[PodDay]) -> Iterator[list[PodDay]]:
    """Yield pods to ask for together. The reply stays small even if each name is in each namespace."""
    batch, namespaces, containers = list[PodDay](), set[str](), 0
    for pod in sorted(pods, key=lambda pod: (pod.group.namespace, pod.name)):
        namespaces.add(pod.group.namespace)
        containers += pod.shape.containers
        if batch and (containers > CONTAINERS_PER_QUERY or containers * len(namespaces) > MAX_SERIES // 2):
            yield batch
            batch, namespaces, containers = [], {pod.group.namespace}, pod.shape.containers
        batch.append(pod)
    if batch:
        yield batch
