"""One override, under one namespace's LimitRanges, applied to a whole pod."""

import functools
from collections.abc import Sequence
from itertools import repeat

from ykconsole.engine.admission.overrides.bounds import UNBOUNDED, Bounds
from ykconsole.engine.admission.overrides.fitting import fit_pod
from ykconsole.engine.admission.overrides.formulas import override_container
from ykconsole.engine.admission.overrides.sizes import Sizes, with_sizes
from ykconsole.engine.k8s.objects import Spec
from ykconsole.engine.k8s.resources import containers_of
from ykconsole.engine.policy.document import OverrideSpec
from ykconsole.engine.steps import Step


class Resizer:
    """`preceded_by` names an override of the namespace that takes some of its other pods."""

    __slots__ = ("bounds", "has_pod_bounds", "override", "preceded_by")

    def __init__(self, override: OverrideSpec, cpu: Bounds, memory: Bounds, preceded_by: str = "") -> None:
        self.override, self.bounds, self.preceded_by = override, (cpu, memory), preceded_by
        self.has_pod_bounds = cpu.pod != UNBOUNDED or memory.pod != UNBOUNDED

    def resize(self, spec: Spec, submitted: Sequence[Sizes], steps: list[Step] | None = None) -> list[Sizes]:
        """Return the new sizes of `containers_of(spec)`, starting from the `submitted` sizes."""
        if steps is None:
            wanted = list(map(_cached_override_container, repeat(self), submitted))
        else:
            wanted = [
                override_container(
                    self.override, *self.bounds, sizes, functools.partial(_add_step, steps, c.name)
                )
                for c, sizes in zip(containers_of(spec), submitted, strict=True)
            ]
        if self.has_pod_bounds or spec.resources:
            self._fit(spec, submitted, wanted, steps)
        return wanted

    def apply(self, spec: Spec, wanted: Sequence[Sizes]) -> Spec:
        """Return the pod, given the result of `resize`."""
        return with_sizes(spec, wanted)

    def _fit(
        self, spec: Spec, submitted: Sequence[Sizes], wanted: list[Sizes], steps: list[Step] | None
    ) -> None:
        def explain(message: str, position: int | None) -> None:
            if steps is not None:
                _add_step(steps, "" if position is None else containers_of(spec)[position].name, message)

        for bounds in self.bounds:
            fit_pod(spec, bounds, submitted, wanted, explain)
        if spec.resources and spec.resources.requests:
            explain("The scheduler counts the pod-level requests, so smaller containers free nothing", None)


def _add_step(steps: list[Step], container: str, message: str) -> None:
    steps.append(Step("override", message, container))


@functools.lru_cache(maxsize=8192)
def _cached_override_container(resizer: Resizer, sizes: Sizes) -> Sizes:
    return override_container(resizer.override, *resizer.bounds, sizes)
