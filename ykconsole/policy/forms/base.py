"""A form over a part of the document. Only the fields that were changed are written back, so whatever a
form cannot spell, such as an empty map, survives it."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from django import forms

from ykconsole.engine.problems import Problem
from ykconsole.policy.forms.inputs import Input, Path


@dataclass
class Section:
    legend: str
    fields: Mapping[str, forms.Field]
    note: str = ""
    folded: bool = False  # until one of its fields has a value or an error


class PartForm(forms.Form):
    """With no sections it is a confirmation."""

    version = forms.CharField(widget=forms.HiddenInput, required=False)
    breaks_draft = False  # set when a rule of the whole draft refused the change

    def __init__(self, *, stored: dict[str, Any], **options: Any) -> None:
        super().__init__(**options)
        self.stored = stored
        self.layout = self.sections()
        for section in self.layout:
            self.fields.update(section.fields)
        self.inputs = {name: field for name, field in self.fields.items() if isinstance(field, Input)}
        for name, field in self.inputs.items():
            self.initial[name] = field.shown(_value_at(stored, field.path))

    def sections(self) -> list[Section]:
        return []

    def clean(self) -> None:
        self.document = copy.deepcopy(self.stored)
        for name in self.changed_data:
            if (field := self.inputs.get(name)) and name in self.cleaned_data:
                try:
                    value = field.written(self.cleaned_data[name], _value_at(self.document, field.path))
                except forms.ValidationError as error:
                    self.add_error(name, error)
                else:
                    _put(self.document, field.path, value)

    def add_problems(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            name = self.field_at(problem.path)
            if name is None:
                self.add_error(None, str(problem))
                continue
            _, found, key = problem.path.partition(f"{self._paths()[name]}.")
            self.add_error(name, f"{key}: {problem.message}" if found else problem.message)

    def field_at(self, path: str) -> str | None:
        """A field that was changed within this path, or else the one whose path leads closest to it."""
        paths = self._paths()
        if within := [name for name in self.changed_data if paths[name].startswith(f"{path}.")]:
            return within[0]
        leading = (name for name, start in paths.items() if f"{path}.".startswith((f"{start}.", f"{start}[")))
        return max(leading, key=lambda name: len(paths[name]), default=None)

    def _paths(self) -> dict[str, str]:
        return {name: ".".join(getattr(field, "path", (name,))) for name, field in self.fields.items()}

    def show_conflict(self, version: str) -> None:
        """Keep what was typed, show what is saved beside it, and let a second submission go through."""
        self.data = self.data.copy()  # type: ignore[attr-defined]
        self.data["version"] = version
        differing = [name for name in self.changed_data if name != "version" and name in self.initial]
        advice = "Saved values that differ from yours are shown below." if differing else "Look at it again."
        self.add_error(
            None, f"Somebody changed this after you opened the page. {advice} Submit again to go ahead."
        )
        for name in differing:
            saved = self.initial[name]
            self.add_error(name, f"Saved now: {'nothing' if saved in (None, '') else saved}")

    def shown_sections(self) -> list[dict[str, Any]]:
        shown = []
        for section in self.layout:
            fields = [self[name] for name in section.fields if not self[name].is_hidden]
            in_use = any(field.errors or field.value() for field in fields)
            shown.append({"section": section, "fields": fields, "open": in_use})
        return shown


def _value_at(data: Any, path: Path) -> Any:
    for key in path:
        data = data.get(key) if data else None
    return data


def _put(data: dict[str, Any], path: Path, value: Any) -> None:
    """None removes the key, and every mapping that this leaves empty."""
    key, rest = path[0], path[1:]
    if rest:
        inner = data.get(key) or {}
        _put(inner, rest, value)
        value = inner or None
    if value is None:
        data.pop(key, None)
    else:
        data[key] = value
