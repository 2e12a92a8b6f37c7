"""Publishes revisions. Every new revision is created by `_publish`, under the lock."""

from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Q

from ykconsole.accounts import audit
from ykconsole.accounts.roles import Actor, Role, require_role
from ykconsole.changes import approval
from ykconsole.changes.impact import cluster_warnings, disruption_by
from ykconsole.common.errors import Conflict, Disruptive
from ykconsole.delivery.models import QUEUES
from ykconsole.delivery.targets import queues_hash
from ykconsole.engine.policy import diff, files
from ykconsole.engine.policy.delegation import OUTSIDE_CONFLICT
from ykconsole.engine.policy.document import Policy, digest
from ykconsole.engine.policy.merge import Clash, merge
from ykconsole.engine.policy.outline import Edits, Outline
from ykconsole.engine.policy.validation import check_policy
from ykconsole.engine.problems import Invalid, Problem, raise_on_errors
from ykconsole.policy.draft import (
    Draft,
    Files,
    current_change,
    describe_changes,
    locked,
    new_part_ids,
    open_draft,
    require_own,
    reserve_ids,
)
from ykconsole.policy.draft import discard_draft as discard
from ykconsole.policy.models import Change, Revision
from ykconsole.policy.published import (
    newest_revision,
    outline_of,
    published_policy,
    published_revision,
    revision_or_404,
)
from ykconsole.policy.signals import adoption_published, publishing, revision_published
from ykconsole.timetable.switching import conflicts_with_adjustments, record_switch

MAX_MESSAGE_LENGTH = 2000
# A review stays good while at most this many other revisions are published.
MAX_REVISIONS_SINCE_REVIEW = 20
MAX_CLASHES_NAMED = 5


class PublishOutcome(NamedTuple):
    revision: Revision
    created: bool  # False if this policy was already the published one
    policy_warnings: list[Problem]  # the validator's
    cluster_warnings: list[Problem]  # about what it does to this cluster
    discarded: str = ""  # the actor's own change, if they asked to discard it

    @property
    def warnings(self) -> list[Problem]:
        discarded = [Problem("", f"Discarded {self.discarded}", "warning")] if self.discarded else []
        return [*self.policy_warnings, *self.cluster_warnings, *discarded]


class Clashing(Conflict):
    """A change and a newer revision have set the same fields to different values."""

    code = "clash"

    def __init__(self, change: Change, clashes: list[Clash], may_resolve: bool = True) -> None:
        cause = f"was also changed by a newer revision; resolve that on the page of {change}"
        self.problems = [Problem(str(clash), cause) for clash in clashes if may_resolve]
        names = "; ".join(map(str, clashes[:MAX_CLASHES_NAMED]))
        remedy = (
            "Resolve that first" if may_resolve else f"Discard {change}, or ask an editor to take it over"
        )
        super().__init__(f"This clashes with what was published meanwhile ({names}). {remedy}.")


class _Order(NamedTuple):
    """Who publishes, and on what terms."""

    actor: Actor
    action: str
    message: str
    allow_disruption: bool
    override_reason: str
    rollback_to: int | None = None


def publish(
    actor: Actor,
    message: str,
    reviewed_digest: str,
    allow_disruption: bool = False,
    override_reason: str = "",
    change: int | None = None,
) -> PublishOutcome:
    """Merge the change, by default the actor's own, onto the newest revision and publish the result.

    Raise a conflict if it has been edited since its draft had the digest `reviewed_digest`.
    """
    with locked():
        draft = open_draft(actor, change)
        if draft.clashes:
            raise Clashing(draft.change, draft.shown_clashes, may_resolve=not actor.is_lead)
        if reviewed_digest != draft.digest and not _had_digest(draft, reviewed_digest):
            raise Conflict("The draft has been changed since you looked at it. Review it again.")
        message = message or draft.change.title or draft.change.summary
        order = _Order(
            actor, "revision.publish", message, allow_disruption, override_reason, draft.change.rollback_to
        )
        if actor.is_lead:
            return _publish_as_lead(draft, order)
        return _publish(draft.outline, order, draft.change if draft.change.pk else None)


def _publish_as_lead(draft: Draft, order: _Order) -> PublishOutcome:
    """The draft is already merged, so this authorises what would really change."""
    require_own(draft, "publish")
    if not draft.unpublished:
        raise Conflict("There is nothing to publish.")
    draft.valid_policy()
    if not draft.change.approver and (causes := approval.beyond_bounds(draft)):
        raise approval.NeedsApproval(f"This is a proposal, which an editor must approve. {' '.join(causes)}")
    if not draft.actor.is_scoped:
        return _publish(draft.outline, order, draft.change, is_delegated=True)
    raise_on_errors(conflicts_for_lead(draft))
    if kills_pods(draft) and not order.allow_disruption:
        raise Disruptive("A queue would hold more than its lowered maximum.")
    try:
        outcome = _publish(draft.outline, order, draft.change, is_delegated=True)
    except Invalid as error:
        if all(problem.path in ("message", "overrideReason") for problem in error.problems):
            raise
        raise Invalid([Problem("", f"This {OUTSIDE_CONFLICT}")]) from None
    return PublishOutcome(outcome.revision, outcome.created, [each.problem for each in draft.findings], [])


def conflicts_for_lead(draft: Draft) -> list[Problem]:
    """Return why open adjustments forbid the change, in messages that hold nothing from outside the team."""
    if not conflicts_with_adjustments(draft.policy):
        return []
    queues = [team.queue for team in draft.policy.teams if draft.actor.team_roles.get(team.name) == "lead"]
    own = conflicts_with_adjustments(draft.shown_policies[1], queues)
    return own or [Problem("", f"This {OUTSIDE_CONFLICT}")]


def kills_pods(draft: Draft) -> bool:
    return bool(disruption_by(draft.policy, draft.change.adopted))


def _had_digest(draft: Draft, wanted: str) -> bool:
    """Return whether the same edits had this digest before other changes were published."""
    change = draft.change
    if not change.summary or wanted == change.digest:
        return bool(change.summary)
    since = Revision.objects.filter(number__gt=change.base, number__lt=draft.published.number)
    base = outline_of(revision_or_404(change.base))
    mine = base.with_edits(change.read_edits())
    merges = (merge(base, mine, outline_of(each))[0] for each in since[:MAX_REVISIONS_SINCE_REVIEW])
    return any(digest(merged.policy) == wanted for merged in merges)


def apply(
    policy: Policy,
    actor: Actor,
    message: str = "",
    discard_draft: bool = False,
    allow_disruption: bool = False,
    override_reason: str = "",
) -> PublishOutcome:
    """Publish the policy. Open changes stay as they are, unless the actor asks to discard their own."""
    order = _Order(actor, "revision.apply", message, allow_disruption, override_reason)
    return _publish_policy(policy, order, discard_draft)


def apply_files(sources: Files, actor: Actor, message: str = "", **options: Any) -> PublishOutcome:
    """Merge the files into the published policy and `apply` the result, all under one lock."""
    with locked():
        policy, warnings = files.apply_files(published_policy(), sources)
        if not options.get("discard_draft"):
            _refuse_beside_adoption(actor, policy)
        return apply(policy, actor, message, **options)._replace(policy_warnings=warnings)


def _refuse_beside_adoption(actor: Actor, policy: Policy) -> None:
    """Only the change that adopted the cluster's queues may overwrite them, so these would never arrive."""
    change = current_change(actor)
    if not (adopted := change.adopted.get(QUEUES)):
        return
    is_held_up = len({adopted, queues_hash(policy), queues_hash(published_policy())}) == 3
    if is_held_up and policy.scheduler and open_draft(actor).digest != digest(policy):
        raise Conflict(
            f"Your {change} has adopted the cluster's queues, and only it may overwrite them. "
            "Put the files into that change, then publish it:\n"
            "  ykconsole apply --draft --discard-draft FILES\n"
            "  ykconsole export --draft | ykconsole apply -"
        )


def rollback(
    number: int,
    actor: Actor,
    discard_draft: bool = False,
    message: str = "",
    expected_latest: int | None = None,
    allow_disruption: bool = False,
    override_reason: str = "",
) -> PublishOutcome:
    """Publish the policy of revision `number` again, as a new revision.

    `expected_latest` is the revision that the caller compared it with. If that is no longer the newest, raise
    a conflict.
    """
    require_role(actor, Role.EDITOR, "publish")
    with locked():
        old, newest = Revision.objects.filter(number=number).first(), newest_revision()
        if old is None or newest is None:
            raise Invalid([Problem("", f"there is no revision {number}")])
        if expected_latest not in (None, newest.number):
            raise Conflict(f"{newest.author} has published {newest} since you looked. Review it again.")
        message = message or f"Roll back to {old}"
        order = _Order(actor, "revision.rollback", message, allow_disruption, override_reason, number)
        return _publish_policy(old.policy, order, discard_draft)


def _publish_policy(policy: Policy, order: _Order, discard_draft: bool) -> PublishOutcome:
    with locked():
        own, same = open_draft(order.actor), _own_draft_with(order.actor, digest(policy))
        # Applying an export of one's draft is publishing that change, with its approval and what it adopted.
        if same and not same.clashes:
            order = order._replace(rollback_to=order.rollback_to or same.change.rollback_to)
            outcome = _publish(same.outline, order, same.change)
        # A draft that clashes lacks the newer revisions, so publishing its export would undo them.
        elif same and not (discard_draft if same.change.is_current else order.rollback_to):
            raise Clashing(same.change, same.clashes)
        else:
            outcome = _publish(Outline.like(policy, [outline_of(own.published)], new_part_ids()), order, None)
        if discard_draft and Change.objects.filter(pk=own.change.pk).exists():
            discard(own)
            return outcome._replace(discarded=f"{own.change}: {own.change.heading}")
        return outcome


def _own_draft_with(actor: Actor, wanted: str) -> Draft | None:
    """Return the actor's draft that has this digest, preferring an approved one."""
    changes = (
        Change.objects.filter(author=actor.name).exclude(summary="").order_by("-approver", "-is_current")
    )
    # The stored digest is the draft's, unless newer revisions must be merged in.
    possible = changes.filter(Q(digest=wanted) | Q(base__lt=published_revision().number))
    drafts = (open_draft(actor, number) for number in possible.values_list("pk", flat=True))
    return next((draft for draft in drafts if draft.unpublished and draft.digest == wanted), None)


def _publish(
    outline: Outline, order: _Order, change: Change | None, is_delegated: bool = False
) -> PublishOutcome:
    actor, policy = order.actor, outline.policy
    if not is_delegated:
        require_role(actor, Role.EDITOR, "publish")
    for name, text in ("message", order.message), ("overrideReason", order.override_reason):
        if len(text) > MAX_MESSAGE_LENGTH or "\0" in text:
            raise Invalid([Problem(name, f"must be text of at most {MAX_MESSAGE_LENGTH} characters")])
    warnings = raise_on_errors(check_policy(policy))
    newest, new_digest = published_revision(), digest(policy)
    if newest.number and newest.digest == new_digest:
        if change and change.summary:  # others have published all of its edits
            change.delete()
        return PublishOutcome(newest, False, warnings, [])

    before, adopted = outline_of(newest), change.adopted if change else {}
    if admin_only := diff.admin_only_changes(before.policy, policy):
        require_role(actor, Role.ADMIN, f"publish a change to {'; '.join(admin_only)}")
    override_reason = approval.check(actor, change, order.override_reason)
    publishing.send(Revision, policy=policy)
    raise_on_errors(conflicts_with_adjustments(policy))
    if (kills := disruption_by(policy, adopted)) and not order.allow_disruption:
        raise Disruptive(kills)
    author = change.author if change else actor.name
    # A proposed rollback stops being one if it is edited, or merged with a newer revision.
    is_rollback = (
        order.rollback_to and Revision.objects.filter(number=order.rollback_to, digest=new_digest).exists()
    )
    revision = Revision.objects.create(
        number=newest.number + 1,
        document=policy,
        ids=outline.ids,
        digest=new_digest,
        author=author,
        publisher="" if author == actor.name else actor.name,
        approver=change.approver if change else "",
        override_reason=override_reason,
        rollback_to=order.rollback_to if is_rollback else None,
        message=order.message,
    )
    details = (
        order.message,
        f"From {change}, edited by {', '.join(change.editors)}." if change else "",
        revision.approver and f"Approved by {revision.approver}.",
        override_reason and f"Published without approval: {override_reason}",
        kills and f"Agreed to kill running pods. {kills}",
        describe_changes(before.policy, policy),
    )
    audit.record(actor, order.action, str(revision), "\n".join(filter(None, details)).strip())
    record_switch(revision.created_at)
    _settle_changes(actor, revision, outline.edits_since(before), change)
    transaction.on_commit(lambda: revision_published.send_robust(Revision, revision=revision))
    return PublishOutcome(revision, True, warnings, cluster_warnings(before.policy, policy, adopted))


def _settle_changes(actor: Actor, revision: Revision, edits: Edits, change: Change | None) -> None:
    """Close the published change and any that proposed the same policy, and void outdated approvals."""
    with locked() as control:
        reserve_ids(control, edits)
    same = Change.objects.filter(digest=revision.digest).exclude(summary="")
    for closed in {*same, *([change] if change else [])}:
        adoption_published.send(Revision, revision=revision, adopted=closed.adopted)
        closed.delete()
    approval.void_overlapping(actor, revision, edits)
