"""The application list and detail pages."""

import itertools
from typing import Any

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.urls import reverse_lazy
from django.views.generic import TemplateView

from ykconsole.accounts.roles import actor_of
from ykconsole.common import html
from ykconsole.common.views import Action, TableView
from ykconsole.engine.applications.lifecycle import STATE_DESCRIPTIONS, ApplicationState
from ykconsole.engine.applications.outcomes import OUTCOME_DESCRIPTIONS, Outcome
from ykconsole.workloads import filtersets, reports, runs, tables
from ykconsole.workloads.models import Application
from ykconsole.workloads.scope import visible

MAX_OTHER_RUNS_SHOWN, MAX_JOBS_SHOWN = 10, 50


class ApplicationListView(TableView):
    template_name = "workloads/applications.html"
    title = "Applications"
    intro = "Search by application, pod or namespace. The history outlives the scheduler."
    actions = [
        Action("Why is it pending?", reverse_lazy("workloads:pending"), "hourglass", role="viewer"),
        Action("Preemptions", reverse_lazy("workloads:preemptions"), "scissors", "viewer", primary=False),
    ]
    search_fields = ["app_id"]
    filterset_class = filtersets.ApplicationFilterSet
    refresh_seconds = 2
    page_size = 25
    max_counted = 10_000
    empty_title = "No applications yet"
    empty_text = "They appear when a pod asks for YuniKorn and the worker has a scheduler URL."
    columns = tables.APPLICATION_COLUMNS
    csv_columns = tables.APPLICATION_CSV_COLUMNS

    def summary(self) -> reports.WorkloadCounts:
        return reports.summary(actor_of(self.request))

    def get_rows(self) -> QuerySet[Application]:
        rows = Application.objects.defer("timeline", "suspicions").order_by("-submitted_at", "-pk")
        return visible(actor_of(self.request), rows)

    def search(self, rows: Any, words: str) -> Any:
        return filtersets.search_applications(rows, words, actor_of(self.request))


class ApplicationDetailView(TableView):
    template_name = "workloads/application.html"
    title = "Pods"
    empty_title = "No pods are known"
    empty_text = "They were gone before the worker saw them, or the worker has no cluster."
    columns = tables.APPLICATION_POD_COLUMNS
    csv_columns = tables.POD_CSV_COLUMNS
    max_counted = 10_000

    def get_rows(self) -> Any:
        actor = actor_of(self.request)
        self.application = get_object_or_404(visible(actor, Application.objects.all()), pk=self.kwargs["pk"])
        return reports.pods_of(self.application, actor)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        app, actor = self.application, actor_of(self.request)
        steps, jobs = runs.timeline_of(app, actor), runs.recent_jobs(app, actor)
        ends = {id(step): after.at for step, after in itertools.pairwise(app.timeline)}
        others = Application.objects.filter(app_id=app.app_id).exclude(pk=app.pk).order_by("-submitted_at")
        return super().get_context_data(
            app=app,
            state_description=STATE_DESCRIPTIONS[ApplicationState(app.state)],
            outcome_description=app.outcome and OUTCOME_DESCRIPTIONS[Outcome(app.outcome)],
            timeline=[
                (step, ends[id(step)] - step.at if id(step) in ends else None) for step in reversed(steps)
            ],
            job_count=len(jobs),
            job_columns=tables.JOB_COLUMNS,
            jobs=[[(c.render(job), c.numeric) for c in tables.JOB_COLUMNS] for job in jobs[:MAX_JOBS_SHOWN]],
            preempted=runs.preemptions_of(app).filter(app_id=app.app_id).count(),
            used=html.amounts(app.used),
            pending=html.amounts(app.pending),
            other_runs=visible(actor, others)[:MAX_OTHER_RUNS_SHOWN],
            **kwargs,
        )


class FreshnessView(TemplateView):
    template_name = "workloads/freshness_fragment.html"
