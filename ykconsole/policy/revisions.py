"""Publishing. Every route to a new revision ends in `_publish`, under the draft's lock."""

from typing import NamedTuple

from django.db import transaction

from ykconsole.accounts import audit
from ykconsole.accounts.roles import Actor, Role, require
from ykconsole.engine import diff, files
from ykconsole.engine.document import Policy, digest, in_order
from ykconsole.engine.problems import Invalid, Problem, refuse_errors
from ykconsole.engine.validation import check_policy
from ykconsole.policy.draft import (
    Files,
    describe_changes,
    draft_state,
    locked,
    note_discard,
    overwrite,
    published_policy,
)
from ykconsole.policy.models import Revision
from ykconsole.policy.signals import publishing, revision_published
from ykconsole.web.errors import Conflict

__all__ = ["Outcome", "apply", "apply_files", "latest", "publish", "published_policy", "rollback"]

LONGEST_MESSAGE = 2000


class Outcome(NamedTuple):
    revision: Revision
    created: bool  # False if this policy was already the published one
    warnings: list[Problem]


def latest() -> Revision | None:
    return Revision.objects.first()


def publish(actor: Actor, message: str, reviewed_digest: str) -> Outcome:
    with locked(expected=reviewed_digest) as draft:
        return _publish(draft.policy, actor, message, "revision.publish")


def apply(policy: Policy, actor: Actor, message: str = "", discard_draft: bool = False) -> Outcome:
    return _publish_over_draft(policy, actor, message, discard_draft, "revision.apply")


def apply_files(sources: Files, actor: Actor, message: str = "", discard_draft: bool = False) -> Outcome:
    """Lay the files over the published policy, which cannot change between reading it and publishing."""
    with locked():
        policy, warnings = files.apply_files(published_policy(), sources)
        return apply(policy, actor, message, discard_draft)._replace(warnings=warnings)


def rollback(
    number: int,
    actor: Actor,
    discard_draft: bool = False,
    message: str = "",
    expected_latest: int | None = None,
) -> Outcome:
    """Publish an old document anew. `expected_latest` is the revision that the caller compared it with."""
    with locked():
        old, newest = Revision.objects.filter(number=number).first(), latest()
        if old is None or newest is None:
            raise Invalid([Problem("", f"there is no revision {number}")])
        if expected_latest not in (None, newest.number):
            raise Conflict(f"{newest.author} has published {newest} since you looked. Review it again.")
        message = message or f"Roll back to {old}"
        return _publish_over_draft(old.policy, actor, message, discard_draft, "revision.rollback")


def _publish_over_draft(
    policy: Policy, actor: Actor, message: str, discard_draft: bool, action: str
) -> Outcome:
    policy = in_order(policy)
    with locked() as draft:
        state = draft_state()
        outcome = _publish(policy, actor, message, action)
        # A pipeline that applies the same files again has no reason to disturb somebody's edits.
        if draft.digest == outcome.revision.digest or not (outcome.created or discard_draft):
            return outcome
        if state.unpublished:
            if not discard_draft:
                raise Conflict(
                    f"The draft has unpublished edits, most recently by {state.edited_by}. "
                    "Publish them first, or choose to discard the draft (--discard-draft)."
                )
            note_discard(draft, actor, policy)
        overwrite(draft, actor, policy, outcome.warnings)
        return outcome


def _publish(policy: Policy, actor: Actor, message: str, action: str) -> Outcome:
    require(actor, Role.EDITOR, "publish")
    if len(message) > LONGEST_MESSAGE or "\0" in message:
        raise Invalid([Problem("message", f"must be text of at most {LONGEST_MESSAGE} characters")])
    warnings = refuse_errors(check_policy(policy))
    newest, new_digest = latest(), digest(policy)
    if newest and newest.digest == new_digest:
        return Outcome(newest, False, warnings)

    before = newest.policy if newest else Policy()
    if guarded := diff.admin_only_changes(before, policy):
        require(actor, Role.ADMIN, f"publish a change to {'; '.join(guarded)}")
    publishing.send(Revision, policy=policy)
    revision = Revision.objects.create(
        number=newest.number + 1 if newest else 1,
        document=policy,
        digest=new_digest,
        author=actor.name,
        message=message,
    )
    audit.record(actor, action, str(revision), f"{message}\n{describe_changes(before, policy)}".strip())
    transaction.on_commit(lambda: revision_published.send_robust(Revision, revision=revision))
    return Outcome(revision, True, warnings)
