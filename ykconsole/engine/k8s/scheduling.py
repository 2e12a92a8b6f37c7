"""Which nodes a pod may use: its node selector, required node affinity and tolerations."""

import functools
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from ykconsole.engine.k8s.objects import Container, NamedReference, PartialObject, Spec, Volume

NODE_TAINTS = "node.kubernetes.io/"
# Every pod gets a toleration of these. Such a node also has a NoSchedule taint, which decides.
_DEFAULT_TOLERATED = (NODE_TAINTS + "not-ready", NODE_TAINTS + "unreachable")
# Each rule is tried on every node, and a tenant chooses how many there are.
MAX_RULES, _VALUES_PER_RULE = 100, 50


class _Value(Struct, frozen=True, omit_defaults=True, rename="camel", gc=False):
    pass


class Taint(_Value, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""

    def __str__(self) -> str:
        return f"{self.key}{'=' * bool(self.value)}{self.value}:{self.effect}"

    @property
    def repels(self) -> bool:
        return self.effect == "NoSchedule" or (
            self.effect == "NoExecute" and self.key not in _DEFAULT_TOLERATED
        )


CORDON = Taint(NODE_TAINTS + "unschedulable", "", "NoSchedule")


class Toleration(Taint, frozen=True):
    operator: str = ""

    def covers(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or self.value == taint.value)
        )


class NodeRequirement(_Value, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        present = labels.get(self.key)
        match self.operator:
            case "In" | "NotIn":
                return (present in self.values) == (self.operator == "In")
            case "Exists" | "DoesNotExist":
                return (present is not None) == (self.operator == "Exists")
        try:
            difference = int(present or "") - int(self.values[0])
        except (ValueError, IndexError):
            return False
        return difference > 0 if self.operator == "Gt" else self.operator == "Lt" and difference < 0


class NodeSelectorTerm(_Value, frozen=True):
    match_expressions: tuple[NodeRequirement, ...] = ()
    match_fields: tuple[NodeRequirement, ...] = ()

    @property
    def cost(self) -> int:
        requirements = (*self.match_expressions, *self.match_fields)
        return sum(1 + len(each.values) // _VALUES_PER_RULE for each in requirements) or 1

    def selects(self, name: str, labels: Mapping[str, str]) -> bool:
        return (
            bool(self.match_expressions or self.match_fields)
            and all(requirement.holds(labels) for requirement in self.match_expressions)
            and all(requirement.holds({"metadata.name": name}) for requirement in self.match_fields)
        )


class Constraints(_Value, frozen=True):
    """What a pod needs of a node, apart from room. `unchecked` names its needs that we do not model."""

    node_selector: tuple[tuple[str, str], ...] = ()
    terms: tuple[NodeSelectorTerm, ...] = ()  # one of them must select the node
    tolerations: tuple[Toleration, ...] = ()
    unchecked: tuple[str, ...] = ()

    def selects(self, name: str, labels: Mapping[str, str]) -> bool:
        for key, value in self.node_selector:
            if labels.get(key) != value:
                return False
        return not self.terms or any(term.selects(name, labels) for term in self.terms)

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.covers(taint) for toleration in self.tolerations)

    @property
    def pinned_to(self) -> str:
        """The only node that it can select by name, as for a DaemonSet's pod, or ""."""
        match self.terms:
            case [NodeSelectorTerm(match_fields=[NodeRequirement(operator="In", values=[name])])]:
                return name
        return ""


UNCONSTRAINED = Constraints()
_decode_constraints = msgspec.json.Decoder(Constraints).decode


def write_constraints(constraints: Constraints) -> str:
    return "" if constraints == UNCONSTRAINED else msgspec.json.encode(constraints).decode()


@functools.lru_cache(maxsize=256)
def read_constraints(text: str) -> Constraints:
    return _decode_constraints(text) if text else UNCONSTRAINED


def term_for_node(name: str) -> NodeSelectorTerm:
    return NodeSelectorTerm(match_fields=(NodeRequirement("metadata.name", "In", (name,)),))


class _NodeSelector(PartialObject):
    node_selector_terms: tuple[NodeSelectorTerm, ...] | None = None


class _NodeAffinity(PartialObject):
    required_during_scheduling_ignored_during_execution: _NodeSelector | None = None


class _PodAffinity(PartialObject):
    required_during_scheduling_ignored_during_execution: list[Any] | None = None


class _Affinity(PartialObject):
    node_affinity: _NodeAffinity | None = None
    pod_affinity: _PodAffinity | None = None
    pod_anti_affinity: _PodAffinity | None = None


class _SpreadConstraint(PartialObject):
    when_unsatisfiable: str = ""


class _Port(PartialObject):
    host_port: int = 0


class _Container(Container):
    ports: list[_Port] | None = None


class _Volume(Volume):
    ephemeral: PartialObject | None = None


class SchedulingSpec(Spec):
    """A pod's spec, with the fields that the scheduler reads and the webhook does not."""

    containers: list[_Container] | None = None  # type: ignore[assignment]
    volumes: list[_Volume] | None = None  # type: ignore[assignment]
    affinity: _Affinity | None = None
    tolerations: tuple[Toleration, ...] | None = None
    topology_spread_constraints: list[_SpreadConstraint] | None = None
    scheduling_gates: tuple[NamedReference, ...] = ()
    resource_claims: list[PartialObject] | None = None
    host_network: bool = False

    def as_reviewed(self) -> Spec:
        """Return only the fields that the webhook reads."""
        spec = Spec(**{name: getattr(self, name) for name in Spec.__struct_fields__})
        spec.containers = [
            Container(name=each.name, resources=each.resources, restart_policy=each.restart_policy)
            for each in self.containers or ()
        ]
        return spec

    def constraints(self) -> Constraints:
        affinity = self.affinity or _Affinity()
        required = affinity.node_affinity and (
            affinity.node_affinity.required_during_scheduling_ignored_during_execution
        )
        ports = [port for container in self.containers or () for port in container.ports or ()]
        needs = {
            "affinity to other pods": any(
                kind and kind.required_during_scheduling_ignored_during_execution
                for kind in (affinity.pod_affinity, affinity.pod_anti_affinity)
            ),
            "topology spread": any(
                each.when_unsatisfiable != "ScheduleAnyway" for each in self.topology_spread_constraints or ()
            ),
            "volumes": any(
                each.persistent_volume_claim is not None or each.ephemeral for each in self.volumes or ()
            ),
            "host ports": any(port.host_port or self.host_network for port in ports),
            "resource claims": self.resource_claims,
        }
        terms = (required.node_selector_terms or (NodeSelectorTerm(),)) if required else ()
        tolerations = tuple(
            toleration
            for toleration in self.tolerations or ()
            if toleration.effect != "NoExecute" or toleration.key not in _DEFAULT_TOLERATED
        )
        unchecked = [name for name, needed in needs.items() if needed]
        if sum(term.cost for term in terms) > MAX_RULES:
            terms = ()
            unchecked.append("its node affinity, which is too long")
        if len(tolerations) > MAX_RULES:
            tolerations = (Toleration(operator="Exists"),)
            unchecked.append("its tolerations, which are too many")
        selector = tuple(sorted((self.node_selector or {}).items()))
        return Constraints(selector, terms, tolerations, tuple(unchecked))
