"""The running pods that the scheduler would kill once it has loaded new queues.

It kills for two reasons: to bring a queue down to its max, and to give a queue with waiting pods its
guarantee. How much it kills follows from the queues. Which pods it picks is our estimate.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import attrgetter

from msgspec import Struct

from ykconsole.engine.applications.reasons import Cause
from ykconsole.engine.forecast.cluster import ClusterView, LiveApplication, StoredPod
from ykconsole.engine.forecast.impact.loaded_queues import LoadedQueues
from ykconsole.engine.forecast.impact.report import Kill
from ykconsole.engine.queues.amounts import (
    Amounts,
    add_to,
    describe_request,
    exceeded_resources,
)
from ykconsole.engine.queues.model import QueueConfig, SchedulerConfig
from ykconsole.engine.queues.names import ROOT, path_and_ancestors
from ykconsole.engine.queues.properties import PROPERTIES, delay_seconds

QUOTA_DELAY, DELAY = "quota.preemption.delay", "preemption.delay"
# After this many queues, reading all running pods at once is faster.
MAX_SINGLE_READS = 20
# Each such queue is compared with every other.
MAX_CLAIMS = 50
_CROWDED = (
    Cause.CLUSTER_FULL,
    Cause.NO_FREE_NODE,
    Cause.NODES_RESERVED,
    Cause.GANG_INCOMPLETE,
    Cause.DEADLOCK,
)
_HOPELESS = (Cause.NO_NODE_LARGE_ENOUGH, Cause.NODES_CORDONED, Cause.SCHEDULING_GATES, Cause.NODE_CONSTRAINTS)


class Disruption(Struct):
    kills: list[Kill] = []
    # Queues that are set to lose pods, where we cannot tell which or whether they have any.
    unknown_kills: list[str] = []
    unchecked: list[str] = []

    @property
    def needs_consent(self) -> bool:
        return bool(self.kills or self.unknown_kills)


def forecast_disruption(
    old: SchedulerConfig | None, new: SchedulerConfig | None, cluster: ClusterView
) -> Disruption:
    if not new or new == old:
        return Disruption()
    preemptor = _Preemptor(
        LoadedQueues(old, cluster.queues or {}), LoadedQueues(new, cluster.queues or {}), cluster
    )
    for queue in preemptor.after.configured if preemptor.after.enforces_max else ():
        preemptor.enforce_max(queue)
    preemptor.claim_guarantees()
    return preemptor.disruption


class _Preemptor:
    def __init__(self, before: LoadedQueues, after: LoadedQueues, cluster: ClusterView) -> None:
        self.before, self.after, self.disruption = before, after, Disruption()
        self._cluster, self._reads = cluster, 0
        self._running: dict[str, list[StoredPod]] = {}  # by leaf, without those that are killed
        self._freed: dict[str, Amounts] = defaultdict(dict)  # by queue

    @cached_property
    def _use_is_unknown(self) -> bool:
        cluster = self._cluster
        if cluster.queues is not None and "queues" not in cluster.stale:
            return False
        # The pods alone can show that the scheduler runs nothing.
        return not cluster.knows_namespaces() or "pods" in cluster.stale or cluster.count_applications() > 0

    def _pods_in(self, leaf: str) -> list[StoredPod]:
        """Return the pods that may be preempted: the newest first, and each application's first pod last."""
        if leaf not in self._running and self._reads <= MAX_SINGLE_READS:
            self._reads += 1
            queue = leaf if self._reads <= MAX_SINGLE_READS else ROOT
            leaves = {each.app_id: each.queue for each in self._cluster.applications_in(queue)}
            pods = sorted(self._cluster.running_in(queue), key=attrgetter("created_at", "uid"), reverse=True)
            first, found = {pod.app_id: pod.uid for pod in pods}, defaultdict(list, {leaf: list[StoredPod]()})
            for pod in sorted(pods, key=lambda pod: first[pod.app_id] == pod.uid):
                found[leaves.get(pod.app_id, "")] += [] if pod.owner_kind == "DaemonSet" else [pod]
            self._running = found | self._running
        return self._running.get(leaf, [])

    def _kill(self, pods: Sequence[StoredPod], leaf: str, reason: str, seconds: float | None) -> None:
        uids = {pod.uid for pod in pods}
        self._running[leaf] = [pod for pod in self._pods_in(leaf) if pod.uid not in uids]
        for pod in pods:
            row = pod.uid, pod.namespace, pod.name, pod.owner, pod.app_id, leaf
            self.disruption.kills.append(Kill(*row, pod.cpu, pod.memory, pod.other, reason, seconds))
            for queue in path_and_ancestors(leaf):
                add_to(self._freed[queue], pod.request(pod.cpu, pod.memory))

    def enforce_max(self, queue: str) -> None:
        before, after = self.before, self.after
        maximum, text = after.max(queue), after.setting(queue, QUOTA_DELAY)
        if queue == ROOT or not maximum or not (delay := delay_seconds(text)):
            return
        old_max = after.reported[queue].max if queue in after.reported else before.max(queue)
        old_delay = delay_seconds(before.setting(queue, QUOTA_DELAY)) if queue in before.configured else 0
        lowered = any(amount < old_max.get(name, amount + 1) for name, amount in maximum.items())
        if not lowered and before.enforces_max and 0 < old_delay <= delay:
            return
        used = dict(after.used(queue))
        add_to(used, self._freed[queue], -1)
        if not (excess := {name: used[name] - maximum[name] for name in exceeded_resources(used, maximum)}):
            if self._use_is_unknown:
                self.disruption.unknown_kills.append(
                    f"{queue} loses whatever it uses above its max after {text}"
                )
            return
        # The scheduler starts its timer only if no value of the max rises or is new, or at a restart.
        timed = all(old_max.get(name, 0) >= amount for name, amount in maximum.items())
        # A timer that is already running is not started again.
        when = f"{'within' if old_delay and exceeded_resources(used, old_max) else 'after'} {text}"
        when = when if timed else f"{text} after the scheduler next restarts"
        reason = f"Quota preemption takes up to {describe_request(excess)} from {queue} {when}."
        shares = list(after.shares(queue, excess))
        if not any(self._pods_in(leaf) for leaf, _ in shares):
            self.disruption.unknown_kills.append(f"{queue} loses up to {describe_request(excess)} {when}")
        for leaf, share in shares:
            self._kill(list(_at_most(self._pods_in(leaf), share)), leaf, reason, delay if timed else None)

    def claim_guarantees(self) -> None:
        before, after = self.before.configured, self.after.configured
        pairs = ((name, before.get(name, _NO_QUEUE), queue) for name, queue in after.items())
        changed = {
            name: old.properties != new.properties
            for name, old, new in pairs
            if _settings(old) != _settings(new)
        }
        # Priorities and fences are properties, and can free a claim anywhere in the tree.
        properties_changed = any(changed.values())
        rights_changed = (
            properties_changed
            or self.before.preempts != self.after.preempts
            or any(self.before.guaranteed(name) != self.after.guaranteed(name) for name in changed)
        )
        claims = 0
        for leaf, queue in self.after.reported.items():
            if not (queue.leaf and queue.pending and self.after.claim(leaf)):
                continue
            touched = properties_changed or not changed.keys().isdisjoint(path_and_ancestors(leaf))
            claims += touched or rights_changed
            if claims > MAX_CLAIMS:
                self.disruption.unchecked.append(
                    f"preemption for the waiting pods of over {MAX_CLAIMS} queues"
                )
                return
            if touched or rights_changed:
                self._claim(leaf, touched)

    def _is_let_off(self, application: LiveApplication) -> bool:
        """Return whether a limit that may hold the application back rises or goes."""
        after = self.after.limits(application)
        return any(after.get(key, most + 1) > most for key, most in self.before.limits(application).items())

    def _claim(self, leaf: str, touched: bool) -> None:
        before, after, claim = self.before, self.after, self.after.claim(leaf)
        waiting = [each for each in self._cluster.applications_in(leaf) if any(each.pending.values())]
        causes = {each.reason for each in waiting}
        if (causes and causes <= set(_HOPELESS)) or not (victims := after.victims(leaf)):
            return
        old_claim, old_victims = before.claim(leaf), before.victims(leaf)
        grows = any(amount > old_claim.get(name, 0) for name, amount in claim.items()) or any(
            surplus.get(name, 0) > old_victims.get(victim, {}).get(name, 0)
            for victim, surplus in victims.items()
            for name in claim
        )
        has_room = after.has_room_above(leaf, claim)
        grows = grows or (touched and not has_room and any(map(self._is_let_off, waiting)))
        if not grows or (has_room and causes.isdisjoint(_CROWDED)):
            if grows or touched:
                self.disruption.unchecked.append(f"whether the pods that wait in {leaf} would preempt others")
            return
        text = after.setting(leaf, DELAY)
        reason = (
            f"Pods that wait in {leaf} may take {describe_request(claim)} for its guarantee, within {text}."
        )
        for victim, surplus in victims.items():
            if max(claim.values()) > 0:
                taken = list(_at_least(self._pods_in(victim), claim, surplus))
                self._kill(
                    taken, victim, reason, delay_seconds(text) or delay_seconds(PROPERTIES[DELAY].default)
                )


_NO_QUEUE = QueueConfig()


def _settings(queue: QueueConfig) -> object:
    return queue.resources, queue.maxapplications, queue.limits, queue.properties


def _at_most(pods: Sequence[StoredPod], amounts: Amounts) -> Iterator[StoredPod]:
    """Yield pods that together hold no more than this. Quota preemption never takes more."""
    left = dict(amounts)
    for pod in pods:
        asked = {name: amount for name, amount in pod.request(pod.cpu, pod.memory).items() if name in left}
        if any(asked.values()) and not exceeded_resources(asked, left):
            add_to(left, asked, -1)
            yield pod


def _at_least(pods: Sequence[StoredPod], claim: Amounts, surplus: Amounts) -> Iterator[StoredPod]:
    """Yield pods until the claim is met or their queue's surplus is gone, and subtract them from both."""
    for pod in pods:
        held = pod.request(pod.cpu, pod.memory)
        asked = {name: held[name] for name, amount in claim.items() if amount > 0 and held.get(name)}
        if any(surplus.get(name, 0) > 0 for name in asked):
            add_to(claim, asked, -1)
            add_to(surplus, asked, -1)
            yield pod
