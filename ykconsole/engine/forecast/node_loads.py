"""What is requested of each node, and which free devices it lacks the CPU or memory to serve.

A device is a GPU or any other extended resource.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from ykconsole.engine.forecast.cluster import Node
from ykconsole.engine.k8s.node_pools import pool_of
from ykconsole.engine.k8s.scheduling import Constraints, Taint
from ykconsole.engine.queues.amounts import VCORE, Amounts

NO_GROUP = "(none)"  # no label can have this value
_COMPANIONS = (VCORE, "memory")
# With no pod to go by, a device is stranded only if no CPU or no memory is left at all.
LEAST_NEED = {VCORE: 1, "memory": 1}


class NodeLoad(Struct, gc=False):
    """`need` has the CPU and memory that a pod asks for with one device, for each stranded kind."""

    name: str
    pool: str
    cordoned: bool
    taints: tuple[Taint, ...]
    labels: dict[str, str]
    allocatable: Amounts
    requested: Amounts
    stranded: Amounts = {}
    need: dict[str, Amounts] = {}

    @property
    def free(self) -> Amounts:
        return {name: self.free_of(name) for name in self.allocatable}

    def free_of(self, resource: str) -> int:
        return max(0, self.allocatable.get(resource, 0) - self.requested.get(resource, 0))


class GroupLoad(Struct, gc=False):
    """The sums over some nodes, such as a pool."""

    name: str
    nodes: int
    cordoned: int
    allocatable: Amounts
    requested: Amounts
    stranded: Amounts


class WaitingPods(Struct, gc=False):
    count: int
    asked: Amounts  # by each
    constraints: Constraints


def is_device(resource: str) -> bool:
    return "/" in resource


def node_loads(
    nodes: Iterable[Node],
    requested: Mapping[str, Amounts],
    device_pods: Iterable[tuple[str, Amounts]],
    waiting: Sequence[WaitingPods],
) -> list[NodeLoad]:
    """`device_pods` has a node's name, and the total request of its pods that ask for the same devices."""
    loads = [
        NodeLoad(
            node.name,
            pool_of(node.labels),
            not node.schedulable,
            node.taints,
            node.labels,
            node.allocatable,
            requested.get(node.name) or {},
        )
        for node in nodes
    ]
    pools = {load.name: load.pool for load in loads}
    running: dict[tuple[str, str], list[Amounts]] = defaultdict(list)
    for name, asked in device_pods:
        for device in filter(is_device, asked) if name in pools else ():
            running[pools[name], device].append(asked)
    offering: dict[tuple[str, str], list[NodeLoad]] = defaultdict(list)
    for load in loads:
        for resource, amount in load.allocatable.items():
            if amount and is_device(resource) and not load.cordoned:
                offering[load.pool, resource].append(load)
    for (pool, device), members in offering.items():
        need = _need(device, [*running[pool, device], *_waiting_for(device, members, waiting)])
        for load in members:
            free = load.free_of(device)
            served = min([free, *(load.free_of(name) // amount for name, amount in need.items() if amount)])
            if served < free:
                load.stranded[device], load.need[device] = free - served, need
    return loads


def _waiting_for(device: str, nodes: Sequence[NodeLoad], waiting: Iterable[WaitingPods]) -> Iterable[Amounts]:
    """Yield the total requests of the pods that select one of the nodes, and would fit it when empty."""
    # Trying every node would cost too much, and the nodes of one size in a pool are nearly always alike.
    samples = {tuple(map(node.allocatable.get, (device, *_COMPANIONS))): node for node in nodes}.values()
    for pods in waiting:
        if pods.asked.get(device) and any(
            all(amount <= node.allocatable.get(name, 0) for name, amount in pods.asked.items())
            and pods.constraints.selects(node.name, node.labels)
            for node in samples
        ):
            yield {name: amount * pods.count for name, amount in pods.asked.items()}


def _need(device: str, requests: Sequence[Amounts]) -> Amounts:
    if not (devices := sum(asked[device] for asked in requests)):
        return LEAST_NEED
    return {
        name: sum(asked.get(name, 0) for asked in requests if asked[device]) // devices
        for name in _COMPANIONS
    }


def total_load(loads: Sequence[NodeLoad], name: str = "") -> GroupLoad:
    return GroupLoad(
        name,
        len(loads),
        sum(load.cordoned for load in loads),
        _sum(load.allocatable for load in loads),
        _sum(load.requested for load in loads),
        _sum(load.stranded for load in loads),
    )


def _sum(all_amounts: Iterable[Amounts]) -> Amounts:
    total: Amounts = {}
    for amounts in all_amounts:
        for name, amount in amounts.items():
            total[name] = total.get(name, 0) + amount
    return total


def group_loads(loads: Iterable[NodeLoad], label: str = "") -> list[GroupLoad]:
    """Add up the nodes by pool, or by the value of a label."""
    groups: dict[str, list[NodeLoad]] = defaultdict(list)
    for load in loads:
        groups[load.labels.get(label, NO_GROUP) if label else load.pool or NO_GROUP].append(load)
    return [total_load(groups[name], name) for name in sorted(groups)]
