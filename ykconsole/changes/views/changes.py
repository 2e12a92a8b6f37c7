"""The list of open changes, and what can be done with one besides publishing it."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse, reverse_lazy
from django.views import View

from ykconsole.accounts.roles import Actor, Role, actor_of
from ykconsole.changes import approval, lifecycle
from ykconsole.changes.forms import ApprovalSettingForm, TitleForm
from ykconsole.changes.tables import change_columns, review_url
from ykconsole.common.errors import Conflict
from ykconsole.common.tables import Column
from ykconsole.common.views import Action, SaveFormView, TableView
from ykconsole.policy.draft import locked
from ykconsole.policy.models import Change


class ChangeListView(TableView):
    title = "Open changes"
    search_fields = ("title", "summary", "author")
    actions = [
        Action("Approval", reverse_lazy("changes:approval"), "user-check", Role.ADMIN, primary=False),
        Action("New change", reverse_lazy("changes:add")),
    ]
    empty_title = "No open changes"
    empty_text = "Your first edit of a queue, rule, override, pattern or setting opens one."
    refresh_seconds = 5

    @property
    def intro(self) -> str:  # type: ignore[override]
        rule = " A second person must approve each." if approval.is_required() else ""
        return f"Everybody's edits stay apart until they are published.{rule}"

    def get_rows(self) -> Any:
        return Change.objects.defer("tree_edits")

    def get_columns(self) -> list[Column]:
        required = approval.is_required()
        return change_columns(
            actor_of(self.request).name, lambda row: approval.awaits_approval(row, required)
        )


class ChangeAddView(SaveFormView):
    title, submit_label = "New change", "Open change"
    intro = "Your next edits go into it. The change that you work on now stays open."
    form_class, success_url = TitleForm, reverse_lazy("changes:list")

    def save(self, form: TitleForm) -> str:
        with locked():
            actor = actor_of(self.request)
            change = lifecycle.open_change(actor, form.cleaned_data["title"]).change
            lifecycle.take_over(actor, change.pk)
        return f"You now work on {change}."


class ChangeTitleView(SaveFormView):
    title, form_class = "Title of the change", TitleForm

    @property
    def success_url(self) -> str:  # type: ignore[override]
        return review_url(self.kwargs["pk"])

    def get_initial(self) -> dict[str, Any]:
        return {"title": get_object_or_404(Change, pk=self.kwargs["pk"]).title}

    def save(self, form: TitleForm) -> str:
        lifecycle.set_title(actor_of(self.request), self.kwargs["pk"], form.cleaned_data["title"])
        return "Saved the title."


class ApprovalSettingView(SaveFormView):
    title = "Approval"
    intro = "This takes effect at once. It is not part of the policy, so no import or rollback changes it."
    form_class, success_url = ApprovalSettingForm, reverse_lazy("changes:list")
    read_role = write_role = Role.ADMIN

    def get_initial(self) -> dict[str, Any]:
        return {"required": approval.is_required()}

    def save(self, form: ApprovalSettingForm) -> str:
        approval.set_required(actor_of(self.request), required := form.cleaned_data["required"])
        return f"Approval is {'now' if required else 'not'} required."


class ChangeActionView(View):
    """A button of the review page. It leads back to that page, which then shows the change as it is now."""

    def act(self, actor: Actor, pk: int) -> str:
        """Return a success message."""
        raise NotImplementedError

    def post(self, request: HttpRequest, pk: int) -> HttpResponse:
        try:
            messages.success(request, self.act(actor_of(request), pk))
        except Conflict as error:
            messages.error(request, str(error))
        return redirect(
            review_url(pk) if Change.objects.filter(pk=pk).exists() else reverse("changes:review")
        )


class TakeOverView(ChangeActionView):
    def act(self, actor: Actor, pk: int) -> str:
        return f"You now work on {lifecycle.take_over(actor, pk).change}."


class ApproveView(ChangeActionView):
    def act(self, actor: Actor, pk: int) -> str:
        return f"Approved {approval.approve(actor, pk, self.request.POST.get('reviewed', '')).change}."


class ResolveView(ChangeActionView):
    def act(self, actor: Actor, pk: int) -> str:
        keep: dict[str, Any] = {
            name.removeprefix("keep:"): side
            for name, side in self.request.POST.items()
            if side in ("mine", "theirs")
        }
        lifecycle.resolve_clashes(actor, pk, keep)
        return "Resolved the clashes."
