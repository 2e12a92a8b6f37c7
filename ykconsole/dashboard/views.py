"""The dashboard page."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.generic import TemplateView

from ykconsole.accounts.roles import actor_of
from ykconsole.dashboard import health
from ykconsole.dashboard.guide import first_steps
from ykconsole.delivery import status
from ykconsole.policy.models import Revision
from ykconsole.timetable.models import Adjustment
from ykconsole.workloads import mirror, reports
from ykconsole.workloads.freshness import freshness
from ykconsole.workloads.models import Source

ROWS_SHOWN = 5


class DashboardView(TemplateView):
    template_name = "dashboard/dashboard.html"
    title = "Dashboard"

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        actor = actor_of(request)
        if actor.is_scoped:
            teams = list(actor.team_roles)
            return redirect("teams:team", teams[0]) if len(teams) == 1 else redirect("teams:list")
        return super().get(request, *args, **kwargs)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        delivery, mirror_freshness, counts = status.current(), freshness(), reports.summary()
        stuck, recent = health.stuck_applications(), list(Revision.objects.all()[:ROWS_SHOWN])
        return super().get_context_data(
            delivery=delivery,
            admission=health.webhook_summary(delivery),
            concerns=health.concerns(delivery, mirror_freshness, counts, stuck.count()),
            counts=counts,
            mirror=mirror_freshness,
            scheduler=mirror.sources().get(Source.SCHEDULER),
            has_scheduler_url=bool(settings.ENVIRONMENT.scheduler_url),
            stuck=stuck[:ROWS_SHOWN],
            revisions=recent,
            adjustments=Adjustment.objects.filter(ended_at=None),
            stages=first_steps(actor_of(self.request)),
        )
