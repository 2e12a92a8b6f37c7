"""Run plain manifests through the engine and apply its patch, as the API server would."""

import copy

import jsonpatch
import msgspec

from ykconsole.engine.admission.admit import admit
from ykconsole.engine.admission.compiled_policy import CompiledPolicy
from ykconsole.engine.admission.deployment import DeploymentSettings
from ykconsole.engine.k8s.defaulting import default_requests
from ykconsole.engine.k8s.objects import AdmissionRequest, NamespaceInfo
from ykconsole.engine.policy import files
from ykconsole.engine.policy.document import Policy

STANDARD = {"memoryRequestToLimitPercent": 50, "cpuRequestToLimitPercent": 25, "limitCPUToMemoryPercent": 200}
ROUTING = {"routing": {"enabled": True}}


def policy(spec):
    document = {"apiVersion": "ykconsole/v1", "kind": "Policy", "spec": spec}
    return files.apply_files(Policy(), [("", msgspec.json.encode(document))]).policy


def overriding(**settings):
    return {"overrides": [{"name": "main", **(settings or STANDARD)}]}


def scope(spec, name="tenant", deployment=None, no_preemption=(), **namespace):
    rules = CompiledPolicy(policy(spec), 7, deployment or DeploymentSettings(), frozenset(no_preemption))
    return rules.for_namespace(msgspec.convert({"name": name, **namespace}, NamespaceInfo))


def container(name="main", limits=None, requests=None, **fields):
    resources = {side: given for side, given in {"limits": limits, "requests": requests}.items() if given}
    return {"name": name, "image": "busybox", "resources": resources, **fields}


def review(item, in_scope, user="user-a", groups=("team",), old=None, steps=None):
    """The decision and the patched object."""
    item = copy.deepcopy(item)
    is_pod = item["kind"] == "Pod"
    if is_pod:
        default_requests(item["spec"], [])
    request = {
        "uid": "1",
        "kind": {"kind": item["kind"]},
        "operation": "UPDATE" if old else "CREATE",
        "namespace": in_scope.namespace.name,
        "userInfo": {"username": user, "groups": groups},
        "object": item,
        "oldObject": old,
    }
    decision = admit(msgspec.convert(request, AdmissionRequest), in_scope, steps)
    result = jsonpatch.apply_patch(item, msgspec.to_builtins(decision.patch))
    if is_pod:
        default_requests(result["spec"], [])
    return decision, result


def admitted(item, in_scope, **caller):
    """The patched object, after checking that a second pass leaves it alone."""
    decision, result = review(item, in_scope, **caller)
    assert not decision.refusal
    again, _ = review(result, in_scope, **caller)
    assert (again.refusal, again.patch) == ("", [])
    return result


def resources(item):
    spec = item["spec"]
    return {c["name"]: c.get("resources", {}) for c in spec.get("initContainers", []) + spec["containers"]}


def reasons(item, in_scope, **caller):
    steps = list(in_scope.steps)
    review(item, in_scope, steps=steps, **caller)
    return "\n".join(step.message for step in steps)
