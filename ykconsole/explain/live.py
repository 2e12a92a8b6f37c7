"""Applies a policy to the live cluster, as described by the mirror and the webhook replicas' reports."""

import functools
from collections.abc import Sequence

from ykconsole.accounts.roles import Actor
from ykconsole.delivery import status
from ykconsole.engine.admission.compiled_policy import CompiledPolicy
from ykconsole.engine.admission.deployment import DeploymentSettings
from ykconsole.engine.forecast.explain import Explanation, explain
from ykconsole.engine.policy.document import Policy
from ykconsole.engine.policy.effective import Adjustment
from ykconsole.engine.policy_tests.saving import as_case
from ykconsole.engine.yaml.manifests import Manifest
from ykconsole.explain.scoped import TeamCluster
from ykconsole.policy.draft import Draft
from ykconsole.timetable.in_force import InForce, in_force
from ykconsole.timetable.switching import if_published
from ykconsole.workloads.cluster_view import MirroredCluster
from ykconsole.workloads.stalls import describe_stall


def compiled_published_policy(deployment: DeploymentSettings) -> CompiledPolicy:
    current = in_force()
    return _compiled(current, current.digest, deployment)


@functools.lru_cache(maxsize=1)
def _compiled(current: InForce, _digest: str, deployment: DeploymentSettings) -> CompiledPolicy:
    """Compile the effective policy, and cache the result.

    The digest is part of the cache key, because a restored database reuses revision numbers.
    """
    return CompiledPolicy(current.policy, 0, deployment)


def explain_live(
    manifests: Sequence[Manifest],
    user: str,
    groups: Sequence[str],
    namespace: str = "",
    draft: Draft | None = None,
    *,
    actor: Actor,
) -> Explanation:
    """Explain the manifests under the published policy, or under a draft."""
    newest, deployment = in_force(), status.live_deployment()
    cluster = TeamCluster(deployment, actor) if actor.is_scoped else MirroredCluster(deployment)
    if (
        not draft
        and cluster.freshness.connected
        and (delivery := status.current()).state not in ("loaded", "none")
    ):
        cluster.doubts = [*cluster.doubts, f"the policy in force: revision {delivery.revision} is not loaded"]
    if stall := describe_stall():
        stall = "another pod may hold it up" if actor.is_scoped else stall
        cluster.doubts = [*cluster.doubts, f"whether the scheduler gets to it: {stall}"]
    policy = if_published(draft.valid_policy()) if draft else newest.policy
    explanation = explain(manifests, policy, newest.number + bool(draft), cluster, user, groups, namespace)
    if isinstance(cluster, TeamCluster):
        explanation = cluster.redacted(explanation)
    explanation.warnings += cluster.freshness.warnings
    namespaces = {part.namespace for part in explanation.parts}
    explanation.warnings += (
        f"Namespace {each.namespace} was exempted from overrides {each.terms}"
        for each in newest.effects
        if isinstance(each, Adjustment) and each.namespace and each.namespace in namespaces
    )
    return explanation


def live_case(
    manifests: Sequence[Manifest],
    policy: Policy,
    user: str,
    groups: Sequence[str],
    namespace: str,
    name: str = "",
) -> str:
    """Return the manifests as a policy test, with what they need of the cluster."""
    return as_case(
        manifests, policy, MirroredCluster(status.live_deployment()), user, groups, namespace, name
    )
