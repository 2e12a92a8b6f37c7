"""The list of preempted pods."""

from django.db.models import QuerySet
from django.urls import reverse

from ykconsole.accounts.roles import actor_of
from ykconsole.common import html
from ykconsole.common.tables import Column
from ykconsole.common.views import TableView
from ykconsole.engine.applications.preemptions import PreemptionCause
from ykconsole.workloads import filtersets
from ykconsole.workloads.models import Preemption
from ykconsole.workloads.models.applications import OTHERS
from ykconsole.workloads.scope import visible
from ykconsole.workloads.tables import page_url, queue_link, with_note


def _application_link(app_id: str) -> str:
    return html.link(page_url("applications", q=app_id), app_id)


def _victim(row: Preemption) -> str:
    name = html.link(reverse("workloads:pod", args=[row.uid]), row.name) if row.name else row.uid
    return with_note(name, row.namespace)


def _taker(row: Preemption) -> str:
    if row.cause == PreemptionCause.QUOTA:
        return with_note("Nobody", "The queue was above a lowered maximum")
    if row.taker_app_id == OTHERS:
        return "Another team"
    return with_note(_application_link(row.taker_app_id), row.taker_queue)


def _revision(row: Preemption) -> str:
    return (
        html.link(reverse("changes:revision", args=[row.revision]), row.revision)
        if row.revision
        else html.BLANK
    )


class PreemptionListView(TableView):
    template_name = "workloads/list.html"
    title = "Preemptions"
    intro = (
        "Pods that the scheduler took away, and for whom. The revision last changed the settings behind it."
    )
    parent = ("workloads:applications", "Applications")
    search_fields = filtersets.PREEMPTION_SEARCH_FIELDS
    filterset_class = filtersets.PreemptionFilterSet
    refresh_seconds = 5
    max_counted = 10_000
    empty_title = "No pod has been preempted"
    empty_text = "The scheduler preempts to meet a guarantee, or to bring a queue down to a lowered maximum."
    columns = [
        Column("Pod", "victim", _victim),
        Column(
            "Application",
            "app_id",
            lambda row: with_note(_application_link(row.app_id), queue_link(row.queue)),
        ),
        Column("Held", lambda row: html.amounts(row.resources)),
        Column("Taken by", "taker_app_id", _taker),
        Column("Revision", "revision", _revision, numeric=True),
        Column("When", "at", sort="at"),
    ]
    csv_columns = [
        Column("Cause", "cause"),
        Column("Queue", "queue"),
        Column("Taker's queue", "taker_queue"),
        Column("Taker's pod", lambda row: f"{row.taker_namespace}/{row.taker_name}".strip("/")),
    ]

    def get_rows(self) -> QuerySet[Preemption]:
        return visible(actor_of(self.request), Preemption.objects.order_by("-at", "uid"))

    def get_columns(self) -> list[Column]:
        is_scoped = actor_of(self.request).is_scoped
        return [column for column in self.columns if not (is_scoped and column.value == "revision")]

    def search(self, rows: QuerySet[Preemption], words: str) -> QuerySet[Preemption]:
        return filtersets.search_preemptions(rows, words, actor_of(self.request))
