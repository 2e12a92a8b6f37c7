"""The pages on which a lead reviews, publishes and discards their change."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse_lazy
from django.views.generic import TemplateView

from ykconsole.accounts.roles import actor_of
from ykconsole.changes import approval, publishing
from ykconsole.changes.descriptions import changes_between
from ykconsole.changes.forms import PublishForm
from ykconsole.changes.impact_lists import IMPACT_LISTS
from ykconsole.changes.scoped_impact import draft_preview
from ykconsole.common.views import SaveFormView
from ykconsole.policy.draft import discard_draft, locked, requested_draft

LINES_SHOWN = 10


class TeamReviewView(SaveFormView):
    template_name = "teams/review.html"
    form_class = PublishForm
    title = "Your team's change"
    intro = "Within the team's bounds you publish it yourself. Beyond them, it is a proposal for an editor."

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        return super().dispatch(request) if actor_of(request).is_lead else redirect("changes:review")

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        draft = requested_draft(self.request)
        publishable = draft.unpublished and not (draft.clashes or any(f.is_error for f in draft.findings))
        causes = approval.beyond_bounds(draft) if publishable else []
        return super().get_context_data(
            draft=draft,
            changes=changes_between(*draft.shown_policies) if draft.unpublished else None,
            publishable=publishable,
            causes=causes,
            needs_approval=(causes or approval.is_required()) and not draft.change.approver,
            conflicts=publishing.conflicts_for_lead(draft) if publishable else [],
            kills=publishable and publishing.kills_pods(draft),
            **kwargs,
        )

    def save(self, form: PublishForm) -> HttpResponse:
        data, draft = form.cleaned_data, requested_draft(self.request)
        terms = data["message"], data["reviewed"], data["allow_disruption"], ""
        outcome = publishing.publish(draft.actor, *terms, draft.change.pk)
        messages.success(self.request, f"Published {outcome.revision}.")
        return redirect("dashboard:dashboard")


class TeamImpactView(TemplateView):
    template_name = "teams/impact.html"
    costly_methods = {"GET"}

    def get_context_data(self, **_: Any) -> dict[str, Any]:
        result = draft_preview(requested_draft(self.request))
        impact, effects = result.impact, []
        for name, listing in IMPACT_LISTS.items():
            rows, others = listing.rows(impact), impact.others.get(name, 0)
            if listing.label and (rows or others):
                pods = [f"{row.namespace}/{row.name}" for row in rows[:LINES_SHOWN] if hasattr(row, "uid")]
                pods += ["…"] * (0 < len(pods) < len(rows))
                effects.append((listing.title, len(rows), others, listing.lines(rows, LINES_SHOWN), pods))
        verdict = impact.verdict if result.mirror.connected else "unknown"
        return {
            "verdict": verdict,
            "effects": effects,
            "unchecked": impact.unchecked,
            "warnings": result.shortfalls,
        }


class TeamDiscardView(SaveFormView):
    title = "Discard your change?"
    intro = "All its edits are lost. This cannot be undone."
    submit_label, dangerous = "Discard", True
    success_url = reverse_lazy("teams:review")

    def save(self, form: Any) -> str:
        with locked():
            discard_draft(requested_draft(self.request))
        return "Discarded the change."
