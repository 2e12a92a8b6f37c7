"""The pages that list, compare and roll back revisions."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views import View
from django.views.generic import TemplateView

from ykconsole.accounts.roles import actor_of
from ykconsole.changes import approval, lifecycle, publishing
from ykconsole.changes.critical_pods import check_critical_pods
from ykconsole.changes.descriptions import changes_between
from ykconsole.changes.forms import RollbackForm
from ykconsole.changes.impact import disruption_by
from ykconsole.changes.tables import review_url, revision_columns
from ykconsole.changes.views.review import redirect_to_outcome
from ykconsole.common import html
from ykconsole.common.tables import Column
from ykconsole.common.views import SaveFormView, TableView
from ykconsole.delivery import status
from ykconsole.delivery.live_queues import unresolved_drift
from ykconsole.engine.policy import diff
from ykconsole.engine.policy.document import Policy
from ykconsole.engine.policy.files import to_yaml
from ykconsole.policy.models import Revision
from ykconsole.policy.published import newest_revision, revision_or_404
from ykconsole.timetable.switching import conflicts_with_adjustments


class RevisionListView(TableView):
    title = "Revisions"
    intro = "Every policy that was published. Open one to compare it with any other, or to roll back to it."
    search_fields = ("message", "author", "approver")
    empty_title = "Nothing has been published"
    empty_text = "Edit the draft, then choose Review and publish. Until then no pod is changed."
    refresh_seconds = 5

    def get_rows(self) -> Any:
        return Revision.objects.all()

    def prepare(self, rows: list[Any]) -> None:
        states = status.states_of(rows)
        for row in rows:
            row.delivery_state = states[row.number]

    def get_columns(self) -> list[Column]:
        return revision_columns(can_roll_back=actor_of(self.request).is_editor)


def _revisions_to_compare(request: HttpRequest, number: int) -> tuple[Revision, int, Policy]:
    """Return a revision, and the number and policy of the revision to compare it with.

    `?against` selects the other revision. The default is the previous one, and 0 is the empty policy.
    """
    revision = get_object_or_404(Revision, number=number)
    text = request.GET.get("against") or str(number - 1)
    if not (text.isascii() and text.isdecimal() and len(text) < 10):
        raise Http404(f"There is no revision {text[:20]}.")
    against = int(text)
    return revision, against, revision_or_404(against).policy


def _delivery_context(revision: Revision) -> dict[str, Any]:
    state = status.states_of([revision])[revision.number]
    return {"revision": revision, "state": state, "delivery": None if state.superseded else status.current()}


class RevisionDetailView(TemplateView):
    template_name = "changes/revision.html"

    def get_context_data(self, number: int, **_: Any) -> dict[str, Any]:  # type: ignore[override]
        revision, against, other = _revisions_to_compare(self.request, number)
        changes = changes_between(other, revision.policy)
        return _delivery_context(revision) | {
            "against": against,
            "changes": changes,
            "newest": newest_revision(),
        }


class RevisionDeliveryView(TemplateView):
    template_name = "changes/revision_delivery.html"

    def get_context_data(self, number: int, **_: Any) -> dict[str, Any]:  # type: ignore[override]
        return _delivery_context(get_object_or_404(Revision, number=number))


class RevisionDiffView(View):
    def get(self, request: HttpRequest, number: int) -> HttpResponse:
        revision, against, other = _revisions_to_compare(request, number)
        return HttpResponse(
            html.diff(diff.unified(other, revision.policy, f"revision {against}", str(revision)))
        )


class RevisionDownloadView(View):
    def get(self, request: HttpRequest, number: int) -> HttpResponse:
        text = to_yaml(get_object_or_404(Revision, number=number).policy)
        headers = {"Content-Disposition": f'attachment; filename="policy-{number}.yaml"'}
        return HttpResponse(text, content_type="application/yaml; charset=utf-8", headers=headers)


class RollbackView(SaveFormView):
    template_name = "changes/rollback.html"
    form_class = RollbackForm

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        revision = get_object_or_404(Revision, number=self.kwargs["number"])
        base = newest_revision() or revision
        return super().get_context_data(
            revision=revision,
            base=base,
            drifted=unresolved_drift({}).values(),
            needs_approval=approval.is_required(),
            critical=check_critical_pods(base.policy, revision.policy),
            disruption=disruption_by(revision.policy),
            conflicts=conflicts_with_adjustments(revision.policy),
            reviewed=base.number,
            changes=changes_between(base.policy, revision.policy) if base.digest != revision.digest else None,
            **kwargs,
        )

    def save(self, form: RollbackForm) -> HttpResponse:
        revision, data = get_object_or_404(Revision, number=self.kwargs["number"]), form.cleaned_data
        actor = actor_of(self.request)
        if "propose" in self.request.POST:
            return redirect(review_url(lifecycle.open_change(actor, "", revision.number).change.pk))
        terms = data["message"], data["reviewed"], data["allow_disruption"], data["override_reason"]
        return redirect_to_outcome(self.request, publishing.rollback(revision.number, actor, False, *terms))
