"""Text search, the same on a list page and in the API."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Q, QuerySet
from django_filters import CharFilter

from ykconsole.engine.k8s.selectors import Selector, parse_selector
from ykconsole.engine.problems import Invalid


def filter_by_text(rows: QuerySet[Any], columns: Sequence[str], text: str) -> QuerySet[Any]:
    """Return the rows in which any of the columns contains the text, ignoring case."""
    return rows.filter(Q(*((f"{column}__icontains", text) for column in columns), _connector=Q.OR))


def as_label_selector(text: str) -> Selector | None:
    """Return the selector if the text is one, such as `tier=batch`. A single word is not taken for one."""
    try:
        return parse_selector(text) if set(text) & set("=!(") else None
    except Invalid:
        return None


def search_filter(*columns: str) -> Any:
    """Return a filter that searches these columns, for use as the parameter `q`."""
    return CharFilter(
        method=lambda rows, _, text: filter_by_text(rows, columns, text),
        help_text=f"Text within the {' or '.join(columns)}.",
    )
