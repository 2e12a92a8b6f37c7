"""The maxima and limits that apply to an application: its queues', its user's and its group's."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from ykconsole.engine.queues.amounts import (
    Amounts,
    describe_amount,
    describe_number,
    exceeded_resources,
    read_amounts,
    unless_all_zero,
)
from ykconsole.engine.queues.model import Limit, QueueConfig
from ykconsole.engine.queues.names import WILDCARD
from ykconsole.engine.queues.pausing import PAUSED

CeilingKind = Literal["queue", "user", "group"]
Path = Sequence[tuple[str, QueueConfig]]  # configured queues with their full names, from root down


class Ceiling(Struct, frozen=True, gc=False):
    """The most that a queue, or one user or group in it, may use. A missing resource has no limit."""

    kind: CeilingKind
    queue: str
    name: str  # of the user or group
    resources: Amounts
    applications: int  # 0 is no limit
    note: str = ""  # of a pause: who made it, until when, and why

    @property
    def is_pause(self) -> bool:
        return PAUSED in self.resources

    @property
    def key(self) -> tuple[str, str, str]:
        return self.kind, self.queue, self.name

    def __str__(self) -> str:
        return f"queue {self.queue}" if self.kind == "queue" else f"{self.kind} {self.name} in {self.queue}"

    def describe_excess(self, asked: Amounts) -> str:
        """Return why a request can never fit, as the end of a sentence, or "" if it can."""
        for name in exceeded_resources(asked, self.resources):
            if name == "pods" and self.is_pause:
                continue
            most = describe_number(name, self.resources[name])
            return f"asks for {describe_amount(name, asked[name])}, and {self} may use only {most}"
        return ""


def _with_limits(path: Path) -> Iterator[tuple[str, Sequence[Limit]]]:
    for name, queue in path:
        if queue.name != queue.name.lower():
            return  # the scheduler files these limits under a path that no application has
        if queue.limits:
            yield name, queue.limits


def tracked_group(path: Path, groups: Sequence[str]) -> str:
    """Return the group that an application counts against: the first that a limit names, from the leaf."""
    for _, limits in reversed(list(_with_limits(path))):
        for group in (group for limit in limits for group in limit.groups):
            if group in groups or group == WILDCARD:
                return group
    return ""


def identity_ceilings(path: Path, user: str, groups: Sequence[str]) -> list[Ceiling]:
    """Return the user's limits and then the group's, each from the leaf up."""
    levels, group = list(_with_limits(path))[::-1], tracked_group(path, groups)
    found: list[tuple[CeilingKind, str, str, Limit | None]] = []
    for name, limits in levels:
        named = (limit for wanted in (user, WILDCARD) for limit in limits if wanted in limit.users)
        found.append(("user", name, user, next(named, None)))
    for name, limits in levels if group else ():
        found.append(("group", name, group, next((each for each in limits if group in each.groups), None)))
    return [
        Ceiling(
            kind,
            queue,
            name,
            unless_all_zero(read_amounts(limit.maxresources)),
            limit.maxapplications,
            limit.limit if PAUSED in (limit.maxresources or ()) else "",
        )
        for kind, queue, name, limit in found
        if limit
    ]
