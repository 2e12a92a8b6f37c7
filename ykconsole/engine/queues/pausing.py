"""Pauses a queue, by allowing each user in it no pods.

A `max` of no pods would stop them too, but the scheduler then rejects gangs, and quota preemption kills
what runs. A user limit does neither. The scheduler checks it before it preempts for a waiting pod, and
applies it to every queue below, even one that a rule creates later.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from ykconsole.engine.queues.model import Limit, QueueConfig
from ykconsole.engine.queues.names import WILDCARD

# No pod asks for this resource. The scheduler refuses a limit that is all zeros, and it marks a pause.
PAUSED = "ykconsole/paused"
_NO_PODS = {"pods": "0", PAUSED: "1"}


def paused(queue: QueueConfig, ancestors: Sequence[QueueConfig], note: str) -> QueueConfig:
    limits = queue.limits
    if not any(WILDCARD in limit.users for limit in limits):
        # The scheduler wants an application limit here if a queue above has one for all users.
        above = [
            limit.maxapplications
            for each in ancestors
            for limit in each.limits
            if WILDCARD in limit.users and limit.maxapplications
        ]
        most = min(*above, queue.maxapplications or above[0]) if above else 0
        # If a queue has limits for named users, the scheduler never forgets a removed limit for all users,
        # and the pause would not end. So those are left out meanwhile.
        for_groups = (replace(limit, users=()) for limit in limits if limit.groups)
        limits = (*for_groups, Limit(users=(WILDCARD,), maxapplications=most))
    # A user's own limit replaces the one for all users.
    limits = tuple(_held(limit, note) if limit.users else limit for limit in limits)
    return replace(queue, limits=limits, queues=tuple(_below_pause(child, note) for child in queue.queues))


def _held(limit: Limit, note: str) -> Limit:
    return replace(limit, limit=note, maxresources=(limit.maxresources or {}) | _NO_PODS)


def _below_pause(queue: QueueConfig, note: str) -> QueueConfig:
    """A limit may not allow more pods than one above it."""
    limits = (_held(each, note) if "pods" in (each.maxresources or {}) else each for each in queue.limits)
    children = (_below_pause(child, note) for child in queue.queues)
    return replace(queue, limits=tuple(limits), queues=tuple(children))
