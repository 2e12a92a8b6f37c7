"""Checks the combinations of schedules and adjustments that will come into force.

Only those that really occur are checked, by following the clock. Queues below different children of the
root do not constrain each other, so each such *branch* is followed and validated by itself.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from ykconsole.engine.policy.document import Policy, ScheduleSpec
from ykconsole.engine.policy.effective import (
    Adjustment,
    Effect,
    configured_queues,
    format_moment,
    name_of,
    queues_with,
    with_settings,
)
from ykconsole.engine.policy.windows import windows
from ykconsole.engine.problems import Problem
from ykconsole.engine.queues.amounts import describe_amount
from ykconsole.engine.queues.model import PartitionConfig, QueueConfig, SchedulerConfig
from ykconsole.engine.queues.names import ROOT, path_and_ancestors
from ykconsole.engine.queues.properties import delay_seconds
from ykconsole.engine.queues.tree import NO_RESOURCES, default_partition, max_of, walk
from ykconsole.engine.queues.validation import check_scheduler

# Long enough to see every zone change to summer time and back, on every day of the week around it.
HORIZON = timedelta(weeks=54)
# The queues of a branch count once for each of its combinations.
MAX_QUEUE_CHECKS = 100_000
_QUOTA_DELAY = "quota.preemption.delay"


class Combination(NamedTuple):
    since: datetime
    positions: tuple[int, ...]  # of the effects that are in force


def timeline(effects: Sequence[Effect], start: datetime) -> Iterator[Combination]:
    """Yield the combination at `start`, and then each change of it."""
    edges: dict[datetime, list[tuple[int, int]]] = defaultdict(list, {start: []})
    for position, effect in enumerate(effects):
        spans: Iterable[tuple[datetime, datetime]] = (
            windows(effect, start, start + HORIZON)
            if isinstance(effect, ScheduleSpec)
            else [(start, effect.until)]
        )
        for opens, closes in spans:
            if closes > start:
                edges[max(opens, start)].append((position, 1))
                edges[closes].append((position, -1))
    open_windows, last = Counter[int](), None
    for moment in sorted(edge for edge in edges if edge <= start + HORIZON):
        for position, step in edges[moment]:
            open_windows[position] += step
            if not open_windows[position]:
                del open_windows[position]
        if (positions := tuple(sorted(open_windows))) != last:
            yield Combination(moment, last := positions)


def distinct(effects: Sequence[Effect], start: datetime) -> list[Combination]:
    """Return each combination once, with the first time that it is in force."""
    first: dict[tuple[int, ...], Combination] = {}
    for combination in timeline(effects, start):
        first.setdefault(combination.positions, combination)
    return list(first.values())


def branch_of(queue: str) -> str:
    return ".".join(queue.lower().split(".")[:2])


def grouped(effects: Iterable[Effect], key: Callable[[str], str]) -> dict[str, list[Effect]]:
    groups = defaultdict(list)
    for effect in effects:
        if effect.queue:
            groups[key(effect.queue)].append(effect)
    return groups


def check_combinations(
    policy: Policy, adjustments: Sequence[Adjustment], start: datetime
) -> Iterator[Problem]:
    """Yield the first error of each branch. The queues, and each effect by itself, must be valid."""
    effects: list[Effect] = [*policy.schedules, *adjustments]
    queues = configured_queues(policy.scheduler) if effects else {}
    branches = {name: (own, distinct(own, start)) for name, own in grouped(effects, branch_of).items()}
    checks = sum(len(found) * len(list(walk(queues[name]))) for name, (_, found) in branches.items())
    if checks > MAX_QUEUE_CHECKS:
        cause = f"checking every combination would visit {checks:,} queues; the limit is {MAX_QUEUE_CHECKS:,}"
        yield Problem("" if adjustments else "spec.schedules", f"{cause}. Use fewer different times")
        return
    for name, (own, found) in branches.items():
        root = replace(queues[ROOT], queues=(queues[name],))
        branch = SchedulerConfig(partitions=(PartitionConfig(name="default", queues=(root,)),))
        for since, positions in found:
            together = [own[position] for position in positions]
            if together and (error := _clash(together) or _first_error(queues_with(branch, together))):
                names, last = " and ".join(map(name_of, together)), together[-1]
                if adjustments or not isinstance(last, ScheduleSpec):
                    yield Problem("", f"from {format_moment(since)}, with {names} in force, {error}")
                else:
                    yield Problem(
                        f"spec.schedules[{policy.schedules.index(last)}]", f"with {names} in force, {error}"
                    )
                break


def _clash(together: Iterable[Effect]) -> str:
    """Schedules have no order, so two that are open at once must not disagree."""
    values: dict[tuple[str, str], object] = {}
    for each in together:
        if isinstance(each, ScheduleSpec):
            resources = each.resources or NO_RESOURCES
            fields: dict[str, object] = {f"max {k}": v for k, v in (resources.max or {}).items()}
            fields |= {f"guaranteed {k}": v for k, v in (resources.guaranteed or {}).items()}
            fields |= {"maxApplications": each.max_applications} if each.max_applications else {}
            for field, value in fields.items():
                if values.setdefault((each.queue.lower(), field), value) != value:
                    return f"{field} of {each.queue} would have two values"
    return ""


def _first_error(config: SchedulerConfig) -> str:
    for problem in check_scheduler(config):
        if problem.severity == "error":
            field = problem.path.rpartition("queues[")[2].partition("].")[2]
            return f"the queues would be invalid: {field}: {problem.message}"
    return ""


class Cut(NamedTuple):
    """A switch lowers a max that quota preemption enforces."""

    at: datetime  # consent to one switch is not consent to the same cut at another time
    queue: str
    resource: str
    before: int | None  # None if there was no max
    after: int
    delay: str


def cuts(policy: Policy, adjustments: Sequence[Adjustment], start: datetime) -> set[Cut]:
    """Return the coming switches that can kill pods."""
    effects: list[Effect] = [*policy.schedules, *adjustments]
    partition = default_partition(policy.scheduler) if policy.scheduler and effects else None
    if not (partition and partition.preemption and partition.preemption.quotapreemptionenabled):
        return set()
    queues, found = configured_queues(policy.scheduler), set[Cut]()
    for path, own in grouped(effects, str.lower).items():
        if path not in queues or not delay_seconds(delay := _quota_delay(queues, path)):
            continue
        steps = list(timeline(own, start))
        maxima = {
            positions: max_of(with_settings(queues[path], (own[each] for each in positions)))
            for positions in {step.positions for step in steps}
        }
        for earlier, later in itertools.pairwise(steps):
            before = maxima[earlier.positions]
            for resource, amount in maxima[later.positions].items():
                if amount < before.get(resource, amount + 1):
                    found.add(Cut(later.since, path, resource, before.get(resource), amount, delay))
    return found


def _quota_delay(queues: dict[str, QueueConfig], path: str) -> str:
    settings = (queues[each].properties.get(_QUOTA_DELAY) for each in path_and_ancestors(path))
    return next((text for text in settings if text is not None), "")


def describe_new_cuts(agreed: set[Cut], coming: set[Cut], shown: int = 3) -> str:
    """Describe the cuts that nobody has agreed to yet, each at its first time, or return ""."""
    new: dict[tuple[str, str, int], Cut] = {}
    for cut in sorted(coming - agreed):
        new.setdefault((cut.queue, cut.resource, cut.after), cut)
    lines = [
        f"At {format_moment(cut.at)} the max of {cut.queue} falls to "
        f"{describe_amount(cut.resource, cut.after)}, and {cut.delay} later quota preemption kills "
        "whatever then runs above it."
        for cut in itertools.islice(new.values(), shown)
    ]
    return " ".join(lines + [f"And {len(new) - shown:,} more."] * (len(new) > shown))
