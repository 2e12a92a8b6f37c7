"""The pages for nodes and their pools."""

from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from django.http import Http404
from django.urls import reverse, reverse_lazy
from django.views.generic import TemplateView

from ykconsole.common import html
from ykconsole.common.tables import Column
from ykconsole.common.views import Action, TableView
from ykconsole.engine.forecast.cluster import requests_of
from ykconsole.engine.forecast.node_loads import (
    LEAST_NEED,
    NO_GROUP,
    GroupLoad,
    NodeLoad,
    group_loads,
    total_load,
)
from ykconsole.workloads import node_tables, nodes
from ykconsole.workloads.models import ON_NODE, Application, Pod
from ykconsole.workloads.node_filters import NodeFilterSet, search_nodes
from ykconsole.workloads.node_tables import Gauge, PodRow

MAX_LABEL_CHOICES, APPLICATIONS_SHOWN = 200, 20


def _gauges(load: NodeLoad | GroupLoad, with_unused: bool = False) -> list[Gauge]:
    return [node_tables.gauge(load, name) for name in node_tables.resources_of(load, with_unused)]


class NodeTableView(TableView):
    refresh_seconds = 10
    empty_title = "No nodes yet"
    empty_text = "They appear once the worker is connected to a cluster."

    @cached_property
    def loads(self) -> list[NodeLoad]:
        return nodes.read_loads()

    @cached_property
    def total(self) -> GroupLoad:
        return total_load(self.loads)

    @property
    def as_csv(self) -> bool:
        return self.request.GET.get("format") == "csv"


class NodeListView(NodeTableView):
    template_name = "workloads/nodes.html"
    title = "Nodes"
    intro = "What pods request of each node, whoever scheduled them. Search by name, pool or label=value."
    actions = [Action("Pools", reverse_lazy("workloads:pools"), "layers", "viewer", False)]
    search_fields = ["name"]
    filterset_class = NodeFilterSet

    @cached_property
    def holders(self) -> dict[str, list[nodes.Holder]]:
        return {}

    def gauges(self) -> list[Gauge]:
        return _gauges(self.total)

    def get_columns(self) -> list[Column]:
        return node_tables.node_columns(
            node_tables.resources_of(self.total, self.as_csv), self.holders, self.as_csv
        )

    def get_rows(self) -> list[NodeLoad]:
        return self.loads

    def search(self, rows: Any, text: str) -> Any:
        return search_nodes(rows, text)

    def prepare(self, rows: list[Any]) -> None:
        if not self.as_csv:
            self.holders.update(nodes.holders_of(rows))


class NodeTotalsView(TemplateView):
    """The totals of all nodes, as a fragment."""

    template_name = "workloads/node_totals.html"

    def get_context_data(self, **_: Any) -> dict[str, Any]:
        total = total_load(nodes.read_loads())
        return {"total": total, "gauges": _gauges(total)}


class PoolListView(NodeTableView):
    template_name = "workloads/pools.html"
    title = "Pools"
    intro = "What pods request of each group of nodes. A cordoned node counts like any other."
    parent = ("workloads:nodes", "Nodes")

    @property
    def label(self) -> str:
        return self.request.GET.get("label", "")

    def label_choices(self) -> list[str]:
        keys = sorted(set[str]().union(*(load.labels for load in self.loads)))[:MAX_LABEL_CHOICES]
        return sorted({*keys, self.label} - {""})

    def get_columns(self) -> list[Column]:
        resources = node_tables.resources_of(self.total, self.as_csv)
        return node_tables.group_columns(self.label or "Pool", self._link, resources, self.as_csv)

    def get_rows(self) -> list[GroupLoad]:
        return group_loads(self.loads, self.label)

    def _link(self, group: GroupLoad) -> str:
        if not self.label:
            query = {"pool": group.name}
        else:
            query = {"q": f"!{self.label}" if group.name == NO_GROUP else f"{self.label}={group.name}"}
        return html.link(f"{reverse('workloads:nodes')}?{urlencode(query)}", group.name or "(empty)")


class NodeDetailView(NodeTableView):
    template_name = "workloads/node.html"
    parent = ("workloads:nodes", "Nodes")
    empty_title = "No pod is on this node"
    empty_text = ""

    @cached_property
    def node(self) -> NodeLoad:
        # What is stranded depends on the pods of the whole pool.
        if found := next((load for load in self.loads if load.name == self.kwargs["name"]), None):
            return found
        raise Http404(f"There is no node {self.kwargs['name']}.")

    @property
    def title(self) -> str:  # type: ignore[override]
        return self.node.name

    def gauges(self) -> list[Gauge]:
        return [
            *_gauges(self.node, with_unused=True),
            node_tables.gauge(self.node, "pods")._replace(label="Pod slots"),
        ]

    def labels(self) -> list[tuple[str, str]]:
        return sorted(self.node.labels.items())

    def stranded(self) -> list[tuple[str, int, str, str]]:
        node = self.node
        return [
            (
                device,
                count,
                html.amounts(node.need[device]) if node.need[device] != LEAST_NEED else "",
                ", ".join(
                    f"{html.resource_label(name)} {html.amount(name, node.free_of(name))}"
                    for name in node.need[device]
                ),
            )
            for device, count in node.stranded.items()
        ]

    def holders(self) -> list[tuple[nodes.Holder, Application | None, str]]:
        holders = nodes.holders_of([self.node])[self.node.name][:APPLICATIONS_SHOWN]
        runs = Application.objects.filter(app_id__in=[holder.app_id for holder in holders], latest=True)
        by_id = {run.app_id: run for run in runs.only("app_id", "queue")}
        return [(holder, by_id.get(holder.app_id), html.amounts(holder.requested)) for holder in holders]

    def get_columns(self) -> list[Column]:
        return node_tables.pod_columns(node_tables.resources_of(self.node), self.as_csv)

    def get_rows(self) -> list[PodRow]:
        pods = Pod.objects.filter(ON_NODE, node=self.node.name).order_by("namespace", "name")
        rows = pods.values_list("uid", "name", "namespace", "app_id", "extra", "cpu", "memory")
        return [
            PodRow(uid, name, namespace, app_id, requests_of(cpu, memory, extra))
            for uid, name, namespace, app_id, extra, cpu, memory in rows
        ]
