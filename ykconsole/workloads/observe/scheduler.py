"""Follows the scheduler. Its event feed says which applications must be read again."""

import logging
from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta
from functools import cache

from django.db.models import Q

from ykconsole.clients.kubernetes import KubernetesClient
from ykconsole.clients.yunikorn import SchedulerClient, SchedulerError, UnusableReply
from ykconsole.engine.applications.core import CoreEvent, CoreEventBatch, CoreFeedHead
from ykconsole.engine.applications.events import read_events
from ykconsole.engine.forecast.pending import PendingReasons
from ykconsole.worker.periodic import stopping
from ykconsole.workloads.cluster_view import MirroredCluster
from ykconsole.workloads.models import WAITING, Application, ItemKind, Pod, SetAsideItem, Source
from ykconsole.workloads.observe.applications import LiveNumbers, SchedulerReading, reconcile
from ykconsole.workloads.observe.preemptions import PreemptionLinker, record_preemptions
from ykconsole.workloads.observe.readings import list_active, list_endings, lookup_for
from ykconsole.workloads.observe.sources import record_failure, record_success
from ykconsole.workloads.observe.triage import BadItem, Triage
from ykconsole.workloads.observe.upsert import batched
from ykconsole.workloads.stalls import describe_stall

log = logging.getLogger(__name__)

EVENTS_PER_CALL = 1000
# Above this, it is cheaper to read the full application lists.
MAX_FEED_EVENTS = 50_000
# A pending reason mentions what other applications use. So after any change the reasons are calculated again,
# a few in each cycle.
MAX_REASON_AGE, REASONS_PER_CYCLE, DUE_PER_CYCLE = timedelta(seconds=5), 25, 500
QUIET_CHECK_INTERVAL = timedelta(seconds=3)


class SchedulerFollower:
    def __init__(
        self,
        scheduler: SchedulerClient,
        kube: KubernetesClient | None,
        clock: Callable[[], datetime],
        set_aside_pods: Collection[str] = (),
    ) -> None:
        self.scheduler, self._kube, self._clock = scheduler, kube, clock
        self.source, _ = Source.objects.get_or_create(name=Source.SCHEDULER)
        self._triage = Triage[str](ItemKind.APPLICATION, lambda app_id: (app_id, app_id), clock)
        self._set_aside_pods = set_aside_pods
        self._failed = self._retried = False
        self._pods_current = True
        self._next_due_check = clock()
        self._preemptions = PreemptionLinker(scheduler.queues)

    def cycle(self, app_ids: set[str], pods_current: bool) -> None:
        """Process new scheduler events, and update the applications in `app_ids`, whose pods changed."""
        self._pods_current = pods_current
        if not self._failed:  # after one failure, do not call the scheduler again in this run
            try:
                self._catch_up(app_ids)
                if not self._retried:
                    self._retried = True
                    self._retry()
                return
            except SchedulerError as error:
                self._failed = True
                record_failure(self.source, error)
        self._reconcile(app_ids.difference(self._triage.keys), SchedulerReading(self._clock()))

    def outdate_reasons(self) -> None:
        """Have the pending reasons worked out again, after a change that the feed may not report."""
        self.source.changed_at = self._clock() + timedelta(microseconds=1)
        self.source.save()

    def _catch_up(self, app_ids: set[str]) -> None:
        instance, _, position = self.source.cursor.rpartition(" ")
        start = int(position or 0)
        try:
            batch = self.scheduler.events(start, EVENTS_PER_CALL if instance else 1)
            in_feed = batch.instance == instance and batch.lowest <= start <= batch.highest + 1
            events = self._remaining_events(batch, start) if in_feed else None
        except UnusableReply as error:
            head = self.scheduler.feed_head()
            self._rescue_preemptions(head, start if head.instance == instance else 0)
            log.warning("Reading all applications, in place of events that cannot be read: %s", error)
            return self._read_everything(head, app_ids, skip_newest=True)
        if events is None:
            self._rescue_preemptions(batch, start if batch.instance == instance else 0)
        elif record_preemptions(events, self._clock()):
            self._preemptions.expect_work()
        app_ids |= self._preemptions.link(self._clock())
        if events is None or self._triage.needs_full_read():
            return self._read_everything(batch, app_ids)
        endings, idle = read_events(events)
        # If a run began and ended since the last cycle, the feed does not give its queue or user.
        if any(
            e.state != "Rejected" and e.state_log[0].state == "New" for es in endings.values() for e in es
        ):
            return self._read_everything(batch, app_ids)

        now = self._clock()
        if events:
            self.source.changed_at = now
        # What is set aside waits for its retry. To read it at every change would hold up the others.
        app_ids = (app_ids | endings.keys()).difference(self._triage.keys) | self._due_ids(now)
        active = lookup_for(self.scheduler, app_ids, idle)
        if self._reconcile(app_ids, SchedulerReading(now, instance, active, endings)):
            record_success(self.source, f"{instance} {start + len(events)}", now)
        return None

    def _rescue_preemptions(self, head: CoreFeedHead, start: int) -> None:
        """Record those that the feed still holds, since the lists of applications do not show them."""
        start = max(start, head.lowest)
        while start <= head.highest and not stopping.is_set():
            try:
                batch = self.scheduler.events(start, EVENTS_PER_CALL)
                record_preemptions(batch.records or (), self._clock())
            except UnusableReply:
                start += EVENTS_PER_CALL
            else:  # a full buffer loses its oldest events while we read
                start = max(start + (len(batch.records or ()) or 1), batch.lowest)
                if batch.instance != head.instance:
                    break
        self._preemptions.expect_work()

    def _retry(self) -> None:
        """Read again the applications that are set aside and due."""
        instance = self.source.cursor.rpartition(" ")[0]
        endings = cache(lambda: list_endings(self.scheduler))
        for item in self._triage.due() if instance else ():
            now, active = self._clock(), lookup_for(self.scheduler, [item.key])
            # The feed's report of an end was passed over while the application was set aside.
            unreadable = SchedulerReading(now, instance, active).why_unreadable(item.key)
            self._reconcile(
                [item.key], SchedulerReading(now, instance, active, {} if unreadable else endings())
            )

    def _remaining_events(self, batch: CoreEventBatch, start: int) -> list[CoreEvent] | None:
        """Return the events up to the newest one, or None if some are lost or there are too many."""
        events = list(batch.records or ())
        while events and start + len(events) <= batch.highest:
            more = self.scheduler.events(start + len(events), EVENTS_PER_CALL)
            if more.instance != batch.instance or not more.records or batch.highest - start > MAX_FEED_EVENTS:
                return None
            events += more.records
        return events

    def _due_ids(self, now: datetime) -> set[str]:
        """Return the ids of the applications that are due for a check, or whose reason is outdated."""
        if not self._pods_current or now < self._next_due_check:
            return set()
        candidates = Application.objects.all()
        if self._triage.keys:
            set_aside = SetAsideItem.objects.filter(kind=ItemKind.APPLICATION)
            candidates = candidates.exclude(app_id__in=set_aside.values("key"))
        due = candidates.filter(due_at__lte=now).order_by("due_at")[:DUE_PER_CYCLE]
        outdated = candidates.filter(
            WAITING, checked_at__lt=min(self.source.changed_at or now, now - MAX_REASON_AGE)
        ).order_by("checked_at")[:REASONS_PER_CYCLE]
        app_ids = {*due.values_list("app_id", flat=True), *outdated.values_list("app_id", flat=True)}
        self._next_due_check = now if app_ids else now + QUIET_CHECK_INTERVAL
        return app_ids

    def _read_everything(self, head: CoreFeedHead, changed_ids: set[str], skip_newest: bool = False) -> None:
        """Read all of the scheduler's applications, and move the cursor to `head`.

        `head` was read before the lists, so the feed after it has every change made during this read.
        """
        now, active, endings = self._clock(), list_active(self.scheduler), list_endings(self.scheduler)
        app_ids = {
            *changed_ids,
            *active,
            *endings,
            *Application.objects.filter(Q(finished_at=None) | Q(live_pods__gt=0)).values_list(
                "app_id", flat=True
            ),
            *Pod.objects.filter(live=True).exclude(app_id="").values_list("app_id", flat=True).distinct(),
        }
        self.source.changed_at = now
        self._triage.begin_full_read()
        if self._reconcile(app_ids, SchedulerReading(now, head.instance, active.get, endings)):
            self._triage.end_full_read()
            # An empty feed reports the same newest id as a feed of one event, so start with that id.
            record_success(self.source, f"{head.instance} {head.highest + skip_newest}", now)

    def _reconcile(self, app_ids: Collection[str], reading: SchedulerReading) -> bool:
        """Reconcile the applications in batches. Return False if the worker stops before the end.

        The caller then leaves the cursor unchanged, so that the next run repeats the work.
        """
        diagnosis = PendingReasons(LiveNumbers(self.scheduler, self._kube), MirroredCluster(), describe_stall)

        def handle(ids: list[str]) -> None:
            if reconcile(
                ids,
                reading,
                diagnosis,
                self._set_aside_pods,
                pods_current=self._pods_current,
                has_cluster=bool(self._kube),
            ):
                self.source.changed_at = reading.now + timedelta(microseconds=1)
                self.source.save()

        for batch in batched(sorted(app_ids)):
            self._triage.process(_readable(batch, reading), handle)
            if stopping.is_set() and len(batch) < len(app_ids):
                return False
        return True


def _readable(app_ids: list[str], reading: SchedulerReading) -> Iterator[str | BadItem]:
    for app_id in app_ids:
        cause = reading.why_unreadable(app_id)
        yield BadItem(app_id, app_id, cause) if cause else app_id
