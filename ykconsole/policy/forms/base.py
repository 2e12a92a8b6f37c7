"""The base form for a part of the policy document.

Only the fields that the user changed are written back, onto what is saved now. This preserves other
people's edits, and values that a form cannot show, such as an empty map.
"""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from django import forms
from django.core import signing

from ykconsole.engine.policy.merge import merge_fields
from ykconsole.engine.problems import Problem
from ykconsole.policy.forms.fields import DocumentField, KeyPath


@dataclass
class FormSection:
    legend: str
    fields: Mapping[str, forms.Field]
    note: str = ""
    folded: bool = False  # collapsed, unless one of its fields has a value or an error


class PartForm(forms.Form):
    """Edits the plain data in `stored`, and puts the result in `document`.

    `version` stands for whatever else the page showed: if it has changed, the user must look again.
    A form with no sections only asks for confirmation.
    """

    opened = forms.CharField(widget=forms.HiddenInput, required=False)  # the values that it was opened with
    breaks_draft = False  # set when the change was refused because the whole draft would be invalid

    def __init__(self, *, stored: dict[str, Any], version: str = "", **options: Any) -> None:
        super().__init__(**options)
        self.stored = stored
        self.layout = self.sections()
        for section in self.layout:
            self.fields.update(section.fields)
        self.document_fields = {
            name: field for name, field in self.fields.items() if isinstance(field, DocumentField)
        }
        self.saved = {"version": version} | {
            name: field.from_document(_value_at(stored, field.path))
            for name, field in self.document_fields.items()
        }
        opened = self._opened_with("opened")
        # The browser puts back what was typed on an earlier visit, with the values that it was typed over.
        if restored := [name for name in self.document_fields if f"opened-{name}" in self.data]:
            opened = opened | {name: self._opened_with(f"opened-{name}").get(name) for name in restored}
            self.data = self.data.copy()  # type: ignore[attr-defined]
            self.data["opened"] = _signer().sign_object(opened, compress=True)
        self.initial = {**opened, "opened": _signer().sign_object(self.saved, compress=True)}
        self.clashes: list[str] = []

    def _opened_with(self, key: str) -> dict[str, Any]:
        try:
            signed = self.data.get(key)
            return _signer().unsign_object(signed) if signed else self.saved
        except signing.BadSignature:  # the secret key has changed, so the user must look again
            return self.saved | {"version": None}

    def sections(self) -> list[FormSection]:
        return []

    def clean(self) -> None:
        self.document = copy.deepcopy(self.stored)
        opened = {name: self.initial.get(name) for name in self.document_fields}
        edited = [name for name in self.changed_data if name in opened and name in self.cleaned_data]
        # Typing what somebody else has saved is not a clash, however it is spelled.
        new = [name for name in edited if self.fields[name].has_changed(self.saved[name], self[name].data)]
        typed = {name: self.cleaned_data[name] for name in new}
        _, clashes = merge_fields(opened, opened | typed, {name: self.saved[name] for name in opened})
        self.clashes = [clash.field for clash in clashes]
        for name, cleaned in typed.items():
            field = self.document_fields[name]
            try:
                _set_at(
                    self.document,
                    field.path,
                    field.to_document(cleaned, _value_at(self.document, field.path)),
                )
            except forms.ValidationError as error:
                self.add_error(name, error)

    @property
    def untouched(self) -> list[str]:
        return [name for name in self.document_fields if name not in self.changed_data]

    @property
    def is_outdated(self) -> bool:
        return bool(self.initial.get("version") != self.saved["version"])

    def add_problems(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            name = self.field_at(problem.path)
            if name is None:
                self.add_error(None, str(problem))
                continue
            _, found, key = problem.path.partition(f"{self._paths()[name]}.")
            self.add_error(name, f"{key}: {problem.message}" if found else problem.message)

    def field_at(self, path: str) -> str | None:
        """Return the name of the field on which to show a problem at `path`.

        This is a changed field inside that path, or else the field with the longest path that contains it.
        """
        paths = self._paths()
        if changed_inside := [name for name in self.changed_data if paths[name].startswith(f"{path}.")]:
            return changed_inside[0]
        enclosing = (
            name for name, start in paths.items() if f"{path}.".startswith((f"{start}.", f"{start}["))
        )
        return max(enclosing, key=lambda name: len(paths[name]), default=None)

    def _paths(self) -> dict[str, str]:
        return {name: ".".join(getattr(field, "path", (name,))) for name, field in self.fields.items()}

    def show_conflict(self) -> None:
        """Report a concurrent edit. The form then has the user's edits on top of what is saved now."""
        self.data = self.data.copy()  # type: ignore[attr-defined]
        for name in self.untouched:
            self.data[name] = self.saved[name]
        self.data["opened"] = self.initial["opened"]
        self.initial.update(self.saved)
        advice = (
            "Saved values that differ from yours are shown below." if self.clashes else "Look at it again."
        )
        self.add_error(
            None, f"Somebody changed this after you opened the page. {advice} Submit again to go ahead."
        )
        for name in self.clashes:
            saved = self.saved[name]
            self.add_error(name, f"Saved now: {'nothing' if saved in (None, '') else saved}")

    def bound_sections(self) -> list[dict[str, Any]]:
        sections = []
        for section in self.layout:
            fields = [self[name] for name in section.fields if not self[name].is_hidden]
            in_use = any(field.errors or field.value() for field in fields)
            sections.append({"section": section, "fields": fields, "open": in_use})
        return sections


def _signer() -> signing.Signer:
    return signing.Signer(salt="policy form")


def _value_at(data: Any, path: KeyPath) -> Any:
    for key in path:
        data = data.get(key) if data else None
    return data


def _set_at(data: dict[str, Any], path: KeyPath, value: Any) -> None:
    """Set the value at `path`. None removes the key, and every mapping that becomes empty as a result."""
    key, rest = path[0], path[1:]
    if rest:
        inner = data.get(key) or {}
        _set_at(inner, rest, value)
        value = inner or None
    if value is None:
        data.pop(key, None)
    else:
        data[key] = value
