"""The pages for queue usage, and for the requests that overrides free."""

import itertools
from datetime import timedelta
from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from django.http import Http404, HttpRequest
from django.urls import reverse_lazy
from django.views.generic import TemplateView

from ykconsole.accounts.roles import actor_of
from ykconsole.common import html
from ykconsole.common.csv_export import csv_response
from ykconsole.common.tables import Column
from ykconsole.common.views import Action, TableView
from ykconsole.workloads import bypasses, charts, filtersets, reports, usage, usage_tables
from ykconsole.workloads.models import SchedulerQueue
from ykconsole.workloads.scope import visible

MAX_CSV_RESOURCES = 100
BAND_LABELS = ("Up to 10s", "Up to 1m", "Up to 10m", "Up to 1h", "Longer")


class QueueUsageListView(TableView):
    template_name = "workloads/usage.html"
    title = "Usage"
    intro = "What each queue holds against its guarantee and maximum. Open one to see it over time."
    actions = [
        Action("Advice", reverse_lazy("advice:advice"), "lightbulb", role="viewer", primary=False),
        Action("Usage report", reverse_lazy("workloads:report"), "calendar-range", role="viewer"),
    ]
    search_fields = ["path"]
    filterset_class = filtersets.QueueUsageFilterSet
    refresh_seconds = 10
    empty_title = "No queues yet"
    empty_text = "They appear once the worker can reach the scheduler's REST API."

    def freed(self) -> reports.FreedTotals:
        return reports.freed(actor_of(self.request))

    @cached_property
    def waits(self) -> dict[str, usage.Waits]:
        return usage.waits_by_queue(usage.as_of() - timedelta(days=1), actor_of(self.request))

    def get_rows(self) -> QuerySet[SchedulerQueue]:
        return visible(actor_of(self.request), SchedulerQueue.with_removed.order_by("path"))

    def get_columns(self) -> list[Column]:
        return usage_tables.queue_columns(lambda queue: self.waits[queue.path], bypasses.queues_above_max())

    def get_csv_columns(self) -> list[Column]:
        rows = visible(actor_of(self.request), SchedulerQueue.objects.all()).values_list(
            "used", "pending", "guaranteed", "max"
        )
        return usage_tables.queue_csv_columns(
            lambda queue: self.waits[queue.path],
            html.shown_resources(itertools.chain(*rows), MAX_CSV_RESOURCES),
        )


class QueueUsageDetailView(TemplateView):
    template_name = "workloads/queue.html"

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        span = next((span for span in usage.SPANS if span == request.GET.get("span", "24h")), None)
        history = (
            usage.history(request.GET.get("path", "root").lower(), span, actor_of(request)) if span else None
        )
        if not history:
            raise Http404("The scheduler has reported no such queue, or the span is not one that we draw.")
        resources = charts.queue_resources(history)
        if request.GET.get("format") == "csv":
            names = usage.UsagePoint.__struct_fields__[1:]
            # New columns come last, so that those of CPU and memory keep their places.
            columns = [(c, name) for name in resources[:2] for c in names[:5]]
            columns += [
                (c, name) for name in resources[:MAX_CSV_RESOURCES] for c in names if (c, name) not in columns
            ]
            rows = (
                [point.at, *(getattr(point, c).get(name) for c, name in columns)] for point in history.points
            )
            return csv_response(
                history.queue.replace(".", " "), ["At", *(f"{n} {c}" for c, n in columns)], rows
            )
        context = self.get_context_data(
            above_max=bypasses.queues_above_max().get(history.queue),
            history=history,
            span=span,
            is_sample=history.waits.count == usage.MAX_WAITS,
            spans=usage.SPANS,
            charts=[charts.draw_queue(history, resource) for resource in resources[: charts.MAX_CHARTS]],
            bands=list(zip(BAND_LABELS, history.wait_bands, strict=True)),
        )
        return self.render_to_response(context)


class FreedRequestsListView(TableView):
    template_name = "workloads/list.html"
    title = "What overrides free"
    intro = "Requests taken off the pods that are live now. A negative number means that an override added."
    parent = ("workloads:usage", "Usage")
    empty_title = "No live pod has been overridden"
    empty_text = "Overrides apply to pods created after they are published, and not in audit mode."
    actions = [Action("Harm", reverse_lazy("advice:harm"), "heart-pulse", role="viewer")]
    columns = usage_tables.FREED_REQUESTS_COLUMNS

    def get_rows(self) -> list[dict[str, Any]]:
        return reports.freed_by("override", "namespace", actor=actor_of(self.request))
