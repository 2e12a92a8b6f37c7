"""The one lifecycle, and how the core's states and the shim's map onto it."""

from collections.abc import Iterator, Sequence
from enum import StrEnum

from ykconsole.engine.applications.core import CoreApplication, StateChange
from ykconsole.engine.applications.pods import SHIM_FAILURES, PodFacts


class State(StrEnum):
    SUBMITTED = "Submitted"
    QUEUED = "Queued"
    RESERVING = "Reserving"
    RUNNING = "Running"
    COMPLETING = "Completing"
    COMPLETED = "Completed"
    FAILED = "Failed"
    REJECTED = "Rejected"
    VANISHED = "Vanished"
    UNKNOWN = "Unknown"


MEANINGS = {
    State.SUBMITTED: "It has pods, but the scheduler holds no request for them yet.",
    State.QUEUED: "It is in a queue, and nothing is allocated.",
    State.RESERVING: "It is a gang whose placeholders are being placed.",
    State.RUNNING: "It has been given resources. More of its pods may still wait.",
    State.COMPLETING: "No pod is left. A new one within 30 s makes it run again.",
    State.COMPLETED: "The scheduler closed it. Its pods may have succeeded, failed or been deleted.",
    State.FAILED: "The scheduler gave up on it, usually a hard gang that timed out.",
    State.REJECTED: "The scheduler refused it, usually because no rule places it.",
    State.VANISHED: "The scheduler dropped it without an outcome, and no live pod is left.",
    State.UNKNOWN: "The scheduler reports a state that this version does not know.",
}

# Where several are listed, the first applies unless the gang or the pods say otherwise.
CORE_STATES = {
    "New": (State.SUBMITTED,),
    "Accepted": (State.QUEUED, State.RESERVING),
    "Resuming": (State.QUEUED,),
    "Starting": (State.RUNNING,),  # up to 1.5
    "Running": (State.RUNNING,),
    "Completing": (State.COMPLETING,),
    "Completed": (State.COMPLETED,),
    "Failing": (State.FAILED,),
    "Failed": (State.FAILED,),
    "Rejected": (State.REJECTED,),
    # Only says that the outcome is three days old, so the state before it stands.
    "Expired": (State.COMPLETED, State.FAILED, State.REJECTED),
}
SHIM_STATES = {
    "New": (State.SUBMITTED,),
    "Submitted": (State.SUBMITTED,),
    "Accepted": (State.SUBMITTED,),
    "Reserving": (State.RESERVING,),
    "Resuming": (State.QUEUED,),
    "Running": (State.QUEUED, State.RUNNING, State.COMPLETING),
    "Completed": (State.COMPLETED,),
    "Failing": (State.FAILED,),
    "Killing": (State.FAILED,),
    "Killed": (State.FAILED,),
    "Failed": (State.FAILED, State.REJECTED),
    "Rejected": (State.REJECTED,),
}
# After one of these, the same id is a new application.
OUTCOMES = ("Completed", "Failed", "Rejected")


def core_history(app: CoreApplication) -> Iterator[tuple[StateChange, State]]:
    """Each state that the core has logged, with its place in the lifecycle."""
    gang = bool(app.placeholder_data)
    for change in app.state_log:
        gang = gang and change.state != "Resuming"
        if change.state != "Expired":
            yield change, _from_core(change.state, gang)


def core_state(app: CoreApplication) -> State:
    if app.state == "Expired":
        return next((state for _, state in reversed(list(core_history(app)))), State.UNKNOWN)
    resumed = any(change.state == "Resuming" for change in app.state_log)
    return _from_core(app.state, bool(app.placeholder_data) and not resumed)


def _from_core(name: str, gang: bool) -> State:
    states = CORE_STATES.get(name, (State.UNKNOWN,))
    return State.RESERVING if gang and State.RESERVING in states else states[0]


def shim_side(pods: Sequence[PodFacts], accepted: bool) -> tuple[str, State | None]:
    """The shim's state and its place in the lifecycle, derived from the pods: the shim exposes neither.

    Pods look the same before and after the core has `accepted` the application, so that must be given.
    """
    if failures := {pod.status_reason for pod in pods}.intersection(SHIM_FAILURES):
        return "Failed", State.REJECTED if "ApplicationRejected" in failures else State.FAILED
    live = [pod for pod in pods if pod.live and not pod.gates]
    if any(pod.placeholder and pod.waiting for pod in live):
        return "Reserving", State.RESERVING
    if any(pod.node for pod in live):
        return "Running", State.RUNNING
    if accepted:
        return "Running", State.QUEUED if live else State.COMPLETING
    return ("Submitted", State.SUBMITTED) if live else ("", None)


def task_state(pod: PodFacts) -> str:
    """The state of the shim's task for one pod, derived in the same way."""
    if pod.status_reason in SHIM_FAILURES:
        return "Failed"
    if not pod.live:
        return "Completed"
    return "Bound" if pod.node else "New" if pod.gates else "Scheduling"


def markdown_table() -> str:
    """The table in the manual."""

    def names(mapping: dict[str, tuple[State, ...]], state: State) -> str:
        return ", ".join(name for name, states in mapping.items() if state in states) or "-"

    rows = [f"| {s} | {MEANINGS[s]} | {names(CORE_STATES, s)} | {names(SHIM_STATES, s)} |" for s in State]
    return "\n".join(["| State | Meaning | Core | Shim |", "| --- | --- | --- | --- |", *rows])
