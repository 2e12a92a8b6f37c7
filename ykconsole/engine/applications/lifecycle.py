"""The application lifecycle, and how the states of YuniKorn's core and shim map onto it."""

from collections.abc import Iterator, Sequence
from enum import StrEnum

from ykconsole.engine.applications.core import CoreApplication, StateChange
from ykconsole.engine.applications.pods import SHIM_FAILURES, PodFacts


class ApplicationState(StrEnum):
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


STATE_DESCRIPTIONS = {
    ApplicationState.SUBMITTED: "It has pods, but the scheduler holds no request for them yet.",
    ApplicationState.QUEUED: "It is in a queue, and holds nothing.",
    ApplicationState.RESERVING: "It is a gang whose placeholders are being placed.",
    ApplicationState.RUNNING: "It holds resources. More of its pods may still wait.",
    ApplicationState.COMPLETING: "No pod is left. A new one within 30 s makes it run again.",
    ApplicationState.COMPLETED: "The scheduler closed it, however its pods ended.",
    ApplicationState.FAILED: "The scheduler gave up on it, usually a hard gang that timed out.",
    ApplicationState.REJECTED: "The scheduler refused it, usually because no rule places it.",
    ApplicationState.VANISHED: "The scheduler forgot it, as it does in a restart. No live pod is left.",
    ApplicationState.UNKNOWN: "The scheduler reports a state that this version does not know.",
}

# Where several are listed, the first applies unless the gang or the pods say otherwise.
CORE_STATES = {
    "New": (ApplicationState.SUBMITTED,),
    "Accepted": (ApplicationState.QUEUED, ApplicationState.RESERVING),
    "Resuming": (ApplicationState.QUEUED,),
    "Starting": (ApplicationState.RUNNING,),  # up to 1.5
    "Running": (ApplicationState.RUNNING, ApplicationState.QUEUED),
    "Completing": (ApplicationState.COMPLETING,),
    "Completed": (ApplicationState.COMPLETED,),
    "Failing": (ApplicationState.FAILED,),
    "Failed": (ApplicationState.FAILED,),
    "Rejected": (ApplicationState.REJECTED,),
    # Expired only means that the outcome is three days old, so the previous state still applies.
    "Expired": (ApplicationState.COMPLETED, ApplicationState.FAILED, ApplicationState.REJECTED),
}
SHIM_STATES = {
    "New": (ApplicationState.SUBMITTED,),
    "Submitted": (ApplicationState.SUBMITTED,),
    "Accepted": (ApplicationState.SUBMITTED,),
    "Reserving": (ApplicationState.RESERVING,),
    "Resuming": (ApplicationState.QUEUED,),
    "Running": (ApplicationState.QUEUED, ApplicationState.RUNNING, ApplicationState.COMPLETING),
    "Completed": (ApplicationState.COMPLETED,),
    "Failing": (ApplicationState.FAILED,),
    "Killing": (ApplicationState.FAILED,),
    "Killed": (ApplicationState.FAILED,),
    "Failed": (ApplicationState.FAILED, ApplicationState.REJECTED),
    "Rejected": (ApplicationState.REJECTED,),
}
# After one of these, the same id is a new application.
FINAL_STATES = ("Completed", "Failed", "Rejected")


def core_history(app: CoreApplication) -> Iterator[tuple[StateChange, ApplicationState]]:
    """Yield each state change that the core has logged, with its lifecycle state."""
    gang = bool(app.placeholder_data)
    for change in app.state_log:
        gang = gang and change.state != "Resuming"
        if change.state != "Expired":
            yield change, _from_core(change.state, gang)


def core_state(app: CoreApplication) -> ApplicationState:
    if app.state == "Expired":
        return next((state for _, state in reversed(list(core_history(app)))), ApplicationState.UNKNOWN)
    # The core keeps an application Running after it has lost or finished all that it held.
    if app.state == "Running" and app.requests and not app.allocations:
        return ApplicationState.QUEUED
    resumed = any(change.state == "Resuming" for change in app.state_log)
    return _from_core(app.state, bool(app.placeholder_data) and not resumed)


def _from_core(name: str, gang: bool) -> ApplicationState:
    states = CORE_STATES.get(name, (ApplicationState.UNKNOWN,))
    return ApplicationState.RESERVING if gang and ApplicationState.RESERVING in states else states[0]


def derive_shim_state(pods: Sequence[PodFacts], accepted: bool) -> tuple[str, ApplicationState | None]:
    """Return the shim's state and its lifecycle state, derived from the pods because the shim has no API.

    Pods look the same before and after the core has `accepted` the application, so the caller must say which.
    """
    if failures := {pod.status_reason for pod in pods}.intersection(SHIM_FAILURES):
        return (
            "Failed",
            ApplicationState.REJECTED if "ApplicationRejected" in failures else ApplicationState.FAILED,
        )
    live = [pod for pod in pods if pod.live and not pod.gates]
    if any(pod.placeholder and pod.waiting for pod in live):
        return "Reserving", ApplicationState.RESERVING
    if any(pod.node for pod in live):
        return "Running", ApplicationState.RUNNING
    if accepted:
        return "Running", ApplicationState.QUEUED if live else ApplicationState.COMPLETING
    return ("Submitted", ApplicationState.SUBMITTED) if live else ("", None)


def task_state(pod: PodFacts) -> str:
    """Return the state of the shim's task for one pod, derived from the pod."""
    if pod.status_reason in SHIM_FAILURES:
        return "Failed"
    if not pod.live:
        return "Completed"
    return "Bound" if pod.node else "New" if pod.gates else "Scheduling"


def markdown_table() -> str:
    """Return the table of states for the manual."""

    def names(mapping: dict[str, tuple[ApplicationState, ...]], state: ApplicationState) -> str:
        return ", ".join(name for name, states in mapping.items() if state in states) or "-"

    rows = [
        f"| {s} | {STATE_DESCRIPTIONS[s]} | {names(CORE_STATES, s)} | {names(SHIM_STATES, s)} |"
        for s in ApplicationState
    ]
    return "\n".join(["| State | Meaning | Core | Shim |", "| --- | --- | --- | --- |", *rows])
