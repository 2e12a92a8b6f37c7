"""Batches grouped by what bounds them, so that limits and totals are worked out once for each group."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ykconsole.engine.forecast.cluster import ReportedQueue, read_extra
from ykconsole.engine.forecast.impact.batches import PodBatch, totals_of
from ykconsole.engine.forecast.impact.placement import Placements, ReplayedApplication
from ykconsole.engine.forecast.impact.queues import ceilings_after
from ykconsole.engine.forecast.impact.report import Demand, Totals
from ykconsole.engine.queues.amounts import VCORE, Amounts, add_to
from ykconsole.engine.queues.application import application_of
from ykconsole.engine.queues.ceilings import Ceiling
from ykconsole.engine.queues.names import path_and_ancestors

Side = Literal["before", "after"]


class Cohort(Struct, gc=False):
    """Batches that share their namespace, their queues and their ceilings."""

    now: str
    before: str | None
    after: str | None
    ceilings: dict[Side, list[Ceiling]]
    batches: list[PodBatch]
    _totals: Totals | None = None

    @property
    def totals(self) -> Totals:
        """Use it only once the batches are sized."""
        self._totals = self._totals or totals_of(self.batches)
        return self._totals


class Held(Struct, gc=False):
    used: Amounts
    applications: set[str]


def cohorts_of(
    applications: Iterable[ReplayedApplication], placements: Placements, templates_changed: bool
) -> list[Cohort]:
    old, new, cohorts = placements.old, placements.new, dict[object, Cohort]()
    by_user = any(placer and placer.limited for placer in (old, new))
    for application in applications:
        before, after, requests = application.before, application.after, application.requests
        now = application.oldest_pod.app_id and application.now
        users = tuple((each.user, each.groups) for each in requests) if by_user and requests else ()
        key = application.oldest_pod.namespace, now, before, after, users
        if (cohort := cohorts.get(key)) is None:
            cohort = cohorts[key] = Cohort(now, before, after, {"before": [], "after": []}, [])
            first, second = requests or 2 * (
                application_of(application.namespace_replay.after.namespace, None, None),
            )
            if old and before:
                cohort.ceilings["before"] = old.ceilings(before, first)
            if new and after:
                cohort.ceilings["after"] = (
                    ceilings_after(old, new, after, second)
                    if templates_changed
                    else new.ceilings(after, second)
                )
        for batch in application.batches:
            if batch.members:
                batch.queue = after or before or ""
                cohort.batches.append(batch)
    return list(cohorts.values())


def request_of_all(batches: Sequence[PodBatch], demand: Demand) -> Amounts:
    total = {VCORE: demand.cpu, "memory": demand.memory, "pods": demand.pods}
    for batch in batches:
        if batch.oldest.extra:
            add_to(total, read_extra(batch.oldest.extra), len(batch.members))
    return total


def held_now(cohorts: Iterable[Cohort]) -> dict[str, Held]:
    """Return what the replayed pods hold now, in each queue and its ancestors."""
    held: dict[str, Held] = defaultdict(lambda: Held({}, set()))
    for cohort in cohorts:
        bound = [batch for batch in cohort.batches if batch.oldest.node and batch.oldest.app_id]
        if bound and (queue := cohort.now):
            used, app_ids = (
                request_of_all(
                    bound, (cohort.totals if len(bound) == len(cohort.batches) else totals_of(bound)).now
                ),
                {batch.oldest.app_id for batch in bound},
            )
            for path in path_and_ancestors(queue):
                add_to(held[path].used, used)
                held[path].applications |= app_ids
    return dict(held)


def queue_totals(
    cohorts: Iterable[Cohort], others: Mapping[str, ReportedQueue], held: Mapping[str, Held]
) -> list[Totals]:
    """Add up each queue's replayed pods, and what the `others` hold apart from them."""
    totals: dict[str | None, Totals] = defaultdict(Totals)
    for cohort in cohorts:
        totals[cohort.now].now.add(cohort.totals.now)
        totals[cohort.before].before.add(cohort.totals.before)
        totals[cohort.after].after.add(cohort.totals.after)
        totals[cohort.after or cohort.before].resized += cohort.totals.resized
    for name, queue in others.items():
        if queue.leaf and (used := queue.used):
            if name in held:
                used = {each: max(0, amount - held[name].used.get(each, 0)) for each, amount in used.items()}
            rest = Demand.of(used)
            totals[name].add(Totals("", rest, rest, rest))
    return [
        replace(each, name=name)
        for name, each in totals.items()
        if name and (each.now.pods or each.before.pods or each.after.pods)
    ]
