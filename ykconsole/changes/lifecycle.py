"""Opening, naming and taking over a change, and resolving its clashes."""

from collections.abc import Mapping
from typing import Any, Literal

from django.utils import timezone

from ykconsole.accounts import audit
from ykconsole.accounts.models import User
from ykconsole.accounts.roles import Actor, Role, require_role
from ykconsole.common.errors import Conflict
from ykconsole.engine.policy.merge import merge
from ykconsole.policy.draft import (
    Draft,
    current_change,
    locked,
    open_draft,
    replace_draft,
    require_own,
    store,
)
from ykconsole.policy.models import Change, Revision
from ykconsole.policy.published import outline_of
from ykconsole.policy.serialization import field_error

MAX_TITLE_LENGTH = 200
MAX_CHANGES_PER_AUTHOR = 100

Side = Literal["mine", "theirs"]


def _checked_title(title: str) -> str:
    if len(title) > MAX_TITLE_LENGTH or "\0" in title:
        raise field_error("title", f"must be text of at most {MAX_TITLE_LENGTH} characters")
    return " ".join(title.split())


def open_change(actor: Actor, title: str, rollback_to: int | None = None) -> Draft:
    """Open a further change. It becomes the one that the actor works on only if they have none.

    With `rollback_to`, it proposes that revision's policy.
    """
    require_role(actor, Role.EDITOR, "open a change")
    with locked():
        if Change.objects.filter(author=actor.name).count() >= MAX_CHANGES_PER_AUTHOR:
            raise Conflict(f"You have {MAX_CHANGES_PER_AUTHOR} open changes. Publish or discard some first.")
        old = Revision.objects.filter(number=rollback_to).first() if rollback_to else None
        if rollback_to and not old:
            raise field_error("rollbackTo", f"there is no revision {rollback_to}")
        change = Change.objects.create(
            title=_checked_title(title) or (f"Roll back to {old}" if old else ""),
            author=actor.name,
            is_current=not (old or current_change(actor).pk),
            rollback_to=rollback_to,
            edited_at=timezone.now(),
        )
        audit.record(actor, "change.create", str(change), change.title)
        draft = open_draft(actor, change.pk)
        return replace_draft(draft, old.policy, allow_errors=True) if old else draft


def set_title(actor: Actor, number: int, title: str) -> Draft:
    with locked():
        draft = open_draft(actor, number)
        require_own(draft, "rename a change")
        draft.change.title = _checked_title(title)
        draft.change.save(update_fields=["title"])
        audit.record(actor, "change.rename", str(draft.change), draft.change.title)
        return draft


def take_over(actor: Actor, number: int) -> Draft:
    """Make this the change that the actor works on. Their earlier one stays open."""
    require_role(actor, Role.EDITOR, "take over a change")
    with locked():
        draft = open_draft(actor, number)
        change = draft.change
        Change.objects.filter(author=actor.name).update(is_current=False)
        if change.author != actor.name:
            audit.record(actor, "change.take-over", str(change), f"from {change.author}")
            # Nobody who has held it may approve it, and nobody may own what they approved.
            change.editors = sorted({*change.editors, change.author, actor.name})
            change.author, change.approver = actor.name, ""
        change.is_current = True
        change.save()
        return draft


def resolve_clashes(actor: Actor, number: int, keep: Mapping[str, Side]) -> Draft:
    """Move the change onto the published revision. `keep` chooses a side for each clash, by its id."""
    with locked():
        draft = open_draft(actor, number)
        require_own(draft, "resolve clashes")
        theirs = {clash for clash, side in keep.items() if side == "theirs"}
        sides = outline_of(draft.base), draft.outline, outline_of(draft.published)
        if keep.keys() != {clash.id for clash in draft.clashes}:
            raise Conflict(
                "Choose a side for each clash, and for no other. They may have changed since you looked."
            )
        on_newest = Draft(actor, draft.change, draft.published, merge(*sides)[0])
        resolved = merge(*sides, keep_theirs=theirs)[0]
        return (
            store(on_newest, resolved, "change.resolve", allow_errors=True, resolves=True) if keep else draft
        )


def set_aside(instance: User, **_: Any) -> None:
    """A deleted user's changes stay open, but a new user with the same name must not work on one unawares."""
    Change.objects.filter(author=instance.username).update(is_current=False)
