"""Finds where a change would make pods request less than they really use."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ykconsole.engine.advice.advising import GroupDay, profiles_of, whole_days
from ykconsole.engine.advice.profiles import STEPS_PER_DAY
from ykconsole.engine.advice.rule import UsualDay
from ykconsole.engine.advice.summaries import Summary
from ykconsole.engine.forecast.impact.report import PodChange
from ykconsole.engine.k8s.resources import RESOURCES, Resource


class Shortfall(NamedTuple):
    """The amounts are totals for the pods whose request falls."""

    namespace: str
    override: str
    resource: Resource
    pods: int
    requested: int
    used: int
    days: int


def find_shortfalls(
    changes: Iterable[PodChange], rows: Mapping[str, Sequence[GroupDay]]
) -> Iterator[Shortfall]:
    """`rows` are by namespace. A summary has no single pods, so each counts as typical of its group."""
    grouped = defaultdict(list)
    for change in changes:
        grouped[change.namespace, change.override, change.gang].append(change)
    for (namespace, override, gang), pods in sorted(
        grouped.items(), key=lambda item: (-len(item[1]), item[0])
    ):
        kinds = ("gang",) if gang else ("plain", "guaranteed")
        resizable = [row for row in rows.get(namespace, ()) if row.group.kind in kinds]
        days = whole_days(row for row in resizable if row.group.override == override) or whole_days(resizable)
        for resource in RESOURCES if days else ():
            of_limit, of_request = (_gang_shares_used if gang else _shares_used)(days, resource)
            count, requested, used = 0, 0, 0.0
            for pod in pods:
                before, after = getattr(pod.before, resource), getattr(pod.after, resource)
                if after < before:
                    limit = getattr(pod.before, f"{resource}_limit")
                    count, requested = count + 1, requested + after
                    used += of_limit * limit if limit and not gang else of_request * before
            if requested < round(used):
                yield Shortfall(namespace, override, resource, count, requested, round(used), len(days))


def _shares_used(days: Sequence[Sequence[Summary]], resource: Resource) -> tuple[float, float]:
    """Return the share of its limit that a pod uses when busy, and of its request if it has no limit."""
    profiles = profiles_of(days, resource)
    usual = UsualDay(profiles) if profiles else None
    amounts = [summary.of(resource) for day in days for summary in day]
    used = sum(each.used for each in amounts) - (usual.mean * usual.limits / STEPS_PER_DAY if usual else 0)
    requested = sum(each.requested for each in amounts)
    unlimited = requested - sum(day.request for day in profiles) / STEPS_PER_DAY
    return (
        usual.busy if usual else 0,
        used / unlimited if unlimited > requested / 1000 else 0,  # anything less is rounding
    )


def _gang_shares_used(days: Sequence[Sequence[Summary]], resource: Resource) -> tuple[float, float]:
    """A member's profile is of its submitted request, which an override may have cut since."""
    profiles = profiles_of(days, resource)
    if not profiles or not profiles[-1].request:
        return 0, 0
    return 0, UsualDay(profiles).busy * sum(profiles[-1].limit) / profiles[-1].request
