"""The nodes stage: which nodes a pod may use, and whether they have room for it."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from ykconsole.engine.applications.pods import summarize_names
from ykconsole.engine.applications.reasons import Cause, Reason
from ykconsole.engine.forecast.cluster import ClusterView, Node
from ykconsole.engine.k8s.scheduling import CORDON, Constraints, Taint
from ykconsole.engine.problems import shortened
from ykconsole.engine.queues.amounts import (
    Amounts,
    add_to,
    describe_amount,
    describe_number,
    describe_request,
)

NAMES_SHOWN, MAX_NODES_WITH_HOLDERS = 3, 50


def _holds(room: Amounts, asked: Amounts) -> bool:
    for name, amount in asked.items():  # noqa: SIM110 (a generator takes twice as long)
        if room.get(name, 0) < amount:
            return False
    return True


def _copies(room: Amounts, asked: Amounts, at_most: int) -> int:
    return max(0, min([at_most, *(room.get(name, 0) // amount for name, amount in asked.items() if amount)]))


def _untolerated(node: Node, constraints: Constraints) -> Taint | None:
    for taint in node.taints if node.schedulable else (*node.taints, CORDON):
        if taint.repels and not constraints.tolerates(taint):
            return taint
    return None


def some_of(names: Iterable[str]) -> str:
    return summarize_names(list(names), NAMES_SHOWN)


def _named(nodes: Sequence[Node]) -> str:
    count = f"{len(nodes)} node{'s' * (len(nodes) > 1)}"
    return f"{count} ({some_of(sorted(node.name for node in nodes))})"


def _which_are(nodes: Sequence[Node]) -> str:
    return f"{_named(nodes)}, which {'is' if len(nodes) == 1 else 'are'}"


def describe_holders(holders: Mapping[str, Amounts], resource: str) -> str:
    """Return the largest holders of a resource as a sentence, or ""."""
    ranked = sorted((-used[resource], name) for name, used in holders.items() if used.get(resource, 0) > 0)
    shown = [f"{name} ({describe_number(resource, -amount)})" for amount, name in ranked[:NAMES_SHOWN]]
    others = f" and {len(ranked) - len(shown)} more" if len(ranked) > len(shown) else ""
    return f" Held by {', '.join(shown)}{others}." if shown else ""


def count_applications(count: int) -> str:
    return f"{count} application{'s' * (count != 1)}"


def count_holders(holders: Mapping[str, Amounts], resource: str) -> str:
    """Return what `describe_holders` says, without names."""
    held = [used[resource] for used in holders.values() if used.get(resource, 0) > 0]
    total = describe_amount(resource, sum(held))
    return f" {total} is held by {count_applications(len(held))}." if held else ""


class NodePool:
    """The cluster's nodes, with the room that a forecast has taken on them so far."""

    def __init__(self, cluster: ClusterView) -> None:
        self._cluster, self.nodes = cluster, cluster.nodes or ()
        self._usable: dict[Constraints, deque[Node]] = {}
        self._without_room: dict[Constraints, list[Amounts]] = {}

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def free(self) -> dict[str, Amounts]:
        free = {node.name: dict(node.allocatable) for node in self.nodes}
        for name, requested in self._cluster.requests_by_node().items():
            add_to(free.get(name, {}), requested, -1)
        return free

    def selected(self, constraints: Constraints) -> Sequence[Node]:
        nodes = self.nodes
        if name := constraints.pinned_to:
            nodes = [self._by_name[name]] if name in self._by_name else []
        if not constraints.node_selector and not constraints.terms:
            return nodes
        return [node for node in nodes if constraints.selects(node.name, node.labels)]

    def usable(self, constraints: Constraints) -> deque[Node]:
        """Return the nodes that the pod selects and that accept it."""
        if (found := self._usable.get(constraints)) is None:
            accepting = (node for node in self.selected(constraints) if not _untolerated(node, constraints))
            found = self._usable[constraints] = deque(accepting)
        return found

    def permanent_obstacle(self, constraints: Constraints, asked: Amounts) -> Reason | None:
        """Return why no node could take the pod, even if it were empty."""
        if any(_holds(node.allocatable, asked) for node in self.usable(constraints)):
            return None
        if not self.nodes:
            return Reason(Cause.NO_NODE_LARGE_ENOUGH, "The cluster has no node.", permanent=True)
        if (name := constraints.pinned_to) and name not in self._by_name:
            return Reason(Cause.NODE_CONSTRAINTS, f"There is no node {name[:253]}.", permanent=True)
        if not (selected := self.selected(constraints)):
            labels = ", ".join(f"{key}={value}" for key, value in constraints.node_selector)
            wanted = [f"nodeSelector ({labels[:200]})"] * bool(labels) + ["node affinity"] * bool(
                constraints.terms
            )
            return Reason(
                Cause.NODE_CONSTRAINTS, f"No node matches its {' and '.join(wanted)}.", permanent=True
            )
        if not (large := [node for node in selected if _holds(node.allocatable, asked)]):
            return self._too_small(selected, asked)
        taints = {node.name: _untolerated(node, constraints) for node in large}
        if cordoned := [node for node in large if not node.schedulable and taints[node.name] == CORDON]:
            message = f"It could run only on {_which_are(cordoned)} cordoned."
            return Reason(Cause.NODES_CORDONED, message, permanent=True)
        listed = some_of(sorted(set(map(str, taints.values()))))
        message = f"It would fit on {_named(large)}, but does not tolerate the taint {listed}."
        return Reason(Cause.NODE_CONSTRAINTS, message, permanent=True)

    def _too_small(self, selected: Sequence[Node], asked: Amounts) -> Reason:
        subject = "No node is large enough"
        if len(selected) < len(self.nodes):
            subject = f"It selects {_which_are(selected)} too small"
        for name, amount in sorted(asked.items()):
            if amount <= (largest := max(node.allocatable.get(name, 0) for node in selected)):
                continue
            asks, cause = f"the pod asks for {describe_amount(name, amount)}", Cause.NO_NODE_LARGE_ENOUGH
            message = f"{subject}: {asks}, and the largest has {describe_number(name, largest)}."
            if not largest and (others := [node for node in self.nodes if node.allocatable.get(name)]):
                cause = Cause.NODE_CONSTRAINTS
                message = f"Its selector excludes the {_named(others)} with {name}, and {asks}."
            return Reason(cause, shortened(message), "", name, amount, None, largest, permanent=True)
        message = f"{subject}: none has {describe_request(asked)} together."
        return Reason(Cause.NO_NODE_LARGE_ENOUGH, shortened(message), permanent=True)

    def with_room(self, constraints: Constraints, asked: Amounts) -> list[Node]:
        free = self.free
        return [node for node in self.usable(constraints) if _holds(free[node.name], asked)]

    def reserved_among(self, nodes: Sequence[Node], own_app_id: str = "") -> dict[str, str]:
        """Return which of these nodes may be kept for other applications' waiting pods, and for whose."""
        reserved: dict[str, str] = {}
        for each in self._cluster.reservations:
            left = each.nodes * (each.app_id != own_app_id)
            for node in nodes:
                if not left or len(reserved) == len(nodes):
                    break
                if (
                    node.name not in reserved
                    and _holds(node.allocatable, each.asked)
                    and each.constraints.selects(node.name, node.labels)
                    and not _untolerated(node, each.constraints)
                ):
                    reserved[node.name], left = each.app_id, left - 1
        return reserved

    def take(self, constraints: Constraints, asked: Amounts, pods: int, app_id: str = "") -> int:
        """Give room to as many of the pods as fit, spread over the nodes, and return how many that is."""
        failed = self._without_room.setdefault(constraints, [])
        if any(_holds(asked, smaller) for smaller in failed):
            return 0
        nodes, left, reserved = self.usable(constraints), pods, {}
        if app_id and self._cluster.reservations:
            reserved = self.reserved_among(self.with_room(constraints, asked), app_id)
        for share in (-(-pods // len(nodes)), pods) if nodes else ():
            for _ in range(len(nodes)):
                name = nodes[0].name
                nodes.rotate(-1)
                if name not in reserved and _holds(room := self.free[name], asked):
                    add_to(room, asked, -(taken := _copies(room, asked, min(left, share))))
                    if not (left := left - taken):
                        return pods
        if not reserved:
            failed[:] = [other for other in failed if not _holds(other, asked)] + [asked]
        return pods - left

    def release(self, node: str, amounts: Amounts) -> None:
        add_to(self.free.get(node, {}), amounts)
        self._without_room.clear()

    def crowding(self, constraints: Constraints, asked: Amounts, app_id: str = "") -> Reason | None:
        """Return why the pod must wait for a node that is large enough for it, or None if one has room."""
        if roomy := self.with_room(constraints, asked):
            if len(reserved := self.reserved_among(roomy, app_id)) < len(roomy):
                return None
            message = (
                f"It fits only on {_named(roomy)}, which YuniKorn keeps for pods that wait in other "
                "applications"
            )
            reason = Reason(Cause.NODES_RESERVED, message, "", "nodes", 1, len(reserved), len(roomy))
            return reason.reworded("", f": {some_of(sorted(set(reserved.values())))}.", ".")
        large = [node for node in self.usable(constraints) if _holds(node.allocatable, asked)]
        lacking = {
            name: sum(self.free[node.name].get(name, 0) < amount for node in large)
            for name, amount in sorted(asked.items())
        }
        name = max(lacking, key=lacking.__getitem__)
        most = max(0, *(self.free[node.name].get(name, 0) for node in large))
        lack = (
            f"the pod asks for {describe_amount(name, asked[name])}, "
            f"and at most {describe_number(name, most)} is free"
            if most < asked[name]
            else f"none has {describe_request(asked)} free"
        )
        message = f"It can use {_which_are(large)} full: {lack}."
        few = len(large) <= MAX_NODES_WITH_HOLDERS
        holders = self._cluster.holders([node.name for node in large]) if few else {}
        named, unnamed = (
            shortened(message + say(holders, name)) for say in (describe_holders, count_holders)
        )
        return Reason(Cause.NO_FREE_NODE, named, "", name, asked[name], unnamed=unnamed * (unnamed != named))
