"""Update an application's record from each observation of the scheduler and the pods.

A record is one run of an application id. It ends when the core reports a final state, and the next use of the
id starts a new record. A scheduler restart does not end a run if at least one pod survives the restart.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Protocol

from msgspec import Struct, field, structs

from ykconsole.engine.applications.core import CoreApplication
from ykconsole.engine.applications.events import storable_name
from ykconsole.engine.applications.lifecycle import (
    FINAL_STATES,
    ApplicationState,
    core_history,
    core_state,
    derive_shim_state,
)
from ykconsole.engine.applications.mismatches import (
    GRACE_PERIOD,
    Mismatch,
    describe_mismatches,
    find_mismatches,
)
from ykconsole.engine.applications.oversized import pending_amounts
from ykconsole.engine.applications.pods import PodFacts
from ykconsole.engine.applications.reasons import Reason, rejection
from ykconsole.engine.queues.amounts import Amounts, add_to

MAX_TRANSITIONS = 200
MAX_SUSPICIONS = 100
# The event feed and the state log give slightly different times for the same change.
TIMESTAMP_TOLERANCE = timedelta(seconds=1)
_EPOCH = datetime.fromtimestamp(0, UTC)
_ABSENT = "absent"


class Transition(Struct, frozen=True, omit_defaults=True, gc=False):
    at: datetime
    state: ApplicationState
    core: str = ""  # the core's own name for it
    note: str = ""


class ApplicationRecord(Struct, kw_only=True):
    app_id: str
    submitted_at: datetime
    latest: bool = True  # no later run has this id
    state: ApplicationState = ApplicationState.SUBMITTED
    state_since: datetime
    started_at: datetime | None = None
    wait_seconds: float | None = None
    finished_at: datetime | None = None
    timeline: tuple[Transition, ...] = ()
    outcome: str = ""  # empty while it has a live pod
    outcome_detail: str = ""

    queue: str = ""
    user: str = ""
    groups: tuple[str, ...] = ()
    namespace: str = ""  # of the pod that started it
    namespaces: tuple[str, ...] = ()
    spans_namespaces: bool = False

    core_state: str = ""  # empty while the core does not list it
    instance: str = ""  # the scheduler process that last listed it
    listed_at: datetime | None = None
    used: Amounts = {}
    pending: Amounts = {}
    reserved_nodes: int = 0

    shim_state: str = ""
    pod_state: str = ""
    live_pods: int = 0
    waiting_pods: int = 0
    waiting_since: datetime | None = None  # of the pod that has waited longest

    reason: str = ""
    reasons: tuple[Reason, ...] = ()
    mismatches: tuple[Mismatch, ...] = field(default=(), name="drift")  # the name of its column
    out_of_sync: bool = False
    suspicions: dict[str, datetime] = {}  # when each suspected mismatch was first seen
    checked_at: datetime
    due_at: datetime | None = None  # when to check again, even if nothing changes


class Observation(Struct, frozen=True, kw_only=True):
    """What the scheduler and the cluster report about one application id at one time."""

    app_id: str
    now: datetime
    instance: str = ""  # empty if the scheduler could not be read
    active: CoreApplication | None = None
    endings: Sequence[CoreApplication] = ()
    pods: Sequence[PodFacts] = ()  # all that exist in the cluster, ended ones too
    pods_current: bool = True
    has_cluster: bool = True  # without a cluster, an empty `pods` does not mean that the pods are gone
    pods_complete: bool = True  # false if one of its pods is set aside, and so is missing or out of date


class Diagnosis(Protocol):
    """Tells why pods wait. The forecast provides it."""

    def diagnose(
        self, state: ApplicationState, core: CoreApplication | None, pods: Sequence[PodFacts]
    ) -> tuple[Reason, ...]: ...

    def claim_problem(self, pod: PodFacts) -> str: ...


def from_nanos(nanos: int) -> datetime:
    return _EPOCH + timedelta(microseconds=min(nanos, 2**63) // 1000)


def advance(
    before: ApplicationRecord | None, observation: Observation, diagnosis: Diagnosis
) -> list[ApplicationRecord]:
    """Return the id's records after applying the observation, from `before` onwards, oldest first.

    `before` is the id's latest record. It is copied, not changed.
    """
    records, endings = [structs.replace(before)] if before else [], list(observation.endings)
    if (
        observation.active and observation.active.state in FINAL_STATES
    ):  # it is listed as active for a moment after its end
        endings.append(observation.active)
        observation = structs.replace(observation, active=None)
    for ending in sorted(endings, key=_ended_at):
        _end_run(records, ending, observation)
    live = [pod for pod in observation.pods if pod.live]
    if _is_new_run(records[-1] if records else None, observation, live):
        times = [pod.created_at for pod in live]
        if records and records[-1].state == ApplicationState.COMPLETED and (end := records[-1].finished_at):
            # That run had no pod left, so an older one only looks live because the mirror is behind.
            times = [at for at in times if at >= end - TIMESTAMP_TOLERANCE]
        if observation.active and observation.active.submission_time:
            times.append(from_nanos(observation.active.submission_time))
        _start_run(records, observation, min(times, default=observation.now))
    if records:
        _refresh(records[-1], observation, live, diagnosis)
    return records


def _ended_at(ending: CoreApplication) -> datetime:
    times = [change.time for change, _ in core_history(ending)]
    return from_nanos(max(times, default=ending.submission_time))


def _start_run(records: list[ApplicationRecord], observation: Observation, at: datetime) -> None:
    if records:
        last = records[-1]
        if not last.finished_at:
            _mark_vanished(last, max(at, last.state_since))
        last.latest, last.due_at, last.suspicions, last.mismatches, last.out_of_sync = (
            False,
            None,
            {},
            (),
            False,
        )
        last.live_pods, last.waiting_pods, last.waiting_since = 0, 0, None
        # A pod that outlived the last run would give the next run the same time. The time is part of the
        # record's key, so it must differ.
        at = max(at, last.submitted_at + timedelta(microseconds=1))
    first = Transition(at, ApplicationState.SUBMITTED)
    records.append(
        ApplicationRecord(
            app_id=observation.app_id,
            submitted_at=at,
            state_since=at,
            timeline=(first,),
            checked_at=observation.now,
        )
    )


def _end_run(records: list[ApplicationRecord], ending: CoreApplication, observation: Observation) -> None:
    ended_at, submitted_at = _ended_at(ending), from_nanos(ending.submission_time)
    last = records[-1] if records else None
    if last and ended_at < last.submitted_at:
        return  # this is the end of an earlier run
    if last and last.finished_at and last.state != ApplicationState.VANISHED:
        tolerance = TIMESTAMP_TOLERANCE if core_state(ending) == last.state else timedelta(0)
        if ended_at <= last.finished_at + tolerance:
            return  # this end is already recorded
    if (
        last is None
        or (last.finished_at and (last.state != ApplicationState.VANISHED or submitted_at > last.finished_at))
        or _restarted_with_new_pods(last, observation, submitted_at)
    ):
        _start_run(records, observation, submitted_at)
    record = records[-1]
    # The id may have been reused, and the new run read, before the feed told us of this end.
    record.timeline = tuple(
        t for t in record.timeline if t.at <= ended_at and t.state != ApplicationState.VANISHED
    )
    _update_from_core(record, ending, observation)
    record.finished_at = ended_at
    _clear_usage(record)
    if record.state == ApplicationState.REJECTED:
        _set_reasons(record, (rejection(ending.rejected_message),))


def _restarted_with_new_pods(
    record: ApplicationRecord, observation: Observation, submitted_at: datetime
) -> bool:
    """Return whether the scheduler has restarted and all current pods are newer than our last observation.

    The core's submission time is that of the oldest pod, but only once the core knows about that pod, so the
    pods are checked too.
    """
    oldest = min([submitted_at, *(pod.created_at for pod in observation.pods if pod.live)])
    return bool(record.listed_at and record.instance != observation.instance and oldest > record.listed_at)


def _is_new_run(last: ApplicationRecord | None, observation: Observation, live: list[PodFacts]) -> bool:
    if last is None:
        return bool(observation.active or live)
    if observation.active and not last.finished_at:
        retried = last.state == ApplicationState.FAILED and last.instance != observation.instance
        submitted_at = from_nanos(observation.active.submission_time)
        return retried or (
            observation.active.state != "New" and _restarted_with_new_pods(last, observation, submitted_at)
        )
    if observation.active and last.finished_at:
        # A reply read just before the end was reported still describes the run that ended.
        log = observation.active.state_log
        return (
            not log or from_nanos(log[0].time) > last.finished_at or last.state == ApplicationState.VANISHED
        )
    if last.finished_at and last.state in (ApplicationState.COMPLETED, ApplicationState.VANISHED):
        return any(pod.created_at > last.finished_at for pod in live)
    return False


def _refresh(
    record: ApplicationRecord, observation: Observation, live: list[PodFacts], diagnosis: Diagnosis
) -> None:
    core = None if record.finished_at else observation.active
    record.checked_at = observation.now
    if core:
        if record.instance not in ("", observation.instance):
            record.suspicions = {}
        if not _is_recovering(record, core, observation, live):
            _update_from_core(record, core, observation)
        record.core_state, record.used, record.pending = core.state, _held(core), pending_amounts(core)
        record.reserved_nodes = len(core.reservations)
    elif observation.instance and not record.finished_at:
        record.core_state, record.reserved_nodes = "", 0
    _update_from_pods(record, observation, live, core)

    if record.state in (ApplicationState.FAILED, ApplicationState.REJECTED) or record.finished_at:
        if record.state != ApplicationState.REJECTED:
            _set_reasons(record, ())
    elif observation.instance or not record.instance:  # otherwise keep the last reason, marked stale
        _set_reasons(record, diagnosis.diagnose(record.state, core, observation.pods))

    if observation.instance and observation.pods_current:
        _update_mismatches(record, observation, core, diagnosis)
    else:
        record.due_at = observation.now


def _held(core: CoreApplication) -> Amounts:
    """Return what the queue is charged for. The core's own sum leaves the placeholders out."""
    held = dict(core.used_resource)
    for allocation in core.allocations:
        if allocation.placeholder:
            add_to(held, allocation.resource)
    return held


def _is_recovering(
    record: ApplicationRecord, core: CoreApplication, observation: Observation, live: list[PodFacts]
) -> bool:
    """Return whether a restarted scheduler is only repeating the application's first states."""
    if record.instance in ("", observation.instance):
        return False
    return core.state == "New" or (
        core.state == "Accepted"
        and record.state == ApplicationState.RUNNING
        and any(pod.node for pod in live)
    )


def _update_from_core(record: ApplicationRecord, core: CoreApplication, observation: Observation) -> None:
    state, history = core_state(core), list(core_history(core))
    if record.instance not in ("", observation.instance):
        # Skip the steps by which the new process came back to where the application was.
        reached = next((i for i, (_, step) in enumerate(history) if step == record.state), None)
        at = from_nanos(history[reached or 0][0].time) if history else observation.now
        _add_transition(
            record, Transition(at, record.state, note="The scheduler restarted and took it up again.")
        )
    known_until = max((t.at for t in record.timeline if t.core or t.note), default=_EPOCH)
    # A new request makes a Completing application Running in the core, even if it then has to wait.
    if history and history[-1][0].state == core.state == "Running" and record.started_at:
        history[-1] = history[-1][0], state
    for change, step in history:
        at = from_nanos(change.time)
        repeated = record.timeline and record.timeline[-1].core == change.state
        if at > known_until and change.state != "New" and not repeated:
            _add_transition(record, Transition(at, step, change.state))
    if not record.timeline or record.timeline[-1].state != state:
        # A gang may be detected late. The core logs no time for a step between holding and waiting.
        is_logged = history and core.state != "Running"
        at = max(from_nanos(history[-1][0].time) if is_logged else observation.now, known_until)
        _add_transition(record, Transition(at, state, core.state))
    record.core_state, record.instance = core.state, observation.instance
    # It is compared with pods' times, and the API server's clock may be ahead of ours.
    record.listed_at = max([observation.now, *(pod.created_at for pod in observation.pods)])
    record.queue = storable_name(core.queue_name) or record.queue
    record.user = storable_name(core.user) or record.user
    record.groups = core.groups or record.groups


def _add_transition(record: ApplicationRecord, transition: Transition) -> None:
    if transition.state != record.state:
        record.state, record.state_since = transition.state, transition.at
    if transition.state == ApplicationState.RUNNING and not record.started_at:
        record.started_at = transition.at
        record.wait_seconds = max(0.0, (transition.at - record.submitted_at).total_seconds())
    timeline = (*record.timeline, transition)
    # An id that a whole namespace shares may run forever, so keep only the first and the latest transitions.
    record.timeline = timeline if len(timeline) <= MAX_TRANSITIONS else timeline[:3] + timeline[4:]


def _update_from_pods(
    record: ApplicationRecord, observation: Observation, live: list[PodFacts], core: CoreApplication | None
) -> None:
    since = record.submitted_at - timedelta(seconds=5)  # a pod is a little older than its submission
    own = [pod for pod in observation.pods if pod.live or pod.created_at >= since]
    found = [pod.namespace for pod in sorted(own, key=lambda pod: pod.created_at)]
    items = [item for item in (*core.allocations, *core.requests) if item.pod.namespace] if core else []
    if not own:
        found = [item.pod.namespace for item in items]
    # The oldest pod need not have started it: times are in whole seconds, and an old pod can be relabelled.
    starter = [item.pod.namespace for item in items if item.originator]
    record.namespaces = tuple(dict.fromkeys((*starter, *record.namespaces, *found)))
    record.namespace = record.namespaces[0] if record.namespaces else ""
    record.spans_namespaces = len(record.namespaces) > 1
    record.user = record.user or next((pod.user for pod in own), "")
    record.live_pods, record.waiting_pods = len(live), sum(pod.waiting for pod in live)
    asked_at = [pod.created_at for pod in live if pod.waiting]
    if core and not observation.has_cluster:
        asked_at = [from_nanos(max(0, request.request_time)) for request in core.requests]
    record.waiting_since = min(asked_at, default=None)
    if observation.has_cluster:
        record.shim_state, pod_state = derive_shim_state(
            own, accepted=bool(record.core_state and not record.finished_at)
        )
        record.pod_state = pod_state or ""


def _set_reasons(record: ApplicationRecord, reasons: tuple[Reason, ...]) -> None:
    record.reasons, record.reason = reasons, reasons[0].cause if reasons else ""


def _clear_usage(record: ApplicationRecord) -> None:
    record.used, record.pending, record.reserved_nodes = {}, {}, 0
    _set_reasons(record, ())


def _mark_vanished(record: ApplicationRecord, at: datetime) -> None:
    """End a run that the scheduler dropped without closing it. A run that was failing stays Failed."""
    if record.state != ApplicationState.FAILED:
        _add_transition(record, Transition(at, ApplicationState.VANISHED))
    record.finished_at, record.core_state = at, ""
    _clear_usage(record)


def _update_mismatches(
    record: ApplicationRecord,
    observation: Observation,
    core: CoreApplication | None,
    diagnosis: Diagnosis,
) -> None:
    """Track suspected mismatches, and report those that outlast the grace period.

    A run that has neither a core application nor a live pod for that long is marked as vanished.
    """
    found = []
    if observation.has_cluster and observation.pods_complete:
        found = list(find_mismatches(record.state, core, observation.pods, diagnosis.claim_problem))
    keys = [suspected.key for suspected in found]
    if core is None and not record.finished_at and not record.live_pods:
        keys.append(_ABSENT)  # the event feed may still report its end
    first_seen = sorted((record.suspicions.get(key, observation.now), key) for key in keys)
    record.suspicions = {key: since for since, key in first_seen[:MAX_SUSPICIONS]}
    confirmed = {key for key, since in record.suspicions.items() if observation.now - since >= GRACE_PERIOD}
    if _ABSENT in confirmed:
        _mark_vanished(record, max(record.suspicions.pop(_ABSENT), record.state_since))
    record.mismatches = describe_mismatches([suspected for suspected in found if suspected.key in confirmed])
    record.out_of_sync = bool(record.mismatches)
    record.due_at = min(
        (at + GRACE_PERIOD for key, at in record.suspicions.items() if key not in confirmed), default=None
    )
