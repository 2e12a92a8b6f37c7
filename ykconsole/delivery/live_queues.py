"""The queues in the cluster's ConfigMap, where they are not those of the published policy."""

from collections.abc import Mapping
from functools import lru_cache

from msgspec.structs import replace

from ykconsole.delivery.models import QUEUES, OverwriteApproval, Target
from ykconsole.delivery.targets import read_live_queues
from ykconsole.engine.policy.document import Policy, canonical_policy
from ykconsole.engine.queues.model import SchedulerConfig
from ykconsole.engine.queues.validation import check_scheduler

# The hash of the live content that a change has adopted, by target.
Adopted = Mapping[str, str]


def policy_in_force(published: Policy, adopted: Adopted) -> Policy:
    """Return the published policy, with the queues that the next revision would replace or leave alone.

    Those are the cluster's own if the policy has none, or if an admin has adopted or overwritten drift.
    """
    target = Target.objects.filter(name=QUEUES).exclude(content="").first()
    if target and (published.scheduler is None or _may_be_replaced(target, adopted)):
        return replace(published, scheduler=_valid_queues(target.content) or published.scheduler)
    return published


def unresolved_drift(adopted: Adopted) -> dict[str, Target]:
    """Return the targets that hold something which is in no revision, and which publishing leaves alone."""
    drifted = Target.objects.exclude(drift="").defer("content").order_by("name")
    return {target.name: target for target in drifted if not _may_be_replaced(target, adopted)}


def _may_be_replaced(target: Target, adopted: Adopted) -> bool:
    approvals = OverwriteApproval.objects.filter(target=target.name, semantic_hash=target.semantic_hash)
    return adopted.get(target.name) == target.semantic_hash or approvals.exists()


@lru_cache(maxsize=1)
def _valid_queues(text: str) -> SchedulerConfig | None:
    config = read_live_queues(text)[0]
    if config is None or any(problem.severity == "error" for problem in check_scheduler(config)):
        return None  # the scheduler cannot have loaded them
    return canonical_policy(Policy(scheduler=config)).scheduler
