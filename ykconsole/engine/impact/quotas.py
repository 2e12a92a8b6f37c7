"""Which ResourceQuotas would refuse pods. The API server checks them after the webhook has had its say."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

from msgspec import Struct

from ykconsole.engine.impact.report import Footprint, QuotaRefusal
from ykconsole.engine.impact.sizing import footprint, read_spec
from ykconsole.engine.objects import Spec
from ykconsole.engine.overrides.sizes import sizes_of
from ykconsole.engine.quantity import format_cpu, format_memory, millis, whole
from ykconsole.engine.resources import containers_of


class Quota(Struct, gc=False):
    namespace: str
    name: str
    hard: Mapping[str, str]
    used: Mapping[str, str] = {}
    scopes: Sequence[str] = ()
    scope_selector: Sequence[Mapping[str, Any]] = ()  # its matchExpressions


class Charged(Struct, gc=False):
    """A pod in a namespace that has a quota."""

    shape: str
    now: Footprint
    before: Footprint
    after: Footprint


class _Measure(Struct):
    name: str
    of: Callable[[Footprint], int]
    read: Callable[[str], int]
    spell: Callable[[int], str]


_MEASURES = {
    measure.name: measure
    for measure in (
        _Measure("requests.cpu", attrgetter("cpu"), millis, format_cpu),
        _Measure("limits.cpu", attrgetter("cpu_limit"), millis, format_cpu),
        _Measure("requests.memory", attrgetter("memory"), whole, format_memory),
        _Measure("limits.memory", attrgetter("memory_limit"), whole, format_memory),
    )
}
_MEASURES |= {"cpu": _MEASURES["requests.cpu"], "memory": _MEASURES["requests.memory"]}


def _limits(quota: Quota) -> Iterator[tuple[str, _Measure, int, int | None]]:
    """Each resource that an override can affect, with its hard limit and its use, if that is known."""
    for resource, text in quota.hard.items():
        if measure := _MEASURES.get(resource):
            try:
                used = measure.read(quota.used[resource]) if resource in quota.used else None
                hard = measure.read(text)
            except ValueError:  # an absurd quantity
                continue
            yield resource, measure, hard, used


def _covers(quota: Quota, spec: Spec, pod: Footprint) -> bool:
    terms = [{"scopeName": scope, "operator": "Exists"} for scope in quota.scopes]
    return all(_holds(term, spec, pod) for term in (*terms, *quota.scope_selector))


def _holds(term: Mapping[str, Any], spec: Spec, pod: Footprint) -> bool:
    match term.get("scopeName"):
        case "BestEffort" | "NotBestEffort" as scope:
            return (pod.qos == "BestEffort") == (scope == "BestEffort")
        case "Terminating" | "NotTerminating" as scope:
            return (spec.active_deadline_seconds is not None) == (scope == "Terminating")
        case "PriorityClass":
            name, values = spec.priority_class_name, term.get("values")
            return (name in values if values else bool(name)) == (term.get("operator") in ("In", "Exists"))
    # The other scopes cover claims, or pods by an affinity that is not mirrored.
    return False


def replay_quota(quota: Quota, pods: Sequence[Charged]) -> Iterator[QuotaRefusal]:
    """Only what the change brings about or makes worse."""
    if quota.scopes or quota.scope_selector:
        pods = [pod for pod in pods if _covers(quota, read_spec(pod.shape), pod.after)]
    changed = [pod for pod in pods if pod.before != pod.after]
    for resource, measure, hard, used in _limits(quota) if changed else ():
        of, spell = measure.of, measure.spell
        others = 0 if used is None else max(0, used - sum(of(pod.now) for pod in pods))
        before, after = (
            others + sum(of(pod.before) for pod in pods),
            others + sum(of(pod.after) for pod in pods),
        )
        if hit := [
            p for p in changed if measure.name in p.after.unset and measure.name not in p.before.unset
        ]:
            message = f"Pods would no longer state {measure.name}, and the quota refuses a pod that does not"
        elif after > max(hard, before):
            hit = [pod for pod in changed if of(pod.after) > of(pod.before)]
            largest = max(hit, key=lambda pod: of(pod.after))
            message = (
                f"Pods would need {spell(after)} of {resource} in all and the quota allows {spell(hard)}, so some "
                f"will be refused; the largest grows from {spell(of(largest.before))} to {spell(of(largest.after))}"
            )
        else:
            continue
        yield QuotaRefusal(
            quota.namespace, quota.name, resource, spell(hard), spell(before), spell(after), len(hit), message
        )


def refusals_of_new_pod(quota: Quota, spec: Spec) -> Iterator[str]:
    pod = footprint(spec, [sizes_of(container.resources) for container in containers_of(spec)])
    for resource, measure, hard, used in _limits(quota) if _covers(quota, spec, pod) else ():
        asked, free = measure.of(pod), max(0, hard - (used or 0))
        if measure.name in pod.unset:
            yield f"ResourceQuota {quota.name} will refuse the pod: every container must state {measure.name}"
        elif asked > free:
            yield (
                f"ResourceQuota {quota.name} will refuse the pod: it needs {measure.spell(asked)} of {resource}, "
                f"and {measure.spell(free)} of {measure.spell(hard)} is free"
            )
