"""The reasons why a pod waits, and the functions for reasons that need no numbers from the scheduler."""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from ykconsole.engine.admission.routing import SCHEDULER_NAME
from ykconsole.engine.applications.lifecycle import ApplicationState
from ykconsole.engine.applications.pods import PodFacts

MAX_PODS_PER_REASON = 200
MAX_QUOTED = 500


class Cause(StrEnum):
    QUEUE_MAX = "queue-max"
    USER_LIMIT = "user-limit"
    GROUP_LIMIT = "group-limit"
    MAX_APPLICATIONS = "max-applications"
    PAUSED = "paused"
    NO_NODE_LARGE_ENOUGH = "no-node-large-enough"
    CLUSTER_FULL = "cluster-full"
    NODE_CONSTRAINTS = "node-constraints"
    NODES_CORDONED = "nodes-cordoned"
    NODES_RESERVED = "nodes-reserved"
    NO_FREE_NODE = "no-free-node"
    GANG_INCOMPLETE = "gang-incomplete"
    SCHEDULING_GATES = "scheduling-gates"
    VOLUMES = "volumes"
    REJECTED = "rejected"
    NEVER_REACHED = "never-reached"
    DEADLOCK = "deadlock"
    UNKNOWN = "unknown"


class Reason(Struct, frozen=True, omit_defaults=True):
    cause: Cause
    message: str
    # The numbers in the message, in the scheduler's units.
    queue: str = ""
    resource: str = ""
    asked: int | None = None
    used: int | None = None
    limit: int | None = None
    pods: tuple[str, ...] = ()  # uids
    permanent: bool = False  # waiting will not help
    # If the message names other applications: the same with counts and amounts in their place.
    unnamed: str = ""

    def reworded(self, before: str = "", after: str = "", unnamed_after: str | None = None) -> "Reason":
        """Add text to the message. If `after` names others, give `unnamed_after` too."""
        message = before + self.message + after
        unnamed = (
            before + (self.unnamed or self.message) + (after if unnamed_after is None else unnamed_after)
        )
        return replace(self, message=message, unnamed="" if unnamed == message else unnamed)

    def without_names(self) -> "Reason":
        return replace(self, message=self.unnamed or self.message, unnamed="")


CAUSE_LABELS = {
    Cause.QUEUE_MAX: "Queue maximum",
    Cause.USER_LIMIT: "User limit",
    Cause.GROUP_LIMIT: "Group limit",
    Cause.MAX_APPLICATIONS: "Too many applications",
    Cause.PAUSED: "Paused",
    Cause.NO_NODE_LARGE_ENOUGH: "Too large",
    Cause.CLUSTER_FULL: "Cluster capacity",
    Cause.NODE_CONSTRAINTS: "Node constraints",
    Cause.NODES_CORDONED: "Nodes cordoned",
    Cause.NODES_RESERVED: "Nodes reserved",
    Cause.NO_FREE_NODE: "No free node",
    Cause.GANG_INCOMPLETE: "Gang",
    Cause.SCHEDULING_GATES: "Scheduling gates",
    Cause.VOLUMES: "Volumes",
    Cause.REJECTED: "Rejected",
    Cause.NEVER_REACHED: "Not in YuniKorn",
    Cause.DEADLOCK: "Deadlock",
    Cause.UNKNOWN: "Not placed yet",
}


def rejection(message: str) -> Reason:
    return Reason(Cause.REJECTED, f"The scheduler said: {message[:MAX_QUOTED] or 'nothing'}")


def gated_reason(gates: str) -> Reason:
    return Reason(Cause.SCHEDULING_GATES, f"Held until these are removed: {gates.replace(',', ', ')}.")


def reason_of_pod(
    pod: PodFacts, scheduler: str, state: str | None, reasons: Sequence[Reason]
) -> Reason | None:
    """Return why a pod waits or was failed by the scheduler, or None.

    `state` and `reasons` are those of the latest application with the pod's application id.
    """
    if pod.status_reason == "ApplicationRejected":
        return (
            reasons[0]
            if state == ApplicationState.REJECTED
            else Reason(Cause.REJECTED, "Its application was rejected.")
        )
    if pod.status_reason == "ResourceReservationTimeout":
        return Reason(Cause.GANG_INCOMPLETE, "Its hard gang timed out before all placeholders were placed.")
    if not pod.waiting:
        return None
    if pod.gates:
        return gated_reason(pod.gates)
    if scheduler != SCHEDULER_NAME:
        return Reason(Cause.NEVER_REACHED, f"It never reached YuniKorn: its schedulerName is {scheduler}.")
    if state in (ApplicationState.FAILED, ApplicationState.REJECTED):
        return Reason(Cause.NEVER_REACHED, f"Its application id belongs to a {state} application.")
    # A reason with a full list of pods may have been truncated, so it also applies to pods that are not
    # listed.
    own = [reason for reason in reasons if pod.uid in reason.pods]
    return next(iter(own or (reason for reason in reasons if len(reason.pods) == MAX_PODS_PER_REASON)), None)
