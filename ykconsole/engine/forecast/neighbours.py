"""Who else is under a full ceiling: who holds it, who is ahead, and whether any of them can ever finish."""

from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace

from ykconsole.engine.admission.application_ids import is_generated
from ykconsole.engine.applications.core import CoreApplication
from ykconsole.engine.applications.history import from_nanos
from ykconsole.engine.applications.reasons import Cause, Reason
from ykconsole.engine.forecast.cluster import ClusterView, LiveApplication
from ykconsole.engine.forecast.nodes import count_applications, count_holders, describe_holders, some_of
from ykconsole.engine.queues.ceilings import Ceiling
from ykconsole.engine.queues.names import WILDCARD

# Reading more for each waiting application would slow the worker down.
MAX_NEIGHBOURS = 1000


class Neighbours:
    def __init__(self, cluster: ClusterView) -> None:
        self._applications_in = cache(cluster.applications_in)
        self._has_waiting_replicas = cache(cluster.has_waiting_replicas)

    def add_context(self, reason: Reason, ceiling: Ceiling, core: CoreApplication) -> Reason:
        user = ceiling.name if ceiling.kind == "user" else ""
        others = self._applications_in(ceiling.queue, user, MAX_NEIGHBOURS + 1)
        if len(others) > MAX_NEIGHBOURS:
            return reason
        if ceiling.kind == "group" and ceiling.name != WILDCARD:
            others = [each for each in others if ceiling.name in (each.groups or (each.user,))]
        submitted_at = from_nanos(core.submission_time)
        earlier = sorted(
            (
                each
                for each in others
                if each.queue == core.queue_name and each.app_id != core.id and any(each.pending.values())
                if each.submitted_at and each.submitted_at < submitted_at
            ),
            key=lambda each: (each.submitted_at, each.app_id),
        )
        if reason.resource == "applications":
            running = sorted(each.app_id for each in others if not each.starting)
            context = f" Held by {some_of(running)}." if running else ""
            unnamed = ""
            earlier = [each for each in earlier if each.starting]
        else:
            holders = [each for each in others if each.used.get(reason.resource)]
            stuck = self._is_deadlock(holders, reason)
            if stuck and len(holders) > 1:
                return _deadlock(holders, reason)
            held = {each.app_id: each.used for each in holders}
            # One application alone may as well be pods that take turns.
            doubt = " If that is a driver that needs its waiting pods, this is a deadlock." * stuck
            context, unnamed = (
                say(held, reason.resource) + doubt for say in (describe_holders, count_holders)
            )
        if earlier:
            context += f" Waiting ahead of it: {some_of(each.app_id for each in earlier)}."
            unnamed += f" Waiting ahead of it: {count_applications(len(earlier))}."
        return reason.reworded("", context, unnamed)

    def _is_deadlock(self, holders: Sequence[LiveApplication], reason: Reason) -> bool:
        """Return whether each holder runs one pod, and waits for others that the room left cannot hold."""
        resource, free = reason.resource, max(0, (reason.limit or 0) - (reason.used or 0))
        return (
            sum(each.used[resource] for each in holders) == reason.used != 0
            and all(each.used.get("pods") == 1 for each in holders)
            # Only the sum of an application's waiting pods is known, so this compares their mean.
            and all(each.pending.get(resource, 0) > free * each.pending.get("pods", 1) for each in holders)
            and not any(is_generated(each.app_id) for each in holders)
            and not self._has_waiting_replicas(frozenset(each.app_id for each in holders))
        )


def _deadlock(holders: Sequence[LiveApplication], reason: Reason) -> Reason:
    names = some_of(sorted(each.app_id for each in holders))
    remedy = "add nodes" if reason.cause == Cause.CLUSTER_FULL else "raise the limit"
    message, unnamed = (
        f"Each application that holds the room ({who}) runs one pod and waits for more. If those are "
        f"drivers that need their executors, none can finish: end one or {remedy}. "
        f"Gangs or maxapplications prevent this. {reason.message}"
        for who in (names, count_applications(len(holders)))
    )
    return replace(reason, cause=Cause.DEADLOCK, message=message, unnamed=unnamed)
