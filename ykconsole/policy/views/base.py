"""Base classes for the pages that list, edit and delete parts of the draft."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse, reverse_lazy
from django.utils.html import format_html
from django.utils.text import capfirst
from django.views.generic import View

from ykconsole.accounts.roles import Actor, actor_of
from ykconsole.common.html import badge, button, link
from ykconsole.common.tables import Column
from ykconsole.common.views import Action, SaveFormView, TableView
from ykconsole.engine.policy.findings import Finding
from ykconsole.engine.policy.outline import NOUNS, Kind
from ykconsole.engine.problems import Invalid
from ykconsole.policy.draft import BreaksDraft, Draft, locked, notices_of_take_over, requested_draft
from ykconsole.policy.forms.base import PartForm
from ykconsole.policy.models import version_of
from ykconsole.policy.rows import Row, delete_row, fields_of, row_or_404, rows_of, save_row

MAX_WARNINGS_SHOWN = 5
QUEUES_SECTION = ("Queues", "policy:queues")
IMPORT_ACTION = Action("Import", reverse_lazy("policy:import"), "upload", primary=False)


class DraftView(View):
    @cached_property
    def draft(self) -> Draft:
        """A write must take the lock before it first uses this."""
        return requested_draft(self.request)


class DraftFormView(DraftView, SaveFormView):
    """An edit page. It merges what the user changed with what others have saved since it was opened."""

    template_name = "policy/form.html"
    form_class: Any = PartForm
    section = ("", "")  # the list that this page belongs to: its label and URL name

    def stored(self) -> dict[str, Any]:
        """Return the saved data that the form edits."""
        return {}

    def version(self) -> str:
        """Return a hash of what the user must have seen, if the edit replaces more than the form's fields."""
        return ""

    def is_new(self) -> bool:
        return False

    def change(self, form: Any) -> str:
        """Make the edit, and return a success message."""
        raise NotImplementedError

    def findings(self) -> list[Finding]:
        """Return the validation findings for the saved object."""
        return []

    @property
    def actor(self) -> Actor:
        return actor_of(self.request)

    def get_success_url(self) -> str:
        return reverse(self.section[1])

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"stored": self.stored(), "version": self.version()}

    def get_form(self, form_class: Any = None) -> Any:
        form = super().get_form(form_class)
        for field in form.fields.values():
            field.disabled = not self.actor.is_editor
        return form

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            with locked():
                return super().post(request, *args, **kwargs)
        except Http404:
            # The row was deleted, so the normal page cannot be rendered. Show only the submitted form.
            form = self.form_class(data=request.POST, stored={})
            page = {"title": "No longer in the draft", "section": self.section}
            return render(request, "policy/deleted.html", {"form": form, "view": page}, status=404)

    def save(self, form: PartForm) -> str | HttpResponse:
        if form.is_outdated or (form.clashes and not self.is_new()):
            form.show_conflict()
            return self.form_invalid(form)
        try:
            notices, outcome = notices_of_take_over(self.draft), self.change(form)
        except Invalid as error:
            form.add_problems(error.problems)
            form.breaks_draft = isinstance(error, BreaksDraft)
            return self.form_invalid(form)
        self.warn(notices)
        return outcome

    def warn(self, problems: Sequence[object]) -> None:
        for problem in problems[:MAX_WARNINGS_SHOWN]:
            messages.warning(self.request, str(problem))
        if len(problems) > MAX_WARNINGS_SHOWN:
            messages.warning(
                self.request, f"The review page lists {len(problems) - MAX_WARNINGS_SHOWN} more."
            )


class RowEditView(DraftFormView):
    """Adds a row, or with `pk` in the URL edits one."""

    kind: ClassVar[Kind]

    def new_part(self) -> Any:
        raise NotImplementedError

    def save_row(self, form: Any) -> Row:
        return save_row(self.draft, self.kind, self.kwargs.get("pk"), form.document)

    def is_new(self) -> bool:
        return "pk" not in self.kwargs

    @cached_property
    def row(self) -> Any:
        """The saved row, or None while it is being added."""
        return None if self.is_new() else row_or_404(self.draft, self.kind, self.kwargs["pk"])

    @property
    def heading(self) -> str:
        return capfirst(self.row.label) if self.row else f"Add {NOUNS[self.kind]}"

    def findings(self) -> list[Finding]:
        return self.row.findings if self.row else []

    def stored(self) -> dict[str, Any]:
        return fields_of(self.kind, self.row.part if self.row else self.new_part())

    def change(self, form: Any) -> str:
        self.row = self.save_row(form)
        self.warn(self.findings())
        return f"Saved {self.row.label} in the draft."

    def delete_url(self) -> str:
        return reverse(f"policy:{self.kind}-delete", args=[self.row.pk]) if self.row else ""

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        self.title = self.heading
        return super().get_context_data(**kwargs)


class RowDeleteView(RowEditView):
    template_name = "policy/confirm.html"
    intro = "It stays in force until the draft is published."
    submit_label, dangerous = "Delete", True

    @property
    def heading(self) -> str:
        return f"Delete {self.row.label}?"

    def version(self) -> str:
        outline = self.draft.outline
        return version_of([outline.parts[key] for key in (self.row.key, *outline.below(self.row.key))])

    def change(self, form: Any) -> str:
        delete_row(self.row, form.cleaned_data.get("allow_errors", False))
        return f"Deleted {self.row.label} from the draft."


class RowListView(DraftView, TableView):
    """A list of rows. Each links to its edit page, and has a badge if it has validation findings."""

    kind: ClassVar[Kind]

    def data_columns(self) -> list[Column]:
        raise NotImplementedError

    def get_rows(self) -> list[Row]:
        return rows_of(self.draft, self.kind)

    def get_columns(self) -> list[Column]:
        def delete(row: Row) -> str:
            return button(reverse(f"policy:{self.kind}-delete", args=[row.pk]), "Delete", row, "danger")

        buttons = [Column("", cell=delete, numeric=True)] if actor_of(self.request).is_editor else []
        return self.data_columns() + buttons

    def link(self, row: Row, text: object = None) -> str:
        url = reverse(f"policy:{self.kind}", args=[row.pk])
        return format_html("{}{}", link(url, text or row), problem_badge(row.findings))


def problem_badge(findings: Sequence[Finding]) -> str:
    if not findings:
        return ""
    tone, label = ("danger", "error") if findings[0].is_error else ("warning", "warning")
    tooltip = "\n".join(map(str, findings[:MAX_WARNINGS_SHOWN]))
    return format_html(' <span title="{}">{}</span>', tooltip, badge(label, tone))


def int_parameter(request: HttpRequest, name: str) -> int:
    """Return an integer parameter from one of our own links or forms, or 0 if it is missing or malformed."""
    text = request.POST.get(name) or request.GET.get(name, "")
    return int(text) if text.isdecimal() and len(text) <= 18 else 0
