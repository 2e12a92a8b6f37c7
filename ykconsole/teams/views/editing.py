"""The pages on which an admin onboards, edits and deletes a team."""

from functools import cached_property
from typing import Any

from django.http import Http404
from django.urls import reverse

from ykconsole.accounts.roles import Role
from ykconsole.changes import lifecycle
from ykconsole.engine.policy import edits
from ykconsole.engine.policy.onboarding import onboard
from ykconsole.engine.policy.outline import Key
from ykconsole.policy.draft import new_part_ids, store
from ykconsole.policy.forms.base import PartForm
from ykconsole.policy.rows import Row, delete_row, rows_of
from ykconsole.policy.views.base import DraftFormView
from ykconsole.teams.forms import OnboardingForm, TeamForm


class TeamFormView(DraftFormView):
    read_role = write_role = Role.ADMIN
    section = ("Teams", "teams:list")

    def is_new(self) -> bool:
        return "name" not in self.kwargs

    @cached_property
    def row(self) -> Row:
        if row := next(
            (each for each in rows_of(self.draft, "team") if str(each) == self.kwargs["name"]), None
        ):
            return row
        raise Http404


class OnboardingView(TeamFormView):
    title = "Onboard a team"
    intro = "This adds the team to your change, with its queue, access list and placement rules."
    form_class, submit_label = OnboardingForm, "Add to the change"
    team_name = ""

    def change(self, form: OnboardingForm) -> str:
        team = form.team()
        edited = onboard(self.draft.outline, team, form.quota(), new_part_ids())
        saved = store(self.draft, edited, "team.create", edited.children(None, "team")[-1])
        if not self.draft.change.pk:
            lifecycle.set_title(self.actor, saved.change.pk, f"Onboard the team {team.name}")
        self.team_name, self.draft = team.name, saved
        return f"Added the team {team.name} to the draft."

    def get_success_url(self) -> str:
        if not self.team_name:
            return super().get_success_url()
        return reverse("teams:start", args=[self.team_name]) + self.draft.query


class TeamEditView(TeamFormView):
    form_class = TeamForm

    @property
    def title(self) -> str:  # type: ignore[override]
        return "Add a team" if self.is_new() else f"Team {self.row}"

    def stored(self) -> dict[str, Any]:
        return {} if self.is_new() else TeamForm.stored_of(self.row.part)

    def get_form(self, form_class: Any = None) -> Any:
        form = super().get_form(form_class)
        # Access lists, placement rules and tokens refer to the name.
        form.fields["name"].disabled = not self.is_new()
        return form

    def delete_url(self) -> str:
        return "" if self.is_new() else reverse("teams:delete", args=[str(self.row)])

    def change(self, form: TeamForm) -> str:
        team = form.team()
        key: Key = ("team", next(new_part_ids())) if self.is_new() else self.row.key
        action = "team.create" if self.is_new() else "team.update"
        store(self.draft, edits.put(self.draft.outline, key, team), action, key)
        return f"Saved the team {team.name} in the draft."


class TeamDeleteView(TeamFormView):
    template_name = "policy/confirm.html"
    intro = "Its queues, rules and tokens stay. Once this is published, new pods no longer get its group."
    submit_label, dangerous = "Delete", True

    @property
    def title(self) -> str:  # type: ignore[override]
        return f"Delete the team {self.row}?"

    def stored(self) -> dict[str, Any]:
        return self.row.fields()

    def change(self, form: PartForm) -> str:
        delete_row(self.row)
        return f"Deleted the team {self.row} from the draft."
