"""Filters for the draft's rows, on list pages and in the API. The rows are in memory, so these are too."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, get_args

from django import forms
from rest_framework import serializers

from ykconsole.common.api.query import PageQuery
from ykconsole.engine.policy.document import Mode, PatternList
from ykconsole.policy.api.schemas import ChangeQuery
from ykconsole.policy.forms.admission import LISTS, MODES
from ykconsole.policy.rows import Row

_COLUMNS = ("path", "parent_id", "partition_id")


def filter_rows(rows: list[Row], values: Mapping[str, Any], searched: Sequence[str] = ()) -> list[Row]:
    """Return the rows that have each of the values. `q` is text to find in any of the `searched` fields."""
    for name, wanted in values.items():
        if wanted not in ("", None):
            rows = list(filter(_matcher(name, wanted, searched), rows))
    return rows


def _matcher(name: str, wanted: Any, searched: Sequence[str]) -> Callable[[Row], bool]:
    if name == "q":
        fields = [operator.attrgetter(field) for field in searched]
        return lambda row: any(wanted.lower() in field(row).lower() for field in fields)
    if name == "path":
        last = wanted.lower().rpartition(".")[2]  # far cheaper to compare than the whole path
        return lambda row: row.part.name.lower().endswith(last) and row.path.lower() == wanted.lower()
    return lambda row: bool(getattr(row if name in _COLUMNS else row.part, name) == wanted)


class RowFilterSet:
    """Filters a list of rows, with the part of django-filter's interface that `TableView` uses."""

    form_class: ClassVar[type[forms.Form]]

    def __init__(self, data: Mapping[str, Any], rows: list[Row], **_: Any) -> None:
        self.form = self.form_class(data)
        self.qs = filter_rows(rows, self.form.cleaned_data) if self.is_valid() else []

    def is_valid(self) -> bool:
        return self.form.is_valid()


def _choice_field(choices: Mapping[str, str]) -> forms.ChoiceField:
    return forms.ChoiceField(required=False, choices=[("", "Any"), *choices.items()])


class _ModeForm(forms.Form):
    mode = _choice_field({mode: mode for mode in MODES})


class _ListForm(forms.Form):
    list = _choice_field(LISTS)


class OverrideFilterSet(RowFilterSet):
    form_class = _ModeForm


class NamespacePatternFilterSet(RowFilterSet):
    form_class = _ListForm


def _text(help_text: str | None = None) -> serializers.CharField:
    return serializers.CharField(required=False, allow_blank=True, help_text=help_text)


def _id() -> serializers.IntegerField:
    return serializers.IntegerField(required=False, min_value=1, max_value=2**63 - 1)


class RowListQuery(ChangeQuery, PageQuery):
    searched: ClassVar[tuple[str, ...]] = ()


class OverrideQuery(RowListQuery):
    searched = ("part.name", "part.description")
    q = _text("Text within the name or description.")
    name = _text()
    mode = serializers.ChoiceField(get_args(Mode), required=False)


class NamespacePatternQuery(RowListQuery):
    searched = ("part.pattern", "part.description")
    q = _text("Text within the pattern or description.")
    pattern = _text()
    list = serializers.ChoiceField(get_args(PatternList), required=False)


class PartitionQuery(RowListQuery):
    name = _text()


class PlacementRuleQuery(PartitionQuery):
    partition_id = _id()


class QueueQuery(PlacementRuleQuery):
    searched = ("path",)
    q = _text("Text within the path.")
    parent_id = _id()
    path = _text("The whole path, such as root.batch.")
