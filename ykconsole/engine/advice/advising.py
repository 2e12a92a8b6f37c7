"""Advice for some pods from their daily summaries, and the override that would try it."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ykconsole.engine.advice.profiles import STEPS_PER_DAY, STEPS_PER_HOUR, Profile, combine
from ykconsole.engine.advice.rule import MAX_DAYS, MIN_DAYS, need_of
from ykconsole.engine.advice.summaries import Group, Summary, is_covered
from ykconsole.engine.k8s.resources import RESOURCES, Resource
from ykconsole.engine.k8s.selectors import Selector
from ykconsole.engine.policy.document import NamespaceSelector, OverrideSpec, Policy

MIN_POD_HOURS = 12
MAX_NAME_LENGTH = 63
TRIAL_SUFFIX = "-advised"


class GroupDay(NamedTuple):
    day: date
    group: Group
    summary: Summary


class ResourceAdvice(Struct, rename="camel"):
    """Percentages are of the limits, or in a gang of the submitted requests.

    `freed` is in millicores or bytes, and negative if more is reserved.
    A risk is the estimated chance that a node full of these pods is overloaded in their busiest hour.
    """

    percent: int
    freed: int
    risk: float
    requested_percent: float
    risk_now: float
    mean_percent: float
    busy_percent: float
    peak_percent: float
    days: int


class Advice(Struct, rename="camel"):
    """`days` counts whole days of evidence. `reason` says why `cpu` or `memory` is null."""

    name: str
    days: int
    cpu: ResourceAdvice | None = None
    memory: ResourceAdvice | None = None
    reason: str = ""


class Reach:
    """Which pods each override of a policy would resize. `selecting` has each namespace's, by priority."""

    def __init__(self, policy: Policy, selecting: Mapping[str, Sequence[str]]) -> None:
        self.overrides = {override.name: override for override in policy.overrides}
        self._selecting = selecting
        self._namespaces: dict[str, list[str]] = defaultdict(list)
        for namespace, names in selecting.items():
            for name in names:
                self._namespaces[name].append(namespace)
                if self._takes_all(name):
                    break

    def _takes_all(self, name: str) -> bool:
        return self.overrides[name].mode == "enforce" and self.overrides[name].pod_selector == Selector()

    def namespaces(self, override: OverrideSpec) -> list[str]:
        return self._namespaces[override.name]

    def is_exempt(self, namespace: str) -> bool:
        return namespace not in self._selecting

    def default_of(self, namespace: str) -> OverrideSpec | None:
        """Return the override that the namespace's pods get unless one selects them by their labels."""
        names = filter(self._takes_all, self._selecting.get(namespace, ()))
        return next((self.overrides[name] for name in names), None)

    def ahead_of(self, override: OverrideSpec) -> list[str]:
        """Return the overrides that take some pods first."""
        return [
            other.name
            for other in self.overrides.values()
            if other.mode == "enforce" and other.priority < override.priority
            if other.pod_selector != Selector()
        ]

    def evidence(self, override: OverrideSpec, rows: Iterable[GroupDay]) -> list[GroupDay]:
        """Return the rows of the pods that it resizes, or would. `rows` are of namespaces that it reaches."""
        if override.pod_selector != Selector():  # a summary has no labels
            names = override.name, override.name.removesuffix(TRIAL_SUFFIX)
            return [
                row
                for row in rows
                if row.group.override in names and row.group.kind in ("plain", "guaranteed")
            ]
        kinds = ["plain"] if override.skip_guaranteed else ["plain", "guaranteed"] + ["gang"] * override.gangs
        ahead = set(self.ahead_of(override))
        return [row for row in rows if row.group.kind in kinds and row.group.override not in ahead]

    def with_same_cpu_limits(self, override: OverrideSpec, rows: Iterable[GroupDay]) -> list[GroupDay]:
        """A percentage of the CPU limit means something else under an override that sets another limit."""

        def ratio(name: str) -> int:
            return self.overrides[name].limit_cpu_to_memory_percent if name in self.overrides else 0

        own = override.limit_cpu_to_memory_percent
        return [row for row in rows if row.group.kind == "gang" or ratio(row.group.override) == own]

    def override_for(self, name: str, namespaces: Collection[str]) -> OverrideSpec:
        """Return an override for just these namespaces, with the other settings of the one that they have."""
        last = max((override.priority for override in self.overrides.values()), default=0)
        present = min(filter(None, map(self.default_of, namespaces)), key=_priority, default=None)
        selector = NamespaceSelector(pattern=f"^({'|'.join(sorted(namespaces))})$")
        base = present or OverrideSpec(name=name, priority=last + 10, gangs=True)
        return replace(base, name=name, namespace_selector=selector)


def _priority(override: OverrideSpec) -> int:
    return override.priority


def whole_days(rows: Iterable[GroupDay]) -> list[list[Summary]]:
    """Return the summaries of each day on which these pods were measured well enough, oldest first."""
    by_day = defaultdict(list)
    for row in rows:
        by_day[row.day].append(row.summary)
    return [by_day[day] for day in sorted(by_day) if is_covered(by_day[day])][-MAX_DAYS:]


def profiles_of(days: Iterable[Sequence[Summary]], resource: Resource) -> list[Profile]:
    parts = ([profile for each in day if (profile := each.of(resource).profile)] for day in days)
    return [combine(profiles) for profiles in parts if profiles]


def advise(
    override: OverrideSpec, reach: Reach, rows: Iterable[GroupDay], node_size: Mapping[Resource, float]
) -> Advice:
    """Return the percentages for this override, from the rows of the namespaces that it reaches."""
    rows = list(rows)
    evidence = reach.evidence(override, rows)
    days = whole_days(evidence)
    advice = Advice(override.name, len(days))
    if rows and not evidence:
        by_labels = override.pod_selector != Selector()
        advice.reason = (
            "It selects pods by their labels, so its evidence starts once it is enforced."
            if by_labels
            else "These pods are in gangs, and their override does not resize gangs."
            if all(row.group.kind == "gang" for row in rows)
            else "An override would skip all of these pods."
        )
    elif len(days) < MIN_DAYS:
        advice.reason = f"Too little evidence: {len(days)} of {MIN_DAYS} whole days."
    elif sum(each.measured_steps for day in days for each in day) < MIN_POD_HOURS * STEPS_PER_HOUR:
        advice.reason = f"Too little evidence: its pods ran for under {MIN_POD_HOURS} hours in all."
    else:
        cpu_days = whole_days(reach.with_same_cpu_limits(override, evidence))
        has_gangs = any(row.group.kind == "gang" for row in evidence)
        advice.cpu = _advise_on(profiles_of(cpu_days, "cpu"), node_size["cpu"], has_gangs)
        advice.memory = _advise_on(profiles_of(days, "memory"), node_size["memory"], has_gangs)
        if lacking := [{"cpu": "CPU"}.get(name, name) for name in RESOURCES if not getattr(advice, name)]:
            advice.reason = f"Too few days have pods with {' or '.join(lacking)} limits to take a share of."
    return advice


def _advise_on(days: Sequence[Profile], node_size: float, has_gangs: bool) -> ResourceAdvice | None:
    if len(days) < MIN_DAYS:
        return None
    need, request, limit = need_of(days, node_size), days[-1].request, sum(days[-1].limit)
    peak = max(day.peak for day in days)

    def risk(share: float) -> float:
        # No pod uses more than its limit, but a gang's member can use more than all of its request.
        return 0 if share >= (max(1, peak) if has_gangs else 1) else round(need.overload(share), 5)

    return ResourceAdvice(
        percent=need.percent,
        freed=round((request - limit * need.percent / 100) / STEPS_PER_DAY),
        risk=risk(need.percent / 100),
        requested_percent=round(100 * request / limit, 1),
        risk_now=risk(round(request / limit, 4)),
        mean_percent=round(100 * need.mean, 1),
        busy_percent=round(100 * need.busy, 1),
        peak_percent=round(100 * peak, 1),
        days=len(days),
    )


def with_trial(policy: Policy, override: OverrideSpec, advice: Advice) -> tuple[Policy, str]:
    """Return the policy with the advice in audit mode, and the name of the override that holds it.

    No enforced override changes what it does: the trial is a copy that comes just before it.
    """
    named = {each.name: each for each in policy.overrides}
    name = override.name
    if named.get(name) != override or override.mode == "enforce":
        stem = name[: MAX_NAME_LENGTH - len(TRIAL_SUFFIX) - 4].rstrip("-.") + TRIAL_SUFFIX
        names = (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(1))
        name = next(each for each in names if each not in named or _is_trial_of(named[each], override))
    trial = replace(override, name=name, mode="audit")
    if name != override.name:
        trial = replace(trial, description=f"Advised from {advice.days} days of real use")
    if advice.cpu:
        trial = replace(
            trial, cpu_request_to_limit_percent=advice.cpu.percent, cpu_request_to_request_percent=0
        )
    if advice.memory:
        trial = replace(trial, memory_request_to_limit_percent=advice.memory.percent)
    others = sorted((each for each in policy.overrides if each.name != name), key=_priority)
    return replace(policy, overrides=_inserted(others, trial)), name


def _is_trial_of(other: OverrideSpec, override: OverrideSpec) -> bool:
    selectors = [(each.namespace_selector, each.pod_selector) for each in (other, override)]
    return other.mode == "audit" and selectors[0] == selectors[1]


def _inserted(overrides: list[OverrideSpec], new: OverrideSpec) -> tuple[OverrideSpec, ...]:
    """Put `new` before the one that has its priority. Later ones move only if there is no free number."""
    taken = set(map(_priority, overrides))
    if new.priority in taken and new.priority > 0 and new.priority - 1 not in taken:
        new = replace(new, priority=new.priority - 1)
    result = [*(each for each in overrides if each.priority < new.priority), new]
    for each in overrides[len(result) - 1 :]:
        result.append(replace(each, priority=max(each.priority, result[-1].priority + 1)))
    return tuple(result)
