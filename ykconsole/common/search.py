"""Text search, the same on a list page and in the API."""

import re
from collections.abc import Sequence
from typing import Any

from django.db.models import Q, QuerySet
from django_filters import CharFilter

from ykconsole.engine.k8s.selectors import Selector, parse_selector
from ykconsole.engine.problems import Invalid

# Each word adds a condition for each column. The rest of a longer text is searched for as it is.
MAX_WORDS = 20


def filter_by_text(rows: QuerySet[Any], columns: Sequence[str], text: str) -> QuerySet[Any]:
    """Return the rows in which each word of the text is within some column, ignoring case."""
    for typed in text.split(maxsplit=MAX_WORDS):
        word = typed.rstrip("…") or typed  # a page ends a shortened text with this
        # SQLite's LIKE ignores the case of ASCII letters only.
        lookup, value = ("icontains", word) if word.isascii() else ("iregex", re.escape(word))
        rows = rows.filter(Q(*((f"{column}__{lookup}", value) for column in columns), _connector=Q.OR))
    return rows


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
        help_text=f"Words within the {' or '.join(columns)}.",
    )
