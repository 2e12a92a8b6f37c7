"""What the chosen overrides make of a pod, worked out once for all pods of one shape."""

import functools
from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ykconsole.engine.impact.report import Footprint
from ykconsole.engine.objects import Spec, Step
from ykconsole.engine.overrides.bounds import bounds_of
from ykconsole.engine.overrides.plan import Plan, plan_overrides
from ykconsole.engine.overrides.resizer import Resizer
from ykconsole.engine.overrides.selection import Choice
from ykconsole.engine.overrides.sizes import RESOURCES, Sizes
from ykconsole.engine.quantity import millis
from ykconsole.engine.resources import containers_of, phases, pod_totals, qos_class

NO_CHOICE = Choice(None, ())
# In the order of the fields of Sizes.
QUOTA_RESOURCES = ("requests.cpu", "limits.cpu", "requests.memory", "limits.memory")

_NO_BOUNDS = bounds_of("cpu", ()), bounds_of("memory", ())

read_spec = msgspec.json.Decoder(Spec).decode


class Sizing(Struct, gc=False):
    footprint: Footprint
    sizes: list[Sizes]
    override: str = ""  # the one that changes the pod, or is held back from doing so
    clamped: bool = False
    audits: Sequence[tuple[str, Footprint]] = ()


class Sizer:
    """It keeps an answer for every shape that it meets, so make one for each replay."""

    def __init__(self) -> None:
        self._resizers: dict[object, Resizer] = {}
        self._choices: dict[Choice, Choice] = {}
        self._sizings: dict[tuple[str, Choice, bool], Sizing] = {}

    def shared(self, choice: Choice) -> Choice:
        """One value for choices that mean the same, whichever policy and namespace they come from."""
        if (found := self._choices.get(choice)) is None:
            enforced = choice.enforced and self._resizer(choice.enforced)
            found = self._choices[choice] = Choice(enforced, tuple(map(self._resizer, choice.audited)))
        return found

    def _resizer(self, resizer: Resizer) -> Resizer:
        return self._resizers.setdefault((msgspec.json.encode(resizer.override), resizer.bounds), resizer)

    def size(self, shape: str, choice: Choice, gang: Mapping[str, str]) -> Sizing:
        """`gang` holds the pod's gang annotations. Raises ValueError for an absurd quantity."""
        key = shape, choice, bool(gang)
        if (found := self._sizings.get(key)) is None:
            found = self._sizings[key] = _size(read_spec(shape), choice, gang)
        return found


def _size(spec: Spec, choice: Choice, gang: Mapping[str, str]) -> Sizing:
    plan = plan_overrides(spec, gang, choice, 0)
    sizing = Sizing(footprint(spec, plan.wanted), plan.wanted)
    if (enforced := choice.enforced) and not plan.skipped:
        if spec.resources or enforced.bounds != _NO_BOUNDS:
            free = plan_overrides(replace(spec, resources=None), gang, _unbounded(enforced), 0)
            sizing.clamped = free.wanted != plan.wanted and not free.skipped
        if sizing.clamped or (plan.record and plan.record.override):
            sizing.override = enforced.override.name
    if plan.record and plan.record.audit:
        names = [container.name for container in containers_of(spec)]
        sizing.audits = [
            (override, footprint(spec, list(map(different.get, names, plan.wanted))))
            for override, different in plan.record.audit.items()
        ]
    return sizing


@functools.lru_cache(maxsize=256)
def _unbounded(resizer: Resizer) -> Choice:
    return Choice(Resizer(resizer.override, *_NO_BOUNDS), ())


def clamp_reasons(shape: str, resizer: Resizer) -> tuple[str, ...]:
    """The steps that go otherwise than they would with nothing to hold the override back."""
    spec = read_spec(shape)
    bound: list[Step] = []
    free: list[Step] = []
    plan_overrides(spec, {}, Choice(resizer, ()), 0, bound)
    plan_overrides(replace(spec, resources=None), {}, _unbounded(resizer), 0, free)
    return tuple(
        f"{step.container}: {step.message}" if step.container else step.message
        for step in bound
        if step not in free
    )


class _Amounts(Struct, frozen=True, gc=False):
    thousandths: tuple[int, ...]
    guaranteed: bool
    unset: tuple[str, ...]


@functools.lru_cache(maxsize=16_384)
def _amounts(sizes: Sizes) -> _Amounts:
    texts = msgspec.structs.astuple(sizes)
    cpu, cpu_limit, memory, memory_limit = found = tuple([millis(text) if text else 0 for text in texts])
    unset = [name for name, text in zip(QUOTA_RESOURCES, texts, strict=True) if text is None]
    return _Amounts(found, 0 < cpu == cpu_limit and 0 < memory == memory_limit, tuple(unset))


def footprint(spec: Spec, sizes: list[Sizes]) -> Footprint:
    """What `pod_totals` and `qos_class` say of the pod with these sizes, without building that pod."""
    if spec.resources:
        pod = Plan(spec, sizes, "", None).result()
        requests, limits = pod_totals(pod), pod_totals(pod, "limits")
        cpu, memory, cpu_limit, memory_limit = (
            s.get(name, 0) for s in (requests, limits) for name in RESOURCES
        )
        return Footprint(cpu, memory, cpu_limit, memory_limit, qos_class(pod))

    each = list(map(_amounts, sizes))
    if len(each) == 1:
        totals, guaranteed, unset = each[0].thousandths, each[0].guaranteed, each[0].unset
    else:
        sums = [
            map(sum, zip(*[each[i].thousandths for i in phase], strict=True))
            for phase in phases(spec)
            if phase
        ]
        totals = tuple(map(max, (0, 0, 0, 0), *sums)) if sums else (0, 0, 0, 0)
        guaranteed = all([amounts.guaranteed for amounts in each])  # noqa: C419 (a list is faster)
        unset = tuple({name: None for amounts in each for name in amounts.unset})
    cpu, cpu_limit, memory, memory_limit = totals
    qos = "BestEffort" if not any(totals) else "Guaranteed" if guaranteed else "Burstable"
    return Footprint(cpu, -(-memory // 1000), cpu_limit, -(-memory_limit // 1000), qos, unset)  # type: ignore[arg-type]
