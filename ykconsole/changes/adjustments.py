"""Makes and ends adjustments, after checking what that would bring into force."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated

from django.db import transaction
from django.shortcuts import get_object_or_404
from msgspec import Meta

from ykconsole.accounts import audit
from ykconsole.accounts.roles import COMMAND_LINE, Actor, Role, is_person, require_role
from ykconsole.changes import approval
from ykconsole.common.errors import Conflict, Disruptive
from ykconsole.delivery.drift import trigger_delivery
from ykconsole.delivery.live_queues import unresolved_drift
from ykconsole.delivery.status import SWITCHES_WAIT, live_deployment
from ykconsole.engine.forecast.impact.later import add_later_impact
from ykconsole.engine.forecast.impact.replay import replay
from ykconsole.engine.forecast.impact.result import Impact
from ykconsole.engine.policy import effective
from ykconsole.engine.policy.combinations import cuts, describe_new_cuts
from ykconsole.engine.policy.document import Description, Policy
from ykconsole.engine.policy.time_checks import check_adjustment, check_adjustments
from ykconsole.engine.problems import Invalid, Problem, raise_on_errors
from ykconsole.engine.queues.model import QueueResources
from ykconsole.engine.yaml.document_part import DocumentPart
from ykconsole.policy.draft import locked
from ykconsole.policy.published import newest_revision
from ykconsole.timetable.models import Adjustment
from ykconsole.timetable.switching import open_adjustments, present, record_switch
from ykconsole.workloads.cluster_view import MirroredCluster
from ykconsole.workloads.disruption import disruption_of

MAX_OPEN = 100
MAX_DURATION = timedelta(days=366)

Adjustments = Sequence[effective.Adjustment]


class AdjustmentRequest(DocumentPart, frozen=True, kw_only=True):
    """A loan has `queue` and `resources`, a pause has `queue`, and an exemption has `namespace`."""

    kind: effective.AdjustmentKind = "loan"
    queue: str = ""
    namespace: str = ""
    resources: QueueResources | None = None
    until: Annotated[str, Meta(description="Such as 2030-01-31T18:00:00Z")]
    reason: Description
    allow_disruption: bool = False


def _read_end(text: str, now: datetime) -> datetime:
    try:
        until = datetime.fromisoformat(text)
    except ValueError:
        until = None
    if until is None or until.tzinfo is None:
        raise Invalid([Problem("until", "must be a time with its offset, such as 2030-01-31T18:00:00Z")])
    if not now < until <= now + MAX_DURATION:
        raise Invalid([Problem("until", f"must be in the future, and within {MAX_DURATION.days} days")])
    return until


def _checked(
    request: AdjustmentRequest, actor: Actor, now: datetime
) -> tuple[Adjustment, Policy, Adjustments]:
    """Return the unsaved adjustment, the published policy and the other adjustments, or raise."""
    revision, others = newest_revision(), open_adjustments(now)
    if revision is None:
        raise Conflict("Nothing has been published, so there is nothing to adjust.")
    if len(others) >= MAX_OPEN:
        raise Conflict(f"{MAX_OPEN} adjustments are in force, which is the limit. End one first.")
    if not (reason := " ".join(request.reason.split())) or not reason.isprintable():
        raise Invalid([Problem("reason", "is required, as plain text")])
    row = Adjustment(
        kind=request.kind,
        queue=request.queue.lower(),
        namespace=request.namespace,
        resources=request.resources or QueueResources(),
        until=_read_end(request.until, now),
        reason=reason,
        author=actor.name,
        created_at=now,
    )
    policy = revision.policy
    raise_on_errors(check_adjustment(row.value, effective.configured_queues(policy.scheduler)))
    raise_on_errors(check_adjustments(policy, [*others, row.value], now))
    return row, policy, others


def _disruption(policy: Policy, before: Adjustments, after: Adjustments, now: datetime) -> str:
    """Return what going from one set of adjustments to the other would kill, now or at a later switch."""
    old, new = (effective.effective(policy, each, now).scheduler for each in (before, after))
    # An early end may uncover a schedule's cuts, which were agreed to when it was published.
    agreed = cuts(policy, before, now) | cuts(policy, (), now)
    later = describe_new_cuts(agreed, cuts(policy, after, now))
    return f"{disruption_of(old, new)} {later}".strip()


def drift_warnings() -> list[str]:
    return [
        f"An admin must adopt or overwrite the drift in {target.location}. {SWITCHES_WAIT}"
        for target in unresolved_drift({}).values()
    ]


def impact_of(request: AdjustmentRequest, actor: Actor) -> Impact:
    """Return what the adjustment would do. A view that calls this must set `costly_methods`."""
    now = present()
    row, policy, others = _checked(request, actor, now)
    before, after = (policy, others), (policy, [*others, row.value])
    with MirroredCluster(live_deployment()) as cluster:
        impact = replay(effective.effective(*before, now), effective.effective(*after, now), cluster)
        add_later_impact(impact, before, after, now, cluster)
        if row.namespace and cluster.knows_namespaces() and not cluster.namespace(row.namespace):
            impact.notes.append(f"The cluster has no namespace {row.namespace} now. Check its spelling.")
    if held_up := drift_warnings():
        impact.notes += held_up
        impact.unchecked.insert(0, "what the cluster has, which has drifted from the policy")
    return impact


def make(request: AdjustmentRequest, actor: Actor) -> Adjustment:
    require_role(actor, Role.EDITOR, "make an adjustment")
    with locked():
        unapproved = approval.is_required() and is_person(actor.name) and actor.name != COMMAND_LINE.name
        if unapproved and not actor.is_admin:
            raise approval.NeedsApproval(
                "While changes need approval, only an admin can make an adjustment. "
                "Ask one, or propose a change."
            )
        now = present()
        row, policy, others = _checked(request, actor, now)
        if (kills := _disruption(policy, others, [*others, row.value], now)) and not request.allow_disruption:
            raise Disruptive(kills)
        row.save()
        _record(actor, "adjustment.create", row, kills, now, "Made without approval." * unapproved)
        return row


def end(number: int, actor: Actor, allow_disruption: bool = False) -> Adjustment:
    """End it early. That goes back to the published policy, so it never needs approval."""
    require_role(actor, Role.EDITOR, "end an adjustment")
    with locked():
        now, row, revision = present(), get_object_or_404(Adjustment, pk=number), newest_revision()
        if row.ended_at or row.until <= now or revision is None:
            raise Conflict("That adjustment has already ended.")
        before = open_adjustments(now)
        after = [each for each in before if each.id != number]
        if problems := check_adjustments(revision.policy, after, now):
            raise Conflict(f"Another adjustment depends on this one, so end that first: {problems[0]}.")
        if (kills := _disruption(revision.policy, before, after, now)) and not allow_disruption:
            raise Disruptive(kills)
        row.ended_at, row.ended_by = now, actor.name
        row.save(update_fields=["ended_at", "ended_by"])
        _record(actor, "adjustment.end", row, kills, now)
        return row


def _record(actor: Actor, action: str, row: Adjustment, kills: str, now: datetime, note: str = "") -> None:
    details = (
        f"{row.value}, {row.value.terms}",
        effective.describe_settings(row.value),
        note,
        kills and f"Agreed to kill running pods. {kills}",
    )
    audit.record(actor, action, str(row), "\n".join(filter(None, details)))
    record_switch(now)
    transaction.on_commit(trigger_delivery)
