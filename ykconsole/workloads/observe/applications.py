"""Updates the application records from the scheduler's replies and the pods in the mirror."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from typing import Any, Literal, TypeVar

from django.db.models import OuterRef, Q, Subquery, TextField, Value
from django.db.models.functions import Coalesce
from msgspec import structs

from ykconsole.clients.kubernetes import ClusterError, KubernetesClient
from ykconsole.clients.yunikorn import SchedulerClient, UnusableReply
from ykconsole.engine.applications.core import CoreApplication, CoreQueue, CoreUsage
from ykconsole.engine.applications.history import ApplicationRecord, Diagnosis, Observation, advance
from ykconsole.engine.applications.lifecycle import ApplicationState
from ykconsole.engine.applications.outcomes import Outcome, outcome_of_jobs
from ykconsole.engine.applications.pods import PodFacts
from ykconsole.workloads.freshness import history_start
from ykconsole.workloads.models import LACKS_OUTCOME, Application, Pod, SetAsideItem
from ykconsole.workloads.observe.upsert import BATCH, upsert
from ykconsole.workloads.runs import jobs_of_runs

T = TypeVar("T")

_REFUSALS = {ApplicationState.REJECTED: "rejected", ApplicationState.FAILED: "the scheduler gave up on it"}
# An outcome needs all the pods of the run. A shared id that is idle again and again waits for the run's end.
MAX_STEPS_FOR_EARLY_OUTCOME = 20
_CLOCK_TOLERANCE = timedelta(seconds=2)


@dataclass(frozen=True)
class SchedulerReading:
    """What the scheduler reported at one time. An empty `instance` means that it did not answer."""

    now: datetime
    instance: str = ""
    active: Callable[[str], CoreApplication | None] = lambda _: None
    endings: Mapping[str, Sequence[CoreApplication]] = field(default_factory=dict)

    def why_unreadable(self, app_id: str) -> str:
        replies = self.active(app_id), *self.endings.get(app_id, ())
        return next((reply.unreadable for reply in replies if reply and reply.unreadable), "")


def _read_once(read: Callable[..., T]) -> Callable[..., T]:
    """Cache each reply, even an unusable one. Every waiting application would ask for it again."""

    @cache
    def outcome(*arguments: str) -> T | tuple[str, str]:
        try:
            return read(*arguments)
        except UnusableReply as error:
            return error.path, error.cause

    def reply(*arguments: str) -> T:
        if isinstance(found := outcome(*arguments), tuple):
            raise UnusableReply(*found)
        return found

    return reply


class LiveNumbers:
    """The scheduler's numbers and the volume claims. Each is fetched once, when a waiting pod needs it."""

    def __init__(self, scheduler: SchedulerClient, kube: KubernetesClient | None) -> None:
        self._kube = kube
        self._queues = _read_once(lambda: {queue.path: queue for queue in scheduler.queues().walk()})
        self._usage = _read_once(scheduler.usage)
        self._claims: dict[str, str] = {}

    def queues(self) -> Mapping[str, CoreQueue]:
        return self._queues()

    def usage(self, kind: Literal["user", "group"], name: str) -> CoreUsage:
        return self._usage(kind, name)

    def claim_problem(self, pod: PodFacts) -> str:
        for name in filter(None, pod.claims.split(",")):
            key = f"{pod.namespace}/{name}"
            if key not in self._claims:
                self._claims[key] = self._read_claim(pod.namespace, name)
            if self._claims[key]:
                return f"{key} {self._claims[key]}"
        return ""

    def _read_claim(self, namespace: str, name: str) -> str:
        # A pod can refer to a claim by a name that is not valid for an object, or in a URL.
        if not name.replace("-", "").replace(".", "").isalnum() or not name.isascii():
            return "does not exist"
        try:
            claim = self._kube and self._kube.find(
                f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}"
            )
        except ClusterError as error:
            # If there was no answer, skip the remaining claims, because each would wait for a timeout.
            self._kube = None if not error.status else self._kube
            return "could not be read"
        if not claim:
            return "does not exist" if self._kube else "could not be read"
        return "is being deleted" if claim["metadata"].get("deletionTimestamp") else ""


def _has_all_pods(core: CoreApplication | None, pods: list[PodFacts], set_aside: Collection[str]) -> bool:
    mirrored = {pod.uid for pod in pods}
    reported = {item.uid for item in (*core.allocations, *core.requests)} if core else set()
    if SetAsideItem.UNLISTED in set_aside and reported - mirrored:
        return False
    return not any(uid in set_aside for uid in mirrored | reported)


def reconcile(
    app_ids: Iterable[str],
    reading: SchedulerReading,
    diagnosis: Diagnosis,
    set_aside_pods: Collection[str] = (),
    **pods_state: Any,
) -> bool:
    """Update the records of one batch of application ids, in a few queries.

    Calling it again with the same input changes nothing. Return whether an application's resources or
    reservations changed, because the pending reasons of other applications may mention it.
    """
    app_ids, names = list(app_ids), ApplicationRecord.__struct_fields__
    rows = Application.objects.filter(latest=True, app_id__in=app_ids).values(*names)
    latest = {row["app_id"]: ApplicationRecord(**row) for row in rows}
    pods = defaultdict(list)
    present = Pod.objects.filter(app_id__in=app_ids, gone_at=None)
    for app_id, *facts in present.values_list("app_id", *PodFacts.__struct_fields__):
        pods[app_id].append(PodFacts(*facts))

    records = []
    for app_id in app_ids:
        before, active = latest.get(app_id), reading.active(app_id)
        observation = Observation(
            app_id=app_id,
            now=reading.now,
            instance=reading.instance,
            active=active,
            endings=reading.endings.get(app_id, ()),
            pods=pods[app_id],
            pods_complete=not set_aside_pods or _has_all_pods(active, pods[app_id], set_aside_pods),
            **pods_state,
        )
        records += advance(before, observation, diagnosis)
    # An earlier run is not reconciled again, so it must not be judged by pods that are out of date.
    _set_outcomes([record for record in records if record.latest or pods_state.get("pods_current", True)])
    changed = [record for record in records if _needs_writing(record, latest.get(record.app_id))]
    upsert(Application, changed, ["app_id", "submitted_at"])
    _assign_queues([record.app_id for record in records if record.queue], reading.now)
    return any(_share(record) != _share(latest.get(record.app_id)) for record in changed)


def _needs_writing(record: ApplicationRecord, before: ApplicationRecord | None) -> bool:
    return not (
        before and record.finished_at and structs.replace(before, checked_at=record.checked_at) == record
    )


def _set_outcomes(records: Sequence[ApplicationRecord]) -> None:
    idle, kept_since = [], cache(history_start)
    for record in records:
        if record.state in _REFUSALS:
            record.outcome, record.outcome_detail = Outcome.FAILED, _REFUSALS[record.state]
        elif record.live_pods or not (
            record.finished_at or len(record.timeline) <= MAX_STEPS_FOR_EARLY_OUTCOME
        ):
            record.outcome = record.outcome_detail = ""
        else:
            idle.append(record)
    for record, jobs in zip(idle, jobs_of_runs(idle), strict=True):
        if jobs or (record.finished_at and not record.outcome):
            record.outcome, record.outcome_detail = outcome_of_jobs(jobs)
            if record.outcome == Outcome.SUCCEEDED and record.submitted_at < kept_since():
                record.outcome_detail = "as far as the history goes back"


def set_overdue_outcomes() -> None:
    """Give an outcome to the earlier runs that ended while the pods were not current."""
    rows = Application.objects.filter(LACKS_OUTCOME).values(*ApplicationRecord.__struct_fields__)
    _set_outcomes(records := [ApplicationRecord(**row) for row in rows[:BATCH]])
    upsert(Application, records, ["app_id", "submitted_at"])


def _assign_queues(app_ids: Sequence[str], now: datetime) -> None:
    """Give each pod that has got a node the queue and the user of the run that it belongs to."""
    runs = (
        Application.objects.filter(
            Q(finished_at=None) | Q(finished_at__gte=OuterRef("started_at")),
            app_id=OuterRef("app_id"),
            submitted_at__lte=Coalesce(OuterRef("ended_at"), Value(now)) + _CLOCK_TOLERANCE,
        )
        .exclude(queue="")
        .order_by("-submitted_at")
    )
    pods = Pod.objects.filter(app_id__in=app_ids, queue="", started_at__isnull=False)
    if pods.exists():
        queue, user = (
            Coalesce(Subquery(runs.values(name)[:1]), Value(""), output_field=TextField())
            for name in ("queue", "user")
        )
        pods.update(queue=queue, app_user=user)


def _share(record: ApplicationRecord | None) -> object:
    return (record.used, record.pending, record.reserved_nodes) if record else ({}, {}, 0)
