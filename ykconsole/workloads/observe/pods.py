"""Stores pods in the mirror."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from datetime import datetime
from operator import attrgetter

from django.db import transaction
from django.db.models import Value
from django.db.models.functions import Coalesce, Greatest
from django.utils import timezone

from ykconsole.engine.applications.oversized import OVERSIZED_CAUSE
from ykconsole.engine.applications.pods import ENDED_PHASES, SHIM_FAILURES
from ykconsole.workloads.models import ItemKind, Pod
from ykconsole.workloads.observe.admission_audit import AdmissionAuditor
from ykconsole.workloads.observe.daily_totals import DailyTotals
from ykconsole.workloads.observe.objects import Changes, identify_by_uid
from ykconsole.workloads.observe.pod_object import PodObject
from ykconsole.workloads.observe.pod_rows import STORED_COLUMNS, PodRow, RowBuilder, Sighting
from ykconsole.workloads.observe.triage import ItemError, Triage
from ykconsole.workloads.observe.upsert import batched, upsert

PATH = "/api/v1/pods"

_what_it_holds = attrgetter("app_id", "cpu", "memory")
_what_its_application_reads = attrgetter("app_id", "cpu", "memory", "node", "gates", "ended_at", "oversized")


class PodWriter:
    """Writes pods to the mirror, and audits each one when it is first seen."""

    def __init__(
        self,
        auditor: AdmissionAuditor,
        unique_ids: Callable[[], bool],
        clock: Callable[[], datetime] = timezone.now,
    ) -> None:
        self.auditor, self._builder = auditor, RowBuilder(auditor, unique_ids)
        self.triage = Triage[PodObject](ItemKind.POD, identify_by_uid, clock)

    def store(self, changes: Changes[PodObject], seen: Sighting) -> set[str]:
        """Write the changed pods and mark the deleted ones. Return the ids of the applications affected."""
        app_ids: set[str] = set()
        unseen = set(changes.deleted)

        def write(batch: list[PodObject]) -> None:
            for row, before in self._write(batch, changes, seen):
                unseen.discard(row.uid)
                if not before or _affects_application(row, before):
                    app_ids.update((row.app_id, before.app_id if before else ""))

        self.triage.process(changes.changed, write)
        for uids in batched(unseen):
            deleted = Pod.objects.filter(uid__in=uids, gone_at=None)
            app_ids.update(deleted.values_list("app_id", flat=True))
            last_seen = Greatest(Coalesce("started_at", "created_at"), Value(seen.watched_until))
            deleted.update(gone_at=seen.now, live=False, ended_at=Coalesce("ended_at", last_seen))
        self.triage.release(changes.deleted)
        return app_ids - {""}

    def _write(
        self, batch: list[PodObject], changes: Changes[PodObject], seen: Sighting
    ) -> list[tuple[PodRow, PodRow | None]]:
        rows = Pod.objects.filter(uid__in=[pod.metadata.uid for pod in batch])
        stored = {row[0]: PodRow(*row) for row in rows.values_list(*STORED_COLUMNS)}
        changed = [
            (pod, before)
            for pod in batch
            if not (before := stored.get(pod.metadata.uid))
            or before.version != pod.metadata.resource_version
            or before.oversized  # to keep it set aside
        ]
        self.auditor.prepare({pod.metadata.namespace for pod, before in changed if not before})
        written, totals = [], DailyTotals()
        for pod, before in changed:
            try:
                row = self._row(pod, before, changes, seen)
            except Exception as error:
                self.triage.set_aside(pod, error)
                continue
            if row.oversized and row.live:
                self.triage.set_aside(pod, ItemError(OVERSIZED_CAUSE))
            if before and before.started_at and _what_it_holds(before) != _what_it_holds(row):
                row.charged_until = row.ended_at or seen.now
                totals.add(before, row.charged_until)
            written.append((row, before))
        with transaction.atomic() if totals else nullcontext():
            upsert(Pod, [row for row, _ in written], ["uid"])
            totals.save()
        return written

    def _row(
        self, pod: PodObject, before: PodRow | None, changes: Changes[PodObject], seen: Sighting
    ) -> PodRow:
        uid = pod.metadata.uid
        earlier = changes.earlier.get(uid, ())
        # A listed pod shows a preset node only in its managed fields, which its owner can erase.
        created_on_node = uid in changes.created and bool((*earlier, pod)[0].spec.node_name)
        for version in _telling_versions(earlier, pod, is_new=not before):
            before = self._builder.build(version, before, seen, created_on_node, gone=False)
        return self._builder.build(pod, before, seen, created_on_node, gone=uid in changes.deleted)


def _telling_versions(earlier: Sequence[PodObject], last: PodObject, is_new: bool) -> Iterator[PodObject]:
    """Yield the versions that show what the last one does not: what was admitted, and how it ended."""
    for position, pod in enumerate(earlier):
        if pod.status.phase in ENDED_PHASES:
            yield pod
            return
        was_edited = (
            pod.spec.containers != last.spec.containers or pod.metadata.labels != last.metadata.labels
        )
        if (is_new and position == 0 and was_edited) or any(True for _ in pod.status.oom_kills()):
            yield pod


def _affects_application(row: PodRow, before: PodRow) -> bool:
    if before.ended_at:
        return row.status_reason in SHIM_FAILURES
    changed = _what_its_application_reads(row) != _what_its_application_reads(before)
    return changed or row.terminating != before.terminating or (row.live and not row.node)


def present_uids() -> set[str]:
    return set(Pod.objects.filter(gone_at=None).values_list("uid", flat=True))


def forget_versions() -> None:
    """Have each pod written again when it is next read, even if it has not changed."""
    Pod.objects.filter(gone_at=None).update(version="")
