"""Shows drift, and lets an admin resolve it by adopting or overwriting it."""

from datetime import datetime
from typing import Any

from django.db import transaction
from msgspec import Struct
from msgspec.structs import replace

from ykconsole.accounts import audit
from ykconsole.accounts.roles import Actor, Role, require_role
from ykconsole.common.errors import Conflict
from ykconsole.delivery import status
from ykconsole.delivery.models import POLICY, QUEUES, Delivery, OverwriteApproval, Target
from ykconsole.delivery.partitions import partitions_dropped
from ykconsole.delivery.targets import parse_policy, queues_hash, read_live_queues
from ykconsole.engine.policy import diff
from ykconsole.engine.policy.document import Policy
from ykconsole.engine.policy.effective import without_temporary
from ykconsole.engine.policy.merge import merge
from ykconsole.engine.policy.outline import Outline
from ykconsole.engine.policy.published import read_temporary
from ykconsole.engine.problems import Invalid, Problem, raise_on_errors
from ykconsole.policy import draft
from ykconsole.policy.models import Revision
from ykconsole.policy.published import outline_of, published_revision
from ykconsole.policy.signals import replacing_queues
from ykconsole.timetable.in_force import InForce, in_force


class Drift(Struct, kw_only=True, rename="camel"):
    """An outside change of a target. `diff` is what overwriting it would change."""

    target: str
    location: str
    reason: str
    seen: str  # the content's hash; send it back to adopt or overwrite
    diff: str
    can_adopt: bool
    can_overwrite: bool
    found_at: datetime | None
    stale: bool


def drifts() -> list[Drift]:
    stale = {target.name: target.stale for target in status.current().drifted}
    newest = in_force()
    found = []
    for target in Target.objects.filter(name__in=stale).exclude(drift="").order_by("name"):
        live = _live_policy(target)
        found.append(
            Drift(
                target=target.name,
                location=target.location,
                reason=target.drift,
                seen=target.semantic_hash,
                diff=_diff(target, live, newest),
                can_adopt=live is not None,
                can_overwrite=bool(newest.number),
                found_at=target.changed_at,
                stale=stale[target.name],
            )
        )
    return found


def _diff(target: Target, live: Policy | None, newest: InForce) -> str:
    wanted, name = newest.policy, str(newest)
    if target.name == QUEUES:
        wanted = Policy(scheduler=wanted.scheduler)
    if live is not None:
        return diff.unified(live, wanted, "live", name)
    # Unreadable text cannot be compared, so show all of it as removed.
    removed = "".join(f"-{line}\n" for line in target.content.splitlines())
    return f"--- live\n+++ {name}\n{removed}"


def _live_policy(target: Target) -> Policy | None:
    """Return the target's content as a policy, or None if it cannot be parsed.

    For the queues target, the policy has only a scheduler section.
    """
    if target.name == QUEUES:
        config = read_live_queues(target.content)[0] if target.content else None
        return Policy(scheduler=config) if config else None
    try:
        return parse_policy(target.content).policy
    except Invalid:
        return None


def _target_to_resolve(name: str, seen: str, actor: Actor) -> Target:
    """Return the drifted target. Raise unless the actor is an admin and `seen` is its current hash."""
    require_role(actor, Role.ADMIN, "resolve drift")
    target = Target.objects.filter(name=name).exclude(drift="").first()
    if target is None:
        raise Conflict(f"There is no drift in the {name} any more.")
    if target.semantic_hash != seen:
        raise Conflict(f"{target.location} has changed since you looked at it. Review the drift again.")
    return target


def overwrite(name: str, seen: str, actor: Actor, allow_disruption: bool = False) -> None:
    """Allow the worker to overwrite the content with the hash `seen`, once.

    Any other content is new drift.
    """
    with draft.locked():
        target, newest = _target_to_resolve(name, seen, actor), in_force()
        if not newest.number:
            raise Conflict("Nothing has been published that could replace it. Adopt it, or publish first.")
        if name == QUEUES:
            raise_on_errors(partitions_dropped(newest.policy, target.partitions, target.checksum))
            if not allow_disruption:
                live = _live_policy(target) or Policy()
                replacing_queues.send(None, old=live.scheduler, new=newest.policy.scheduler)
        OverwriteApproval(
            target=name, semantic_hash=seen, from_revision=newest.number, is_adoption=False
        ).save()
        how = f"with {newest}, even if that kills running pods" if allow_disruption else f"with {newest}"
        audit.record(actor, "drift.overwrite", target.location, f"{how}; it held:\n{target.content}")
        transaction.on_commit(trigger_delivery)


def adopt(name: str, seen: str, actor: Actor, discard_draft: bool = False) -> list[Problem]:
    """Copy the drifted content into the actor's draft, and return the problems of the new draft."""
    with draft.locked():
        target = _target_to_resolve(name, seen, actor)
        live = _live_policy(target)
        if live is None:
            raise Conflict("It cannot be read, so it cannot be adopted. Mend it in place, or overwrite it.")
        audit.record(actor, "drift.adopt", target.location)
        merged, warnings = _with_undelivered_edits(target, lasting_part(live, target.temporary))
        if name == POLICY:
            hashes = {POLICY: seen, QUEUES: queues_hash(live)}
            return warnings + take_into_draft(merged, hashes, actor, discard_draft)
        adopted = replace(draft.open_draft(actor).policy, scheduler=merged.scheduler)
        return warnings + take_into_draft(adopted, {QUEUES: seen}, actor, discard_draft)


def _with_undelivered_edits(target: Target, live: Policy) -> tuple[Policy, list[Problem]]:
    """Merge the drift with the revisions that it has held up. Where they clash, keep the drift and warn."""
    deliveries = Delivery.objects.filter(target=target.name, written_at__isnull=False)
    written, newest = deliveries.order_by("revision_id").last(), published_revision()
    if written is None or written.revision_id == newest.number:
        return live, []
    base = outline_of(written.revision)
    edited = replace(base.policy, scheduler=live.scheduler) if target.name == QUEUES else live
    merged, clashes = merge(base, Outline.like(edited, [base], draft.new_part_ids()), outline_of(newest))
    if merged.policy == newest.policy:
        raise Conflict(f"The undelivered {newest} already has this edit. Overwrite the drift to deliver it.")
    cause = f"the drift replaces what was published after {written.revision} and is not delivered yet"
    return merged.policy, [Problem(str(clash), cause, "warning", source=target.location) for clash in clashes]


def lasting_part(live: Policy, temporary: str) -> Policy:
    """Return live content without the effects of schedules and adjustments, which must not become policy.

    `temporary` is the target's own account of them. The outside edit may have removed it.
    """
    return without_temporary(live, read_temporary(temporary) or in_force().temporary)


def take_into_draft(policy: Policy, seen: dict[str, str], actor: Actor, discard_draft: bool) -> list[Problem]:
    """Replace the actor's draft. Publishing that change, and no other, may overwrite the `seen` content.

    `seen` maps target names to content hashes. The caller must hold the lock.
    """
    own = draft.open_draft(actor)
    if not discard_draft:
        draft.raise_if_edits_lost(own, policy)
    adopted = {name: semantic_hash for name, semantic_hash in seen.items() if semantic_hash}
    return [each.problem for each in draft.replace_draft(own, policy, True, adopted).findings]


def approve_adopted(revision: Revision, adopted: dict[str, str], **_: Any) -> None:
    """Let the worker overwrite what a change adopted, now that the change is published."""
    for name, semantic_hash in adopted.items():
        OverwriteApproval(
            target=name, semantic_hash=semantic_hash, from_revision=revision.number, is_adoption=True
        ).save()


def trigger_delivery(**_: Any) -> None:
    """Start the delivery task now, without waiting for its next period."""
    # Imported here because Celery is slow to import, and few commands need it.
    from ykconsole.delivery.tasks import deliver

    deliver.trigger()
