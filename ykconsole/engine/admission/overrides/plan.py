"""What the chosen overrides do to one pod, and the patch that does it."""

import functools
from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import Literal

from msgspec import Struct

from ykconsole.engine.admission.gangs import TASK_GROUP_NAME, is_gang, is_placeholder
from ykconsole.engine.admission.overrides.gang_resizer import GangResizer, for_gang, with_pod_requests
from ykconsole.engine.admission.overrides.record import (
    RECORD_ANNOTATION,
    OverrideRecord,
    as_submitted,
    read_record,
    submitted_reservations,
)
from ykconsole.engine.admission.overrides.resizer import Resizer
from ykconsole.engine.admission.overrides.selection import OverrideChoice
from ykconsole.engine.admission.overrides.sizes import Sizes, sizes_of, with_sizes
from ykconsole.engine.admission.overrides.task_groups import Quantities, reservations_in, with_reservations
from ykconsole.engine.admission.vpa import VPA_ANNOTATIONS, is_sized_by_vpa
from ykconsole.engine.k8s.objects import TASK_GROUPS, Spec
from ykconsole.engine.k8s.patches import Edits, Operation, edit_map
from ykconsole.engine.k8s.quantity import format_quantity, millis
from ykconsole.engine.k8s.resources import NO_RESOURCES, RESOURCES, container_totals, containers_of, qos_class
from ykconsole.engine.queues.names import quoted
from ykconsole.engine.queues.task_groups import read_gang
from ykconsole.engine.steps import Step

SkipReason = Literal["", "gang", "placeholder", "guaranteed", "vpa"]

# The time to fit a pod grows with its number of sidecars times its number of init containers.
MAX_CONTAINERS = 200

SKIP_MESSAGES: dict[SkipReason, str] = {
    "gang": "it belongs to a gang, and the override does not have gangs: true",
    "placeholder": "it is a placeholder, which has the size of its task group",
    "vpa": "a VerticalPodAutoscaler sets its requests, and would evict it for any others",
    "guaranteed": "it is Guaranteed, and the override leaves such pods alone",
}

_SPECIAL_ANNOTATIONS = frozenset({TASK_GROUPS, TASK_GROUP_NAME, *VPA_ANNOTATIONS})
_NAME, _RESOURCES = attrgetter("name"), attrgetter("resources")


class GangPlan(Struct, gc=False):
    """What an override with `gangs` does to a pod besides resizing its containers."""

    task_groups: str = ""  # the new annotation, if it changes
    pod_requests: Quantities = {}
    warning: str = ""


class OverridePlan(Struct, gc=False):
    submitted: Spec
    present: list[Sizes]  # for each of `containers_of`; in a second pass, the first pass's result
    wanted: list[Sizes]
    skipped: SkipReason
    record: OverrideRecord | None  # None when no override changes, or would change, anything
    gang: GangPlan | None = None

    def result(self) -> Spec:
        """Return the spec with the wanted sizes applied."""
        spec = with_sizes(self.submitted, self.wanted)
        return with_pod_requests(spec, self.gang.pod_requests) if self.gang else spec

    def annotations(self, submitted: Mapping[str, str]) -> Mapping[str, str]:
        """Return the pod's annotations with the wanted task groups."""
        if self.gang and self.gang.task_groups:
            return {**submitted, TASK_GROUPS: self.gang.task_groups}
        return submitted


def plan_overrides(
    spec: Spec,
    annotations: Mapping[str, str],
    choice: OverrideChoice,
    revision: int,
    steps: list[Step] | None = None,
) -> OverridePlan:
    """Work out what the chosen overrides do to a pod.

    Raises ValueError if the pod has too many containers, or a quantity that is out of range.
    """
    containers = containers_of(spec)
    if len(containers) > MAX_CONTAINERS:
        raise ValueError(f"the pod has more than {MAX_CONTAINERS} containers")
    in_gang = by_vpa = False
    ordinary = choice.enforced
    if annotations and not _SPECIAL_ANNOTATIONS.isdisjoint(annotations):
        in_gang, by_vpa = is_gang(annotations), is_sized_by_vpa(annotations)
        choice = for_gang(choice) if in_gang else choice
    enforced = choice.enforced
    submitted = present = list(map(sizes_of, map(_RESOURCES, containers)))
    # If VPA ran after our first pass, a value that looks like ours may be its own, so nothing is put back.
    if (
        enforced
        and annotations
        and RECORD_ANNOTATION in annotations
        and not by_vpa
        and (earlier := read_record(annotations))
    ):
        spec = as_submitted(spec, earlier, enforced)
        if in_gang and ordinary:  # another webhook may have made it a member after our first pass
            spec = as_submitted(spec, earlier, ordinary)
        submitted = list(map(sizes_of, map(_RESOURCES, containers_of(spec))))
    plan = OverridePlan(spec, present, submitted, "", None)

    if enforced:
        may_skip = in_gang or by_vpa or enforced.override.skip_guaranteed
        if may_skip and (skipped := skip_reason(enforced, spec, annotations, steps)):
            plan.skipped = skipped
        else:
            plan.wanted = enforced.resize(spec, submitted, steps)
        if plan.wanted != submitted:
            original = dict(zip(map(_NAME, containers), submitted))  # noqa: B905 (strict is slow)
            plan.record = OverrideRecord(revision, enforced.override.name, original)
            if spec.resources and spec.resources.limits:
                plan.record.derived = tuple(r for r in RESOURCES if r not in (spec.resources.requests or ()))
            if steps is not None:
                _explain_qos_change(steps, spec, plan.result())
        if in_gang and isinstance(enforced, GangResizer) and enforced.override.gangs:
            _plan_gang(plan, enforced, annotations, revision, steps)

    for resizer in choice.audited:
        if not skip_reason(resizer, spec, annotations, steps):
            results = zip(containers, resizer.resize(spec, submitted), plan.wanted, strict=True)
            if different := {
                container.name: sizes for container, sizes, actual in results if sizes != actual
            }:
                plan.record = plan.record or OverrideRecord(revision)
                plan.record.audit[resizer.override.name] = different
                if steps is not None:
                    would = f"Override {resizer.override.name} would set"
                    steps += (Step("override", f"{would} {sizes}", name) for name, sizes in different.items())
    return plan


def _plan_gang(
    plan: OverridePlan,
    resizer: GangResizer,
    annotations: Mapping[str, str],
    revision: int,
    steps: list[Step] | None,
) -> None:
    if plan.skipped == "placeholder":
        return
    spec, gang, record = plan.submitted, GangPlan(), plan.record or OverrideRecord(revision)
    plan.gang = gang
    if resizer.obstacle:
        plan.record, record.gang_left_alone = record, resizer.obstacle
        gang.warning = f"ykconsole leaves this gang at its full size: {resizer.obstacle}"
        return
    if not plan.skipped and spec.resources and spec.resources.requests:
        gang.pod_requests = resizer.pod_requests(spec)
        record.pod_requests = {name: spec.resources.requests[name] for name in gang.pod_requests}
    # Such a pod may not fit a smaller placeholder, and its fellow members are probably like it.
    misfit = (
        "a VerticalPodAutoscaler sets this pod's requests"
        if plan.skipped == "vpa"
        else "this pod's overhead would fill a smaller placeholder"
        if resizer.outgrown_by_overhead(spec)
        else ""
    )
    if misfit and resizer.percents:
        gang.warning = f"ykconsole cannot assure that the pod fits a resized placeholder: {misfit}"
    if task_groups := annotations.get(TASK_GROUPS):
        present = reservations_in(task_groups)
        submitted = submitted_reservations(present, read_record(annotations), resizer)
        keeps_groups = plan.skipped or spec.overhead
        wanted = submitted if keeps_groups else list(map(resizer.reservation, submitted))
        record.task_groups = tuple(submitted) if wanted != submitted else ()
        try:
            gang.task_groups = with_reservations(task_groups, wanted) if wanted != present else ""
        except RecursionError:
            raise ValueError(f"{TASK_GROUPS} is nested too deeply") from None
        if steps is not None:
            steps += _group_steps(task_groups, submitted, wanted)
            if keeps_groups:
                why = misfit or "the pod has an overhead, which cannot shrink"
                steps.append(Step("override", f"The task groups keep their size: {why}"))
    if record.task_groups or record.pod_requests:
        plan.record, record.override = record, resizer.override.name


def _group_steps(task_groups: str, submitted: list[Quantities], wanted: list[Quantities]) -> Iterator[Step]:
    for group, old, new in zip(read_gang(task_groups).groups, submitted, wanted, strict=True):
        if changes := [
            f"{name} {new[name]} instead of {old[name]}" for name in new if new[name] != old[name]
        ]:
            yield Step("override", f"Task group {quoted(group.name)} reserves {' and '.join(changes)}")


def skip_reason(
    resizer: Resizer, spec: Spec, annotations: Mapping[str, str], steps: list[Step] | None = None
) -> SkipReason:
    """Return why the override leaves a pod alone. For a pod of a gang, pass a resizer from `for_gang`."""
    skipped: SkipReason = ""
    obstacle = ""
    if isinstance(resizer, GangResizer) and resizer.override.gangs and is_placeholder(annotations):
        skipped = "placeholder"
    elif isinstance(resizer, GangResizer) and not resizer.applies:
        skipped, obstacle = "gang", resizer.obstacle and f"it belongs to a gang, and {resizer.obstacle}"
    elif annotations and is_sized_by_vpa(annotations):
        skipped = "vpa"
    elif resizer.override.skip_guaranteed and qos_class(spec) == "Guaranteed":
        skipped = "guaranteed"
    if skipped and steps is not None:
        why = obstacle or SKIP_MESSAGES[skipped]
        steps.append(Step("override", f"Override {resizer.override.name} skips the pod: {why}"))
    return skipped


def _explain_qos_change(steps: list[Step], before: Spec, after: Spec) -> None:
    old, new = qos_class(before), qos_class(after)
    if old != new:
        message = f"The QoS class changes from {old} to {new}, and no resize can change it back"
        hint = "; skipGuaranteed leaves such pods alone" if old == "Guaranteed" else ""
        steps.append(Step("override", message + hint))


@functools.lru_cache(maxsize=512)
def _resource_paths(position: int, init_count: int) -> tuple[str, str]:
    """Return the JSON pointers of the limits and the requests of one of `containers_of`."""
    container = (
        f"initContainers/{position}" if position < init_count else f"containers/{position - init_count}"
    )
    return f"/spec/{container}/resources/limits", f"/spec/{container}/resources/requests"


def patch_resources(patch: list[Operation], spec: Spec, plan: OverridePlan) -> None:
    init_count = len(spec.init_containers or ())
    for position, container in enumerate(containers_of(spec)):
        present, wanted = plan.present[position], plan.wanted[position]
        if present == wanted:
            continue
        resources = container.resources or NO_RESOURCES
        limits_path, requests_path = _resource_paths(position, init_count)
        # No override changes a memory limit. A new CPU limit comes with its request, which may be implied.
        requests: Edits = {}
        if new_limit := present.cpu_limit != wanted.cpu_limit:
            edit_map(patch, limits_path, resources.limits, {"cpu": wanted.cpu_limit})
        if new_limit or present.cpu_request != wanted.cpu_request:
            requests["cpu"] = wanted.cpu_request
        if present.memory_request != wanted.memory_request:
            requests["memory"] = wanted.memory_request
        edit_map(patch, requests_path, resources.requests, requests)

    if plan.gang and plan.gang.pod_requests and spec.resources:
        present_requests = spec.resources.requests or {}
        changed: Edits = {
            name: text
            for name, text in plan.gang.pod_requests.items()
            if millis(text) != millis(present_requests.get(name, "0"))
        }
        edit_map(patch, "/spec/resources/requests", present_requests, changed)
    # If the API server derived a pod-level request from our first pass, a second pass must update it to the
    # containers' new total.
    elif spec.resources is not plan.submitted.resources and spec.resources and plan.submitted.resources:
        present_requests, kept = spec.resources.requests or {}, plan.submitted.resources.requests or {}
        before, after = container_totals(spec), container_totals(plan.result())
        derived = [name for name in present_requests if name not in kept and before[name] != after.get(name)]
        edits = {
            name: format_quantity(after[name], name == "memory") if name in after else None
            for name in derived
        }
        edit_map(patch, "/spec/resources/requests", present_requests, edits)
