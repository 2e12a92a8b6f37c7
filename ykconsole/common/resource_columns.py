"""Columns for the resources besides CPU and memory, which differ from cluster to cluster."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from django.utils.html import format_html_join

from ykconsole.common import html
from ykconsole.common.tables import Column

# A tenant can ask for resources of any name, so their number needs a bound.
MAX_LINES, MAX_COLUMNS = 4, 32

AmountsOf = Callable[[Any], Mapping[str, int]]


def other_names(all_amounts: Iterable[Mapping[str, float]]) -> list[str]:
    """Return the resources besides CPU and memory that these amounts have, the most common first."""
    return html.shown_resources(all_amounts)[2:][:MAX_COLUMNS]


def resource_lines(texts: Mapping[str, str]) -> str:
    """Return the content of a cell, with a line for each resource and its text."""
    lines = list(texts.items())
    if len(lines) > MAX_LINES + 1:
        lines[MAX_LINES:] = [("and", f"{len(lines) - MAX_LINES} more")]
    return format_html_join("", '<div class="resource"><span>{}</span> {}</div>', lines)


def other_resources_column(amounts_of: AmountsOf, label: str = "Other resources") -> Column:
    """Return one column for all of them, for a page. It is left out of CSV."""

    def cell(row: Any) -> str:
        amounts = amounts_of(row)
        texts = {name: html.amount(name, amounts[name]) for name in other_names([amounts])}
        return resource_lines(texts) or html.BLANK

    return Column(label, None, cell)


def amount_column(label: str, resource: str, amounts_of: AmountsOf) -> Column:
    """Return a column for one resource. A page shows rounded values, and CSV exact ones."""

    def value(row: Any) -> int:
        return amounts_of(row).get(resource, 0)

    return Column(label, value, lambda row: html.amount(resource, value(row)), numeric=True)
