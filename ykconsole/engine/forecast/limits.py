"""The limits stage: how many pods fit under the ceilings of a queue, a user and a group."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from ykconsole.engine.applications.reasons import Cause, Reason
from ykconsole.engine.forecast.cluster import ClusterView, LiveApplication
from ykconsole.engine.queues.amounts import (
    Amounts,
    describe_amount,
    describe_number,
    exceeded_resources,
)
from ykconsole.engine.queues.ceilings import Ceiling, tracked_group
from ykconsole.engine.queues.names import ROOT
from ykconsole.engine.queues.placement import Placer

_CAUSES = {"queue": Cause.QUEUE_MAX, "user": Cause.USER_LIMIT, "group": Cause.GROUP_LIMIT}


def cause_of(ceiling: Ceiling) -> Cause:
    # The root's maximum is the sum of the nodes.
    return Cause.CLUSTER_FULL if ceiling.key == ("queue", ROOT, "") else _CAUSES[ceiling.kind]


class Allowance(Struct, gc=False):
    """A ceiling, and what already counts against it."""

    ceiling: Ceiling
    used: Amounts
    applications: int

    def room_for(self, asked: Amounts, pods: int, applications: int) -> int:
        """Return how many of the pods fit, if they start no application, one, or one each."""
        for name, most in self.ceiling.resources.items():
            if (amount := asked.get(name)) and pods * amount > (free := most - self.used.get(name, 0)):
                pods = free // amount if free > 0 else 0
        if applications and (most := self.ceiling.applications):
            free = max(0, most - self.applications)
            return pods if free >= applications else min(pods, free)
        return pods

    def charge(self, asked: Amounts, pods: int, applications: int) -> None:
        used = self.used
        for name in self.ceiling.resources:
            used[name] = used.get(name, 0) + pods * asked.get(name, 0)
        self.applications += min(applications, pods)

    def obstacle(self, asked: Amounts, starts_application: bool) -> Reason | None:
        """Return why one more pod has to wait."""
        ceiling, cause = self.ceiling, cause_of(self.ceiling)
        if ceiling.is_pause:
            return pause_reason(ceiling.queue, ceiling.note)
        is_queue = ceiling.kind == "queue"
        who = f"{ceiling.kind.title()} {ceiling.queue if is_queue else ceiling.name}"
        subject = f"{who} is at its {'maximum' if is_queue else f'limit in {ceiling.queue}'}"
        if starts_application and 0 < ceiling.applications <= self.applications:
            if is_queue:
                cause, subject = Cause.MAX_APPLICATIONS, f"{who} is at its maxapplications"
            message = f"{subject}: {self.applications} of {ceiling.applications} applications are running."
            return Reason(
                cause, message, ceiling.queue, "applications", 1, self.applications, ceiling.applications
            )
        for name in sorted(asked.keys() & ceiling.resources.keys()):
            in_use, most = self.used.get(name, 0), ceiling.resources[name]
            if asked[name] and (shortfall := in_use + asked[name] - most) > 0:
                message = (
                    f"{'The cluster is full' if cause == Cause.CLUSTER_FULL else subject}: "
                    f"the pod asks for {describe_amount(name, asked[name])} "
                    f"with {describe_number(name, in_use)} of {describe_number(name, most)} in use, "
                    f"so it is {describe_number(name, shortfall)} short."
                )
                return Reason(cause, message, ceiling.queue, name, asked[name], in_use, most)
        return None


def pause_reason(queue: str, note: str) -> Reason:
    return Reason(Cause.PAUSED, f"Queue {queue} starts no pods. {note.rstrip('.') or 'It is paused'}.", queue)


def too_large(ceilings: Iterable[Ceiling], asked: Amounts, subject: str = "pod") -> Reason | None:
    """Return why a request can never fit, however much else ends."""
    for ceiling in ceilings:
        if cause_of(ceiling) != Cause.CLUSTER_FULL and (excess := ceiling.describe_excess(asked)):
            name = next(
                each
                for each in exceeded_resources(asked, ceiling.resources)
                if each != "pods" or not ceiling.is_pause
            )
            message = f"Waiting will not help: the {subject} {excess}."
            most = ceiling.resources[name]
            return Reason(
                cause_of(ceiling), message, ceiling.queue, name, asked[name], None, most, permanent=True
            )
    return None


def room_under(allowances: Sequence[Allowance], asked: Amounts, pods: int, applications: int) -> int:
    for allowance in allowances:
        pods = allowance.room_for(asked, pods, applications)
    return pods


def counts_against(application: LiveApplication, ceiling: Ceiling, placer: Placer) -> bool:
    """Return whether an application within the ceiling's queue is charged to it."""
    if ceiling.kind == "group":
        groups = application.groups or (application.user,)
        return tracked_group(placer.path(application.queue), groups) == ceiling.name
    return ceiling.kind == "queue" or application.user == ceiling.name


def allowance_now(
    ceiling: Ceiling, cluster: ClusterView, placer: Placer, among: Iterable[LiveApplication] | None = None
) -> Allowance:
    """Return the ceiling with today's use. For a user or group, only those `among` count, if given."""
    allowance = Allowance(ceiling, {}, 0)
    if ceiling.kind == "queue":
        queue = (cluster.queues or {}).get(ceiling.queue)
        return Allowance(ceiling, dict(queue.used), queue.running_apps) if queue else allowance
    if among is None:
        among = cluster.applications_in(ceiling.queue, ceiling.name if ceiling.kind == "user" else "")
    for each in among:
        if any(each.used.values()) and counts_against(each, ceiling, placer):
            allowance.charge(each.used, 1, 1)
    return allowance
