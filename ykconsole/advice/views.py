"""The pages for real use, advice and harm."""

from functools import cached_property
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html
from django.views import View

from ykconsole.accounts.roles import actor_of
from ykconsole.advice import tables
from ykconsole.advice.advisor import SUBJECTS, list_advice, try_advice
from ykconsole.advice.evidence import (
    GROUPINGS,
    RealUse,
    Scope,
    namespaces_with,
    prometheus_status,
    real_use,
)
from ykconsole.advice.harm import HarmList
from ykconsole.common.errors import RequestRefused
from ykconsole.common.tables import Column
from ykconsole.common.views import TableView
from ykconsole.engine.advice.advising import Advice
from ykconsole.engine.problems import Invalid


class EvidenceView(TableView):
    template_name = "advice/list.html"
    costly_methods = {"GET"}
    groupings: tuple[str, ...] = ()
    legend = ""
    empty_title = "No whole day yet"
    empty_text = (
        "Past days are read from Prometheus in the first minutes, and each new one after midnight UTC."
    )
    tabs = [("advice:advice", "Advice"), ("advice:use", "Real use"), ("advice:harm", "Harm")]

    status = staticmethod(prometheus_status)

    @cached_property
    def by(self) -> str:
        if (by := self.request.GET.get("by") or self.groupings[0]) not in self.groupings:
            raise Http404(f"This page is by {' or '.join(self.groupings)}.")
        return by

    def namespaces(self) -> Scope:
        text = self.request.GET.get("q", "").strip() if self.by == "namespace" else ""
        return namespaces_with(text)


class RealUseView(EvidenceView):
    title = "Real use"
    intro = "What pods used, what they requested, and what they asked for before any override."
    legend = "Means over the whole days of the last two weeks. Memory is the working set."
    groupings = GROUPINGS
    search_fields = ["name"]

    def get_rows(self) -> list[RealUse]:
        return real_use(self.namespaces(), self.by)

    def get_columns(self) -> list[Column]:
        return tables.use_columns(self.by)


class AdviceView(EvidenceView):
    title = "Advice"
    intro = "The percentage of their limits that pods should request, from what they really use."
    legend = (
        "Risk is the estimated chance that a node full of these pods is overloaded in their busiest hour. "
        "Try adds an override in audit mode to your change, which resizes no pod."
    )
    groupings = SUBJECTS
    search_fields = ["name"]
    csv_columns = tables.ADVICE_CSV_COLUMNS

    def get_rows(self) -> list[Advice]:
        return list_advice(self.namespaces(), self.by)

    def get_columns(self) -> list[Column]:
        return tables.advice_columns(self.by, self._button)

    def _button(self, row: Advice) -> str:
        if not actor_of(self.request).is_editor or not (row.cpu or row.memory):
            return ""
        return format_html(
            '<form method="post" action="{0}"><input type="hidden" name="csrfmiddlewaretoken" value="{1}">'
            '<input type="hidden" name="by" value="{2}"><input type="hidden" name="name" value="{3}">'
            '<button class="btn btn-sm btn-outline-primary" aria-label="Try the advice for {3}">Try</button>'
            "</form>",
            *(reverse("advice:try"), get_token(self.request), self.by, row.name),
        )


class TryAdviceView(View):
    costly_methods = {"POST"}

    def post(self, request: HttpRequest) -> HttpResponse:
        by, name = request.POST.get("by", ""), request.POST.get("name", "")
        if by not in SUBJECTS:
            raise Http404(f"Advice is by {' or '.join(SUBJECTS)}.")
        try:
            _, trial = try_advice(actor_of(request), by, name)
        except (RequestRefused, Invalid) as error:
            messages.error(request, str(error))
            return redirect(f"{reverse('advice:advice')}?by={by}")
        messages.success(request, f"Your change has the override {trial.name}, in audit mode.")
        return redirect("changes:review")


class HarmView(EvidenceView):
    title = "Harm"
    intro = "What each override frees, and how its pods fared before → after it got its present settings."
    legend = (
        "OOM kills and evictions are for 1,000 pod-days. Before is the pods that ran in the week before the "
        "revision, and after is those that it resized and that ran in the last week."
    )
    empty_title = "No override is enforced"
    empty_text = "Publish one, and its pods are compared with those before it."
    columns = tables.HARM_COLUMNS
    csv_columns = tables.HARM_CSV_COLUMNS
    page_size = 20

    def get_rows(self) -> Any:
        return HarmList()
