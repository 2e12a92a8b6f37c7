"""Where the core's view of an application and its pods disagree."""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from ykconsole.engine.applications.core import CoreApplication
from ykconsole.engine.applications.lifecycle import State
from ykconsole.engine.applications.pods import PodFacts, first_of

# The two sides are read at different moments, so a disagreement counts only once it has lasted this long.
GRACE = timedelta(seconds=60)
RECOVERY_QUEUE = "root.@recovery@"


class DriftKind(StrEnum):
    UNTRACKED = "untracked"
    DEAD_APPLICATION = "dead-application"
    NOT_REQUESTED = "not-requested"
    NOT_BOUND = "not-bound"
    LEAKED = "leaked"
    MISPLACED = "misplaced"
    ABANDONED = "abandoned"
    UNPLACED = "unplaced"


# kind: (what is wrong, what to do)
DRIFT_TEXTS = {
    DriftKind.UNTRACKED: (
        "A live pod belongs to no active application",
        "Check that the pod's node exists and that the scheduler can watch pods. Then recreate the pod.",
    ),
    DriftKind.DEAD_APPLICATION: (
        "A pod waits on an application that has failed or was rejected",
        "Delete every pod with this application id to free the id, or submit under a new one.",
    ),
    DriftKind.NOT_REQUESTED: (
        "The core holds neither a request nor an allocation for a live pod",
        "Look for a failed bind or a rejected task in the pod's events, then recreate the pod.",
    ),
    DriftKind.NOT_BOUND: (
        "The core has given a node to a pod that is still unbound",
        "Look for bind errors in the scheduler's log, then recreate the pod.",
    ),
    DriftKind.LEAKED: (
        "The core holds resources for a pod that has ended or is gone",
        "The queue is charged for them until the scheduler restarts. Restart it.",
    ),
    DriftKind.MISPLACED: (
        "A pod is bound to another node than the core believes",
        "Recreate the pod, or restart the scheduler so that it reads the nodes again.",
    ),
    DriftKind.ABANDONED: (
        "The core keeps an application that has no pod and no request",
        "It holds no resources, but keeps its id and queue in use until the scheduler restarts.",
    ),
    DriftKind.UNPLACED: (
        "No rule places this application, so it runs in the recovery queue, outside every quota",
        "Add a placement rule that covers it, then recreate its pods.",
    ),
}


class Disagreement(NamedTuple):
    kind: DriftKind
    uid: str = ""
    pod: str = ""

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.uid}"


class OutOfSync(Struct, frozen=True):
    """A kind of disagreement that has outlasted normal lag."""

    kind: DriftKind
    message: str
    advice: str


def disagreements(
    state: State,
    core: CoreApplication | None,
    pods: Sequence[PodFacts],
    held_back: Callable[[PodFacts], object],
) -> Iterator[Disagreement]:
    """Everything that differs now, lag included. `held_back` says if a pod waits for a volume claim."""
    live = {pod.uid: pod for pod in pods if pod.live}
    expected = [pod for pod in live.values() if not pod.gates and not pod.terminating]
    if state in (State.FAILED, State.REJECTED):
        yield from (Disagreement(DriftKind.DEAD_APPLICATION, p.uid, str(p)) for p in expected if p.waiting)
    elif core is None:
        yield from (Disagreement(DriftKind.UNTRACKED, p.uid, str(p)) for p in expected)
    if core is None or state in (State.FAILED, State.UNKNOWN):
        return

    held = {item.uid: item for item in (*core.requests, *core.allocations)}
    for uid, item in held.items():
        pod = live.get(uid)
        if pod is None:
            yield Disagreement(DriftKind.LEAKED, uid, f"{item.pod.namespace}/{item.pod.name}")
        elif pod.node and pod.node != item.node_id:
            yield Disagreement(DriftKind.MISPLACED, uid, str(pod))
        elif item.node_id and pod.waiting and not pod.claims:  # provisioning a volume may take minutes
            yield Disagreement(DriftKind.NOT_BOUND, uid, str(pod))

    # A gang's own pods are not submitted while any of its placeholders is unplaced or being removed.
    reserving = state == State.RESERVING or core.state == "Resuming"
    for pod in expected:
        if pod.uid not in held and (pod.node or not (reserving or held_back(pod))):
            yield Disagreement(DriftKind.NOT_REQUESTED, pod.uid, str(pod))
    if core.state in ("New", "Accepted") and not held and not live:
        yield Disagreement(DriftKind.ABANDONED)
    if core.queue_name == RECOVERY_QUEUE and live:
        yield Disagreement(DriftKind.UNPLACED)


def describe(confirmed: Sequence[Disagreement]) -> tuple[OutOfSync, ...]:
    def of_kind(kind: DriftKind) -> OutOfSync:
        what, advice = DRIFT_TEXTS[kind]
        pods = sorted(found.pod for found in confirmed if found.kind == kind and found.pod)
        return OutOfSync(kind, f"{what}: {first_of(pods)}." if pods else f"{what}.", advice)

    return tuple(map(of_kind, sorted({found.kind for found in confirmed})))
