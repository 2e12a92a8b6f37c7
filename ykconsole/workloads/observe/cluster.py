"""Follows the cluster: lists each kind that has no cursor, then runs one short watch for each kind."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime
from typing import Any

from ykconsole.clients.kubernetes import ClusterError, Gone, KubernetesClient, WatchEvent
from ykconsole.common.staleness import is_stale
from ykconsole.worker.periodic import stopping
from ykconsole.workloads.models import Gap, Source
from ykconsole.workloads.observe import pods
from ykconsole.workloads.observe.kinds import KINDS, LIMIT_RANGES, NAMESPACES, NODES, ClusterObject
from ykconsole.workloads.observe.objects import Changes, ObjectReader, identify_by_name, identify_by_uid
from ykconsole.workloads.observe.pod_object import PodObject
from ykconsole.workloads.observe.pod_rows import Sighting
from ykconsole.workloads.observe.sources import record_failure, record_success
from ykconsole.workloads.observe.triage import BadItem, Triage

# A watch pauses while this many of its events wait to be stored.
MAX_COLLECTED_EVENTS, MAX_PAUSE_SECONDS = 10_000, 60


class WatchThread(threading.Thread):
    """A thread that collects the events of one watch. The caller's thread does all database writes."""

    def __init__(
        self, source: Source, events: Iterator[WatchEvent[Any]], clock: Callable[[], datetime]
    ) -> None:
        super().__init__(daemon=True)
        self.source, self.cursor = source, source.cursor
        self._events, self._clock = events, clock
        self._collected: deque[WatchEvent[Any]] = deque()
        self._outcome: datetime | ClusterError | None = None
        self._taken_outcome: datetime | ClusterError | None = None

    def run(self) -> None:
        try:
            for event in self._events:
                self._collected.append(event)
                # A run that has failed takes no more events, so this must not wait for ever.
                deadline = time.monotonic() + MAX_PAUSE_SECONDS
                while len(self._collected) >= MAX_COLLECTED_EVENTS:
                    if stopping.wait(0.05) or time.monotonic() > deadline:
                        raise ClusterError("the worker is too far behind the changes")
            self._outcome = self._clock()
        except ClusterError as error:
            self._outcome = error

    def take(self, key: Callable[[Any], str]) -> Changes[Any]:
        """Return the changes that were collected since the last call."""
        # Read the outcome first. If it is set, all of the watch's events are already collected.
        self._taken_outcome = self._outcome
        latest: dict[str, Any] = {}
        deleted, created, earlier = set(), set(), defaultdict(list)
        for _ in range(len(self._collected)):
            event = self._collected.popleft()
            self.cursor = event.version
            if not event.object:
                continue
            name = key(event.object)
            if (previous := latest.get(name)) and not isinstance(previous, BadItem):
                earlier[name].append(previous)
            latest[name] = event.object
            if event.type == "ADDED":
                deleted.discard(name)
                if not isinstance(event.object, BadItem):
                    created.add(name)
            elif event.type == "DELETED":
                deleted.add(name)
        return Changes(list(latest.values()), deleted, created, dict(earlier))

    def commit(self) -> bool:
        """Save the cursor, and return whether the watch is still running.

        Call this only after the result of `take` is stored, so that a crash loses no events.
        """
        outcome, source = self._taken_outcome, self.source
        if isinstance(outcome, datetime):
            record_success(source, self.cursor, outcome)
        elif isinstance(outcome, Gone):
            source.cursor = ""
            source.save()
        elif outcome:
            source.cursor = self.cursor
            record_failure(source, outcome)
        elif self.cursor != source.cursor:
            source.cursor = self.cursor
            source.save()
        return outcome is None


class ClusterFollower:
    def __init__(self, kube: KubernetesClient, writer: pods.PodWriter, clock: Callable[[], datetime]) -> None:
        self._writer, self._clock = writer, clock
        self._kinds = {kind.name: kind for kind in KINDS}
        self._readers: dict[str, ObjectReader[Any]] = {
            kind.name: ObjectReader(kube, kind.path, ClusterObject, identify_by_name) for kind in KINDS
        }
        self._triages: dict[str, Triage[Any]] = {
            kind.name: Triage(kind.item_kind, identify_by_name, clock) for kind in KINDS
        }
        # Pods come last, because auditing a pod needs its namespace.
        self._readers[Source.PODS] = ObjectReader(kube, pods.PATH, PodObject, identify_by_uid)
        self._triages[Source.PODS] = writer.triage
        known = Source.objects.in_bulk()
        self._sources = {name: known.get(name) or Source(name=name) for name in self._readers}
        self._watches: dict[str, WatchThread] = {}
        self.nodes_changed = False
        self._app_ids: set[str] = set()  # of the pods that changed since `store_changes` last returned
        self._deleted_pods: set[str] = set()  # since `commit` last returned

    @property
    def pods_source(self) -> Source:
        return self._sources[Source.PODS]

    @property
    def watching(self) -> bool:
        return bool(self._watches)

    def start(self, seconds: int) -> None:
        for name, source in self._sources.items():
            try:
                if not source.cursor or source.lacks_columns or self._triages[name].needs_full_read():
                    self._list(source)
                else:
                    self._retry(name)
            except ClusterError as error:
                record_failure(source, error)
        for name, source in self._sources.items():
            if source.cursor:
                events = self._readers[name].watch(source.cursor, seconds)
                self._watches[name] = watch = WatchThread(source, events, self._clock)
                watch.start()

    def store_changes(self) -> set[str]:
        """Store the collected events, and return the ids of the applications whose pods changed."""
        # Take the pods first and store them last, so that a pod's namespace is stored before the pod.
        pod_changes = self._take(Source.PODS)
        for name in self._kinds:
            self._store(name, self._take(name))
        self._app_ids |= self._store(Source.PODS, pod_changes)
        app_ids, self._app_ids = self._app_ids, set()
        return app_ids

    def _take(self, name: str) -> Changes[Any]:
        watch = self._watches.get(name)
        return watch.take(self._readers[name].key) if watch else Changes()

    def commit(self) -> set[str]:
        """Save the cursors. Return the UIDs of the pods that were deleted before them."""
        self._watches = {name: watch for name, watch in self._watches.items() if watch.commit()}
        deleted, self._deleted_pods = self._deleted_pods, set()
        return deleted

    def _store(self, name: str, changes: Changes[Any]) -> set[str]:
        """Store one kind's changes, and return the ids of the applications whose pods changed."""
        if name == Source.PODS:
            now, source = self._clock(), self.pods_source
            self._deleted_pods.update(changes.deleted)
            watched_until = (source.fresh_at or now) if source.stale_at(now) else now
            return self._writer.store(changes, Sighting(now, watched_until))
        kind, triage = self._kinds[name], self._triages[name]

        def store(items: Sequence[ClusterObject], deleted: Collection[str] = ()) -> None:
            changed = kind.store(items, deleted)
            self.nodes_changed |= changed and kind is NODES
            if changed and kind in (NAMESPACES, LIMIT_RANGES):
                self._writer.auditor.clear_namespaces()

        if changes.changed:
            triage.process(changes.changed, store)
        if changes.deleted:
            store((), changes.deleted)
            triage.release(changes.deleted)
        return set()

    def _list(self, source: Source) -> None:
        name, began = source.name, self._clock()
        reader, triage, of_pods = self._readers[name], self._triages[name], name == Source.PODS
        absent = pods.present_uids() if of_pods else self._kinds[name].keys()
        if of_pods and source.lacks_columns:
            pods.forget_versions()
        triage.begin_full_read()
        for number, page in enumerate(reader.pages()):
            if of_pods and number == 0:
                # A list produces no watch events, so force a full read of the scheduler's applications.
                Source.objects.filter(name=Source.SCHEDULER).update(cursor="")
            self._app_ids |= self._store(name, Changes(page.items))
            absent.difference_update(map(reader.key, page.items))
            if stopping.is_set():
                return
        self._app_ids |= self._store(name, Changes(deleted=absent))
        triage.end_full_read()
        if of_pods and is_stale(source.fresh_at, "", began):
            # A list, unlike a watch, does not show the pods that came and went since the last read.
            Gap.objects.create(source=name, start=source.fresh_at, end=began)
        if source.lacks_columns:
            source.lacks_columns, source.cursor = False, ""  # a new cursor is always saved
        record_success(source, page.version, self._clock() if of_pods else began)

    def _retry(self, name: str) -> None:
        for item in self._triages[name].due():
            found = self._readers[name].find(item.key, item.name)
            changes = Changes([found]) if found else Changes(deleted=[item.key])
            self._app_ids |= self._store(name, changes)
