"""Find out why a pod waits, by running the forecast's last stages on the scheduler's own numbers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Literal, Protocol

from msgspec.structs import replace

from ykconsole.engine.applications.core import Allocation, CoreApplication, CoreQueue, CoreUsage, QueueShare
from ykconsole.engine.applications.lifecycle import ApplicationState
from ykconsole.engine.applications.pods import PodFacts
from ykconsole.engine.applications.reasons import MAX_PODS_PER_REASON, MAX_QUOTED, Cause, Reason, gated_reason
from ykconsole.engine.forecast.cluster import ClusterView
from ykconsole.engine.forecast.limits import Allowance, pause_reason, too_large
from ykconsole.engine.forecast.neighbours import Neighbours
from ykconsole.engine.forecast.nodes import NodePool
from ykconsole.engine.k8s.scheduling import Constraints, read_constraints
from ykconsole.engine.queues.amounts import describe_request
from ykconsole.engine.queues.ceilings import Ceiling
from ykconsole.engine.queues.names import path_and_ancestors

MAX_REASONS = 10
# Each kind of request is compared with every node, and a tenant chooses how many kinds there are.
MAX_NODE_COMPARISONS = 30_000
# The scheduler logs what failed on any node. These say nothing of the nodes that the pod may use.
_CHECKED_BY_US = ("node affinity/selector", "untolerated taint", "were unschedulable")


class SchedulerNumbers(Protocol):
    """What only the scheduler or the API server can tell. An implementation may fetch each on first use."""

    def queues(self) -> Mapping[str, CoreQueue]: ...

    def usage(self, kind: Literal["user", "group"], name: str) -> CoreUsage: ...

    def claim_problem(self, pod: PodFacts) -> str:
        """Return a problem with one of the pod's volume claims, such as "a/b does not exist", or ""."""


class PendingReasons:
    """Diagnoses applications at one moment. `stall` says what may keep the scheduler from placing pods."""

    def __init__(
        self, numbers: SchedulerNumbers, cluster: ClusterView, stall: Callable[[], str] = lambda: ""
    ) -> None:
        self._stall = cache(stall)
        self._numbers, self._cluster, self._neighbours = numbers, cluster, Neighbours(cluster)

    @cached_property
    def _pool(self) -> NodePool | None:
        return None if self._cluster.nodes is None else NodePool(self._cluster)

    def claim_problem(self, pod: PodFacts) -> str:
        return self._numbers.claim_problem(pod)

    def diagnose(
        self, state: ApplicationState, core: CoreApplication | None, pods: Sequence[PodFacts]
    ) -> tuple[Reason, ...]:
        """Return one reason for each group of waiting pods, starting with the pod that has waited longest."""
        waiting = sorted((pod for pod in pods if pod.waiting), key=lambda pod: (pod.created_at, pod.name))
        by_uid = {pod.uid: pod for pod in waiting}
        asks = {ask.uid: ask for ask in core.requests} if core else {}
        if core and state == ApplicationState.RESERVING and asks:
            return (_with_pods(self._gang_reason(core, by_uid), list(by_uid)),)

        placed = {allocation.uid for allocation in core.allocations} if core else set()
        groups: dict[Reason, list[str]] = {}
        examined: dict[object, Reason] = {}
        comparisons = 0
        # A request without a known pod is diagnosed only if no pod is known at all, as with no cluster.
        for uid in by_uid if pods else sorted(asks):
            reason: Reason | None
            if core and (ask := asks.get(uid)):
                text = by_uid[uid].constraints if pods else ""
                key = (text, *sorted(ask.resource.items()), *sorted(a.message for a in ask.allocation_log))
                if not (reason := examined.get(key)):
                    constraints = read_constraints(text)
                    pool = (
                        self._pool
                        if len(examined) < MAX_REASONS or comparisons < MAX_NODE_COMPARISONS
                        else None
                    )
                    comparisons += len(pool.nodes) if pool and not constraints.pinned_to else 1
                    reason = examined[key] = self._blocking_reason(core, ask, constraints, pool)
            elif uid in placed:
                reason = _volume_binding_reason(by_uid[uid])
            else:
                reason = self._unrequested_reason(by_uid[uid], core)
            if reason:
                groups.setdefault(reason, []).append(uid)
        return _condensed(groups)

    def _unrequested_reason(self, pod: PodFacts, core: CoreApplication | None) -> Reason:
        if pod.gates:
            return gated_reason(pod.gates)
        if problem := self.claim_problem(pod):
            return Reason(Cause.VOLUMES, f"Volume claim {problem}.")
        what = "a request for this pod" if core else "this application"
        return Reason(Cause.NEVER_REACHED, f"It has not reached YuniKorn: the core has not reported {what}.")

    def _gang_reason(self, core: CoreApplication, waiting: Mapping[str, PodFacts]) -> Reason:
        wanted = sum(group.count for group in core.placeholder_data)
        placed = sum(allocation.placeholder for allocation in core.allocations)
        ask = min(core.requests, key=lambda ask: (ask.request_time, ask.uid))
        constraints = read_constraints(waiting[ask.uid].constraints if ask.uid in waiting else "")
        blocked = self._blocking_reason(core, ask, constraints, self._pool)
        if blocked.cause == Cause.PAUSED:
            return blocked
        text = blocked.reworded(f"Gang incomplete: {placed} of {wanted} placeholders are placed. ")
        numbers = "placeholders", wanted - placed, placed, wanted
        return Reason(Cause.GANG_INCOMPLETE, text.message, blocked.queue, *numbers, unnamed=text.unnamed)

    def _blocking_reason(
        self, core: CoreApplication, ask: Allocation, constraints: Constraints, pool: NodePool | None
    ) -> Reason:
        """Return what waiting cannot solve, or else the first of the scheduler's checks that fails."""
        asked = ask.resource
        if pool and (reason := pool.permanent_obstacle(constraints, asked)):
            return reason
        allowances = list(self._allowances(core))
        if reason := too_large((allowance.ceiling for allowance, _ in allowances), asked):
            return reason
        if pauses := [each.ceiling.queue for each, _ in allowances if each.ceiling.is_pause]:
            return pause_reason(pauses[-1], self._cluster.pause_note(pauses[-1]))
        for allowance, starts in sorted(allowances, key=lambda pair: not _is_full(*pair)):
            if reason := allowance.obstacle(asked, starts):
                return self._neighbours.add_context(reason, allowance.ceiling, core)
        if pool and (reason := pool.crowding(constraints, asked, core.id)):
            return reason

        for attempt in sorted(ask.allocation_log, key=lambda attempt: -attempt.last_occurrence):
            text = attempt.message[:MAX_QUOTED].removeprefix("failed plugin: ").replace("''\n", "")
            # The log keeps old entries, so only the numbers above show whether a quota is still the cause.
            is_old = text.startswith("Not enough ") or "preempt" in text.lower()
            if not is_old and not (pool and any(words in text for words in _CHECKED_BY_US)):
                cause = Cause.VOLUMES if "volume" in text.lower() else Cause.NODE_CONSTRAINTS
                return Reason(cause, "No node accepts it: " + text.replace("\n", " "))
        if not pool:
            message = f"Its queue and limits have room. Whether a node has {describe_request(asked)} free"
            return Reason(Cause.UNKNOWN, f"{message} was not checked.")
        unchecked = f" Not checked: {', '.join(constraints.unchecked)}." if constraints.unchecked else ""
        message = "Its queue, its limits and a node have room, but YuniKorn has not placed it yet."
        reason = Reason(Cause.UNKNOWN, message)
        if stall := self._stall():
            reason = reason.reworded("", f" A likely cause: {stall}.", " Another pod may hold it up.")
        return reason.reworded(after=unchecked)

    def _allowances(self, core: CoreApplication) -> Iterator[tuple[Allowance, bool]]:
        """Yield what bounds the application, each with whether it must still be let in as a new one."""
        paths = list(path_and_ancestors(core.queue_name))
        starting, user = core.state == "Accepted", self._numbers.usage("user", core.user)
        shares: list[tuple[Literal["user", "group"], str, CoreUsage]] = [("user", core.user, user)]
        if group := user.groups.get(core.id):
            shares.append(("group", group, self._numbers.usage("group", group)))
        for kind, name, usage in shares:
            for share in _shares_on(paths, usage.queues):
                ceiling = Ceiling(kind, share.queue_path, name, share.limit, share.max_applications)
                running = share.running_applications
                yield Allowance(ceiling, share.used, len(running)), starting and core.id not in running
        for queue in filter(None, map(self._numbers.queues().get, paths)):
            ceiling = Ceiling("queue", queue.path, "", queue.max_resource, queue.max_running_apps)
            accepted = queue.allocating_accepted_apps
            allowance = Allowance(ceiling, queue.allocated_resource, queue.running_apps + len(accepted))
            yield allowance, starting and core.id not in accepted


def _is_full(allowance: Allowance, starts: bool) -> bool:
    return starts and 0 < allowance.ceiling.applications <= allowance.applications


def _shares_on(paths: Sequence[str], share: QueueShare | None) -> Iterator[QueueShare]:
    if share and share.queue_path in paths:
        for child in share.children:
            yield from _shares_on(paths, child)
        yield share


def _volume_binding_reason(pod: PodFacts) -> Reason | None:
    message = f"It has a node, and waits for its volumes to be bound: {pod.claims.replace(',', ', ')}."
    return Reason(Cause.VOLUMES, message) if pod.claims else None


def _with_pods(reason: Reason, uids: list[str]) -> Reason:
    return replace(reason, pods=tuple(uids[:MAX_PODS_PER_REASON]))


def _condensed(groups: Mapping[Reason, list[str]]) -> tuple[Reason, ...]:
    """Return the first reasons whole, and the others as one for each cause, permanent or not."""
    reasons = list(groups)
    alike: dict[object, list[Reason]] = {reason: [reason] for reason in reasons[:MAX_REASONS]}
    for reason in reasons[MAX_REASONS:]:
        alike.setdefault((reason.cause, reason.permanent), []).append(reason)
    condensed = []
    for same in alike.values():
        first = same[0]
        if len(same) > 1:
            text = first.reworded("One example, for several pods of different sizes or needs. ")
            first = Reason(first.cause, text.message, permanent=first.permanent, unnamed=text.unnamed)
        condensed.append(_with_pods(first, [uid for reason in same for uid in groups[reason]]))
    return tuple(condensed)
