"""The HorizontalPodAutoscalers that a change would mislead. Utilisation is use divided by requests."""

from collections.abc import Iterator, Sequence

from ykconsole.engine.forecast.cluster import Autoscaler, UtilizationTarget
from ykconsole.engine.forecast.impact.report import AutoscalerShift
from ykconsole.engine.k8s.objects import Spec
from ykconsole.engine.k8s.quantity import millis
from ykconsole.engine.k8s.resources import containers_of, phases

# Their pods name them as owner or, for the first two, a ReplicaSet that is named after them.
_TRACEABLE_KINDS = ("Deployment", "Rollout", "ReplicaSet", "StatefulSet", "ReplicationController")
_UNSCALABLE_OWNERS = ("", "Job", "DaemonSet", "Node", "Pod")

# Some pods of one workload: how many, and their spec before and after the change.
SizedPods = tuple[int, Spec, Spec]


def may_be_scaled(owner: str) -> bool:
    return owner.partition("/")[0] not in _UNSCALABLE_OWNERS


def targets_of(owner: str) -> list[str]:
    """Return each Kind/name by which an autoscaler may name the workload of a pod with this owner."""
    kind, _, name = owner.partition("/")
    parents = _TRACEABLE_KINDS[:2] if kind == "ReplicaSet" else ()
    return [owner, *(f"{parent}/{name.rpartition('-')[0]}" for parent in parents)]


def is_traceable(autoscaler: Autoscaler) -> bool:
    return autoscaler.target.partition("/")[0] in _TRACEABLE_KINDS


def _request(spec: Spec, metric: UtilizationTarget) -> int:
    """Return what the autoscaler divides by, or 0 if a missing request keeps it from working."""
    pod_level = (spec.resources and spec.resources.requests) or {}
    if metric.resource in pod_level and not metric.container:
        return millis(pod_level[metric.resource])
    containers = containers_of(spec)
    running = (containers[position] for position in phases(spec)[0])
    texts = [
        ((each.resources and each.resources.requests) or {}).get(metric.resource)
        for each in running
        if metric.container in ("", each.name)
    ]
    return 0 if None in texts else sum(map(millis, filter(None, texts)))


def shifts_of(autoscaler: Autoscaler, pods: Sequence[SizedPods]) -> Iterator[AutoscalerShift]:
    for metric in autoscaler.metrics:
        requests = [(count, _request(old, metric), _request(new, metric)) for count, old, new in pods]
        before = sum(count * old for count, old, _ in requests) * all(old for _, old, _ in requests)
        after = sum(count * new for count, _, new in requests) * all(new for _, _, new in requests)
        if before == after:
            continue
        what = ("CPU" if metric.resource == "cpu" else metric.resource) + " utilisation"
        what += f" of container {metric.container}" if metric.container else ""
        factor = round(before / after, 2) if before and after else None
        if factor is None:
            message = f"It would {'start' if after else 'cease'} to read the {what}, which needs requests."
        else:
            message = (
                f"It would read {factor:g} times the {what}. A target of "
                f"{max(1, round(metric.percent * before / after))}% instead of {metric.percent}% "
                "keeps the number of replicas."
            )
        yield AutoscalerShift(
            autoscaler.namespace,
            autoscaler.name,
            autoscaler.target,
            metric.resource,
            metric.container,
            sum(count for count, _, _ in pods),
            factor,
            message,
        )
