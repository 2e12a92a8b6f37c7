"""The draft as a whole: reading it, and the lock, checks and audit entry that go with every write."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import msgspec
from django.db import transaction
from django.utils import timezone

from ykconsole.accounts import audit
from ykconsole.accounts.roles import Actor, Role, require_role
from ykconsole.common.errors import Conflict, UnpublishedEdits
from ykconsole.engine.policy import diff
from ykconsole.engine.policy.document import Policy, canonical_policy, digest
from ykconsole.engine.policy.files import apply_files
from ykconsole.engine.policy.validation import check_policy
from ykconsole.engine.problems import Invalid, Problem, raise_on_errors
from ykconsole.policy.models import Draft, Finding, Row
from ykconsole.policy.published import EMPTY_DIGEST, published_digest, published_policy
from ykconsole.policy.rows import DraftReader, write_rows
from ykconsole.policy.signals import draft_discarded

MAX_AUDITED_CHANGES = 20

Files = Iterable[tuple[str, bytes]]


class DraftState(NamedTuple):
    digest: str
    unpublished: bool
    edited_by: str
    edited_at: datetime | None


def draft_state() -> DraftState:
    """Return the draft's digest and last edit, without loading the policy."""
    row = Draft.objects.values_list("digest", "edited_by", "edited_at").first() or (EMPTY_DIGEST, "", None)
    return DraftState(row[0], row[0] != published_digest(), row[1], row[2])


def stored_draft(*fields: str) -> Draft:
    """Return the `Draft` row. If `fields` are named, only those are loaded."""
    rows = Draft.objects.only(*fields) if fields else Draft.objects.all()
    return rows.first() or Draft(digest=EMPTY_DIGEST)


def read_draft() -> Policy:
    return stored_draft("policy").policy


def findings() -> list[Finding]:
    """Return the problems that validation found when the draft was last written, errors first."""
    return stored_draft("findings").findings


def findings_by_row(model: type[Row], candidates: list[Finding] | None = None) -> dict[int, list[Finding]]:
    """Group the findings about one model by row id. By default, the draft's findings are used."""
    by_row: dict[int, list[Finding]] = {}
    for finding in findings() if candidates is None else candidates:
        if finding.model == model.__name__:
            by_row.setdefault(finding.row, []).append(finding)
    return by_row


@contextmanager
def locked(expected: str | None = None) -> Iterator[Draft]:
    """Open a transaction and lock the draft, so that there is one writer at a time. Calls may be nested.

    `expected` is the digest of the draft that the caller saw. Raise `Conflict` if the draft has changed.
    """
    with transaction.atomic():
        rows = Draft.objects.select_for_update().defer("policy", "findings")
        draft, _ = rows.get_or_create(pk=1, defaults={"digest": EMPTY_DIGEST})
        if expected is not None and expected != draft.digest:
            editor = f", most recently by {draft.edited_by}" if draft.edited_by else ""
            raise Conflict(f"The draft has been changed since you looked at it{editor}. Review it again.")
        yield draft


def save_draft(draft: Draft, actor: Actor, policy: Policy, new_findings: Iterable[Finding]) -> None:
    draft.policy, draft.digest = policy, digest(policy)
    draft.findings = sorted(new_findings, key=lambda finding: finding.problem.severity)
    draft.edited_by, draft.edited_at = actor.name, timezone.now()
    draft.save()


def overwrite_draft(draft: Draft, actor: Actor, policy: Policy, problems: list[Problem]) -> None:
    """Replace the locked draft with `policy`. `problems` is the result of validating that policy."""
    write_rows(draft, policy)
    save_draft(draft, actor, policy, map(DraftReader(draft).locate, problems) if problems else ())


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


def _check_permission(actor: Actor, before: Policy, after: Policy) -> None:
    require_role(actor, Role.EDITOR, "change the draft")
    if before.identity != after.identity:
        require_role(actor, Role.ADMIN, "change identity settings")


def replace_draft(
    policy: Policy, actor: Actor, expected: str | None = None, allow_errors: bool = False
) -> list[Problem]:
    """Replace the draft with `policy`, and return its problems.

    `allow_errors` accepts an invalid policy, so that one that is already in use can be adopted and repaired.
    """
    policy = canonical_policy(policy)
    problems = list(check_policy(policy))
    if not allow_errors:
        raise_on_errors(problems)
    with locked(expected) as draft:
        _check_permission(actor, draft.policy, policy)
        if digest(policy) != draft.digest:
            audit.record(actor, "draft.replace", "draft", describe_changes(draft.policy, policy))
            overwrite_draft(draft, actor, policy, problems)
    return problems


def raise_if_edits_lost(successor: Policy) -> None:
    """Raise if making `successor` the draft would change a setting that has an unpublished edit."""
    published, edited = published_policy(), read_draft()

    def with_ancestors(path: str) -> set[str]:
        return {path[:end] for end, character in enumerate(f"{path}.") if character in ".[ "}

    replaced = {change.path for change in diff.changes(edited, successor)}
    touched = {ancestor for path in replaced for ancestor in with_ancestors(path)}
    edits = (change.path for change in diff.changes(published, edited))
    if lost := [path for path in edits if path in touched or with_ancestors(path) & replaced]:
        raise UnpublishedEdits(
            f"This would replace unpublished edits of the draft ({', '.join(lost[:3])}). "
            "Publish them first, or choose to discard them."
        )


def import_files(files: Files, actor: Actor, keep_edits: bool = False) -> list[Problem]:
    """Merge into the draft any files that `ykconsole apply` accepts, and return the warnings."""
    with locked() as draft:
        policy, warnings = apply_files(draft.policy, files)
        if keep_edits:
            raise_if_edits_lost(policy)
        replace_draft(policy, actor)
    return warnings


def record_discard(draft: Draft, actor: Actor, replacement: Policy) -> None:
    audit.record(actor, "draft.discard", "draft", describe_changes(draft.policy, replacement))
    draft_discarded.send(Draft)


def discard_draft(actor: Actor, expected: str | None = None) -> None:
    """Reset the draft to the published policy.

    An editor may do this, even if it discards an admin's change to the identity settings.
    """
    require_role(actor, Role.EDITOR, "discard the draft")
    with locked(expected) as draft:
        if draft_state().unpublished:
            published = published_policy()
            record_discard(draft, actor, published)
            overwrite_draft(draft, actor, published, list(check_policy(published)))


@dataclass
class DraftEdit:
    """A change to the draft's rows. The code that makes it names the changed row with `set_subject`."""

    draft: Draft
    target: str = "draft"
    subject: tuple[str, int] = ("", 0)

    def set_subject(self, row: Row) -> None:
        self.target, self.subject = row.label, row.key

    def new_errors(self, new_findings: list[Finding]) -> list[Problem]:
        """Return only the errors that this edit added, so that an invalid draft can be fixed step by step."""

        def key(finding: Finding) -> tuple[object, ...]:
            row_key = (finding.model, finding.row)
            return (*row_key, finding.field, row_key == self.subject and finding.problem.message)

        existing = {key(finding) for finding in self.draft.findings if finding.is_error}
        return [
            self._to_problem(finding)
            for finding in new_findings
            if finding.is_error and key(finding) not in existing
        ]

    def _to_problem(self, finding: Finding) -> Problem:
        """Convert a finding to a problem, with a field path if it is about the edited row.

        A duplicate name also counts as that, whichever of the two rows the validator reported.
        """
        clash = finding.model == self.subject[0] and finding.field in ("name", "pattern")
        if clash or (finding.model, finding.row) == self.subject:
            return Problem(finding.field, finding.message)
        return Problem("", str(finding))


class BreaksDraft(Invalid):
    """The edited rows are valid by themselves, but they would make the draft as a whole invalid."""


@contextmanager
def editing(actor: Actor, action: str, allow_errors: bool = False) -> Iterator[DraftEdit]:
    """Lock the draft for changes to its rows, then validate, audit and store the result.

    The changes are rolled back if the block raises, or if they add an error to the draft.
    """
    with locked() as draft:
        before, edit = draft.policy, DraftEdit(draft)
        yield edit
        reader = DraftReader(draft, edit.subject)
        _check_permission(actor, before, reader.policy)
        if reader.policy == before:
            return
        new_findings = [reader.locate(problem) for problem in check_policy(reader.policy)]
        if not allow_errors and (errors := edit.new_errors(new_findings)):
            raise BreaksDraft(errors)
        audit.record(actor, action, edit.target, describe_changes(before, reader.policy))
        save_draft(draft, actor, reader.policy, new_findings)


def read_valid_draft() -> Policy:
    """Return the draft's policy, or raise `Invalid` if it has errors."""
    row = stored_draft("policy", "findings")
    if errors := [finding for finding in row.findings if finding.is_error]:
        raise Invalid(
            [Problem("", f"The draft has an error to correct first: {error}") for error in errors[:5]]
        )
    return row.policy
