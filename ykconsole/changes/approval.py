"""The rule that a second person must approve what people publish."""

import functools

from django.core.exceptions import PermissionDenied
from django.http import Http404

from ykconsole.accounts import audit
from ykconsole.accounts.models import User
from ykconsole.accounts.roles import COMMAND_LINE, SERVICE_PREFIX, Actor, Role, is_person, require_role
from ykconsole.accounts.teams import membership_of
from ykconsole.common.errors import Conflict
from ykconsole.engine.policy.delegation import Delegation
from ykconsole.engine.policy.outline import Edits, natural_key
from ykconsole.policy.draft import Draft, locked, open_draft
from ykconsole.policy.models import Change, ChangeControl, Revision
from ykconsole.policy.published import outline_of, published_digest, published_teams


class NeedsApproval(Conflict):
    code = "needs_approval"


def is_required() -> bool:
    return ChangeControl.objects.filter(require_approval=True).exists()


def set_required(actor: Actor, required: bool) -> None:
    require_role(actor, Role.ADMIN, "change whether approval is required")
    with locked() as control:
        if control.require_approval != required:
            control.require_approval = required
            control.save(update_fields=["require_approval"])
            audit.record(actor, "approval.update", "approval", "required" if required else "not required")


def lacks_approval(change: Change) -> bool:
    """Return whether the change would wait for approval. What only services wrote was reviewed in Git."""
    names = change.author, *change.editors
    return bool(change.summary) and not change.approver and any(map(_needs_second_person, names))


def _needs_second_person(name: str) -> bool:
    return is_person(name) or bool(_team_of_token(name))


def _team_of_token(name: str) -> str:
    """Go by the name, so that revoking a team's token does not exempt what it wrote."""
    team, slash, _ = name.removeprefix(SERVICE_PREFIX).partition("/")
    return team if slash and not is_person(name) and team in published_teams().by_name else ""


def awaits_approval(change: Change, required: bool) -> bool:
    """Return whether its author cannot publish it until an editor approves."""
    return lacks_approval(change) and (required or is_proposal(change))


def beyond_bounds(draft: Draft) -> list[str]:
    """Return why a lead's draft needs an editor's approval, even where others' do not."""
    return draft.delegation.beyond_bounds(outline_of(draft.base), draft.outline)


def is_proposal(change: Change) -> bool:
    """Return whether a team's lead wrote it, and it goes beyond the team's bounds."""
    if team := _team_of_token(change.author):
        led = frozenset({team})
    else:
        user = User.objects.filter(username=change.author).first()
        membership = membership_of(user) if user else None
        led = membership.led if membership else frozenset()
    return bool(led) and _goes_beyond(change.pk, led, (change.edited_at, published_digest()))


@functools.lru_cache(maxsize=2000)
def _goes_beyond(number: int, led: frozenset[str], _version: object) -> bool:
    """This merges the whole policy, and every scrape of the metrics asks it of each lead's change."""
    try:
        draft = open_draft(COMMAND_LINE, number)
    except Http404:  # it has just been published or discarded
        return False
    return bool(Delegation(published_teams(), led).beyond_bounds(outline_of(draft.base), draft.outline))


def why_not_approver(actor: Actor, change: Change) -> str:
    """Return why the actor may not approve the change, or "" if they may."""
    if not actor.is_editor:
        return "Approving needs the editor role."
    if not is_person(actor.name):
        return "Only a person can approve, not a service token or the command line."
    if actor.name in (change.author, *change.editors):
        return "You have worked on this change, so somebody else must approve it."
    return ""


def approve(actor: Actor, number: int, reviewed_digest: str) -> Draft:
    with locked():
        draft = open_draft(actor, number)
        if refusal := why_not_approver(actor, draft.change):
            raise PermissionDenied(refusal)
        if reviewed_digest != draft.digest:
            raise Conflict(
                "The change, or the published policy, has changed since you looked. Review it again."
            )
        if not draft.unpublished:
            raise Conflict("There is nothing to approve.")
        draft.valid_policy()
        draft.change.approver = actor.name
        draft.change.save(update_fields=["approver"])
        audit.record(
            actor, "change.approve", str(draft.change), f"{draft.change.heading}; digest {draft.digest}"
        )
        return draft


def check(actor: Actor, change: Change | None, override_reason: str) -> str:
    """Raise unless the actor may publish now. Return the override's reason if one was needed.

    `change` is None for a file or a rollback, which nobody can have approved.
    """
    if actor.name == COMMAND_LINE.name or (change and change.approver):
        return ""
    if not (is_required() and (is_person(actor.name) or (change and lacks_approval(change)))):
        return ""
    if reason := override_reason.strip():
        require_role(actor, Role.ADMIN, "publish without approval")
        return reason
    advice = f"Ask another editor to approve {change}" if change else "Propose it as a change"
    raise NeedsApproval(
        f"This needs a second person's approval. {advice}, or have an admin override with a reason."
    )


def void_overlapping(actor: Actor, revision: Revision, published: Edits) -> None:
    """Void the approval of each change that edits a part which the new revision has edited too.

    The merge of the two is not what the approver saw.
    """
    touched = _touched(published)
    for change in Change.objects.exclude(approver=""):
        edits = change.read_edits()
        parents = {part.parent for part in edits.parts.values() if part and part.parent} - edits.parts.keys()
        if touched & _touched(edits) or not parents <= outline_of(revision).parts.keys():
            Change.objects.filter(pk=change.pk).update(approver="")
            detail = f"{change.approver} approved it before {revision}, which edits the same part."
            audit.record(actor, "change.void-approval", str(change), detail)


def _touched(edits: Edits) -> set[object]:
    """Return the edited parts by id and by name, since the merge joins what both sides added under one name.

    Placement rules count as one part, because what each does depends on those before it.
    """
    touched: set[object] = {"rules" if key[0] == "rule" else key for key in edits.parts}
    touched |= {natural_key(kind, part) for (kind, pk), part in edits.parts.items() if pk and part}
    return touched | {"rules" for _, kind in edits.order if kind == "rule"}
