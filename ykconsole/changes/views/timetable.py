"""The pages for the week's schedules, for adjustments, and for what was in force when."""

import itertools
from datetime import timedelta
from functools import cached_property
from typing import Any, ClassVar

from django import forms
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse_lazy
from django.utils import timezone
from django.views.generic import TemplateView

from ykconsole.accounts.roles import actor_of
from ykconsole.changes import adjustments
from ykconsole.changes.impact_lists import IMPACT_LISTS
from ykconsole.common.errors import Disruptive
from ykconsole.common.views import Action, SaveFormView
from ykconsole.engine.policy.effective import describe_settings, name_of
from ykconsole.engine.policy.windows import describe_window, zone_names
from ykconsole.engine.problems import Invalid
from ykconsole.policy.draft import requested_draft
from ykconsole.policy.forms.base import FormSection, PartForm
from ykconsole.policy.forms.fields import StringField
from ykconsole.policy.forms.schedules import resource_sections
from ykconsole.policy.rows import rows_of
from ykconsole.policy.serialization import read_part
from ykconsole.timetable.in_force import history_until, in_force, require_past
from ykconsole.timetable.models import Adjustment
from ykconsole.timetable.week import Week

HISTORY_ROWS, LINES_SHOWN = 50, 3


def _add_action(label: str, kind: str, icon: str) -> Action:
    return Action(label, reverse_lazy("changes:adjustment-add", args=[kind]), icon, primary=False)


class TimetableView(TemplateView):
    template_name = "changes/timetable.html"
    title = "Timetable"
    intro = "Schedules recur and are part of the policy. Adjustments happen once and end by themselves."
    actions = [
        _add_action("Lend", "loan", "hand-coins"),
        _add_action("Pause", "pause", "pause"),
        _add_action("Exempt", "exemption", "shield-off"),
        Action("Add schedule", reverse_lazy("policy:schedule-add")),
    ]

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        draft, current = requested_draft(self.request), in_force()
        rows, published = rows_of(draft, "schedule"), current.revision.policy.schedules
        zones = [row.part.time_zone for row in rows if row.part.time_zone in zone_names()]
        zones = list(dict.fromkeys([*zones, "UTC"]))
        zone = asked if (asked := self.request.GET.get("zone", "")) in zones else zones[0]
        week, active = Week(timezone.now(), zone), list(Adjustment.objects.filter(ended_at=None))
        schedules = [
            {
                "row": row,
                "when": describe_window(row.part),
                "sets": describe_settings(row.part),
                "is_published": row.part in published,
                "is_open": row.part in current.effects,
                "has_errors": has_errors,
                "bars": [] if has_errors else week.bars(row.part),
            }
            for row in rows
            for has_errors in [any(finding.is_error for finding in row.findings)]
        ]
        return super().get_context_data(
            held_up=adjustments.drift_warnings(),
            week=week,
            zones=zones,
            schedules=schedules,
            adjustments=active,
            adjustment_bars=[(row, week.bars(row.value)) for row in active],
        )


class MomentForm(forms.Form):
    at = forms.DateTimeField(
        required=False,
        label="At (UTC)",
        widget=forms.DateTimeInput({"type": "datetime-local", "step": 1}),
        validators=[require_past],
    )


class HistoryView(TemplateView):
    template_name = "changes/timetable_history.html"
    title = "What was in force"
    intro = "Each revision and each switch, newest first. The first row is what was in force at that moment."

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        form = MomentForm(self.request.GET)
        moment = (form.is_valid() and form.cleaned_data["at"]) or timezone.now()
        states = list(itertools.islice(history_until(moment), HISTORY_ROWS + 1))
        rows = [
            {"state": state, "effects": [(name_of(e), describe_settings(e)) for e in state.effects]}
            for state in states[:HISTORY_ROWS]
        ]
        return super().get_context_data(form=form, rows=rows, earlier=states[HISTORY_ROWS:])


class AdjustmentForm(PartForm):
    allow_disruption = forms.BooleanField(required=False, label="Go ahead even if that kills running pods")

    def __init__(self, kind: str, **options: Any) -> None:
        self.kind = kind
        super().__init__(stored={}, **options)

    def sections(self) -> list[FormSection]:
        subject = (
            {"namespace": StringField("namespace", "Namespace", width=6, required=True)}
            if self.kind == "exemption"
            else {"queue": StringField("queue", "Queue", width=6, required=True, placeholder="root.batch")}
        )
        until = forms.DateTimeField(
            label="Until (UTC)", widget=forms.DateTimeInput({"type": "datetime-local"})
        )
        until.width = 6  # type: ignore[attr-defined]
        until.initial = f"{timezone.now() + timedelta(days=1):%Y-%m-%dT%H:00}"
        reason = StringField("reason", "Reason", "Shown to everybody whom it affects.", required=True)
        basics = FormSection("", {**subject, "until": until, "reason": reason})
        return [basics, *(resource_sections(self) if self.kind == "loan" else ())]


class AdjustmentAddView(SaveFormView):
    template_name = "changes/adjustment_form.html"
    form_class, success_url = AdjustmentForm, reverse_lazy("changes:timetable")
    costly_methods = {"POST"}
    # By kind: the title, the button and the introduction.
    WORDS: ClassVar = {
        "loan": ("Lend resources", "Lend", "The queue has these amounts until the loan ends."),
        "pause": ("Pause a queue", "Pause", "No pod starts in it or below it. Running pods go on."),
        "exemption": ("Exempt a namespace", "Exempt", "No override changes its new pods."),
    }

    def get_form_kwargs(self) -> dict[str, Any]:
        if (kind := self.kwargs["kind"]) not in self.WORDS:
            raise Http404
        self.title, self.submit_label, self.intro = self.WORDS[kind]
        return super().get_form_kwargs() | {"kind": kind}

    def save(self, form: AdjustmentForm) -> str | HttpResponse:
        actor, data = actor_of(self.request), form.cleaned_data
        fields = {
            "until": data["until"].isoformat(),
            "allowDisruption": data["allow_disruption"],
        }
        try:
            request = read_part(form.document | fields | {"kind": form.kind}, adjustments.AdjustmentRequest)
            if "preview" not in self.request.POST:
                return f"Made {adjustments.make(request, actor).value}."
            impact = adjustments.impact_of(request, actor)
        except Invalid as error:
            form.add_problems(error.problems)
            return self.form_invalid(form)
        except Disruptive as error:
            form.add_error(None, str(error))
            return self.render_to_response(self.get_context_data(form=form, needs_consent=True))
        findings = [
            (listing.title, len(rows), listing.lines(rows, LINES_SHOWN))
            for listing in IMPACT_LISTS.values()
            if listing.label and (rows := listing.rows(impact))
        ]
        context = {"impact": impact, "findings": findings, "needs_consent": impact.needs_consent}
        return self.render_to_response(self.get_context_data(form=form, **context))


class EndAdjustmentForm(forms.Form):
    allow_disruption = forms.BooleanField(required=False, label="End it even if that kills running pods")


class AdjustmentEndView(SaveFormView):
    form_class, success_url = EndAdjustmentForm, reverse_lazy("changes:timetable")
    submit_label, dangerous = "End now", True

    @cached_property
    def row(self) -> Adjustment:
        return get_object_or_404(Adjustment, pk=self.kwargs["number"])

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        self.title, self.intro = f"End {self.row.value}?", f"Made {self.row.value.terms}"
        return super().get_context_data(**kwargs)

    def save(self, form: EndAdjustmentForm) -> str:
        adjustments.end(self.row.pk, actor_of(self.request), form.cleaned_data["allow_disruption"])
        return f"Ended {self.row.value}."
