"""The pages for delivery status, drift and adoption."""

from functools import cached_property
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse_lazy
from django.views.generic import TemplateView

from ykconsole.accounts.roles import Role, actor_of
from ykconsole.common.views import SaveFormView
from ykconsole.delivery import drift, status
from ykconsole.delivery.adoption import adopt_cluster
from ykconsole.delivery.forms import AdoptClusterForm, ResolveDriftForm
from ykconsole.delivery.models import TARGETS
from ykconsole.engine.problems import Problem
from ykconsole.policy.models import Revision

RECENT_REVISIONS = 5
WARNINGS_SHOWN = 5


class DeliveryStatusView(TemplateView):
    title = "Delivery"
    intro = "A revision is saved in the database, written to the cluster, and then loaded by what reads it."

    def get_template_names(self) -> list[str]:
        return ["delivery/live.html" if "HX-Request" in self.request.headers else "delivery/status.html"]

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        recent = list(Revision.objects.all()[:RECENT_REVISIONS])
        states = status.states_of(recent)
        return super().get_context_data(
            status=status.current(),
            recent=[(revision, states[revision.number]) for revision in recent],
            has_cluster=settings.ENVIRONMENT.has_cluster,
        )


class DriftView(SaveFormView):
    template_name = "delivery/drift.html"
    form_class = ResolveDriftForm
    success_url = reverse_lazy("delivery:status")
    write_role = Role.ADMIN

    @property
    def title(self) -> str:  # type: ignore[override]
        return f"Drift in the {self.kwargs['target']}"

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if kwargs["target"] not in TARGETS:
            raise Http404
        return super().dispatch(request, *args, **kwargs)

    @cached_property
    def drift(self) -> drift.Drift | None:
        return next((found for found in drift.drifts() if found.target == self.kwargs["target"]), None)

    def save(self, form: ResolveDriftForm) -> Any:
        data, actor, target = form.cleaned_data, actor_of(self.request), self.kwargs["target"]
        if data["action"] == "overwrite":
            drift.overwrite(target, data["seen"], actor, data["allow_disruption"])
            return "The worker will overwrite what you saw with the newest revision."
        problems = drift.adopt(target, data["seen"], actor, data["discard_draft"])
        messages.success(self.request, "Adopted into the draft. Publish it to finish.")
        _warn_of_adoption(self.request, problems)
        return redirect("changes:review")


class AdoptClusterView(SaveFormView):
    template_name = "delivery/adopt.html"
    form_class = AdoptClusterForm
    title = "Adopt this cluster"
    intro = (
        "Start from what already runs. Only the draft changes; you review it before anything is published."
    )
    submit_label = "Adopt into the draft"
    success_url = reverse_lazy("delivery:status")
    read_role = write_role = Role.ADMIN

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(**kwargs) | {"environment": settings.ENVIRONMENT}

    def save(self, form: AdoptClusterForm) -> Any:
        discard = form.cleaned_data["discard_draft"]
        adoption = adopt_cluster(settings.ENVIRONMENT, actor_of(self.request), discard)
        messages.success(self.request, f"The draft now has {', '.join(adoption.adopted)}.")
        _warn_of_adoption(self.request, adoption.problems)
        return redirect("changes:review")


def _warn_of_adoption(request: HttpRequest, problems: list[Problem]) -> None:
    """Show what was left out or replaced. The draft's own problems are on the review page."""
    warnings = [problem for problem in problems if problem.source]
    for problem in warnings[:WARNINGS_SHOWN]:
        messages.warning(request, str(problem))
    if more := len(warnings[WARNINGS_SHOWN:]):
        messages.warning(
            request, f"There are {more:,} more such warnings. Adopting through the API lists all."
        )
