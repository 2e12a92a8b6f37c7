"""Adding up amounts over time. Times are seconds since 1970, so days and steps begin on UTC's."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from typing import TypeVar

from msgspec import Struct

from ykconsole.engine.queues.amounts import VCORE, Amounts, is_size

DAY = 86_400
# Some are kept, since GPUs are asked for before an autoscaler adds their first node.
MAX_STRAY_RESOURCES = 2

N = TypeVar("N", int, float)
Means = dict[str, float]


def split(start: float, end: float, step: int) -> Iterator[tuple[int, float]]:
    """Yield the start of each step that the time from `start` to `end` touches, and the seconds in it."""
    at = int(start // step * step)
    while at < end and start < end:
        yield at, min(end, at + step) - max(start, at)
        at += step


def to_hours(resource_seconds: Mapping[str, float]) -> Means:
    """Return core-hours for CPU, GiB-hours for sizes, and plain hours for devices."""
    return {
        name: round(seconds / 3600 / (1000 if name == VCORE else 2**30 if is_size(name) else 1), 6)
        for name, seconds in resource_seconds.items()
        if seconds and name != "pods"
    }


def shifted(means: Means, old: Mapping[str, float], new: Mapping[str, float], share: float) -> Means:
    """Return a step's means, after the amounts changed with `share` of the step still to come."""
    moved = {
        name: round(means.get(name, 0) + (new.get(name, 0) - old.get(name, 0)) * share, 6)
        for name in means.keys() | old.keys() | new.keys()
    }
    return {name: mean for name, mean in moved.items() if mean > 1e-4}


def larger(first: Amounts, second: Amounts) -> Amounts:
    return first | {name: max(amount, first.get(name, 0)) for name, amount in second.items()}


def without_strays(amounts: Mapping[str, N], offered: Container[str]) -> dict[str, N]:
    """Keep the resources that nodes offer, and only a few others. A tenant can ask for thousands of names."""
    strays = sorted(name for name in amounts if name not in offered and name not in (VCORE, "memory", "pods"))
    dropped = set(strays[MAX_STRAY_RESOURCES:])
    return {name: amount for name, amount in amounts.items() if name not in dropped}


class StepSummary(Struct, gc=False):
    mean: Means = {}
    peak: Amounts = {}
    last: Amounts = {}


class Level:
    """The sum of amounts that each last for a time."""

    def __init__(self) -> None:
        self._changes: dict[float, dict[str, int]] = defaultdict(lambda: defaultdict(int))

    def add(self, amounts: Amounts, start: float, end: float) -> None:
        if start < end:
            rise, fall = self._changes[start], self._changes[end]
            for name, amount in amounts.items():
                rise[name] += amount
                fall[name] -= amount

    def include(self, other: "Level") -> None:
        for at, change in other._changes.items():
            own = self._changes[at]
            for name, amount in change.items():
                own[name] += amount

    def steps(self, step: int) -> dict[int, StepSummary]:
        """Summarise each step in which the level changes, by its start. `last` holds until the next one."""
        summaries: dict[int, StepSummary] = {}
        level: Amounts = {}
        for at in sorted(self._changes):
            change, start = self._changes[at], int(at // step * step)
            moved = level | {name: level.get(name, 0) + amount for name, amount in change.items()}
            after = {name: amount for name, amount in moved.items() if amount}
            summary = summaries.setdefault(start, StepSummary(dict(level), level if at > start else {}))
            summary.mean = shifted(summary.mean, level, after, (start + step - at) / step)
            summary.peak, summary.last = larger(summary.peak, after), after
            level = after
        return summaries
