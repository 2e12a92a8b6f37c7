"""What needs attention, gathered from delivery and from the mirror."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from ykconsole.common import html
from ykconsole.common.html import format_count
from ykconsole.delivery.status import DeliveryStatus, ReplicaStatus
from ykconsole.engine.applications.admission_audit import Escape
from ykconsole.engine.applications.excess import EXCESS_TEXTS, ExcessCause
from ykconsole.engine.applications.pods import summarize_names
from ykconsole.workloads.bypasses import queues_above_max
from ykconsole.workloads.freshness import Freshness
from ykconsole.workloads.models import WAITING, Application
from ykconsole.workloads.reports import WorkloadCounts
from ykconsole.workloads.tables import page_url

# Our own certificates are renewed well before this, and so are cert-manager's.
CERTIFICATE_MARGIN = timedelta(days=7)
RECENT_ERROR_WINDOW = timedelta(minutes=15)
STUCK_AFTER = timedelta(minutes=10)


class Concern(NamedTuple):
    """One entry in the dashboard's list of things that need attention."""

    tone: Literal["danger", "warning"]
    title: str
    detail: str
    url: str


class WebhookSummary(NamedTuple):
    """Totals over the webhook replicas that are still reporting."""

    replicas: list[ReplicaStatus]
    ready: int
    per_second: float
    errors: int
    refusals: int
    last_error_at: datetime | None
    certificate_expires_at: datetime | None


def webhook_summary(delivery: DeliveryStatus) -> WebhookSummary:
    alive = [replica for replica in delivery.replicas if not replica.stale]
    return WebhookSummary(
        alive,
        sum(replica.ready for replica in alive),
        sum(replica.reviews_per_second for replica in alive),
        sum(replica.errors for replica in alive),
        sum(replica.refusals for replica in alive),
        max(filter(None, (replica.last_error_at for replica in alive)), default=None),
        min(filter(None, (replica.certificate_expires_at for replica in alive)), default=None),
    )


def stuck_applications() -> QuerySet[Application]:
    waited = Q(waiting_since__lt=timezone.now() - STUCK_AFTER)
    return Application.objects.filter(WAITING, waited).order_by("waiting_since")


def concerns(
    delivery: DeliveryStatus, freshness: Freshness, counts: WorkloadCounts, stuck: int
) -> list[Concern]:
    """Return everything that needs attention, the most serious first."""
    found = [
        *_delivery_concerns(delivery),
        *_webhook_concerns(delivery),
        *_bypass_concerns(counts),
        *_cluster_concerns(freshness, counts, stuck),
    ]
    return sorted(found, key=lambda concern: concern.tone)


def _delivery_concerns(delivery: DeliveryStatus) -> Iterator[Concern]:
    page, worker = reverse("delivery:status"), delivery.worker
    if not worker.delivering:
        detail = "Nothing that you publish will take effect. Pods are still admitted under the last policy."
        yield Concern("danger", "No worker is delivering", detail, page)
    for task in worker.tasks if worker.delivering else ():
        if task.error or task.overdue:
            yield Concern(
                "warning", f"The task {task.name} {'fails' if task.error else 'is overdue'}", task.error, page
            )
    for target in delivery.targets:
        if target.state == "drift":
            yield Concern(
                "danger",
                f"Drift in the {target.name}",
                target.cause,
                reverse("delivery:drift", args=[target.name]),
            )
        elif worker.delivering and (target.stuck or target.stale or target.state in ("saved", "written")):
            problem = "is not confirmed" if target.state == "loaded" else "is not loaded"
            title = (
                f"Revision {delivery.revision} {problem} ({target.name})"
                if delivery.revision
                else "Not published"
            )
            yield Concern("danger" if target.stuck else "warning", title, target.cause, page)
    for notice in delivery.notices:
        yield Concern("warning", "A setting is ignored", notice, page)
    for stand_down in delivery.standing_down:
        detail = f"{stand_down.registration} is still registered. To take over: {stand_down.command}"
        yield Concern("warning", f"Standing down from {stand_down.job}", detail, page)


def _webhook_concerns(delivery: DeliveryStatus) -> Iterator[Concern]:
    page, admission, now = reverse("delivery:status"), webhook_summary(delivery), timezone.now()
    # The worker collects the replicas' reports. Without a worker, missing reports say nothing about the
    # replicas.
    if delivery.worker.delivering and not admission.ready:
        yield Concern(
            "danger", "No webhook replica is ready", "New pods miss the policy, or are refused.", page
        )
    for replica in admission.replicas:
        # A fault that keeps the revision from being loaded is shown with the revision.
        if faults := [fault for fault in replica.faults if not (delivery.stuck and fault in delivery.cause)]:
            yield Concern("danger", f"Replica {replica.name} has a fault", " ".join(faults), page)
    if (expiry := admission.certificate_expires_at) and expiry - now < CERTIFICATE_MARGIN:
        if expiry < now:
            yield Concern(
                "danger", "A served certificate has expired", "The API server cannot call that replica.", page
            )
        else:
            title = f"A served certificate expires in {html.duration(expiry - now)}"
            yield Concern("warning", title, "It should have been renewed by now.", page)
    if admission.last_error_at and now - admission.last_error_at < RECENT_ERROR_WINDOW:
        detail = f"The last was {html.duration(now - admission.last_error_at)} ago. Its log has the cause."
        yield Concern("warning", "The webhook has had errors", detail, page)


def _bypass_concerns(counts: WorkloadCounts) -> Iterator[Concern]:
    if counts.joined_pods:
        title = f"{format_count(counts.joined_pods, 'pod')} in another namespace's application"
        detail = "Such a pod has that application's queue and user, with no access check."
        yield Concern("danger", title, detail, page_url("pods", show="joined"))
    if counts.preset_pods:
        title = f"{format_count(counts.preset_pods, 'pod')} with a preset node"
        detail = "No queue can hold back a pod that is created with a nodeName."
        yield Concern("warning", title, detail, page_url("pods", show="live", escape=Escape.PRESET_NODE))
    above_max = queues_above_max().values()
    for cause, explanation in EXCESS_TEXTS.items():
        if found := [each for each in above_max if each.cause == cause]:
            maximum = "a lowered maximum" if cause == ExcessCause.LOWERED else "the maximum"
            title = f"{format_count(len(found), 'queue')} above {maximum}"
            detail = f"{summarize_names(found)}. {explanation}"
            yield Concern(found[0].tone, title, detail, page_url("usage", show="above-max"))


def _cluster_concerns(freshness: Freshness, counts: WorkloadCounts, stuck: int) -> Iterator[Concern]:
    applications = reverse("workloads:applications")
    if freshness.stale:
        names = ", ".join(source.name for source in freshness.stale)
        detail = next(
            (source.error for source in freshness.stale if source.error), "The worker has not read it lately."
        )
        yield Concern("warning", f"Stale data: {names}", detail, applications)
    if set_aside := freshness.set_aside:
        detail = f"The oldest is the {set_aside.oldest[0]}"
        yield Concern("warning", set_aside.title, detail, reverse("workloads:set-aside"))
    if stuck:
        title = f"{format_count(stuck, 'application')} waiting for over {html.duration(STUCK_AFTER)}"
        yield Concern("warning", title, "", f"{applications}?show=waiting")
    if counts.out_of_sync:
        title, detail = (
            f"{format_count(counts.out_of_sync, 'application')} out of sync",
            "The scheduler and the pods disagree.",
        )
        yield Concern("warning", title, detail, f"{applications}?show=out-of-sync")
    if counts.missed_pods:
        title, detail = (
            f"{format_count(counts.missed_pods, 'pod')} missed admission",
            "Recreating a pod applies the policy.",
        )
        yield Concern("warning", title, detail, page_url("pods", show="live", escape=Escape.MISSED))
