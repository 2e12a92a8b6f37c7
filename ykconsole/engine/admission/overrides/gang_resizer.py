"""An override applied to a gang: its task groups and its members shrink by the same percentage.

A member replaces a placeholder only if it requests no more than the group's `minResource`. The pod that lists
the groups does not show the other members, and a later member need not list the groups. So all that they
share is the namespace, and that the member's requests are within `minResource`. Members are rounded down and
groups up, which keeps that true. Whether a gang is resized at all depends on the namespace alone.
"""

import functools
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ykconsole.engine.admission.overrides.bounds import UNITS, Bounds
from ykconsole.engine.admission.overrides.formulas import MEBIBYTE, MEGABYTE, override_container
from ykconsole.engine.admission.overrides.resizer import Resizer
from ykconsole.engine.admission.overrides.selection import OverrideChoice
from ykconsole.engine.admission.overrides.sizes import Sizes, with_sizes
from ykconsole.engine.admission.overrides.task_groups import Quantities
from ykconsole.engine.k8s.objects import Spec
from ykconsole.engine.k8s.quantity import format_quantity, millis
from ykconsole.engine.k8s.resources import container_totals, containers_of
from ykconsole.engine.k8s.selectors import keys_of
from ykconsole.engine.policy.document import OverrideSpec
from ykconsole.engine.steps import Step


class GangResizer(Resizer):
    """`obstacle` says why an override that has `gangs` must still leave them alone."""

    __slots__ = ("obstacle", "percents")

    def __init__(self, resizer: Resizer) -> None:
        super().__init__(override := resizer.override, *resizer.bounds, resizer.preceded_by)
        percents = {
            "cpu": override.cpu_request_to_request_percent or override.cpu_request_to_limit_percent,
            "memory": override.memory_request_to_limit_percent,
        }
        self.percents = {name: percent for name, percent in percents.items() if 0 < percent < 100}
        self.obstacle = self._find_obstacle() if override.gangs else ""
        if not self.applies:
            self.percents = {}

    @property
    def applies(self) -> bool:
        return self.override.gangs and not self.obstacle

    def _find_obstacle(self) -> str:
        override = self.override
        if selective := override.name if any(keys_of(override.pod_selector)) else self.preceded_by:
            return f"override {selective} has a pod selector, which may match only some members"
        if override.skip_guaranteed:
            return "skipGuaranteed would spare a Guaranteed member, but not its placeholder"
        for bounds in self.bounds:
            name = bounds.resource
            if name in self.percents or (name == "cpu" and override.limit_cpu_to_memory_percent):
                if bounds.container.minimum or bounds.pod.minimum:
                    return f"a LimitRange's minimum for {name} could keep a member above its placeholder"
                if bounds.container.ratio or bounds.pod.ratio:
                    return f"a LimitRange's ratio for {name} could keep a member above its placeholder"
        return ""

    def resize(self, spec: Spec, submitted: Sequence[Sizes], steps: list[Step] | None = None) -> list[Sizes]:
        wanted = list(submitted)
        for resource in self.percents:
            share = self._share(with_sizes(spec, submitted) if spec.overhead else spec, resource)
            for position, sizes in enumerate(wanted):
                request, limit = sizes.request_and_limit(resource)
                if request:
                    wanted[position] = sizes.with_resource(resource, _shrunk(request, resource, share), limit)
        cpu, memory = self.bounds
        # A new limit could pass a bound on the whole pod.
        if self.override.limit_cpu_to_memory_percent and not spec.resources and cpu.pod.maximum is None:
            wanted = [_with_cpu_limit(self.override, cpu, memory, sizes) for sizes in wanted]
        if steps is not None:
            shares = " and ".join(f"{percent}% of its {name}" for name, percent in self.percents.items())
            if shares:
                overhead = ", overhead included" if spec.overhead else ""
                steps.append(Step("override", f"As a gang member, the pod requests {shares}{overhead}"))
            steps += (
                Step("override", f"It gets {new}", container.name)
                for container, old, new in zip(containers_of(spec), submitted, wanted, strict=True)
                if new != old
            )
        return wanted

    def apply(self, spec: Spec, wanted: Sequence[Sizes]) -> Spec:
        return with_pod_requests(with_sizes(spec, wanted), self.pod_requests(spec))

    def pod_requests(self, spec: Spec) -> Quantities:
        """Return the new pod-level requests, which the scheduler counts instead of the containers'."""
        requests = (spec.resources and spec.resources.requests) or {}
        return {
            name: _shrunk(text, name, self._share(spec, name), exact=True)
            for name, text in requests.items()
            if name in self.percents
        }

    def _room(self, spec: Spec, resource: str) -> tuple[int, int]:
        """Return what the pod may request beside its overhead, and what it does, in the same unit."""
        pod_level = ((spec.resources and spec.resources.requests) or {}).get(resource)
        total = millis(pod_level) if pod_level else container_totals(spec).get(resource, 0)
        overhead = _round_up(millis((spec.overhead or {}).get(resource, "0")), UNITS[resource])
        return (total + overhead) * self.percents[resource] - 100 * overhead, 100 * total

    def _share(self, spec: Spec, resource: str) -> tuple[int, int]:
        """Return the fraction of each request that stays. Overhead cannot shrink, so the rest makes up."""
        if spec.overhead and min(room := self._room(spec, resource)) > 0:
            return room
        return self.percents[resource], 100

    def outgrown_by_overhead(self, spec: Spec) -> bool:
        overhead = spec.overhead or {}
        return any(
            self._room(spec, name)[0] <= 0 for name in self.percents if millis(overhead.get(name, "0"))
        )

    def reservation(self, submitted: Mapping[str, str]) -> Quantities:
        """Return a task group's new CPU and memory."""
        wanted = dict(submitted)
        for name, percent in self.percents.items():
            if name in submitted and (amount := _round_up(millis(submitted[name]), UNITS[name])) > 0:
                binary = name == "memory" and submitted[name].endswith("i")
                share = _round_up(-(-amount * percent // 100), _unit(name, binary))
                wanted[name] = format_quantity(share, binary) if share < amount else submitted[name]
        return wanted


def _round_up(amount: int, unit: int) -> int:
    return -(-amount // unit) * unit


def _unit(resource: str, binary: bool) -> int:
    return 1 if resource == "cpu" else MEBIBYTE if binary else MEGABYTE


def _shrunk(text: str, resource: str, share: tuple[int, int], exact: bool = False) -> str:
    """Return a share of a request, rounded down. There is no floor, because floors add up over containers."""
    binary, amount = resource == "memory" and text.endswith("i"), millis(text) * share[0] // share[1]
    unit = _unit(resource, binary)
    if exact or amount < unit:
        unit = UNITS[resource]
    return format_quantity(amount // unit * unit, binary) if millis(text) > 0 else text


def _with_cpu_limit(override: OverrideSpec, cpu: Bounds, memory: Bounds, sizes: Sizes) -> Sizes:
    if not sizes.cpu_request:  # the API server would make the limit its request
        return sizes
    only_limit = OverrideSpec(name="", limit_cpu_to_memory_percent=override.limit_cpu_to_memory_percent)
    limited = override_container(only_limit, cpu, memory, sizes)
    request = min(sizes.cpu_request, limited.cpu_request or sizes.cpu_request, key=millis)
    return sizes.with_resource("cpu", request, limited.cpu_limit)


def with_pod_requests(spec: Spec, requests: Quantities) -> Spec:
    if not (requests and spec.resources):
        return spec
    merged = (spec.resources.requests or {}) | requests
    return replace(spec, resources=replace(spec.resources, requests=merged))


@functools.lru_cache(maxsize=1024)
def for_gang(choice: OverrideChoice) -> OverrideChoice:
    enforced = choice.enforced and GangResizer(choice.enforced)
    return OverrideChoice(enforced, tuple(map(GangResizer, choice.audited)))
