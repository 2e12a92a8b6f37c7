"""Turns the pods of one day, and what they used, into a summary for each group of pods."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct, field

from ykconsole.engine.advice.profiles import (
    HOURS,
    STEPS_PER_DAY,
    STEPS_PER_HOUR,
    Profile,
    ProfileBuilder,
    Series,
)
from ykconsole.engine.k8s.objects import Spec
from ykconsole.engine.k8s.quantity import millis
from ykconsole.engine.k8s.resources import (
    NO_RESOURCES,
    RESOURCES,
    Resource,
    containers_of,
    phases,
    qos_class,
)

MAX_MEASURED_PODS, MAX_GROUPS = 10_000, 2000
MIN_COVERAGE, MIN_HOURLY_COVERAGE = 0.8, 0.5

# From a "skipped" pod, no override would free anything.
Kind = Literal["plain", "guaranteed", "gang", "skipped"]


class Group(NamedTuple):
    namespace: str
    queue: str
    override: str
    kind: Kind


class Limited(NamedTuple):
    """The running containers of a pod that have a limit for one resource, and their totals.

    In a gang, an override takes its percentage of the submitted request. So that counts as the limit.
    """

    containers: tuple[str, ...]
    limit: int
    request: int


class Shape(NamedTuple):
    containers: int
    limited: dict[Resource, Limited]
    kind: Kind


def shape_of(spec: Spec, submitted: Spec, in_gang: bool = False) -> Shape:
    containers = containers_of(spec)
    originals = {each.name: (each.resources or NO_RESOURCES).requests for each in containers_of(submitted)}
    running, limited = [containers[position] for position in phases(spec)[0]], {}
    for resource in RESOURCES:
        names, limit, request, unit = [], 0, 0, 1 if resource == "cpu" else 1000
        for container in running:
            sizes = container.resources or NO_RESOURCES
            whole = originals.get(container.name, sizes.requests) if in_gang else sizes.limits
            if amount := millis((whole or {}).get(resource, "0")) // unit:
                names.append(container.name)
                limit += amount
                request += millis((sizes.requests or {}).get(resource, "0")) // unit
        limited[resource] = Limited(tuple(names), limit, request)
    kind: Kind = "gang" if in_gang else "guaranteed" if qos_class(submitted) == "Guaranteed" else "plain"
    # The scheduler counts pod-level requests, whatever the containers ask for.
    return Shape(len(containers), limited, "skipped" if spec.resources and spec.resources.requests else kind)


class PodDay(Struct, gc=False):
    """A pod that had a node for all of the day's steps from `first` up to `last`."""

    group: Group
    name: str
    first: int
    last: int
    shape: Shape
    requests: tuple[int, int]  # in the order of RESOURCES
    originals: tuple[int, int]
    weight: float = 1  # how many pods it stands for

    @property
    def size(self) -> float:
        """Its rough cost, with 4 GiB as much as a core."""
        return (self.last - self.first) * (10 + self.originals[0] + self.originals[1] / 2**22)


class PodUse(Struct, gc=False):
    series: dict[Resource, dict[str, Series]] = field(default_factory=dict)  # by container
    periods: float = 0  # of the CPU scheduler
    throttled_periods: float = 0


class ResourceSummary(Struct, array_like=True, gc=False):
    """The amounts are means over the day, of the steps that were measured."""

    used: float = 0
    requested: float = 0
    original: float = 0
    profile: Profile | None = None  # of the containers that have a limit


class Summary(Struct, array_like=True, gc=False):
    cpu: ResourceSummary = field(default_factory=ResourceSummary)
    memory: ResourceSummary = field(default_factory=ResourceSummary)
    steps: float = 0  # that its pods ran for
    measured_steps: float = 0
    periods: float = 0
    throttled_periods: float = 0

    def of(self, resource: Resource) -> ResourceSummary:
        return self.cpu if resource == "cpu" else self.memory


def is_covered(summaries: Sequence[Summary]) -> bool:
    measured = sum(each.measured_steps for each in summaries)
    return measured > 0 and measured >= MIN_COVERAGE * sum(each.steps for each in summaries)


def add_unknown_steps(summaries: dict[Group, Summary], steps: Mapping[str, float]) -> None:
    """Count pods that we do not know as not measured. `steps` is what each namespace's pods ran for."""
    known: dict[str, float] = defaultdict(float)
    for group, summary in summaries.items():
        known[group.namespace] += summary.steps
    # They may have been in any of the namespace's groups.
    for group, summary in summaries.items():
        if summary.steps:
            summary.steps *= max(1, steps.get(group.namespace, 0) / known[group.namespace])
    for namespace, count in steps.items():
        if not known[namespace]:
            summaries[Group(namespace, "", "", "plain")] = Summary(steps=count)


def choose_pods(pods: Iterable[PodDay], seed: int, budget: int = MAX_MEASURED_PODS) -> list[PodDay]:
    """Return all pods if they are within the budget, and otherwise a weighted sample of each group.

    Small groups stay whole, and the others share the rest equally.
    """
    groups, chosen, rng = _grouped(pods), list[PodDay](), random.Random(seed)
    for done, members in enumerate(groups):
        quota = max(1, (budget - len(chosen)) // (len(groups) - done))
        chosen += members if len(members) <= quota else _sample(members, quota, rng)
    return chosen


def _grouped(pods: Iterable[PodDay]) -> list[list[PodDay]]:
    """Return the groups, smallest first. If there are too many, the small ones lose their queue."""
    groups = defaultdict(list)
    for pod in pods:
        groups[pod.group].append(pod)
    for group in sorted(groups, key=lambda group: (len(groups[group]), group)):
        if group.queue and len(groups) > MAX_GROUPS:
            wider = group._replace(queue="")
            for pod in groups.pop(group):
                pod.group = wider
                groups[wider].append(pod)
    return sorted(groups.values(), key=lambda members: (len(members), members[0].group))


def _sample(pods: list[PodDay], count: int, rng: random.Random) -> Iterator[PodDay]:
    """Pick pods at even intervals of cost. The order of names spreads the picks over the workloads."""
    interval = sum(pod.size for pod in pods) / count
    position = rng.random() * interval
    for pod in sorted(pods, key=lambda pod: (pod.name, pod.first)):
        position += pod.size
        if position >= interval:
            position %= interval
            pod.weight = max(1, interval / pod.size)
            yield pod


class Summariser:
    def __init__(self) -> None:
        self._summaries: dict[Group, Summary] = defaultdict(Summary)
        self._profiles: dict[tuple[Group, Resource], ProfileBuilder] = defaultdict(ProfileBuilder)
        self._steps, self._measured_steps = [0.0] * HOURS, [0.0] * HOURS

    def add(self, pod: PodDay, use: PodUse) -> None:
        summary, totals = self._summaries[pod.group], []
        summary.periods += pod.weight * use.periods
        summary.throttled_periods += pod.weight * use.throttled_periods
        for resource, request, original in zip(RESOURCES, pod.requests, pod.originals, strict=True):
            series, amounts = use.series.get(resource, {}), summary.of(resource)
            totals.append(total := _sum_within_life(pod, series, series.keys()))
            values, part = [value for value in total if value is not None], pod.weight / STEPS_PER_DAY
            amounts.used += part * sum(values)
            amounts.requested += part * len(values) * request
            amounts.original += part * len(values) * original
            names, limit, limited_request = pod.shape.limited[resource]
            if limit:
                if series.keys() != set(names):
                    total = _sum_within_life(pod, series, names)
                self._profiles[pod.group, resource].add(total, limit, limited_request, pod.weight)
        self._count_steps(pod, summary, totals)

    def _count_steps(self, pod: PodDay, summary: Summary, totals: list[Series]) -> None:
        for hour in range(pod.first // STEPS_PER_HOUR, (pod.last - 1) // STEPS_PER_HOUR + 1):
            start, end = max(pod.first, hour * STEPS_PER_HOUR), min(pod.last, (hour + 1) * STEPS_PER_HOUR)
            measured = end - start - max(total[start:end].count(None) for total in totals)
            # A new pod may spend its first step pulling images.
            starting = start == pod.first > 0 and any(total[start] is None for total in totals)
            summary.steps += (steps := pod.weight * (end - start - starting))
            summary.measured_steps += pod.weight * measured
            self._steps[hour] += steps
            self._measured_steps[hour] += pod.weight * measured

    def summaries(self) -> dict[Group, Summary]:
        for (group, resource), builder in self._profiles.items():
            self._summaries[group].of(resource).profile = builder.build()
        return dict(self._summaries)

    def missing_hours(self) -> list[int]:
        """Return the hours in which most of the running pods were not measured."""
        return [h for h in range(HOURS) if self._measured_steps[h] < MIN_HOURLY_COVERAGE * self._steps[h]]


def _sum_within_life(pod: PodDay, series: Mapping[str, Series], containers: Iterable[str]) -> Series:
    """Add up these containers. Steps outside the pod's life belong to another pod of the same name."""
    parts = [series[name][pod.first : pod.last] for name in containers if name in series]
    total: list[float | None] = [None] * STEPS_PER_DAY
    if len(parts) == 1:
        total[pod.first : pod.last] = parts[0]
    elif parts:
        total[pod.first : pod.last] = [
            None if step.count(None) == len(step) else sum(filter(None, step))
            for step in zip(*parts, strict=True)
        ]
    return total
