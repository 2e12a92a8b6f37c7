"""Turns the input of an explanation into a case that passes offline."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from ykconsole.engine.admission.routing import ALLOW_PREEMPTION
from ykconsole.engine.forecast import surroundings
from ykconsole.engine.forecast.cluster import ClusterView
from ykconsole.engine.forecast.explain import Explanation, Part, explain
from ykconsole.engine.forecast.workloads import workloads_in
from ykconsole.engine.k8s.defaulting import JsonObject
from ykconsole.engine.policy.document import API_VERSION, Policy
from ykconsole.engine.policy_tests.cases import KIND, MAX_NAME_LENGTH, Expectation, PartExpectation
from ykconsole.engine.policy_tests.checking import sizes_of
from ykconsole.engine.yaml.encoding import dump
from ykconsole.engine.yaml.manifests import Manifest, read_workload

DIFFERS_NOTE = """\
# On the cluster, the outcome, the queue or a size differs from what this case expects. A case runs offline,
# so it knows nothing of nodes, running pods, ResourceQuotas or other webhooks.
"""


def as_case(
    manifests: Sequence[Manifest],
    policy: Policy,
    cluster: ClusterView,
    user: str = "",
    groups: Sequence[str] = (),
    namespace: str = "",
    name: str = "",
) -> str:
    """Return a PolicyTest with one case, which expects what this policy does to the manifests.

    The case holds what it needs of the cluster, such as the labels of the namespace.
    """
    live = explain(manifests, policy, 0, cluster, user, groups, namespace)
    # Leave out what has no bearing on it. A rendered chart has Secrets, and this file is meant for Git.
    subjects = [manifest for manifest in manifests if manifest.kind not in surroundings.KINDS]
    unrelated = set(map(id, workloads_in(subjects, live.namespace)[1]))
    objects = [
        each.read(dict[str, Any]) | {"kind": each.kind} for each in manifests if id(each) not in unrelated
    ]
    around = surroundings.Surroundings(manifests, cluster)
    objects = [*_cluster_objects(manifests, live, around, cluster), *objects]

    # Adding a Namespace would change the default, so it is always given.
    namespace = namespace or around.only_namespace or "default"
    stored = read_workload("", dump({"kind": "List", "items": objects}))
    offline = ClusterView(replace(cluster.deployment, routing_yields_to="", overrides_yield_to=""))
    expected = _expectation_of(explain(stored, policy, 0, offline, user, groups, namespace))
    case = {
        "name": (name.strip() or f"{live.parts[0].name} in {live.namespace}")[:MAX_NAME_LENGTH],
        "namespace": namespace,
        "user": user,
        "groups": list(groups),
        "expect": _with_null_queues(msgspec.to_builtins(expected)),
        "workload": objects,
    }
    given = {key: value for key, value in case.items() if value}
    note = "" if expected == _expectation_of(live) else DIFFERS_NOTE
    return note + dump({"apiVersion": API_VERSION, "kind": KIND, "cases": [given]})


def _cluster_objects(
    manifests: Sequence[Manifest], live: Explanation, around: surroundings.Surroundings, cluster: ClusterView
) -> Iterator[JsonObject]:
    """Yield the cluster's Namespaces, LimitRanges and PriorityClasses that the manifests rely on."""
    given = {(manifest.kind, manifest.name) for manifest in manifests}
    for name in dict.fromkeys(part.namespace for part in live.parts):
        if (known := cluster.namespace(name)) is None:
            continue
        if ("Namespace", name) not in given:
            metadata = {"name": name, "labels": dict(known.labels), "annotations": dict(known.annotations)}
            yield {
                "apiVersion": "v1",
                "kind": "Namespace",
                "metadata": {k: v for k, v in metadata.items() if v},
            }
        if known.limit_ranges and not around.has_limits(name):
            limits = [
                {k: v for k, v in item.items() if v} for item in msgspec.to_builtins(known.limit_ranges)
            ]
            metadata = {"name": "limits", "namespace": name}
            yield {"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": limits}}
    for name in dict.fromkeys(part.pod["spec"].get("priorityClassName") for part in live.parts):
        if (found := (cluster.priority_classes or {}).get(name)) and ("PriorityClass", name) not in given:
            metadata = {"name": name}
            if found.forbids_preemption:
                metadata["annotations"] = {ALLOW_PREEMPTION: "false"}
            yield {
                "apiVersion": "scheduling.k8s.io/v1",
                "kind": "PriorityClass",
                "metadata": metadata,
                "globalDefault": found.global_default,
            }


def _expectation_of(explanation: Explanation) -> Expectation:
    if len(explanation.parts) == 1:
        return Expectation(**asdict(_part_expectation(explanation.parts[0])))
    by_name: dict[str, list[PartExpectation]] = {}
    for part in explanation.parts:
        by_name.setdefault(part.name, []).append(_part_expectation(part))
    # Parts that share a name cannot be told apart.
    parts = {name: found[0] for name, found in by_name.items() if found.count(found[0]) == len(found)}
    return Expectation(outcome=explanation.outcome, parts=parts)


def _part_expectation(part: Part) -> PartExpectation:
    if not part.allowed:
        return PartExpectation(outcome=part.outcome)
    return PartExpectation(outcome=part.outcome, queue=part.queue or "", **asdict(sizes_of(part)[0]))


def _with_null_queues(expected: dict[str, Any]) -> dict[str, Any]:
    """Put the outcome and the queue first, and write no queue as null."""
    first = {key: expected[key] or None for key in ("outcome", "queue") if key in expected}
    parts = {name: _with_null_queues(part) for name, part in expected.get("parts", {}).items()}
    return first | expected | first | ({"parts": parts} if parts else {})
