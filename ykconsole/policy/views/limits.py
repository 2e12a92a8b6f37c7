"""Pages for the user and group limits of a queue or a partition, one limit at a time."""

from functools import cached_property
from typing import Any

from django.http import Http404
from django.shortcuts import redirect
from django.urls import reverse
from msgspec.structs import replace

from ykconsole.engine.policy import edits
from ykconsole.engine.policy.merge import has_wildcard, limit_name
from ykconsole.engine.policy.outline import VALUE_TYPES, Kind
from ykconsole.engine.problems import Invalid
from ykconsole.policy.draft import store
from ykconsole.policy.forms.scheduler import LimitForm, TreeForm
from ykconsole.policy.models import version_of
from ykconsole.policy.rows import Row, row_or_404
from ykconsole.policy.serialization import read_part
from ykconsole.policy.views.base import QUEUES_SECTION, DraftFormView, RowEditView


def limit_holders(row: Row) -> list[Row]:
    """Return the rows in which this row's limits are written.

    A partition's limits are its root's. A document may have them in either place, or the same in both.
    """
    if row.parent:
        return [row]
    holders = [each for each in (row.root, row.partition) if each.part.limits]
    differ = (
        len({version_of(each.part.limits) for each in holders}) > 1
    )  # an error, to correct on either page
    return holders if holders and not differ else [row]


def limits_of(row: Row) -> list[dict[str, Any]]:
    return list(limit_holders(row)[0].fields()["limits"])


def limit_id(limit: dict[str, Any]) -> str:
    """A limit is known by whom it applies to. Its position changes when others come and go."""
    return version_of(limit_name(limit))[:12]


class LimitedEditView(RowEditView):
    """The form of a row that has limits. Its buttons for those save the form first."""

    def limits(self) -> list[dict[str, str]]:
        def bounds(limit: dict[str, Any]) -> str:
            amounts = [f"{name} {amount}" for name, amount in (limit.get("maxresources") or {}).items()]
            running = limit.get("maxapplications")
            return ", ".join(amounts + [f"{running} running"] * bool(running))

        return [
            {
                "id": limit_id(each),
                "who": limit_name(each),
                "bounds": bounds(each),
                "note": each.get("limit", ""),
            }
            for each in limits_of(self.row)
        ]

    def limits_url(self) -> str:
        """Return the page of the limit button that submitted the form, if one did."""
        ids = [limit["id"] for limit in self.limits()] if self.row else []
        wanted = self.request.POST.get("limit_page")
        if wanted in ("add", *ids, *(f"{each}/delete" for each in ids)) and self.row:
            return f"{reverse(f'policy:{self.kind}', args=[self.row.pk])}limits/{wanted}/"
        return ""

    def form_valid(self, form: Any) -> Any:
        untouched = not form.document_fields.keys() & form.changed_data
        if untouched and (url := self.limits_url()):
            return redirect(url)
        response = super().form_valid(form)
        return redirect(self.limits_url()) if not form.errors and self.limits_url() else response


class LimitEditView(DraftFormView):
    """Adds a limit, or with `limit` in the URL edits one."""

    form_class: Any = LimitForm
    section = QUEUES_SECTION
    kind: Kind = "queue"
    verb = "Edit"

    @cached_property
    def row(self) -> Row:
        return row_or_404(self.draft, self.kind, self.kwargs["pk"])

    @property
    def title(self) -> str:  # type: ignore[override]
        return f"{'Add' if self.is_new() else self.verb} a limit of {self.row.label}"

    def is_new(self) -> bool:
        return "limit" not in self.kwargs

    def get_success_url(self) -> str:
        return reverse(f"policy:{self.kind}", args=[self.row.pk])

    def stored(self) -> dict[str, Any]:
        limits = limits_of(self.row)
        return {} if self.is_new() else limits[self.index_in(limits)]

    def index_in(self, limits: list[dict[str, Any]]) -> int:
        try:
            return list(map(limit_id, limits)).index(self.kwargs["limit"])
        except ValueError:
            raise Http404 from None

    def change(self, form: Any) -> str:
        limits, outline = limits_of(self.row), self.draft.outline
        index, holders = self.update_limits(limits, form.document), limit_holders(self.row)
        try:
            for row in holders:
                value = read_part({"limits": limits}, VALUE_TYPES[row.key[0]])
                value = replace(row.part, limits=value.limits)  # type: ignore[attr-defined]
                assert row.parent_key
                put = edits.put_queue if row.key[0] == "queue" else edits.put
                outline = put(outline, row.key, value, row.parent_key)
            subject, allow_errors = holders[0].key, form.cleaned_data["allow_errors"]
            saved = store(self.draft, outline, f"{subject[0]}.update", subject, allow_errors=allow_errors)
        except Invalid as error:
            prefix = f"limits[{index}]"
            raise type(error)(
                replace(p, path=p.path.removeprefix(prefix).removeprefix(".")) for p in error.problems
            ) from None
        self.warn(
            [each for each in saved.findings_by_part.get(subject, ()) if each.field.startswith("limits")]
        )
        return f"Saved the limits of {self.row.label} in the draft."

    def update_limits(self, limits: list[Any], limit: dict[str, Any]) -> int | None:
        index = len(limits)
        if not self.is_new():
            del limits[index := self.index_in(limits)]
        if not has_wildcard(limit):
            index = min(index, next((i for i, other in enumerate(limits) if has_wildcard(other)), index))
        limits.insert(index, limit)
        return index


class LimitDeleteView(LimitEditView):
    form_class, template_name = TreeForm, "policy/confirm.html"
    verb = submit_label = "Delete"
    dangerous = True

    @property
    def intro(self) -> str:  # type: ignore[override]
        return f"It applies to {limit_name(self.stored())}."

    def version(self) -> str:
        return version_of(self.stored())

    def update_limits(self, limits: list[Any], limit: dict[str, Any]) -> None:
        del limits[self.index_in(limits)]
