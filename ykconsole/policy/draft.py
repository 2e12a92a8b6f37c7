"""A draft is the policy as one change would make it. This module reads drafts, and stores every edit."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

import msgspec
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import Http404, HttpRequest
from django.utils import timezone
from django.utils.text import Truncator, capfirst

from ykconsole.accounts import audit
from ykconsole.accounts.roles import Actor, Role, actor_of, require_role
from ykconsole.common.errors import Conflict, UnpublishedEdits
from ykconsole.engine.policy import diff
from ykconsole.engine.policy.document import Policy, digest
from ykconsole.engine.policy.files import apply_files
from ykconsole.engine.policy.findings import Finding, findings_of, new_errors
from ykconsole.engine.policy.merge import Clash, merge
from ykconsole.engine.policy.outline import IDENTITY, Edits, Key, Outline
from ykconsole.engine.policy.validation import check_policy
from ykconsole.engine.problems import Invalid, Problem, raise_on_errors
from ykconsole.policy.models import Change, ChangeControl, Revision
from ykconsole.policy.published import outline_of, published_revision, revision_or_404

MAX_AUDITED_CHANGES = 20
MAX_SUMMARY_PARTS = 3

Files = Iterable[tuple[str, bytes]]


class Draft:
    """A change's edits, merged onto the published revision, as one actor sees them.

    While they clash with that revision, the draft stays on the revision that they were made on.
    """

    def __init__(self, actor: Actor, change: Change, published: Revision, outline: Outline) -> None:
        self.actor, self.change, self.published, self.outline = actor, change, published, outline
        self.base = published  # the revision that the outline is an edit of
        self.clashes: list[Clash] = []

    @property
    def policy(self) -> Policy:
        return self.outline.policy

    @property
    def base_policy(self) -> Policy:
        return outline_of(self.base).policy

    @cached_property
    def digest(self) -> str:
        if not self.change.summary:
            return self.base.digest
        return self.change.digest if self.change.base == self.base.number else digest(self.policy)

    @property
    def unpublished(self) -> bool:
        return self.digest != self.base.digest

    @property
    def is_own(self) -> bool:
        return self.change.author == self.actor.name

    @property
    def query(self) -> str:
        """Return the query string that names this change in a link."""
        return f"?change={self.change.pk}" if self.change.pk else ""

    @cached_property
    def findings(self) -> list[Finding]:
        return findings_of(self.outline)

    @cached_property
    def findings_by_part(self) -> dict[Key | None, list[Finding]]:
        grouped: dict[Key | None, list[Finding]] = {}
        for finding in self.findings:
            grouped.setdefault(finding.key, []).append(finding)
        return grouped

    def valid_policy(self) -> Policy:
        """Return the policy, or raise `Invalid` if it cannot be published as it is."""
        causes = [f"a clash to resolve first: {clash}" for clash in self.clashes]
        causes += (f"an error to correct first: {finding}" for finding in self.findings if finding.is_error)
        raise_on_errors(Problem("", f"The draft has {cause}") for cause in causes[:5])
        return self.policy


@contextmanager
def locked() -> Iterator[ChangeControl]:
    """Open a transaction and take the lock, so that there is one writer at a time. Calls may be nested."""
    with transaction.atomic():
        yield ChangeControl.objects.select_for_update().get_or_create(pk=1)[0]


def new_part_ids() -> Iterator[int]:
    """Return ids that no change and no revision has used. Hold the lock until they are stored."""
    return itertools.count((ChangeControl.objects.values_list("last_part_id", flat=True).first() or 0) + 1)


def reserve_ids(control: ChangeControl, edits: Edits) -> None:
    if (last := max((key[1] for key in edits.parts), default=0)) > control.last_part_id:
        control.last_part_id = last
        control.save(update_fields=["last_part_id"])


def current_change(actor: Actor) -> Change:
    """Return the change that the actor works on. It is not saved until it has an edit."""
    own = Change.objects.filter(author=actor.name, is_current=True)
    return own.first() or Change(author=actor.name, is_current=True)


def taken_from(actor: Actor) -> list[Change]:
    """Return the open changes that the actor has worked on, and that are now somebody else's."""
    others = Change.objects.exclude(author=actor.name).only("author", "editors")
    return [change for change in others if actor.name in change.editors]


def notices_of_take_over(draft: Draft) -> list[str]:
    """Return what to tell somebody whose edit of this draft opens a new change."""
    return [
        f"{change.author} has taken over {change}, with your earlier edits. This edit is in a new change."
        for change in ([] if draft.change.pk else taken_from(draft.actor))
    ]


def _find_change(actor: Actor, number: int | None) -> Change:
    change = current_change(actor) if number is None else Change.objects.filter(pk=number).first()
    if change is None:
        raise Http404(f"There is no open change {number}.")
    return change


def open_draft(actor: Actor, number: int | None = None) -> Draft:
    """Return the draft of the change with this number, or else of the actor's own."""
    change = _find_change(actor, number)
    edits = change.read_edits() if change.summary else None
    # A reader has no lock, and the edits are in several tables.
    if edits and not Change.objects.filter(pk=change.pk, edited_at=change.edited_at).exists():
        return open_draft(actor, number)
    published = published_revision()
    draft = Draft(actor, change, published, outline_of(published))
    if edits and change.base == published.number:
        draft.outline = draft.outline.with_edits(edits)
    elif edits:
        base = revision_or_404(change.base)
        mine = outline_of(base).with_edits(edits)
        draft.outline, draft.clashes = merge(outline_of(base), mine, draft.outline)
        if draft.clashes:
            draft.base, draft.outline = base, mine
    return draft


def requested_draft(request: HttpRequest) -> Draft:
    """Return the draft of the change that `?change` names, or else of the caller's own."""
    text = request.GET.get("change", "")
    if text and not (text.isascii() and text.isdecimal() and len(text) <= 18):
        raise Http404
    return open_draft(actor_of(request), int(text) if text else None)


class BreaksDraft(Invalid):
    """The edited part is valid by itself, but it would make the draft as a whole invalid."""


def store(
    draft: Draft,
    edited: Outline,
    action: str,
    subject: Key | None = None,
    *,
    allow_errors: bool = False,
    adopted: Mapping[str, str] | None = None,
    resolves: bool = False,
) -> Draft:
    """Lock, authorise, validate, audit and save an edit of the draft. Return the new draft.

    `subject` is the part that the edit is about. An edit that adds an error needs `allow_errors`.
    `resolves` saves even an edit that changes nothing, since it moves the change to the draft's base.
    """
    with locked() as control:
        actor, change = draft.actor, draft.change
        found = _find_change(actor, change.pk)  # differs only if the draft was opened without the lock
        if (found.edited_at, found.author) != (change.edited_at, change.author):
            raise Conflict("The change was edited at the same moment. Try again.")
        _authorise(draft, edited)
        before, base = draft.policy, outline_of(draft.base)
        if edited.policy == before and not (resolves or (adopted and change.summary)):
            return draft
        result = Draft(actor, found, draft.published, edited)
        result.base, result.clashes = draft.base, draft.clashes
        has_errors = not allow_errors and any(finding.is_error for finding in result.findings)
        if has_errors and (errors := new_errors(draft.findings, result.findings, subject)):
            raise BreaksDraft(errors)

        edits = edited.edits_since(base) if edited.policy != base.policy else Edits({}, {})
        reserve_ids(control, edits)
        found.base, found.summary = draft.base.number, _summarize(edits, base, edited)
        found.digest, found.editors = digest(edited.policy), sorted({*found.editors, actor.name})
        found.approver, found.edited_at = "", timezone.now()
        # With no edits left there is nothing to publish, so what it adopted is drift again.
        found.adopted = {**found.adopted, **(adopted or {})} if found.summary else {}
        found.save_edits(edits)
        label = subject and (edited if subject in edited.parts else draft.outline).label(subject)
        details = describe_changes(before, edited.policy), f"In {found}."
        audit.record(actor, action, label or "draft", "\n".join(filter(None, details)))
        if found.summary:
            return result
        if found.is_current and not found.title:
            found.delete()
        return open_draft(actor, found.pk)


def require_own(draft: Draft, action: str) -> None:
    require_role(draft.actor, Role.EDITOR, action)
    if not draft.is_own:
        raise PermissionDenied(
            f"{capfirst(str(draft.change))} is {draft.change.author}'s. Take it over first."
        )


def _authorise(draft: Draft, edited: Outline) -> None:
    """Raise unless the actor may make the difference between the draft and `edited`."""
    require_own(draft, "change the draft")
    if edited.parts[IDENTITY] not in (draft.outline.parts[IDENTITY], outline_of(draft.base).parts[IDENTITY]):
        require_role(draft.actor, Role.ADMIN, "change identity settings")


def _summarize(edits: Edits, base: Outline, edited: Outline) -> str:
    """Name what was edited, such as `Queue root.a, override batch and 3 more`."""
    keys = list(edits.parts) or [parent for parent, _ in edits.order if parent]
    if not keys:
        return "Order of overrides" if edits.order else ""
    labels = [(edited if key in edited.parts else base).label(key) for key in keys[:MAX_SUMMARY_PARTS]]
    more = f" and {len(keys) - len(labels):,} more" if len(keys) > len(labels) else ""
    return capfirst(", ".join(Truncator(label).chars(80) for label in labels)) + more


def describe_changes(before: Policy, after: Policy) -> str:
    def format_value(value: object) -> str:
        text = "nothing" if value is None else msgspec.json.encode(value).decode()
        return text if len(text) <= 300 else f"{text[:300]}…"

    changes = diff.changes(before, after)
    lines = [
        f"{c.path}: {format_value(c.before)} → {format_value(c.after)}" for c in changes[:MAX_AUDITED_CHANGES]
    ]
    if len(changes) > MAX_AUDITED_CHANGES:
        lines.append(f"and {len(changes) - MAX_AUDITED_CHANGES} more")
    return "\n".join(lines)


def replace_draft(
    draft: Draft, policy: Policy, allow_errors: bool = False, adopted: Mapping[str, str] | None = None
) -> Draft:
    """Make `policy` the draft.

    `allow_errors` accepts an invalid policy, so that one that is already in use can be adopted and repaired.
    """
    if not allow_errors:
        raise_on_errors(check_policy(policy))
    with locked():
        edited = Outline.like(policy, [draft.outline, outline_of(draft.base)], new_part_ids())
        return store(draft, edited, "draft.replace", allow_errors=True, adopted=adopted)


def raise_if_edits_lost(draft: Draft, successor: Policy) -> None:
    """Raise if making `successor` the draft would change a setting that has an unpublished edit."""

    def with_ancestors(path: str) -> set[str]:
        return {path[:end] for end, character in enumerate(f"{path}.") if character in ".[ "}

    replaced = {change.path for change in diff.changes(draft.policy, successor)}
    touched = {ancestor for path in replaced for ancestor in with_ancestors(path)}
    edits = (change.path for change in diff.changes(draft.base_policy, draft.policy))
    if lost := [path for path in edits if path in touched or with_ancestors(path) & replaced]:
        raise UnpublishedEdits(
            f"This would replace unpublished edits of the draft ({', '.join(lost[:3])}). "
            "Publish them first, or choose to discard them."
        )


def import_files(
    draft: Draft, files: Files, keep_edits: bool = False, adopted: Mapping[str, str] | None = None
) -> tuple[Draft, list[Problem]]:
    """Lay over the draft any files that `ykconsole apply` accepts. Return the new draft and the warnings.

    `adopted` is what the edits that the files replace had adopted. It is kept if the files have new queues.
    """
    policy, warnings = apply_files(draft.policy, files)
    if keep_edits:
        raise_if_edits_lost(draft, policy)
    has_queues = policy.scheduler != draft.policy.scheduler
    return replace_draft(draft, policy, adopted=adopted if has_queues else None), warnings


def discard_draft(draft: Draft) -> None:
    """Delete the draft's change, with all its edits."""
    require_own(draft, "discard the draft")
    with locked():
        if draft.change.pk:
            details = describe_changes(draft.policy, draft.base_policy)
            audit.record(draft.actor, "draft.discard", str(draft.change), details)
            Change.objects.filter(pk=draft.change.pk).delete()
