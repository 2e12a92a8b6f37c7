"""Records the preemptions in the scheduler's event feed, and joins them to their pods and revisions."""

import copy
import functools
import itertools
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
from ykconsole.timetable.in_force import InForce, history_until, in_force
from ykconsole.workloads.models import Application, Pod, PodRecord, Preemption
from ykconsole.workloads.observe.upsert import BATCH, batched, upsert

MAX_STEPS_SEARCHED = 50  # revisions and switches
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
        self._history_since = functools.lru_cache(maxsize=4)(_history_until)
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
        newest = in_force()
        live = self._configured_queues() if newest.number else None
        for row in ready:
            row.namespace, row.name, queue = pods.get(row.uid, ("", "", ""))
            row.taker_namespace, row.taker_name, _ = pods.get(row.taker_uid, ("", "", ""))
            row.queue, row.unlinked_since = row.queue or queue, None
            if live is not None:
                with suppress(msgspec.ValidationError):  # a revision that cannot be loaded explains nothing
                    row.revision = self._revision_behind(row, newest, live)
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

    def _revision_behind(self, row: Preemption, newest: InForce, live: Mapping[str, CoreQueue]) -> int | None:
        """Return None if the scheduler's queues are not the effective ones, as after an outside edit."""
        if not (history := self._history_since(min(row.at, newest.since))):
            return None
        cause, queues = PreemptionCause(row.cause), [live[path] for path in _paths(row) if path in live]
        is_ours = any(
            all(
                self._settings(state).explains(q.path, cause, q.max_resource, q.guaranteed_resource)
                for q in queues
            )
            for state in (history[0], newest)
        )
        return self._last_change(history, cause, row.queue, row.taker_queue) if is_ours else None

    def _find_last_change(
        self, history: tuple[InForce, ...], cause: PreemptionCause, *queues: str
    ) -> int | None:
        """Return the revision that caused it, or whose schedule did. An adjustment is in no revision."""
        steps = zip(history[:MAX_STEPS_SEARCHED], (*history[1:], None), strict=False)
        for state, earlier in steps:
            if self._settings(state).brought_about(self._settings(earlier), cause, *queues):
                is_switch = earlier is not None and earlier.number == state.number
                return None if is_switch and _adjustments(state) != _adjustments(earlier) else state.number
        return None


def _paths(row: Preemption) -> set[str]:
    return {*path_and_ancestors(row.queue), *path_and_ancestors(row.taker_queue)}


def _history_until(moment: datetime) -> tuple[InForce, ...]:
    return tuple(itertools.islice(history_until(moment), MAX_STEPS_SEARCHED + 1))


def _adjustments(state: InForce | None) -> list[int]:
    return state.switch.adjustments if state and state.switch else []


def _settings_of(state: InForce | None) -> PreemptionSettings:
    # On a copy, so that a long history does not keep every document in memory.
    return PreemptionSettings(
        InForce(copy.copy(state.revision), state.switch).policy.scheduler if state else None
    )
