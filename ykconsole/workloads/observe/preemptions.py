"""Records the preemptions in the scheduler's event feed, and joins them to their pods and revisions."""

import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import msgspec
from msgspec import structs

from ykconsole.clients.yunikorn import UnusableReply
from ykconsole.engine.applications.core import CoreEvent, CoreQueue
from ykconsole.engine.applications.events import read_placements
from ykconsole.engine.applications.history import from_nanos
from ykconsole.engine.applications.outcomes import Outcome
from ykconsole.engine.applications.preemptions import (
    PreemptionCause,
    PreemptionSettings,
    read_preemptions,
)
from ykconsole.engine.queues.names import path_and_ancestors
from ykconsole.policy.models import Revision
from ykconsole.workloads.models import Application, Pod, PodRecord, Preemption
from ykconsole.workloads.observe.upsert import BATCH, batched, upsert

MAX_REVISIONS_SEARCHED = 50
# After this, a victim that the mirror does not have is taken to be one that it will never see.
LINK_WAIT = timedelta(minutes=10)


def record_preemptions(events: Sequence[CoreEvent], now: datetime) -> bool:
    """Store the preemptions among these events, and return whether there were any. It is safe to repeat."""
    found = {event.uid: event for event in read_preemptions(events)}
    placements = read_placements(events) if found else {}
    for uids in batched(found):
        known = set(Preemption.objects.filter(uid__in=uids).values_list("uid", flat=True))
        new = [found[uid] for uid in uids if uid not in known]
        applications = Application.objects.filter(latest=True, app_id__in=[event.app_id for event in new])
        queues = dict(applications.values_list("app_id", "queue")) | placements
        rows = [
            structs.asdict(event)
            | {"at": from_nanos(event.nanos), "queue": event.queue or queues.get(event.app_id, "")}
            | dict.fromkeys(("namespace", "name", "taker_namespace", "taker_name"), "")
            | {"revision": None, "unlinked_since": now}
            for event in new
        ]
        upsert(Preemption, rows, ["uid"])
    return bool(found)


class PreemptionLinker:
    """Fills in what the feed does not say. It caches revisions, so use a new one for each run."""

    def __init__(self, read_queues: Callable[[], CoreQueue]) -> None:
        self._read_queues = read_queues
        self._settings = functools.lru_cache(maxsize=4)(_settings_of)
        self._last_change = functools.cache(self._find_last_change)
        self._has_work = True

    def expect_work(self) -> None:
        self._has_work = True

    def link(self, now: datetime) -> set[str]:
        """Mark the victims that the mirror has as preempted. Return the ids of their applications."""
        if not self._has_work:
            return set()
        unlinked = Preemption.objects.filter(unlinked_since__isnull=False)
        rows = list(unlinked.order_by("-at")[: 10 * BATCH])
        self._has_work, app_ids = bool(rows), set()
        for batch in batched(rows):
            app_ids |= self._link(batch, now)
        return app_ids

    def _link(self, rows: list[Preemption], now: datetime) -> set[str]:
        uids = {uid for row in rows for uid in (row.uid, row.taker_uid)}
        pods = {
            uid: rest
            for model in (PodRecord, Pod)
            for uid, *rest in model._default_manager.filter(uid__in=uids).values_list(
                "uid", "namespace", "name", "queue"
            )
        }
        ready = [row for row in rows if row.uid in pods or now - (row.unlinked_since or now) > LINK_WAIT]
        if not ready:
            return set()
        published = list(Revision.objects.values_list("number", "created_at")[:1000])
        live = self._configured_queues() if published else None
        for row in ready:
            row.namespace, row.name, queue = pods.get(row.uid, ("", "", ""))
            row.taker_namespace, row.taker_name, _ = pods.get(row.taker_uid, ("", "", ""))
            row.queue, row.unlinked_since = row.queue or queue, None
            in_force = next((number for number, at in published if at <= row.at), None)
            if in_force and live is not None:
                with suppress(msgspec.ValidationError):  # a revision that cannot be loaded explains nothing
                    row.revision = self._revision_behind(row, in_force, published[0][0], live)
        for model in (Pod, PodRecord):
            model._default_manager.filter(uid__in=[row.uid for row in ready]).update(
                outcome=Outcome.PREEMPTED
            )
        columns = [field.name for field in Preemption._meta.fields]
        upsert(Preemption, [{name: getattr(row, name) for name in columns} for row in ready], ["uid"])
        return {row.app_id for row in ready}

    def _configured_queues(self) -> dict[str, CoreQueue] | None:
        """Ask the scheduler, because the stored queues are behind after an outage."""
        try:
            return {queue.path: queue for queue in self._read_queues().walk() if queue.is_managed}
        except UnusableReply:
            return None

    def _revision_behind(
        self, row: Preemption, in_force: int, newest: int, live: Mapping[str, CoreQueue]
    ) -> int | None:
        """Return None if the scheduler's queues are not the published ones, as after an outside edit."""
        cause, queues = PreemptionCause(row.cause), [live[path] for path in _paths(row) if path in live]
        is_ours = any(
            all(
                self._settings(number).explains(q.path, cause, q.max_resource, q.guaranteed_resource)
                for q in queues
            )
            for number in (in_force, newest)
        )
        return self._last_change(in_force, cause, row.queue, row.taker_queue) if is_ours else None

    def _find_last_change(self, in_force: int, cause: PreemptionCause, *queues: str) -> int | None:
        for number in range(in_force, max(0, in_force - MAX_REVISIONS_SEARCHED), -1):
            if self._settings(number).brought_about(self._settings(number - 1), cause, *queues):
                return number
        return None


def _paths(row: Preemption) -> set[str]:
    return {*path_and_ancestors(row.queue), *path_and_ancestors(row.taker_queue)}


def _settings_of(number: int) -> PreemptionSettings:
    revision = Revision.objects.filter(number=number).first()
    return PreemptionSettings(revision.policy.scheduler if revision else None)
