"""Writes the effective policy to each target, without overwriting drift that no admin has approved.

Workers need no lock for this. A worker reads the target before it reads the newest revision, and writes only
if the target has not changed. So a slow worker cannot replace a new revision with an old one.
"""

import logging
import time
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from ykconsole.accounts import audit
from ykconsole.clients.kubernetes import ClusterError, KubernetesClient, ResourceConflict
from ykconsole.clients.yunikorn import SchedulerClient, SchedulerError
from ykconsole.config.environment import Environment
from ykconsole.delivery import admission_keys, putting_back, refusals
from ykconsole.delivery.models import QUEUES, WORKER, Delivery, OverwriteApproval, Target, storable
from ykconsole.delivery.partitions import partitions_dropped
from ykconsole.delivery.provenance import drift_reason, last_loaded_queues, wanted_hash_of
from ykconsole.delivery.targets import ObservedState, TargetStore, target_stores, temporary_text
from ykconsole.engine.problems import Invalid
from ykconsole.timetable.in_force import InForce, in_force
from ykconsole.timetable.models import Switch
from ykconsole.timetable.switching import switch_if_due

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 4
# While nothing changes, the time of the last check is stored only this often.
IDLE_SAVE_INTERVAL = timedelta(seconds=5)


class Settled:
    """What a worker saw when it last found nothing to do. While that stays the same, it skips the checks."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[float, object]] = {}

    def remember(self, target: str, seen: object) -> None:
        self._seen[target] = time.monotonic() + IDLE_SAVE_INTERVAL.total_seconds(), seen

    def still_holds(self, target: str, seen: object) -> bool:
        until, earlier = self._seen.get(target, (0, None))
        if earlier != seen or time.monotonic() > until:
            self._seen.pop(target, None)
        return target in self._seen


def deliver(
    environment: Environment,
    kube: KubernetesClient | None,
    scheduler: SchedulerClient | None,
    settled: Settled | None = None,
) -> bool:
    """Deliver to every target, and return whether the stored state of any target changed."""
    settled, wanted = settled or Settled(), switch_if_due()
    changed = [_deliver_to(store, scheduler, settled, wanted) for store in target_stores(environment, kube)]
    if kube is None and not settled.still_holds(QUEUES, _version(wanted)):
        if wanted.number:
            Delivery.objects.get_or_create(revision=wanted.revision, target=QUEUES)
        _save_target(
            QUEUES,
            location="",
            checked_for=wanted.number,
            switch=wanted.switch_number,
            is_managed=False,
            partitions=[],
            notice="",
        )
        settled.remember(QUEUES, _version(wanted))
    return any(changed)


def _version(wanted: InForce) -> object:
    return wanted.number, wanted.switch_number, wanted.since


def _deliver_to(
    store: TargetStore, scheduler: SchedulerClient | None, settled: Settled, expected: InForce
) -> bool:
    failure = "another writer keeps changing it"
    try:
        for _ in range(MAX_ATTEMPTS):
            observed = store.read()
            seen = observed.location, observed.content, observed.settings
            if settled.still_holds(store.name, (seen, _version(expected))):
                return False
            # Read again, because what was read before the target may be older than the target's content.
            wanted = in_force()
            newest = wanted if wanted.number else None
            wanted_hash = wanted_hash_of(store.name, newest) if newest else ""
            drift = drift_reason(store.name, observed, newest, wanted_hash)
            if drift and _is_outdated(store, observed):
                continue
            current = newest is not None and _is_current(store.name, observed, newest, wanted_hash)
            obstacle = ""
            # After each write, read the target again, and record what it now holds.
            try:
                if (
                    newest
                    and wanted_hash
                    and not current
                    and _may_replace(store.name, observed, newest, drift)
                ):
                    obstacle = _write_unless_obstacle(store.name, observed, newest, scheduler)
                    if not obstacle or _refill(observed, newest, scheduler):
                        continue
                if newest and scheduler and putting_back.put_back(observed, newest, scheduler):
                    continue
            except ResourceConflict:
                continue
            if current and observed.document:
                putting_back.forget_if_loaded(observed)
            if newest:
                _record_progress(store.name, newest, wanted_hash, current)
            changed = _save_target(
                store.name,
                location=observed.location,
                checked_for=newest.number if newest else 0,
                switch=wanted.switch_number,
                temporary=storable(observed.temporary) if drift else "",
                is_managed=bool(wanted_hash),
                is_current=current,
                checksum=observed.checksum,
                semantic_hash=observed.semantic_hash,
                marker=storable(observed.marker),
                hot_refresh=observed.hot_refresh,
                partitions=[storable(name) for name in observed.partitions],
                drift=storable(drift),
                content=storable(observed.content)
                if drift or (observed.document and not wanted_hash)
                else "",
                obstacle=storable(obstacle),
                notice=admission_keys.check(store, observed, newest.revision)
                if newest and observed.document
                else "",
                is_refused=bool(obstacle) and refusals.is_refused(wanted_hash),
            )
            if not (changed or drift) and (current or not wanted_hash):
                settled.remember(store.name, (seen, _version(wanted)))
            return changed
    except (ClusterError, SchedulerError, Invalid, OSError) as error:
        failure = storable(str(error))
    settled.remember(store.name, None)
    if not Target.objects.filter(name=store.name, error=failure).exists():
        log.error("Cannot deliver the %s: %s", store.name, failure)
        Target.objects.update_or_create(name=store.name, defaults={"error": failure})
    return False


def _is_current(target: str, observed: ObservedState, newest: InForce, wanted_hash: str) -> bool:
    # Unchanged queues keep the marker of the revision that wrote them.
    earliest = 1 if target == QUEUES else newest.number
    return (
        bool(wanted_hash)
        and observed.semantic_hash == wanted_hash
        and observed.is_ours
        and observed.temporary == temporary_text(target, newest.temporary)
        and earliest <= observed.revision <= newest.number
    )


def _is_outdated(store: TargetStore, observed: ObservedState) -> bool:
    """Return whether what looks like new drift has been replaced since it was read, as by another worker."""
    known = Target.objects.filter(name=store.name, semantic_hash=observed.semantic_hash).exclude(drift="")
    return not known.exists() and store.read().semantic_hash != observed.semantic_hash


def _may_replace(target: str, observed: ObservedState, newest: InForce, drift: str) -> bool:
    approvals = OverwriteApproval.objects.filter(
        target=target, semantic_hash=observed.semantic_hash, from_revision__lte=newest.number
    )
    return not drift or approvals.exists()


def _write_unless_obstacle(
    target: str,
    observed: ObservedState,
    revision: InForce,
    scheduler: SchedulerClient | None,
    is_put_back: bool = False,
) -> str:
    """Write the revision and return an empty string, or return a reason other than drift not to write it."""
    wanted_hash = wanted_hash_of(target, revision)
    if document := observed.document:
        if dropped := partitions_dropped(revision.policy, observed.partitions, observed.checksum):
            return "; ".join(problem.message for problem in dropped)
        if objection := refusals.objection_to(revision, wanted_hash, document, scheduler):
            undone = ". The worker has put back the last queues that it loaded"
            return objection + (undone if putting_back.was_put_back(observed) else "")
        putting_back.prepare(revision, wanted_hash, observed, document, is_put_back)
    observed.write(revision)
    log.info("Wrote revision %s to the %s target", revision.number, target)
    if observed.semantic_hash != wanted_hash:
        _record_repair(target, observed, revision)
    # At once, because another writer may undo it before it is read back.
    _record_progress(target, revision, wanted_hash, current=True)
    if observed.document and not is_put_back:
        putting_back.forget_put_back()
    return ""


@transaction.atomic
def _record_repair(target: str, observed: ObservedState, revision: InForce) -> None:
    """Audit the first write of a revision over its own deletion. A tool may delete it again and again."""
    if not observed.semantic_hash or (target == QUEUES and not observed.is_ours):
        written = Delivery.objects.filter(revision=revision.number, target=target, written_at__isnull=False)
        if written.update(repairs=F("repairs") + 1) and written.filter(repairs=1).exists():
            detail = f"It was deleted outside ykconsole, so {revision} was written again."
            audit.record(WORKER, "drift.repair", f"the {target}", detail)


def _refill(observed: ObservedState, newest: InForce, scheduler: SchedulerClient | None) -> bool:
    """Write the last loaded revision if the queues were deleted, and return whether it was written.

    This is for when the newest cannot be written. YuniKorn's built-in queues have no limits.
    """
    last = None if observed.semantic_hash else last_loaded_queues()
    if last is None or last.revision_id >= newest.number:
        return False
    loaded = InForce(last.revision, Switch.objects.filter(pk=last.switch).first())
    return not _write_unless_obstacle(QUEUES, observed, loaded, scheduler, is_put_back=True)


def _record_progress(target: str, newest: InForce, wanted_hash: str, current: bool) -> None:
    """Update the revision's `Delivery` row, and delete any approval that has been used."""
    delivery, _ = Delivery.objects.get_or_create(
        revision=newest.revision, target=target, defaults={"semantic_hash": wanted_hash}
    )
    row = Delivery.objects.filter(pk=delivery.pk)
    # Once the revision is written, the row describes the last of its switches that was written.
    if delivery.semantic_hash != wanted_hash and (current or not (newest.switch and delivery.written_at)):
        row.update(semantic_hash=wanted_hash)
    if current and delivery.switch < newest.switch_number:
        row.filter(switch__lt=newest.switch_number).update(switch=newest.switch_number)
    if current and not delivery.written_at:
        row.update(written_at=timezone.now())
    used = OverwriteApproval.objects.filter(target=target, from_revision__lte=newest.number)
    if current and used.exists():
        used.delete()


def _save_target(name: str, **fields: Any) -> bool:
    """Save the target's row, and return whether any of its fields changed."""
    now, fields = timezone.now(), fields | {"error": ""}
    before = Target.objects.filter(name=name).first() or Target(name=name)
    differing = {field for field, value in fields.items() if getattr(before, field) != value}
    if differing or not before.checked_at or now - before.checked_at > IDLE_SAVE_INTERVAL:
        if differing & {"checksum", "marker"} or not before.changed_at:
            fields["changed_at"] = now
        with transaction.atomic():
            # Locked, so that only one of two workers reports new drift.
            stored, _ = Target.objects.select_for_update().get_or_create(name=name)
            if fields.get("drift") and not (stored.drift and stored.semantic_hash == fields["semantic_hash"]):
                _report_drift(fields["location"], fields["drift"], fields["checked_for"])
            Target.objects.filter(name=name).update(**fields, checked_at=now)
    return bool(differing)


def _report_drift(location: str, reason: str, newest: int) -> None:
    log.warning("Drift in %s: %s", location, reason)
    # A database with no revision may be waiting for a restore, which refuses one that has audit entries.
    if newest:
        audit.record(WORKER, "drift.detect", location, reason)
