"""Filters for the nodes, for the page and the API. The rows are a list, which django-filter cannot filter."""

from collections.abc import Callable, Mapping
from typing import Any

from django import forms

from ykconsole.common.search import as_label_selector
from ykconsole.engine.forecast.node_loads import NO_GROUP, NodeLoad, is_device
from ykconsole.engine.k8s.selectors import matches

SHOW: dict[str, tuple[str, Callable[[NodeLoad], object]]] = {
    "devices": (
        "With GPUs or other devices",
        lambda load: any(is_device(n) and v for n, v in load.allocatable.items()),
    ),
    "stranded": ("With stranded devices", lambda load: load.stranded),
    "cordoned": ("Cordoned", lambda load: load.cordoned),
    "tainted": ("Tainted", lambda load: load.taints),
}


def filter_nodes(loads: list[NodeLoad], pool: str = "", show: str = "") -> list[NodeLoad]:
    return [
        load for load in loads if pool in ("", load.pool or NO_GROUP) and (not show or SHOW[show][1](load))
    ]


def search_nodes(loads: list[NodeLoad], text: str) -> list[NodeLoad]:
    """Return the nodes that a label selector selects, or else those with the text in their name or pool."""
    if (selector := as_label_selector(text)) is not None:
        return [load for load in loads if matches(selector, load.labels)]
    text = text.lower()
    return [load for load in loads if text in load.name or text in load.pool.lower()]


class NodeFilterForm(forms.Form):
    show = forms.ChoiceField(
        required=False, choices=[("", "All"), *((name, label) for name, (label, _) in SHOW.items())]
    )
    pool = forms.CharField(required=False)


class NodeFilterSet:
    """Has what a list page needs of a django-filter FilterSet."""

    def __init__(self, data: Mapping[str, Any], loads: list[NodeLoad], **_: Any) -> None:
        self.form = NodeFilterForm(data)
        self.qs = filter_nodes(loads, **self.form.cleaned_data) if self.form.is_valid() else []

    def is_valid(self) -> bool:
        return True  # the page shows the form's errors in place of the empty list
