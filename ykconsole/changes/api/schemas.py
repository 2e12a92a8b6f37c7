"""The queries and bodies of the change, revision and impact endpoints."""

from datetime import datetime
from typing import Any

from msgspec import Struct
from rest_framework import serializers

from ykconsole.changes import approval, publishing
from ykconsole.changes.lifecycle import Side
from ykconsole.common.api.query import PageQuery, Query
from ykconsole.engine.forecast.impact.report import AuditTotals, Totals, Verdict
from ykconsole.engine.policy import diff
from ykconsole.engine.policy.document import PolicyFile
from ykconsole.engine.policy.merge import Clash
from ykconsole.engine.problems import Problem
from ykconsole.policy.api.schemas import ChangeQuery, Id
from ykconsole.policy.models import Change, Revision
from ykconsole.workloads.freshness import Freshness


class RevisionSummary(Struct, rename="camel"):
    number: int
    digest: str
    author: str
    message: str
    created_at: datetime
    publisher: str  # empty if the author published it
    approver: str
    override_reason: str
    rollback_to: int | None


class RevisionDetail(RevisionSummary):
    policy: PolicyFile


class RevisionDiff(Struct):
    changes: list[diff.Change]
    unified: str


class PublishOrder(Struct, rename="camel", forbid_unknown_fields=True):
    """Give `digest`, the draft's as you reviewed it, to publish; or `rollbackTo`, a revision's number."""

    message: str = ""
    digest: str | None = None
    rollback_to: Id | None = None
    discard_draft: bool = False
    allow_disruption: bool = False
    override_reason: str = ""


class PublishResult(RevisionSummary):
    """`created` is false if the policy was already the published one."""

    created: bool
    warnings: list[Problem]


def summary_of(revision: Revision) -> dict[str, Any]:
    return {name: getattr(revision, name) for name in RevisionSummary.__struct_fields__}


def result_of(outcome: publishing.PublishOutcome) -> PublishResult:
    return PublishResult(**summary_of(outcome.revision), created=outcome.created, warnings=outcome.warnings)


class DiffQuery(Query):
    against = serializers.IntegerField(
        required=False, min_value=0, help_text="By default the revision before; 0 is the empty policy."
    )


class PublishQuery(Query):
    allow_disruption = serializers.BooleanField(default=False, help_text="Go ahead even if pods are killed.")


class PublishChangeQuery(ChangeQuery, PublishQuery):
    pass


class ApplyQuery(PublishQuery):
    message = serializers.CharField(default="", allow_blank=True, help_text="Stored with the revision.")
    discard_draft = serializers.BooleanField(default=False, help_text="Also discard your own change.")
    override_reason = serializers.CharField(default="", help_text="Why an admin publishes without approval.")


class ImpactSummary(Struct, rename="camel"):
    """The candidate `digest` against the published revision `base`. CPU is in millicores and memory in bytes.

    `verdict` is `harmful` if pods would be killed, blocked or rejected, or a gang broken, else `unknown` if
    anything is `unchecked`, else `safe`. `counts` has the length of each list.
    `namespaces` and `queues` have only the ten that change most.
    A team gets only its own rows, and `others` counts the rest of each list. The verdict covers both.
    """

    verdict: Verdict
    unchecked: list[str]
    notes: list[str]
    needs_consent: bool
    replay: str
    replayed_at: datetime
    base: int | None
    digest: str
    mirror: Freshness
    changes: list[diff.Change]
    admin_only: list[str]
    warnings: list[Problem]
    total: Totals
    applications: int
    counts: dict[str, int]
    others: dict[str, int]
    namespaces: list[Totals]
    queues: list[Totals]
    audits: list[AuditTotals]


class ImpactQuery(PageQuery):
    replay = serializers.CharField(
        required=False, max_length=32, help_text="From the summary, to list its rows."
    )
    namespace = serializers.CharField(required=False)
    queue = serializers.CharField(required=False)
    override = serializers.CharField(required=False)


class DraftImpactQuery(ChangeQuery, ImpactQuery):
    pass


class ChangeSummary(Struct, rename="camel"):
    """`current` marks the change that its author's requests work on when they name none."""

    id: int
    title: str
    author: str
    editors: list[str]
    current: bool
    edited_at: datetime | None
    approver: str
    needs_approval: bool


class ChangeDetail(ChangeSummary):
    """`digest`, `base`, `changes`, `clashes` and `problems` are those of its draft."""

    digest: str
    base: int | None
    changes: list[diff.Change]
    clashes: list[Clash]
    problems: list[Problem]


def change_fields(change: Change, approval_required: bool) -> dict[str, Any]:
    return {name: getattr(change, name) for name in ("id", "author", "editors", "edited_at", "approver")} | {
        "title": change.heading,
        "current": change.is_current,
        "needs_approval": approval.awaits_approval(change, approval_required),
    }


class ChangeTitle(Struct, forbid_unknown_fields=True):
    title: str = ""


class NewChange(ChangeTitle, rename="camel"):
    """With `rollbackTo`, the change proposes that revision's policy."""

    rollback_to: Id | None = None


class ApprovalOrder(Struct, forbid_unknown_fields=True):
    """`digest` is the change's, as you reviewed it."""

    digest: str


class Resolution(Struct, forbid_unknown_fields=True):
    """The side to keep, for the id of each clash."""

    keep: dict[str, Side]


class ApprovalSetting(Struct, forbid_unknown_fields=True):
    required: bool
