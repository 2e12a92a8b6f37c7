"""Advice under the published policy, the change that tries it, and the impact's warnings."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from django.http import Http404
from msgspec.structs import replace

from ykconsole.accounts.roles import Actor
from ykconsole.accounts.teams import team_directory
from ykconsole.advice.evidence import Scope, read_rows, remembered
from ykconsole.common import html
from ykconsole.common.errors import Conflict
from ykconsole.delivery.status import live_deployment
from ykconsole.engine.admission.compiled_policy import CompiledPolicy
from ykconsole.engine.advice.advising import Advice, GroupDay, Reach, advise, with_trial
from ykconsole.engine.advice.shortfalls import find_shortfalls
from ykconsole.engine.forecast.impact.report import PodChange
from ykconsole.engine.forecast.impact.result import Impact
from ykconsole.engine.k8s.resources import Resource
from ykconsole.engine.policy.document import OverrideSpec, Policy
from ykconsole.engine.queues.amounts import VCORE
from ykconsole.policy.draft import Draft, locked, open_draft, replace_draft
from ykconsole.policy.published import published_policy
from ykconsole.workloads import mirror
from ykconsole.workloads.models import Node
from ykconsole.workloads.observe.upsert import batched

SUBJECTS = ("namespace", "team", "override")
# For a mirror without nodes. A small node pools few pods, so this errs on the safe side.
SMALL_NODE = {VCORE: 4000, "memory": 16 << 30}
MAX_WARNINGS, WARNING_DAYS = 10, 7


def reach_of(policy: Policy, namespaces: Scope) -> Reach:
    # An override that selects everything shows which namespaces are exempt from all.
    probe = OverrideSpec(name="", priority=10**7)
    deployment = replace(live_deployment(), overrides_yield_to="")
    compiled = CompiledPolicy(
        replace(policy, overrides=(*policy.overrides, probe), scheduler=None), 0, deployment
    )
    selecting = {
        name: compiled.for_namespace(info).overrides for name, info in mirror.namespaces(namespaces).items()
    }
    return Reach(policy, {name: names[:-1] for name, names in selecting.items() if names})


class Advisor:
    """Advises from the use of these namespaces only."""

    def __init__(self, namespaces: Scope, policy: Policy | None = None) -> None:
        self.reach = reach_of(policy or published_policy(), namespaces)
        self._rows = read_rows(namespaces)

    @cached_property
    def _node_size(self) -> dict[Resource, float]:
        nodes = list(Node.objects.values_list("allocatable", flat=True))
        cpu, memory = (
            statistics.median_low([node[name] for node in nodes if node.get(name)] or [size])
            for name, size in SMALL_NODE.items()
        )
        return {"cpu": cpu, "memory": memory}

    def _rows_of(self, namespaces: Collection[str]) -> list[GroupDay]:
        return [row for name in namespaces for row in self._rows.get(name, ())]

    def for_namespaces(self, name: str, namespaces: Collection[str]) -> tuple[OverrideSpec, Advice]:
        """Return one new override for all of these namespaces, and its advice."""
        reachable = [each for each in namespaces if not self.reach.is_exempt(each)]
        override = self.reach.override_for(name, reachable)
        if not reachable:
            return override, Advice(name, 0, reason="No override can apply here.")
        return override, advise(override, self.reach, self._rows_of(reachable), self._node_size)

    @cached_property
    def _team_namespaces(self) -> dict[str, list[str]]:
        teams, found = team_directory(), defaultdict(list)
        for namespace in self._rows:
            if team := teams.of_namespace(namespace):
                found[team.name].append(namespace)
        return found

    def _names(self, by: str) -> Collection[str]:
        return (
            self._team_namespaces
            if by == "team"
            else self._rows
            if by == "namespace"
            else self.reach.overrides
        )

    def for_subject(self, by: str, name: str) -> tuple[OverrideSpec, Advice]:
        if name not in self._names(by):
            raise Http404(f"There is no advice for a {by} of that name.")
        if by != "override":
            return self.for_namespaces(name, self._team_namespaces[name] if by == "team" else [name])
        override = self.reach.overrides[name]
        rows = self._rows_of(self.reach.namespaces(override))
        return override, advise(override, self.reach, rows, self._node_size)

    def all(self, by: str) -> list[Advice]:
        """Return the advice for every namespace, team or override, with the most CPU freed first."""
        found = [self.for_subject(by, name)[1] for name in self._names(by)]
        return sorted(found, key=lambda each: (not each.cpu, -each.cpu.freed if each.cpu else 0, each.name))


@remembered
def list_advice(namespaces: Scope, by: str) -> list[Advice]:
    return Advisor(namespaces).all(by)


def try_advice(actor: Actor, by: str, name: str) -> tuple[Draft, OverrideSpec]:
    """Put the advice into the actor's change, in audit mode. Return the draft and the override."""
    override, advice = Advisor({name} if by == "namespace" else None, open_draft(actor).policy).for_subject(
        by, name
    )
    if not advice.cpu and not advice.memory:
        raise Conflict(f"There is no advice to try. {advice.reason}")
    with locked():
        draft = open_draft(actor)
        policy, trial = with_trial(draft.policy, override, advice)
        draft = replace_draft(draft, policy)
    return draft, next(each for each in draft.policy.overrides if each.name == trial)


def shortfall_warnings(impact: Impact) -> list[str]:
    """Return where the change makes pods request less than they use, or would once it is enforced."""
    found = itertools.chain(_shortfalls(impact.resized, ""), _shortfalls(impact.audited, ", once enforced,"))
    warnings = list(itertools.islice(found, MAX_WARNINGS + 1))
    warnings[MAX_WARNINGS:] = ["More requests would be below real use"] * len(warnings[MAX_WARNINGS:])
    return warnings


def _shortfalls(changes: Iterable[PodChange], condition: str) -> Iterator[str]:
    by_namespace = defaultdict(list)
    for change in changes:
        by_namespace[change.namespace].append(change)
    # A few namespaces at a time, and the largest first, since only the first warnings are shown.
    for names in batched(sorted(by_namespace, key=lambda name: -len(by_namespace[name]))):
        rows = read_rows(names, WARNING_DAYS)
        for found in find_shortfalls((change for name in rows for change in by_namespace[name]), rows):
            unit = VCORE if found.resource == "cpu" else found.resource
            cause = f"Override {found.override}{condition}" if found.override else "The change"
            yield (
                f"{cause} makes {html.format_count(found.pods, 'pod')} in {found.namespace} request "
                f"{html.amount(unit, found.requested)} of {'CPU' if unit == VCORE else unit}, but they use "
                f"about {html.amount(unit, found.used)} ({html.format_count(found.days, 'day')} of evidence)"
            )
