"""The status of delivery, calculated from what the worker has stored."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from django.conf import settings
from msgspec import Struct

from ykconsole.clients.replicas import Replica, settings_in_force
from ykconsole.common.staleness import is_stale
from ykconsole.delivery.load_status import load_status_of, replicas_in
from ykconsole.delivery.models import POLICY, TARGETS, Delivery, LoadReport, OverwriteApproval, Target
from ykconsole.delivery.worker_health import WorkerStatus, worker_status
from ykconsole.engine.admission.deployment import DeploymentSettings
from ykconsole.policy.models import Change, Revision
from ykconsole.timetable.in_force import InForce, in_force

# "none": there is nothing to deliver. Drift is a kind of "saved" that needs an admin.
State = Literal["none", "drift", "saved", "written", "loaded"]

TONES = {"none": "secondary", "drift": "danger", "saved": "warning", "written": "info", "loaded": "success"}
NO_WORKER = "No worker is delivering: check that one runs, and that it can write to the database."
SWITCHES_WAIT = "Until then, no schedule or adjustment starts or ends there."

_PROGRESS: tuple[State, ...] = ("drift", "saved", "written", "loaded", "none")


def _tone(state: State, stuck: bool, stale: bool) -> str:
    return "danger" if stuck else "secondary" if stale else TONES[state]


class TargetStatus(Struct, kw_only=True, rename="camel"):
    """How far the newest revision has got with one target."""

    name: str
    location: str
    state: State
    cause: str = ""  # why it is not loaded, or why the state is stale
    stuck: bool = False  # waiting will not help
    refused: bool = False  # by the scheduler; `cause` has its words
    stale: bool = False  # the state is the last that was known, at `checked_at`
    checked_at: datetime | None = None

    @property
    def tone(self) -> str:
        return _tone(self.state, self.stuck, self.stale)


class ReplicaStatus(Struct, kw_only=True, rename="camel"):
    """What a webhook replica last said of itself."""

    name: str
    ready: bool
    stale: bool
    current: bool  # it has the effective policy's digest
    revision: int
    digest: str
    registered: bool
    started_at: datetime
    seen_at: datetime
    certificate_expires_at: datetime | None
    policy_error: str
    certificate_error: str
    registration_error: str
    left_out: tuple[str, ...]  # labels of the namespaces that the platform takes out of the registration
    reached_at: datetime | None  # when the API server last got an answer to its dry run
    reach_error: str
    cache_age_seconds: float
    blacklist: tuple[str, ...]
    routing_yields_to: str
    overrides_yield_to: str
    reviews: int
    reviews_per_second: float
    last_error_at: datetime | None
    errors: int
    refusals: int

    @property
    def faults(self) -> list[str]:
        errors = self.policy_error, self.certificate_error, self.registration_error, self.reach_error
        return list(filter(None, errors))

    @property
    def notice(self) -> str:
        labels = ", ".join(self.left_out)
        return (
            labels and f"The platform keeps these namespaces from the webhook, so no policy applies: {labels}"
        )


class StandDown(Struct, rename="camel"):
    """Another webhook does this job, so ours leaves it alone until `command` is run."""

    job: str
    registration: str
    command: str


class DeliveryStatus(Struct, kw_only=True, rename="camel"):
    revision: int | None
    digest: str
    state: State
    cause: str
    stuck: bool
    stale: bool
    targets: list[TargetStatus]
    replicas: list[ReplicaStatus]
    standing_down: list[StandDown]
    notices: list[str]  # about outside edits that have no effect
    worker: WorkerStatus

    @property
    def drifted(self) -> list[TargetStatus]:
        return [target for target in self.targets if target.state == "drift"]

    @property
    def tone(self) -> str:
        return _tone(self.state, self.stuck, self.stale)


class RevisionState(Struct, rename="camel"):
    revision: int
    state: State
    written_at: datetime | None = None  # when the last of its targets held it
    loaded_at: datetime | None = None
    superseded: bool = True  # a newer revision exists, so this state is final
    stale: bool = False

    @property
    def tone(self) -> str:
        return _tone(self.state, False, self.superseded or self.stale)


def current() -> DeliveryStatus:
    """Return the delivery status of the newest revision."""
    newest, worker = in_force(), worker_status()
    number, digest = newest.number, newest.digest if newest.number else ""
    rows, reports = Target.objects.defer("content").in_bulk(), LoadReport.objects.in_bulk()
    approvals = OverwriteApproval.objects.in_bulk()
    targets = [
        _target_status(
            rows.get(name) or Target(name=name),
            reports.get(name) or LoadReport(),
            approvals.get(name),
            newest,
            worker,
        )
        for name in TARGETS
    ]
    replicas = replicas_in(reports.get(POLICY) or LoadReport())
    relevant = [target for target in targets if target.state != "none"]
    causes = sorted(relevant, key=lambda target: not target.stuck)
    return DeliveryStatus(
        revision=number or None,
        digest=newest.revision.digest if number else "",
        state=min((target.state for target in targets), key=_PROGRESS.index),
        cause=" ".join(dict.fromkeys(target.cause for target in causes if target.cause)),
        stuck=any(target.stuck for target in relevant),
        stale=any(target.stale for target in relevant),
        targets=targets,
        replicas=[_replica_status(replica, digest) for replica in replicas],
        standing_down=_standing_down(replicas),
        notices=[row.notice for row in rows.values() if row.notice],
        worker=worker,
    )


def _target_status(
    target: Target,
    report: LoadReport,
    approval: OverwriteApproval | None,
    newest: InForce,
    worker: WorkerStatus,
) -> TargetStatus:
    status = TargetStatus(
        name=target.name, location=target.location, state="saved", checked_at=target.checked_at
    )
    error_message = target.error and f"The {target.name} cannot be read or written: {target.error}."
    error_message = error_message if worker.delivering else NO_WORKER
    status.stale = bool(target.checked_at) and is_stale(target.checked_at, target.error)
    if approval and approval.semantic_hash != target.semantic_hash:
        approval = None

    is_checked = (target.checked_for, target.switch) == (newest.number, newest.switch_number)

    if target.drift and not approval and (change := _adopting_change(target)):
        adopted = f"What {target.location} holds was adopted into {change}, by {change.author}."
        status.cause = f"{adopted} Publish or discard that change."
        status.stuck = True
    elif target.drift and not approval and (is_checked or not worker.delivering):
        status.state, status.stuck = "drift", True
        status.cause = f"Drift in {target.location}. {target.drift} An admin must adopt or overwrite it."
        if newest.switch:
            status.cause += f" {SWITCHES_WAIT}"
    elif not newest.number:
        status.state, status.cause = "none", "Nothing has been published."
    elif not is_checked:
        status.cause, status.stale = error_message or "Waiting for the worker.", False
    elif not target.is_managed:
        status.state, status.stale = "none", False
        status.cause = "The policy has no scheduler section." if target.location else "There is no cluster."
    elif target.obstacle:
        status.cause, status.stuck = f"Not delivered: {target.obstacle}.", True
        status.refused = target.is_refused
    elif not target.is_current:
        status.cause = error_message or "Waiting for the worker."
    else:
        loaded, status.cause, status.stuck = load_status_of(target, report)
        status.state = "loaded" if loaded else "written"
        if loaded and report.checked_at and target.checked_at:
            status.checked_at = min(report.checked_at, target.checked_at)
            status.stale |= is_stale(report.checked_at, report.error)
        if status.stale:
            status.cause = error_message or status.cause or "The worker has not been able to check lately."
    return status


def _adopting_change(target: Target) -> Change | None:
    changes = Change.objects.exclude(adopted={}).only("author", "adopted")
    return next((each for each in changes if each.adopted.get(target.name) == target.semantic_hash), None)


def _replica_status(replica: Replica, digest: str) -> ReplicaStatus:
    reported = {name: getattr(replica, name) for name in ReplicaStatus.__struct_fields__ if name != "current"}
    return ReplicaStatus(**reported, current=replica.digest == digest)


def live_deployment() -> DeploymentSettings:
    """Return the deployment settings in force, from the replicas' reports as the worker last read them."""
    report = LoadReport.objects.filter(name=POLICY).first() or LoadReport()
    return settings_in_force(settings.ENVIRONMENT.deployment, replicas_in(report))


def _standing_down(replicas: list[Replica]) -> list[StandDown]:
    in_force = settings_in_force(DeploymentSettings(), (each for each in replicas if not each.stale))
    jobs = ("overrides", in_force.overrides_yield_to), ("routing and identity", in_force.routing_yields_to)
    return [
        StandDown(job, name, f"kubectl delete mutatingwebhookconfiguration {name}")
        for job, name in jobs
        if name
    ]


def states_of(revisions: Iterable[Revision]) -> dict[int, RevisionState]:
    """Return the state of each revision by number: how far it got, or for the newest, its current state."""
    numbers = [revision.number for revision in revisions]
    deliveries = defaultdict(list)
    for delivery in Delivery.objects.filter(revision__in=numbers):
        deliveries[delivery.revision_id].append(delivery)
    states = {number: _furthest_state(number, deliveries[number]) for number in numbers}
    delivery_status = current()
    if delivery_status.revision and (newest := states.get(delivery_status.revision)):
        newest.state, newest.stale, newest.superseded = delivery_status.state, delivery_status.stale, False
    return states


def _furthest_state(number: int, deliveries: list[Delivery]) -> RevisionState:
    """Return the furthest state that the revision reached at all of its targets."""
    needed = [delivery for delivery in deliveries if delivery.semantic_hash]
    written = [delivery.written_at for delivery in needed if delivery.written_at]
    loaded = [delivery.loaded_at for delivery in needed if delivery.loaded_at]
    if len(deliveries) < len(TARGETS) or len(written) < len(needed):
        return RevisionState(number, "saved")
    if len(loaded) < len(needed):
        return RevisionState(number, "written", max(written))
    return RevisionState(number, "loaded", max(written), max(loaded))
