"""The effect of the chosen overrides on a pod, computed once for all pods with the same spec."""

import functools
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ykconsole.engine.admission.overrides.bounds import bounds_of
from ykconsole.engine.admission.overrides.formulas import override_numbers
from ykconsole.engine.admission.overrides.gang_resizer import GangResizer
from ykconsole.engine.admission.overrides.plan import MAX_CONTAINERS, plan_overrides, skip_reason
from ykconsole.engine.admission.overrides.resizer import Resizer
from ykconsole.engine.admission.overrides.selection import OverrideChoice
from ykconsole.engine.admission.overrides.sizes import Numbers, Sizes, sizes_of, with_sizes
from ykconsole.engine.forecast.impact.report import Footprint
from ykconsole.engine.k8s.objects import LimitRangeItem, Spec
from ykconsole.engine.k8s.resources import RESOURCES, QosClass, containers_of, phases, pod_totals, qos_class
from ykconsole.engine.k8s.selectors import Selector
from ykconsole.engine.k8s.validation import resource_refusal
from ykconsole.engine.policy.document import NamespaceSelector
from ykconsole.engine.steps import Step

# In the order of the fields of Sizes.
QUOTA_RESOURCES = ("requests.cpu", "limits.cpu", "requests.memory", "limits.memory")

_NO_BOUNDS = bounds_of("cpu", ()), bounds_of("memory", ())

# These fields only decide where an override applies. They are cleared before overrides are compared.
_BLANK_SELECTION_FIELDS = {
    "description": "",
    "priority": 0,
    "namespace_selector": NamespaceSelector(),
    "pod_selector": Selector(),
}

_decode_spec = msgspec.json.Decoder(Spec).decode
read_spec = functools.lru_cache(maxsize=4096)(_decode_spec)


class Resizing(Struct, gc=False):
    """One spec under both policies."""

    before: Footprint
    after: Footprint
    resized: bool = False
    override: str = ""  # the one that changes the pod, or would change it if it were not clamped
    clamped: bool = False  # by an override that the change brings
    audits: Sequence[tuple[str, Footprint]] = ()
    refusal: str = ""  # by the API server, because of the change


class Sizer:
    """Sizes pods and caches the results. It keeps every override it sees, so create one for each replay."""

    def __init__(self) -> None:
        self._resizers: dict[object, Resizer] = {}
        self._choices: dict[OverrideChoice, OverrideChoice] = {}
        self.resize = functools.lru_cache(maxsize=16_384)(resize)

    def shared(self, choice: OverrideChoice) -> OverrideChoice:
        """Return one shared object for all choices with the same effect, from any policy or namespace."""
        if (found := self._choices.get(choice)) is None:
            enforced = choice.enforced and self._resizer(choice.enforced)
            found = self._choices[choice] = OverrideChoice(
                enforced, tuple(map(self._resizer, choice.audited))
            )
        return found

    def _resizer(self, resizer: Resizer) -> Resizer:
        settings = msgspec.json.encode(replace(resizer.override, **_BLANK_SELECTION_FIELDS))
        # One tuple for no bounds, so that it can be recognised by its identity.
        resizer.bounds = _NO_BOUNDS if resizer.bounds == _NO_BOUNDS else resizer.bounds
        obstacle = resizer.obstacle if isinstance(resizer, GangResizer) else None
        return self._resizers.setdefault((settings, resizer.bounds, obstacle), resizer)


class _Pod(Struct, gc=False):
    """A spec with its quantities as numbers. Formatting and parsing them would take most of a replay."""

    spec: Spec
    sizes: list[Sizes]
    numbers: list[Numbers]

    def is_changed_by(self, resizer: Resizer | None) -> bool:
        return bool(resizer) and not skip_reason(resizer, self.spec, {})  # type: ignore[arg-type]

    def numbers_under(self, resizer: Resizer | None) -> list[Numbers]:
        in_gang = type(resizer) is GangResizer
        if not resizer or ((in_gang or resizer.override.skip_guaranteed) and not self.is_changed_by(resizer)):
            return self.numbers
        if in_gang or resizer.has_pod_bounds or self.spec.resources:
            return [sizes.numbers() for sizes in resizer.resize(self.spec, self.sizes)]
        override, (cpu, memory) = resizer.override, resizer.bounds
        if len(self.sizes) == 1:
            return [override_numbers(override, cpu, memory, self.sizes[0], self.numbers[0])]
        pairs = zip(self.sizes, self.numbers, strict=True)
        return [override_numbers(override, cpu, memory, sizes, numbers) for sizes, numbers in pairs]

    def spec_under(self, resizer: Resizer | None) -> Spec:
        if resizer and self.is_changed_by(resizer):
            return resizer.apply(self.spec, resizer.resize(self.spec, self.sizes))
        return with_sizes(self.spec, self.sizes)

    def footprint(self, numbers: list[Numbers], resizer: Resizer | None) -> Footprint:
        """Return the pod's totals. They agree with `pod_totals` and `qos_class`, but are found faster."""
        if self.spec.resources:
            pod = self.spec_under(resizer)
            sides = pod_totals(pod), pod_totals(pod, "limits")
            cpu, memory, cpu_limit, memory_limit = (side.get(name, 0) for side in sides for name in RESOURCES)
            return Footprint(cpu, memory, cpu_limit, memory_limit, qos_class(pod))
        if len(numbers) == 1 and all(numbers[0]):
            cpu, cpu_limit, memory, memory_limit = numbers[0]
            qos: QosClass = "Guaranteed" if cpu == cpu_limit and memory == memory_limit else "Burstable"
            return Footprint(cpu, -(-memory // 1000), cpu_limit, -(-memory_limit // 1000), qos)
        cpu, cpu_limit, memory, memory_limit = (
            max(peaks)
            for peaks in zip(
                *(
                    map(sum, zip((0, 0, 0, 0), *(numbers[n] for n in phase), strict=True))
                    for phase in phases(self.spec)
                ),
                strict=True,
            )
        )
        guaranteed = all(0 < each[0] == each[1] and 0 < each[2] == each[3] for each in numbers)
        qos = "BestEffort" if not any(map(any, numbers)) else "Guaranteed" if guaranteed else "Burstable"
        unset = {
            name
            for sizes, each in zip(self.sizes, numbers, strict=True)
            if not all(each)
            for name, text, number in zip(QUOTA_RESOURCES, msgspec.structs.astuple(sizes), each, strict=True)
            if not text and not number
        }
        missing = tuple(name for name in QUOTA_RESOURCES if name in unset)
        return Footprint(cpu, -(-memory // 1000), cpu_limit, -(-memory_limit // 1000), qos, missing)


def resize(spec_json: str, old: Resizer | None, new: OverrideChoice) -> Resizing:
    """Apply both policies' overrides to a spec. Raises ValueError if the pod exceeds our limits."""
    spec = _decode_spec(spec_json)
    sizes = [sizes_of(container.resources) for container in containers_of(spec)]
    if len(sizes) > MAX_CONTAINERS:
        raise ValueError("too many containers")
    pod = _Pod(spec, sizes, list(map(Sizes.numbers, sizes)))
    enforced = new.enforced
    after = pod.numbers_under(enforced)
    before = after if enforced is old else pod.numbers_under(old)
    footprint = pod.footprint(after, enforced)
    resizing = Resizing(footprint, footprint)
    # In a gang, the pod-level requests change too.
    if before != after or (spec.resources and pod.footprint(before, old) != footprint):
        resizing.before, resizing.resized = pod.footprint(before, old), True
    if enforced:
        bounded = spec.resources or enforced.bounds is not _NO_BOUNDS
        if bounded and enforced is not old and type(enforced) is not GangResizer:
            unbounded = replace(pod, spec=replace(spec, resources=None)).numbers_under(_unbounded(enforced))
            resizing.clamped = unbounded != after and pod.is_changed_by(enforced)
        if (
            resizing.clamped
            or after != pod.numbers
            or (spec.resources and footprint != pod.footprint(after, None))
        ):
            resizing.override = enforced.override.name
    if new.audited:
        resizing.audits = [
            (resizer.override.name, pod.footprint(numbers, resizer))
            for resizer in new.audited
            if pod.is_changed_by(resizer) and (numbers := pod.numbers_under(resizer)) != after
        ]
    for cpu, cpu_limit, memory, memory_limit in after if resizing.resized else ():
        if spec.resources or cpu > cpu_limit > 0 or memory > memory_limit > 0:
            resizing.refusal = new_refusal(spec_json, old, enforced, ())
            break
    return resizing


def new_refusal(
    spec_json: str,
    old: Resizer | None,
    new: Resizer | None,
    limit_ranges: Sequence[LimitRangeItem],
) -> str:
    """Return why the API server would refuse a pod that only its old override made valid, or ""."""
    spec = read_spec(spec_json)
    if not resource_refusal(spec, limit_ranges):
        return ""  # an override keeps a valid pod valid
    before, after = (resource_refusal(admitted_spec(spec_json, each), limit_ranges) for each in (old, new))
    return "" if before else after


def admitted_spec(spec_json: str, resizer: Resizer | None) -> Spec:
    spec = read_spec(spec_json)
    sizes = [sizes_of(container.resources) for container in containers_of(spec)]
    return _Pod(spec, sizes, []).spec_under(resizer)


@functools.lru_cache(maxsize=256)
def _unbounded(resizer: Resizer) -> Resizer:
    return Resizer(resizer.override, *_NO_BOUNDS)


def clamp_reasons(spec_json: str, resizer: Resizer) -> tuple[str, ...]:
    """Return the steps that differ from a run without LimitRanges and pod-level resources."""
    spec = read_spec(spec_json)
    bounded: list[Step] = []
    unbounded: list[Step] = []
    plan_overrides(spec, {}, OverrideChoice(resizer, ()), 0, bounded)
    plan_overrides(replace(spec, resources=None), {}, OverrideChoice(_unbounded(resizer), ()), 0, unbounded)
    return tuple(
        f"{step.container}: {step.message}" if step.container else step.message
        for step in bounded
        if step not in unbounded
    )
