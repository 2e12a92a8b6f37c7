"""Which override applies to a pod."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ykconsole.engine.admission.overrides.bounds import Bounds
from ykconsole.engine.admission.overrides.resizer import Resizer
from ykconsole.engine.k8s.selectors import format_selector, keys_of, matches
from ykconsole.engine.policy.document import OverrideSpec
from ykconsole.engine.steps import Step


class OverrideChoice(NamedTuple):
    enforced: Resizer | None
    # The audit overrides that would win if they were enforced.
    audited: tuple[Resizer, ...]


NO_CHOICE = OverrideChoice(None, ())


class OverrideCandidates:
    """The overrides that select a namespace, by priority.

    Namespaces with the same overrides and bounds share one instance.
    """

    __slots__ = ("bounds", "for_every_pod", "label_keys", "overrides")

    def __init__(self, overrides: Sequence[OverrideSpec], cpu: Bounds, memory: Bounds) -> None:
        self.overrides, self.bounds = tuple(overrides), (cpu, memory)
        self.label_keys = _intern_keys(frozenset(key for o in overrides for key in keys_of(o.pod_selector)))
        self.for_every_pod = None if self.label_keys else self.choose_among({})

    def choose(self, labels: Mapping[str, str]) -> OverrideChoice:
        if self.for_every_pod:
            return self.for_every_pod
        # Labels are not validated yet, so cut long values for the cache key. A selector's values have at most
        # 63 characters, so the result is the same.
        return _cached_choice(self, tuple([(k, v[:64]) for k, v in labels.items() if k in self.label_keys]))

    def choose_among(self, labels: Mapping[str, str], steps: list[Step] | None = None) -> OverrideChoice:
        enforced, audited, preceded_by = None, [], ""
        for override in self.overrides:
            if not matches(override.pod_selector, labels):
                outcome = f"does not select the pod ({format_selector(override.pod_selector)})"
                preceded_by = preceded_by or (override.name if override.mode == "enforce" else "")
            elif enforced:
                outcome = f"matches, but {enforced.override.name} comes first"
            elif override.mode == "audit":
                audited.append(Resizer(override, *self.bounds, preceded_by))
                outcome = "matches in audit mode, so it only records what it would do"
            else:
                enforced, outcome = Resizer(override, *self.bounds, preceded_by), "applies"
            if steps is not None:
                steps.append(
                    Step("override", f"Override {override.name} (priority {override.priority}) {outcome}")
                )
            elif enforced:
                break
        return OverrideChoice(enforced, tuple(audited))


@functools.lru_cache(maxsize=64)
def _intern_keys(keys: frozenset[str]) -> frozenset[str]:
    """Return one shared object for equal sets, to save memory."""
    return keys


@functools.lru_cache(maxsize=4096)
def _cached_choice(candidates: OverrideCandidates, labels: tuple[tuple[str, str], ...]) -> OverrideChoice:
    return candidates.choose_among(dict(labels))
