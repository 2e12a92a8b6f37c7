"""Explain for a team: only in its own namespaces, and with amounts in place of other teams' names."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from django.core.exceptions import PermissionDenied
from msgspec.structs import replace

from ykconsole.accounts.roles import Actor
from ykconsole.engine.admission.application_ids import is_generated
from ykconsole.engine.admission.deployment import DeploymentSettings
from ykconsole.engine.applications.reasons import Cause
from ykconsole.engine.forecast.cluster import LiveApplication, Reservation
from ykconsole.engine.forecast.explain import Explanation, Part, PodExplanation
from ykconsole.engine.k8s.objects import NamespaceInfo
from ykconsole.engine.queues.amounts import Amounts, add_to
from ykconsole.engine.steps import Step
from ykconsole.workloads.cluster_view import MirroredCluster
from ykconsole.workloads.models import Application
from ykconsole.workloads.models.applications import OTHERS
from ykconsole.workloads.scope import visible

# The steps of other stages quote placement rules and namespace patterns, which may name anybody.
_OWN_STAGES = ("defaulting", "identity", "routing", "override", "quota", "gang", "limits", "nodes")


class TeamCluster(MirroredCluster):
    def __init__(self, deployment: DeploymentSettings, actor: Actor) -> None:
        super().__init__(deployment)
        assert actor.membership
        self._membership = actor.membership
        self._applications = visible(actor, Application.objects.filter(finished_at=None))

    @cached_property
    def _own_ids(self) -> set[str]:
        return set(self._applications.values_list("app_id", flat=True))

    def _require_own(self, namespace: str) -> None:
        if not self._membership.has_namespace(namespace):
            patterns = ", ".join(each for team in self._membership.teams for each in team.namespaces)
            raise PermissionDenied(f"You can explain only in your team's namespaces: {patterns or 'none'}.")

    def namespace(self, name: str) -> NamespaceInfo | None:
        self._require_own(name)
        return super().namespace(name)

    def application(self, app_id: str) -> LiveApplication | None:
        return super().application(app_id) if app_id in self._own_ids else None

    def holders(self, nodes: Collection[str]) -> Mapping[str, Amounts]:
        held: dict[str, Amounts] = {}
        for name, amounts in super().holders(nodes).items():
            add_to(held.setdefault(name if name in self._own_ids else "others", {}), amounts)
        return held

    @cached_property
    def reservations(self) -> Sequence[Reservation]:  # type: ignore[override]
        found = super().reservations
        return [each if each.app_id in self._own_ids else replace(each, app_id=OTHERS) for each in found]

    def redacted(self, explanation: Explanation) -> Explanation:
        parts = list(map(self._redacted_part, explanation.parts))
        first = {name: getattr(parts[0], name) for name in PodExplanation.__struct_fields__}
        worst = next(part for part in parts if part.outcome == explanation.outcome)
        first |= {"outcome": worst.outcome, "reason": worst.reason}
        first["unchecked"] = list(dict.fromkeys(text for part in parts for text in part.unchecked))
        return Explanation(**first, parts=parts)

    def _redacted_part(self, part: Part) -> Part:
        self._require_own(part.namespace)  # the manifest may have brought its own Namespace
        is_foreign, reason = self._membership.hides_queue(part.queue or ""), part.reason
        queue = OTHERS if is_foreign else part.queue
        if part.cause == Cause.REJECTED:
            reason = "YuniKorn will reject the application: no queue takes it. Check its queue and its gang."
        elif is_foreign and part.cause:
            reason = "It would be held up in another team's queue."
        steps = [s for s in part.steps if s.stage in _OWN_STAGES and not (is_foreign and s.stage == "limits")]
        if queue:
            later = (index for index, s in enumerate(steps) if s.stage in ("gang", "limits", "nodes"))
            steps.insert(next(later, len(steps)), Step("placement", f"The application runs in {queue}"))
        warnings = [reason if text == part.reason else text for text in part.warnings]
        if part.application and not is_generated(part.application) and part.application not in self._own_ids:
            part.unchecked.append("whether another team's application has the same id")
        return replace(part, queue=queue, reason=reason, steps=steps, warnings=warnings)
