"""Finds overrides that are valid, but can never apply or keep all later ones from applying."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ykconsole.engine.k8s.selectors import Selector
from ykconsole.engine.policy.document import NamespaceSelector, OverrideSpec
from ykconsole.engine.problems import Problem

_ANY_NAME = re.compile(r"\^?(\.[*+]\$?)?")
# In a pattern with no choice, class, escape or optional part, every other character must be in the name.
_PLAIN_PATTERN = re.compile(r"(?:\.[*+]|[^|()\[\]{}\\?*+])*")
_NOT_IN_A_NAME = re.compile(r"[^-a-z0-9.*+^$]")


def check_reach(overrides: Sequence[OverrideSpec]) -> Iterator[Problem]:
    last = max((override.priority for override in overrides), default=0)
    for index, override in enumerate(overrides):
        path, pattern = f"spec.overrides[{index}]", override.namespace_selector.pattern
        for name, selector in (
            ("namespaceSelector", override.namespace_selector),
            ("podSelector", override.pod_selector),
        ):
            if key := _contradicted_key(selector):
                yield Problem(
                    f"{path}.{name}",
                    f"can match nothing: its terms for {key} contradict each other",
                    "warning",
                )
        if _PLAIN_PATTERN.fullmatch(pattern) and (found := _NOT_IN_A_NAME.search(pattern)):
            message = f"can match nothing: no namespace has {found[0]!r} in its name"
            yield Problem(f"{path}.namespaceSelector.pattern", message, "warning")
        if override.mode == "enforce" and override.priority < last and _selects_every_pod(override):
            idle = "" if _has_effect(override) else "changes nothing, but "
            yield Problem(
                path, f"{idle}selects every pod, so no override with a higher number is enforced", "warning"
            )


def _selects_every_pod(override: OverrideSpec) -> bool:
    pattern = override.namespace_selector.pattern
    unselective = (
        override.namespace_selector == NamespaceSelector(pattern=pattern)
        and override.pod_selector == Selector()
    )
    return unselective and bool(_ANY_NAME.fullmatch(pattern))


def _has_effect(override: OverrideSpec) -> bool:
    return bool(
        override.memory_request_to_limit_percent
        or override.limit_cpu_to_memory_percent
        or override.cpu_request_to_limit_percent
        or override.cpu_request_to_request_percent
        or override.force_selinux_relabel
    )


def _contradicted_key(selector: Selector) -> str:
    """Return a label key for which no value, and no absence, satisfies all of the selector's terms."""
    terms = defaultdict(list)
    for requirement in selector.match_expressions:
        terms[requirement.key].append(requirement)
    for key, requirements in terms.items():
        lists = [set(each.values) for each in requirements if each.operator == "In"]
        lists += [{selector.match_labels[key]}] if key in selector.match_labels else []
        excluded = {value for each in requirements if each.operator == "NotIn" for value in each.values}
        operators = {each.operator for each in requirements}
        if lists and not set.intersection(*lists) - excluded:
            return key
        if "DoesNotExist" in operators and (lists or "Exists" in operators):
            return key
    return ""
