"""A revision compiled for use, and what it means for one namespace."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import get_args

from msgspec.structs import replace

from ykconsole.engine.admission.deployment import DeploymentSettings
from ykconsole.engine.admission.identity import Trust
from ykconsole.engine.admission.overrides.bounds import Bounds, bounds_of
from ykconsole.engine.admission.overrides.selection import NO_CHOICE, OverrideCandidates, OverrideChoice
from ykconsole.engine.admission.routing import labels_for_selectors
from ykconsole.engine.k8s.objects import YUNIKORN, NamespaceInfo, Spec
from ykconsole.engine.k8s.selectors import matches
from ykconsole.engine.patterns import Patterns
from ykconsole.engine.policy.document import PatternList, Policy
from ykconsole.engine.policy.teams import TeamDirectory
from ykconsole.engine.queues.screening import PlacementScreen
from ykconsole.engine.steps import Step

ENABLE_YUNIKORN = YUNIKORN + "namespace.enableYuniKorn"
GENERATE_APP_ID = YUNIKORN + "namespace.generateAppId"
# The scheduler needs the DNS and network that run in these namespaces, so they cannot wait for it.
SYSTEM_FAMILIES = ("kube", "kubernetes", "openshift")  # the first word of the name
AKS_LABEL, AKS_VALUE = "kubernetes.azure.com/managedby", "aks"


def is_system_namespace(namespace: NamespaceInfo) -> bool:
    return namespace.name.partition("-")[0] in SYSTEM_FAMILIES or namespace.labels.get(AKS_LABEL) == AKS_VALUE


class CompiledPolicy:
    """One revision, ready for admission. `no_preemption` names the PriorityClasses that forbid it."""

    def __init__(
        self,
        policy: Policy,
        revision: int,
        deployment: DeploymentSettings,
        no_preemption: frozenset[str] = frozenset(),
    ) -> None:
        self.revision, self.no_preemption = revision, no_preemption
        self.routing, self._bypass_auth = policy.routing, policy.identity.bypass_auth
        self.ignored_schedulers = frozenset(policy.routing.ignored_schedulers)
        self._stand_down(deployment)
        self.trust = Trust(policy.identity, deployment)
        self.teams = TeamDirectory(policy.teams)
        self.deployment_blacklist = Patterns(deployment.blacklist)
        self.lists = {
            name: Patterns(entry.pattern for entry in policy.namespace_patterns if entry.list == name)
            for name in get_args(PatternList)
        }
        self.overrides = sorted(policy.overrides, key=lambda override: override.priority)
        self.override_patterns = Patterns(override.namespace_selector.pattern for override in self.overrides)
        self.screen = PlacementScreen(policy.scheduler) if policy.scheduler else None
        overrides = self.overrides

        @functools.lru_cache(maxsize=1024)
        def candidates(positions: tuple[int, ...], cpu: Bounds, memory: Bounds) -> OverrideCandidates:
            return OverrideCandidates([overrides[position] for position in positions], cpu, memory)

        self.candidates = candidates

    def _stand_down(self, deployment: DeploymentSettings) -> None:
        self.deployment = deployment
        self.routes = self.routing.enabled and not deployment.routing_yields_to
        self.checks_identity = self.routes and not self._bypass_auth

    def yielding_to(self, routing: str, overrides: str) -> "CompiledPolicy":
        """Return a cheap copy that stands down for these registrations. An empty name means none."""
        other = copy.copy(self)
        other._stand_down(replace(self.deployment, routing_yields_to=routing, overrides_yield_to=overrides))
        return other

    def for_namespace(self, namespace: NamespaceInfo) -> "NamespacePolicy":
        return NamespacePolicy(self, namespace)


def _ignore(_: str) -> None:
    pass


class NamespacePolicy:
    """The decisions that depend only on the namespace."""

    __slots__ = ("candidates", "labelled", "left_alone", "namespace", "policy", "routed", "team")

    def __init__(
        self, policy: CompiledPolicy, namespace: NamespaceInfo, explain: Callable[[str], None] = _ignore
    ) -> None:
        self.policy, self.namespace = policy, namespace
        self.routed = self.labelled = False
        self.team = policy.teams.find_namespace(namespace.name) if policy.teams.groups else None
        self.candidates: OverrideCandidates | None = None
        self.left_alone = namespace.name in (
            policy.deployment.namespace,
            policy.deployment.yunikorn_namespace,
        )
        if self.left_alone:
            explain("The namespaces of ykconsole and YuniKorn are always left alone")
        elif pattern := policy.deployment_blacklist.first(namespace.name):
            explain(f"The deployment's blacklist matches ({pattern}), so there is no routing and no override")
        else:
            blacklisted_by = policy.lists["bypass"].first(namespace.name)
            self.routed = self._is_routed(blacklisted_by, explain)
            self.labelled = self.routed and self._is_labelled(explain)
            self.candidates = self._candidates(blacklisted_by, explain)

    def routes(self, spec: Spec) -> bool:
        """Return whether a pod with this spec is routed.

        One that already has a node needs no scheduler, so naming another must not hide it from its queue.
        """
        return self.routed and (
            spec.scheduler_name not in self.policy.ignored_schedulers or bool(spec.node_name)
        )

    def with_team_group(self, user: str, groups: tuple[str, ...]) -> tuple[str, ...]:
        """Return a pod's groups here: with that of the namespace's team, and with no other team's."""
        # The scheduler takes a user without groups to be in a group with the user's name.
        reserved, kept = self.policy.teams.groups, groups or (user,)
        if not reserved.isdisjoint(kept):
            kept = tuple(group for group in kept if group not in reserved)
        elif not self.team:
            return groups
        return (*kept, self.team.group) if self.team else kept or ("system:authenticated",)

    def in_team(self, user: str, groups: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
        return user, self.with_team_group(user, groups)

    def choose_override(self, labels: Mapping[str, str], steps: list[Step] | None = None) -> OverrideChoice:
        """Return the overrides for a pod with these labels, whether it has been routed yet or not."""
        if (candidates := self.candidates) is None:
            return NO_CHOICE
        if candidates.label_keys and self.labelled:
            labels = labels_for_selectors(labels)
        return candidates.choose(labels) if steps is None else candidates.choose_among(labels, steps)

    @property
    def overrides(self) -> tuple[str, ...]:
        """Return the names of the overrides that select this namespace, by priority."""
        return tuple(override.name for override in self.candidates.overrides) if self.candidates else ()

    @property
    def steps(self) -> list[Step]:
        """Return the reasons. They are worked out on demand, because the webhook keeps thousands of these."""
        steps: list[Step] = []
        NamespacePolicy(self.policy, self.namespace, lambda message: steps.append(Step("namespace", message)))
        return steps

    def _is_routed(self, blacklisted_by: str | None, explain: Callable[[str], None]) -> bool:
        policy = self.policy
        if not policy.routing.enabled:
            routed, reason = False, "routing is off in the policy"
        elif not policy.routes:
            routed, reason = (
                False,
                f"ykconsole stands down while {policy.deployment.routing_yields_to} is registered",
            )
        elif is_system_namespace(self.namespace) and ENABLE_YUNIKORN not in self.namespace.annotations:
            routed, reason = False, f"it is a system namespace, and has no annotation {ENABLE_YUNIKORN}"
        else:
            routed, reason = self._by_lists(ENABLE_YUNIKORN, "process", "the blacklist", blacklisted_by)
        explain(f"Pods are {'' if routed else 'not '}routed to YuniKorn: {reason}")
        return routed

    def _is_labelled(self, explain: Callable[[str], None]) -> bool:
        excluded_by = self.policy.lists["noLabel"].first(self.namespace.name)
        labelled, reason = self._by_lists(GENERATE_APP_ID, "label", "the no-label list", excluded_by)
        explain(f"Pods get {'an' if labelled else 'no'} application id label: {reason}")
        return labelled

    def _by_lists(
        self, annotation: str, including: str, excluding: str, excluded_by: str | None
    ) -> tuple[bool, str]:
        if (value := self.namespace.annotations.get(annotation)) is not None:
            return value == "true", f"the namespace's annotation {annotation} is {value!r}"
        if excluded_by:
            return False, f"{excluding} matches ({excluded_by})"
        if not (included := self.policy.lists[including]):
            return True, "no list excludes the namespace"
        pattern = included.first(self.namespace.name)
        return bool(pattern), f"the {including} list " + (
            f"matches ({pattern})" if pattern else "does not match"
        )

    def _candidates(
        self, blacklisted_by: str | None, explain: Callable[[str], None]
    ) -> OverrideCandidates | None:
        policy, namespace = self.policy, self.namespace
        if not policy.overrides:
            reason = "the policy has none"
        elif blacklisted_by:
            reason = f"the blacklist matches ({blacklisted_by})"
        elif is_system_namespace(namespace):
            reason = "system namespaces are exempt"
        elif policy.deployment.overrides_yield_to:
            reason = f"ykconsole stands down while {policy.deployment.overrides_yield_to} is registered"
        elif not namespace.known:
            reason = "the namespace's labels and LimitRanges could not be read in time"
        elif positions := tuple(
            position
            for position in sorted(policy.override_patterns.matching(namespace.name))
            if matches(policy.overrides[position].namespace_selector, namespace.labels)
        ):
            items = namespace.limit_ranges
            try:
                cpu, memory = bounds_of("cpu", items), bounds_of("memory", items)
            except ValueError:
                # The API server stores 1e200. As an internal error it would stop routing and identity too.
                reason = "a LimitRange of the namespace holds a quantity that is too large"
            else:
                names = ", ".join(policy.overrides[position].name for position in positions)
                explain(f"Overrides that select the namespace: {names}")
                return policy.candidates(positions, cpu, memory)
        else:
            reason = "none selects the namespace"
        explain(f"No override applies: {reason}")
        return None
