"""The pages for reviewing and publishing a change."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views import View
from django.views.generic import TemplateView

from ykconsole.changes import approval, publishing
from ykconsole.changes.critical_pods import check_critical_pods
from ykconsole.changes.descriptions import changes_between, clash_lines
from ykconsole.changes.forms import OverrideNameForm, PublishForm
from ykconsole.changes.impact import disruption_by
from ykconsole.common import html
from ykconsole.common.views import SaveFormView
from ykconsole.delivery.live_queues import unresolved_drift
from ykconsole.engine.policy import diff
from ykconsole.policy import edits
from ykconsole.policy.draft import Draft, locked, requested_draft, taken_from
from ykconsole.policy.models import Change
from ykconsole.policy.rows import rows_of, save_row
from ykconsole.policy.views.links import findings_context
from ykconsole.timetable.switching import conflicts_with_adjustments


def redirect_to_outcome(request: HttpRequest, outcome: publishing.PublishOutcome) -> HttpResponse:
    """Show a message with the outcome of publishing, and redirect to the revision."""
    if outcome.created:
        messages.success(request, f"Published {outcome.revision}.")
    else:
        messages.info(request, f"Nothing was published: {outcome.revision} is already this policy.")
    return redirect("changes:revision", outcome.revision.number)


class DraftBannerView(TemplateView):
    template_name = "changes/draft_banner.html"

    def get_context_data(self, **_: Any) -> dict[str, Any]:
        draft = requested_draft(self.request)
        others = 0 if draft.actor.is_scoped else Change.objects.exclude(pk=draft.change.pk).count()
        taken = taken_from(draft.actor)[:1] if others and not draft.change.pk else []
        review = "teams:review" if draft.actor.is_lead else "changes:review"
        return {"draft": draft, "others": others, "taken": taken, "review": review}


class DraftReviewView(SaveFormView):
    """The review page.

    After a conflict it shows the current draft, so that a second attempt publishes what the user has seen.
    """

    template_name = "changes/review.html"
    form_class = PublishForm
    title = "Review and publish"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        draft = requested_draft(self.request)
        change, has_errors = draft.change, any(each.is_error for each in draft.findings)
        publishable = not (has_errors or draft.clashes)
        return super().get_context_data(
            draft=draft,
            base=draft.published if draft.published.number else None,
            reviewed=draft.digest,
            changes=changes_between(draft.base_policy, draft.policy) if draft.unpublished else None,
            clashes=clash_lines(draft.clashes),
            findings=findings_context(draft.findings, linked=draft.is_own and change.is_current),
            has_errors=has_errors,
            conflicts=conflicts_with_adjustments(draft.policy) if publishable else [],
            critical=check_critical_pods(draft.base_policy, draft.policy) if publishable else None,
            disruption=disruption_by(draft.policy, change.adopted) if publishable else "",
            drifted=unresolved_drift(change.adopted).values(),
            needs_approval=approval.is_required() and not change.approver,
            may_approve=publishable and not approval.why_not_approver(draft.actor, change),
            is_proposal=approval.is_proposal(change),
            may_blacklist=draft.actor.is_editor and draft.is_own,
            **kwargs,
        )

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().dispatch(request, *args, **kwargs)
        except Http404:
            messages.info(request, "That change is not open. It may have been published or discarded.")
            return redirect("changes:list")

    def save(self, form: PublishForm) -> HttpResponse:
        data, draft = form.cleaned_data, requested_draft(self.request)
        terms = data["message"], data["reviewed"], data["allow_disruption"], data["override_reason"]
        return redirect_to_outcome(self.request, publishing.publish(draft.actor, *terms, draft.change.pk))


class DraftDiffView(View):
    """The draft's full diff. It loads only when opened, because a large policy is slow to format."""

    def get(self, request: HttpRequest) -> HttpResponse:
        draft = requested_draft(request)
        return HttpResponse(html.diff(diff.unified(draft.base_policy, draft.policy)))


def _back_to_review(draft: Draft) -> HttpResponse:
    return redirect(reverse("changes:review") + draft.query)


class SkipGuaranteedView(View):
    """Turns on `skipGuaranteed` for one override in the draft."""

    def post(self, request: HttpRequest) -> HttpResponse:
        form = OverrideNameForm(request.POST)
        if not form.is_valid():
            raise BadRequest("Name an override.")
        with locked():
            overrides = {str(row): row for row in rows_of(requested_draft(request), "override")}
            if not (row := overrides.get(form.cleaned_data["override"])):
                raise Http404
            saved = save_row(row.draft, "override", row.pk, row.fields() | {"skipGuaranteed": True})
        messages.success(request, f"In the draft, override {row} now leaves Guaranteed pods alone.")
        return _back_to_review(saved.draft)


class BlacklistCriticalView(View):
    """Adds the chosen namespaces to the draft's blacklist, if their critical pods would still be routed."""

    def post(self, request: HttpRequest) -> HttpResponse:
        chosen = request.POST.getlist("namespace")
        with locked():
            draft = requested_draft(request)
            found = check_critical_pods(draft.base_policy, draft.valid_policy()).namespaces
            entries = [each.blacklist_entry for each in found if each.name in chosen and not each.annotated]
            if entries:
                draft = edits.add_patterns(draft, entries)
        if entries:
            messages.success(
                request, f"Added {html.format_count(len(entries), 'namespace')} to the draft's blacklist."
            )
        else:
            messages.info(
                request, "Nothing was added: no chosen namespace has critical pods that would be routed."
            )
        return _back_to_review(draft)
