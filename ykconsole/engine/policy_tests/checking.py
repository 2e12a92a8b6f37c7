"""Compares a forecast with what a case expects."""

from collections.abc import Iterator, Mapping
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ykconsole.engine.forecast.explain import Explanation, Part
from ykconsole.engine.k8s.objects import ResourceRequirements, Spec
from ykconsole.engine.k8s.quantity import format_cpu, format_memory, millis
from ykconsole.engine.k8s.resources import containers_of, pod_totals
from ykconsole.engine.policy_tests.cases import SIDES, Expectation, PartExpectation, Sizes
from ykconsole.engine.queues.amounts import is_size

NONE = "null"
MAX_REASONS = 12
_QUEUE_STAGES, _SIZE_STAGES = ("namespace", "placement"), ("namespace", "defaulting", "override")


class Difference(Struct):
    part: str  # empty if the workload has one part, or if this is about all of them
    key: str  # such as containers.main.requests.cpu
    expected: str
    actual: str
    reasons: list[str] = []


def differences(expected: Expectation, actual: Explanation) -> list[Difference]:
    found = []
    if expected.outcome not in (None, actual.outcome):
        found.append(Difference("", "outcome", str(expected.outcome), actual.outcome, [actual.reason]))
    for part in actual.parts:
        name = part.name if len(actual.parts) > 1 else ""
        found += _part_differences(replace(expected, outcome=None), part, name)
        if own := expected.parts.get(part.name):
            found += _part_differences(own, part, name)
    names = dict.fromkeys(part.name for part in actual.parts)
    found += (Difference("", "parts", name, ", ".join(names)) for name in expected.parts if name not in names)
    return found


def _part_differences(expected: PartExpectation, part: Part, name: str) -> Iterator[Difference]:
    def because(stages: tuple[str, ...]) -> list[str]:
        steps = (step for step in part.steps if step.stage in stages)
        return [f"{f'[{step.container}] ' if step.container else ''}{step.message}" for step in steps]

    if expected.outcome not in (None, part.outcome):
        yield Difference(name, "outcome", str(expected.outcome), part.outcome, [part.reason])
    # YuniKorn ignores the case of a queue's name.
    if expected.queue is not None and expected.queue.lower() != (part.queue or ""):
        reasons = [*because(_QUEUE_STAGES), part.reason]
        yield Difference(name, "queue", expected.queue or NONE, part.queue or NONE, reasons)
    if not (expected.requests or expected.limits or expected.containers):
        return
    total, containers = sizes_of(part)
    unequal = list(_size_differences("", expected, total))
    for container, sizes in expected.containers.items():
        if container in containers:
            unequal += _size_differences(f"containers.{container}.", sizes, containers[container])
        else:
            yield Difference(name, "containers", container, ", ".join(containers))
    for key, wanted, found in unequal:
        yield Difference(name, key, wanted, found, because(_SIZE_STAGES))


def _size_differences(prefix: str, expected: Sizes, actual: Sizes) -> Iterator[tuple[str, str, str]]:
    for side in SIDES:
        for resource, wanted in getattr(expected, side).items():
            found = getattr(actual, side).get(resource, "")
            if millis(wanted or "0") != millis(found or "0"):
                yield f"{prefix}{side}.{resource}", wanted or NONE, found or NONE


def sizes_of(part: Part) -> tuple[Sizes, dict[str, Sizes]]:
    """Return the sizes of one stored pod as the scheduler counts them, and of each of its containers."""
    spec = msgspec.convert(part.pod["spec"], Spec)

    def total(side: Literal["requests", "limits"]) -> dict[str, str]:
        return {resource: _format(resource, amount) for resource, amount in pod_totals(spec, side).items()}

    containers = {each.name: _own_sizes(each.resources) for each in containers_of(spec)}
    return Sizes(requests=total("requests"), limits=total("limits")), containers


def _own_sizes(resources: ResourceRequirements | None) -> Sizes:
    sides: Mapping[str, dict[str, str]] = {side: getattr(resources, side, None) or {} for side in SIDES}
    return Sizes(**sides)


def _format(resource: str, amount: int) -> str:
    if resource == "cpu":
        return format_cpu(amount)
    return format_memory(amount) if is_size(resource) else str(amount)


def describe(found: list[Difference]) -> str:
    """Return the differences as a diff, followed by the steps that led to them."""
    lines, part = [], ""
    for difference in found:
        if difference.part != part:
            lines.append(f"{(part := difference.part) or 'All parts'}:")
        lines += f"- {difference.key}: {difference.expected}", f"+ {difference.key}: {difference.actual}"
    reasons = list(dict.fromkeys(reason for each in found for reason in each.reasons if reason))
    lines += ["Why:", *(f"  {reason}" for reason in reasons[:MAX_REASONS])] if reasons else []
    if more := len(reasons[MAX_REASONS:]):
        lines.append(f"  and {more:,} more steps, which `ykconsole explain` shows")
    return "\n".join(lines)
