"""Reads the nodes from the mirror, with what their pods request."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from django.db.models import Count, Q, Sum

from ykconsole.engine.forecast.cluster import Node as NodeFacts
from ykconsole.engine.forecast.cluster import requests_of
from ykconsole.engine.forecast.node_loads import NodeLoad, WaitingPods, is_device, node_loads
from ykconsole.engine.k8s.scheduling import read_constraints
from ykconsole.engine.queues.amounts import Amounts, add_to
from ykconsole.workloads.cluster_view import MirroredCluster
from ykconsole.workloads.models import ON_NODE, Node, Pod

MAX_WAITING_SHAPES = 100
# The first half lets the database use the index of pods with other resources.
_ASKS_FOR_DEVICES = ~Q(extra="") & Q(extra__contains="/")
_SUMS = {"count": Count("*"), "cpus": Sum("cpu"), "bytes": Sum("memory")}


class Holder(NamedTuple):
    """The pods of one application on a node. `app_id` is empty for a namespace's pods of other schedulers."""

    namespace: str
    app_id: str
    requested: Amounts


def read_loads() -> list[NodeLoad]:
    nodes = [
        NodeFacts(*row) for row in Node.objects.order_by("key").values_list(*NodeFacts.__struct_fields__)
    ]
    if not nodes:
        return []
    requested = MirroredCluster().requests_by_node()
    if not any(map(is_device, {name for node in nodes for name in node.allocatable})):
        return node_loads(nodes, requested, (), ())
    return node_loads(nodes, requested, _device_pods(), _waiting_device_pods())


def _device_pods() -> Iterator[tuple[str, Amounts]]:
    rows = Pod.objects.filter(ON_NODE, _ASKS_FOR_DEVICES).values_list("node", "extra").annotate(**_SUMS)
    return ((node, requests_of(cpu, memory, extra, pods)) for node, extra, pods, cpu, memory in rows)


def _waiting_device_pods() -> list[WaitingPods]:
    pods = Pod.objects.filter(_ASKS_FOR_DEVICES, node="", gone_at=None, live=True, oversized=False)
    columns = ("constraints", "extra", "cpu", "memory")
    shapes = pods.values_list(*columns).annotate(count=Count("*")).order_by("-count", *columns)
    return [
        WaitingPods(count, requests_of(cpu, memory, extra), read_constraints(constraints))
        for constraints, extra, cpu, memory, count in shapes[:MAX_WAITING_SHAPES]
    ]


def holders_of(loads: Collection[NodeLoad]) -> dict[str, list[Holder]]:
    """Return who is on each node. Those with the largest share of any of its resources come first."""
    pods = Pod.objects.filter(ON_NODE, node__in=[load.name for load in loads])
    rows = pods.values_list("node", "namespace", "app_id", "extra").annotate(**_SUMS)
    held: dict[str, dict[tuple[str, str], Amounts]] = defaultdict(dict)
    for node, namespace, app_id, extra, pods, cpu, memory in rows:
        add_to(held[node].setdefault((namespace, app_id), {}), requests_of(cpu, memory, extra, pods))
    return {
        load.name: sorted(
            (Holder(*key, requested) for key, requested in held[load.name].items()),
            key=lambda holder: (-_largest_share(holder.requested, load.allocatable), holder[:2]),
        )
        for load in loads
    }


def _largest_share(requested: Amounts, allocatable: Amounts) -> float:
    return max(
        (each / allocatable[name] for name, each in requested.items() if allocatable.get(name)), default=0
    )
