"""Columns and cells of the lists of nodes, of pools, and of one node's pods."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from django.urls import reverse
from django.utils.html import format_html, format_html_join

from ykconsole.common import html
from ykconsole.common.resource_columns import (
    MAX_COLUMNS,
    amount_column,
    other_resources_column,
    resource_lines,
)
from ykconsole.common.tables import Column
from ykconsole.engine.forecast.node_loads import GroupLoad, NodeLoad, is_device
from ykconsole.engine.k8s.scheduling import CORDON
from ykconsole.engine.queues.amounts import VCORE, Amounts
from ykconsole.workloads.nodes import Holder

Load = NodeLoad | GroupLoad
RESOURCES_WITH_BARS, HOLDERS_SHOWN = 4, 2


class Gauge(NamedTuple):
    """One resource of a node or a group of nodes, ready to show."""

    label: str
    percent: str
    text: str
    bar: str
    stranded: int


def resources_of(load: Load, with_unused: bool = True) -> list[str]:
    """Return CPU, memory, the devices, and then the rest, which may be left out if no pod requests them."""
    cpu, memory, *others = html.shown_resources([load.allocatable])
    devices = filter(is_device, others)
    rest = (
        name
        for name in others
        if not is_device(name)
        and not name.startswith("attachable-volumes-")
        and (with_unused or load.requested.get(name))
    )
    return [cpu, memory, *devices, *rest][:MAX_COLUMNS]


def _share(load: Load, resource: str) -> float | None:
    allocatable = load.allocatable.get(resource)
    return load.requested.get(resource, 0) / allocatable if allocatable else None


def gauge(load: Load, resource: str) -> Gauge:
    requested, allocatable = load.requested.get(resource, 0), load.allocatable.get(resource, 0)
    part, whole = html.amount(resource, requested), html.amount(resource, allocatable)
    number, _, unit = part.partition(" ")
    text = f"{number if whole.endswith(f' {unit}') else part} of {whole}"
    return Gauge(
        html.resource_label(resource),
        f"{_share(load, resource) or 0:.0%}",
        text,
        html.bar(requested, allocatable, label=f"{text} requested"),
        load.stranded.get(resource, 0),
    )


def _gauge_column(resource: str) -> Column:
    def cell(load: Load) -> str:
        if not load.allocatable.get(resource) and not load.requested.get(resource):
            return html.BLANK
        shown = gauge(load, resource)
        stranded = html.badge(f"{shown.stranded:,} stranded", "warning") if shown.stranded else ""
        return format_html('<div class="gauge">{}{}</div>{}', shown.text, shown.bar, stranded)

    return Column(html.resource_label(resource), lambda load: _share(load, resource), cell, sort=resource)


def _remaining_column(resources: Sequence[str]) -> Column:
    def cell(load: Load) -> str:
        gauges = {name: gauge(load, name) for name in resources if load.allocatable.get(name)}
        return resource_lines(
            {
                name: each.text + f", {each.stranded:,} stranded" * bool(each.stranded)
                for name, each in gauges.items()
            }
        )

    return Column("Other resources", None, cell)


def _resource_columns(resources: Sequence[str], as_csv: bool) -> list[Column]:
    if as_csv:
        return [
            amount_column(f"{html.resource_label(name)} {field}", name, attrgetter(field))
            for name in (*resources, "pods")
            for field in ("allocatable", "requested", "stranded")
            if field != "stranded" or is_device(name)
        ]
    remaining = resources[RESOURCES_WITH_BARS:]
    return [
        *map(_gauge_column, resources[:RESOURCES_WITH_BARS]),
        *([_remaining_column(remaining)] if remaining else []),
        Column("Pods", lambda load: load.requested.get("pods", 0), sort="pods", numeric=True),
    ]


def _node_cell(load: NodeLoad) -> str:
    taints = [taint for taint in load.taints if taint != CORDON]
    return format_html(
        '{} {} <span title="{}">{}</span>',
        html.link(reverse("workloads:node", args=[load.name]), load.name),
        html.badge("Cordoned", "warning") if load.cordoned else "",
        "\n".join(map(str, taints)),
        html.badge(html.format_count(len(taints), "taint")) if taints else "",
    )


def _holders_cell(holders: Sequence[Holder]) -> str:
    names = list(dict.fromkeys(holder.app_id or holder.namespace for holder in holders))
    if names[HOLDERS_SHOWN:]:
        names[HOLDERS_SHOWN:] = [f"and {len(names) - HOLDERS_SHOWN:,} more"]
    return format_html_join("", '<div class="clipped" title="{0}">{0}</div>\n', zip(names))


def node_columns(resources: Sequence[str], holders: Mapping[str, list[Holder]], as_csv: bool) -> list[Column]:
    start = [Column("Node", "name", _node_cell, sort="name"), Column("Pool", "pool", sort="pool")]
    amounts = _resource_columns(resources, as_csv)
    if as_csv:
        taints = Column("Taints", lambda load: " ".join(map(str, load.taints)))
        return [*start, Column("Cordoned", lambda load: "yes" if load.cordoned else "no"), taints, *amounts]
    return [*start, *amounts, Column("Mostly used by", None, lambda load: _holders_cell(holders[load.name]))]


def group_columns(
    label: str, cell: Callable[[GroupLoad], str], resources: Sequence[str], as_csv: bool
) -> list[Column]:
    return [
        Column(label, "name", cell, sort="name"),
        Column("Nodes", "nodes", sort="nodes", numeric=True),
        Column("Cordoned", "cordoned", sort="cordoned", numeric=True),
        *_resource_columns(resources, as_csv),
    ]


class PodRow(NamedTuple):
    uid: str
    name: str
    namespace: str
    app_id: str
    requested: Amounts


def pod_columns(resources: Sequence[str], as_csv: bool) -> list[Column]:
    def link(pod: Any) -> str:
        return html.link(reverse("workloads:pod", args=[pod.uid]), pod.name)

    requested = attrgetter("requested")
    return [
        Column("Pod", "name", link, sort="name"),
        Column("Namespace", "namespace", sort="namespace"),
        Column("Application", "app_id", sort="app_id"),
        *(
            amount_column(html.resource_label(name), name, requested)
            for name in (resources if as_csv else (VCORE, "memory"))
        ),
        other_resources_column(requested),
    ]
