"""Reads the summaries. Every page, call and warning gets them from `read_rows`."""

from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import date, timedelta
from functools import lru_cache, wraps
from typing import Any, Literal, TypeVar

from django.conf import settings
from django.utils import timezone
from msgspec import Struct

from ykconsole.accounts.teams import team_directory
from ykconsole.advice.models import Day, GroupSummary
from ykconsole.engine.advice.advising import GroupDay, whole_days
from ykconsole.engine.advice.rule import MAX_DAYS
from ykconsole.engine.advice.summaries import Group
from ykconsole.engine.k8s.resources import RESOURCES
from ykconsole.policy.published import published_revision
from ykconsole.workloads.observe.upsert import batched

# The namespaces that a caller asks about. None is all of them.
Scope = Collection[str] | None

T = TypeVar("T")

REMEMBERED_SECONDS = 600  # nodes and namespaces can change meanwhile
GROUPINGS = ("namespace", "queue", "team")


def namespaces_with(text: str) -> Scope:
    """Return those with this text in their name, so that a search does not work out all the others."""
    names = GroupSummary.objects.values_list("namespace", flat=True).distinct()
    return {name for name in names if text.lower() in name} if text else None


def remembered(work_out: Callable[[Scope, str], list[T]]) -> Callable[[Scope, str], list[T]]:
    """Keep a list of all namespaces for a while. On a large cluster, each page would take seconds."""
    cached = lru_cache(maxsize=4)(lambda by, *version: work_out(None, by))

    @wraps(work_out)
    def lookup(namespaces: Scope, by: str) -> list[T]:
        if namespaces is not None:
            return work_out(namespaces, by)
        days, revision = frozenset(Day.objects.values_list()), published_revision()
        period = timezone.now().timestamp() // REMEMBERED_SECONDS
        return cached(by, days, revision.number, revision.created_at, period)

    return lookup


def read_rows(namespaces: Scope, days: int = MAX_DAYS) -> dict[str, list[GroupDay]]:
    """Return the summaries of the last days, by namespace."""
    rows = GroupSummary.objects.filter(day__gte=timezone.now().date() - timedelta(days=days))
    parts = (
        [rows] if namespaces is None else [rows.filter(namespace__in=each) for each in batched(namespaces)]
    )
    found = defaultdict(list)
    for part in parts:
        columns: Any = part.values_list("day", "summary", *Group._fields)
        for day, summary, *group in columns.iterator():
            found[group[0]].append(GroupDay(day, Group(*group), summary))
    return dict(found)


class MeanAmounts(Struct):
    """Means over the days, in millicores or bytes. `original` is what was requested before any override."""

    used: int
    requested: int
    original: int


class RealUse(Struct):
    name: str
    days: int
    cpu: MeanAmounts
    memory: MeanAmounts


@remembered
def real_use(namespaces: Scope, by: str) -> list[RealUse]:
    """Return each namespace, queue or team that has a whole day, with the most CPU requested first."""
    grouped, all_days = defaultdict(list), set()
    teams = team_directory()
    for namespace, rows in read_rows(namespaces).items():
        team = teams.of_namespace(namespace)
        for row in rows:
            all_days.add(row.day)
            if by != "team":
                grouped[getattr(row.group, by)].append(row)
            elif team:
                grouped[team.name].append(row)
    all_days -= set(Day.objects.exclude(cause="").values_list("day", flat=True))  # some pods are not known
    found = []
    for name, rows in grouped.items():
        if days := whole_days(rows):
            # A day without its pods counts as no use. One on which they were not measured does not count.
            count = len(days) + len(all_days - {row.day for row in rows})
            totals = (
                [
                    sum(getattr(summary.of(resource), field) for day in days for summary in day)
                    for field in MeanAmounts.__struct_fields__
                ]
                for resource in RESOURCES
            )
            means = (MeanAmounts(*(round(total / count) for total in each)) for each in totals)
            found.append(RealUse(name, len(days), *means))
    return sorted(found, key=lambda row: (-row.cpu.requested, row.name))


class DayRead(Struct, rename="camel"):
    """`measuredPods` is less than `pods` if they were a sample.

    `cause` says why the day is left out or, if it is whole, why it is left out for some namespaces.
    """

    day: date
    state: Literal["whole", "partial", "failed"]
    cause: str
    pods: int
    measured_pods: int


class PrometheusStatus(Struct):
    """The days that advice can use, newest first."""

    configured: bool
    days: list[DayRead]

    @property
    def whole(self) -> list[DayRead]:
        return [day for day in self.days if day.state == Day.WHOLE]

    @property
    def left_out(self) -> list[DayRead]:
        return [day for day in self.days if day.state != Day.WHOLE]

    @property
    def unwatched(self) -> list[DayRead]:
        return [day for day in self.whole if day.cause]

    @property
    def is_failing(self) -> bool:
        return any(day.state == Day.FAILED for day in self.days)


def prometheus_status() -> PrometheusStatus:
    recent = Day.objects.filter(day__gte=timezone.now().date() - timedelta(days=MAX_DAYS)).order_by("-day")
    days = [DayRead(*row) for row in recent.values_list(*DayRead.__struct_fields__)]
    return PrometheusStatus(bool(settings.ENVIRONMENT.prometheus_url or settings.DEMO), days)
