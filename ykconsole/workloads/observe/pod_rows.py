"""Turns each version of a pod into its row in the mirror."""

import functools
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct

from ykconsole.engine.admission.application_ids import application_id, shim_generated_id
from ykconsole.engine.admission.compiled_policy import is_system_namespace
from ykconsole.engine.admission.gangs import PLACEHOLDER_FLAGS, is_placeholder
from ykconsole.engine.admission.overrides.record import RECORD_ANNOTATION
from ykconsole.engine.admission.routing import SCHEDULER_NAME
from ykconsole.engine.admission.static_pods import STATIC_POD_ANNOTATION, is_static_pod
from ykconsole.engine.admission.vpa import VPA_ANNOTATIONS
from ykconsole.engine.applications.admission_audit import AdmissionAudit, Escape
from ykconsole.engine.applications.events import storable_name
from ykconsole.engine.applications.outcomes import ending_of
from ykconsole.engine.applications.oversized import is_oversized
from ykconsole.engine.applications.pods import ENDED_PHASES
from ykconsole.engine.k8s.limit_ranger import LIMIT_RANGER_ANNOTATION
from ykconsole.engine.k8s.objects import USER_INFO, USERNAME, YUNIKORN, Spec, Volume
from ykconsole.engine.k8s.resources import RESOURCES, pod_totals
from ykconsole.engine.k8s.scheduling import write_constraints
from ykconsole.engine.queues.amounts import Amounts, add_to, parse_quantities
from ykconsole.engine.queues.application import read_user
from ykconsole.workloads.observe.admission_audit import AdmissionAuditor
from ykconsole.workloads.observe.pod_object import PodObject

_KEPT_ANNOTATIONS = (
    *(YUNIKORN, RECORD_ANNOTATION, STATIC_POD_ANNOTATION, LIMIT_RANGER_ANNOTATION),
    *(*PLACEHOLDER_FLAGS, *VPA_ANNOTATIONS),
)
_MAX_REQUEST = 2**62  # a request may be too large for a bigint column
_ANY_CLAIM_VOLUMES = [Volume(persistent_volume_claim={})]
_encode = msgspec.json.Encoder().encode
_read_spec = msgspec.json.Decoder(Spec).decode


class PodRow(Struct, gc=False):
    """The columns of `Pod`. Those up to `labels` are read back, because the next version depends on them."""

    uid: str
    namespace: str
    created_at: datetime
    version: str = ""
    app_id: str = ""
    user: str = ""
    spec: str = ""
    node: str = ""
    gates: str = ""
    placeholder: bool = False
    terminating: bool = False
    cpu: int = 0
    memory: int = 0
    extra: str = ""
    oversized: bool = False

    submitted: str = ""
    admitted: str = ""
    escape: str = ""
    override: str = ""
    revision: int | None = None
    original_cpu: int = 0
    original_memory: int = 0
    freed_cpu: int = 0
    freed_memory: int = 0
    bypassed_at: datetime | None = None

    started_at: datetime | None = None
    ended_at: datetime | None = None
    outcome: str = ""
    end_reason: str = ""
    exit_code: int | None = None
    oom_kills: int = 0
    oom_killed_at: datetime | None = None
    queue: str = ""
    app_user: str = ""
    charged_until: datetime | None = None

    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    name: str = ""
    owner: str = ""
    scheduler_name: str = ""
    constraints: str = ""
    claims: str = ""
    phase: str = ""
    status_reason: str = ""
    live: bool = True
    gone_at: datetime | None = None


STORED_COLUMNS = PodRow.__struct_fields__[: PodRow.__struct_fields__.index("labels")]


class Sighting(NamedTuple):
    now: datetime
    watched_until: datetime  # earlier than `now` while the worker catches up after an outage


class _Size(NamedTuple):
    cpu: int
    memory: int
    oversized: bool
    extra: Amounts  # its other resources


class RowBuilder:
    """`unique_ids` returns whether the shim generates a separate id for each pod that names none."""

    def __init__(self, auditor: AdmissionAuditor, unique_ids: Callable[[], bool]) -> None:
        self._auditor, self._unique_ids = auditor, unique_ids
        self._size = functools.lru_cache(maxsize=10_000)(_size_of)

    def build(
        self, pod: PodObject, before: PodRow | None, seen: Sighting, created_on_node: bool, gone: bool
    ) -> PodRow:
        metadata, status = pod.metadata, pod.status
        row = (
            msgspec.structs.replace(before)
            if before
            else PodRow(metadata.uid, metadata.namespace, metadata.creation_timestamp)
        )
        claims = [v.persistent_volume_claim for v in pod.spec.volumes or () if v.persistent_volume_claim]
        spec = pod.spec.as_reviewed()
        spec.node_name, spec.volumes = "", _ANY_CLAIM_VOLUMES if claims else None
        row.spec = _encode(spec).decode()
        row.cpu, row.memory, row.oversized, extra = self._size(row.spec)
        row.extra = _extra_text(extra, pod.spec.overhead)
        row.version, row.name, row.labels = metadata.resource_version, metadata.name, metadata.labels
        row.annotations = {
            key: text for key, text in metadata.annotations.items() if key.startswith(_KEPT_ANNOTATIONS)
        }
        stamp = row.annotations.get(USER_INFO)
        row.user = storable_name(read_user(stamp)[0] if stamp else row.labels.get(USERNAME, ""))
        row.owner, row.app_id = storable_name(pod.controller), self._app_id(pod, before)
        row.scheduler_name, row.node = spec.scheduler_name, pod.spec.node_name
        row.constraints = write_constraints(pod.spec.constraints())
        row.gates = ",".join([gate.name for gate in pod.spec.scheduling_gates])
        row.claims = ",".join([claim.get("claimName", "") for claim in claims])
        row.placeholder = is_placeholder(metadata.annotations)
        row.terminating = bool(metadata.deletion_timestamp)
        row.phase, row.status_reason = status.phase, status.reason
        row.live, row.gone_at = not gone and status.phase not in ENDED_PHASES, seen.now if gone else None

        if before:
            # A pod is audited only once, when the mirror's namespace is closest to what the webhook saw.
            bypassed = row.app_id != before.app_id or row.cpu > before.cpu or row.memory > before.memory
            if row.spec != before.spec:
                _note_resize(row, before, spec)
            if row.app_id != before.app_id:
                row.queue = row.app_user = ""
        else:
            bypassed = created_on_node or (bool(row.node) and pod.has_managed_node_name)
            self._audit(row, pod, spec)
            if bypassed:
                row.started_at = row.created_at
            if bypassed and row.app_id and not self._is_system_pod(pod):
                row.escape = Escape.PRESET_NODE
        if row.submitted:
            row.oversized = row.oversized or self._size(row.submitted).oversized
        # While a pod has no node, its queue checks it at whatever size it has.
        if bypassed and row.app_id and row.node:
            row.bypassed_at = seen.now
        _note_life(row, pod, seen, was_terminating=bool(before and before.terminating))
        return row

    def _app_id(self, pod: PodObject, before: PodRow | None) -> str:
        """Return the id of the pod's application. The scheduler reads it again whenever the pod changes."""
        if pod.spec.scheduler_name != SCHEDULER_NAME:
            return ""
        if before and pod.status.phase in ENDED_PHASES:
            return before.app_id
        uid, namespace = pod.metadata.uid, pod.metadata.namespace
        if named := application_id(uid, pod.metadata.labels, pod.metadata.annotations):
            return storable_name(named)
        # `_unique_ids` has to guess while the scheduler is down, and a guess must not move a pod.
        if before and before.app_id in (
            shim_generated_id(uid, namespace, unique) for unique in (False, True)
        ):
            return before.app_id
        return shim_generated_id(uid, namespace, self._unique_ids())

    def _is_system_pod(self, pod: PodObject) -> bool:
        metadata = pod.metadata
        return is_static_pod(metadata.annotations, pod.controller) or is_system_namespace(
            self._auditor.namespace(metadata.namespace)
        )

    def _audit(self, row: PodRow, pod: PodObject, spec: Spec) -> None:
        audit, edited = AdmissionAudit(), pod.metadata.generation > 1
        if not is_static_pod(row.annotations, pod.controller):
            with suppress(ValueError):  # a quantity is out of range
                audit = self._auditor.audit(
                    row.namespace, row.created_at, spec, row.labels, row.annotations, edited
                )
        row.escape, row.override, row.revision = audit.escape, audit.override, audit.revision
        row.submitted = _encode(audit.submitted).decode() if audit.submitted else ""
        row.admitted = _encode(audit.admitted).decode() if audit.admitted else ""
        row.original_cpu, row.original_memory, *_ = self._size(row.submitted or row.spec)
        # After a resize, nothing proves that the pod's record of its original size is true.
        if not audit.admitted:
            row.freed_cpu, row.freed_memory = row.original_cpu - row.cpu, row.original_memory - row.memory


def _note_resize(row: PodRow, before: PodRow, spec: Spec) -> None:
    old, new = ((s.containers, s.init_containers, s.resources) for s in (_read_spec(before.spec), spec))
    if old != new:
        row.submitted, row.admitted = before.submitted or before.spec, before.admitted or before.spec
        if row.override and row.escape != Escape.PRESET_NODE:
            row.escape = Escape.RESIZED


def _note_life(row: PodRow, pod: PodObject, seen: Sighting, was_terminating: bool) -> None:
    """Set the pod's start and end, from its own times wherever it has them. Both are set only once."""
    status = pod.status
    if row.node and not row.started_at:
        row.started_at = max(row.created_at, min(status.scheduled_at() or row.created_at, seen.now))
    kills = [at or row.created_at for at in status.oom_kills()]
    if kills := [at for at in kills if not row.oom_killed_at or at > row.oom_killed_at]:
        row.oom_kills, row.oom_killed_at = row.oom_kills + len(kills), max(kills)
    if row.live or row.ended_at:
        return
    began = row.started_at or row.created_at
    if status.phase in ENDED_PHASES:
        ended_at = status.finished_at(began) or pod.status_written_at or seen.watched_until
    else:
        # The last step of a deletion moves its timestamp back to the first request.
        ended_at = min(seen.now, pod.metadata.deletion_timestamp or seen.watched_until)
        ended_at = max(ended_at, seen.watched_until) if was_terminating else ended_at
    # A node's clock may be ahead.
    row.ended_at, requested_at = max(min(ended_at, seen.now), began), pod.deletion_requested_at
    ending = ending_of(status, bool(requested_at and requested_at <= row.ended_at), row.ended_at)
    row.outcome, row.end_reason, row.exit_code = (
        row.outcome or ending.outcome,
        ending.reason,
        ending.exit_code,
    )


def _size_of(spec_text: str) -> _Size:
    spec = _read_spec(spec_text)
    try:
        requests, limits = pod_totals(spec), pod_totals(spec, "limits")
    except ValueError:  # a quantity is out of range
        return _Size(0, 0, oversized=True, extra={})
    cpu, memory = (min(requests.get(name, 0), _MAX_REQUEST) for name in ("cpu", "memory"))
    extra = {name: min(amount, _MAX_REQUEST) for name, amount in requests.items() if name not in RESOURCES}
    # Limits count, because an override turns them into requests.
    return _Size(cpu, memory, is_oversized(requests, "cpu") or is_oversized(limits, "cpu"), extra)


def _extra_text(other_resources: Amounts, overhead: dict[str, str] | None) -> str:
    extra = dict(other_resources)
    if overhead:
        add_to(extra, parse_quantities(overhead))
    return _encode(extra).decode() if extra else ""
