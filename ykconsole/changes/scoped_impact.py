"""The impact of a draft as its actor may see it: a team gets its own rows, and counts of the rest."""

from collections import Counter
from typing import Any

from msgspec.structs import replace

from ykconsole.accounts.roles import Actor
from ykconsole.advice.advisor import shortfall_warnings
from ykconsole.changes.impact import Preview, preview
from ykconsole.changes.impact_lists import IMPACT_LISTS
from ykconsole.engine.forecast.impact import report
from ykconsole.engine.forecast.impact.result import Impact
from ykconsole.policy.draft import Draft
from ykconsole.workloads.freshness import Freshness
from ykconsole.workloads.models import Application
from ykconsole.workloads.models.applications import OTHERS
from ykconsole.workloads.scope import visible

UNCHECKED = "some of the change, or of the cluster; an editor can see what"
# The usual texts may name other teams' queues and users, and quote placement rules.
_REASONS = {
    "kills": "It would be preempted, for a lowered maximum or for another queue's guarantee.",
    "blocked": "It would be held up or rejected when it is placed in a queue.",
    "moves": "A placement rule puts it there.",
    "rejections": "No queue would take it.",
    "closed": "No queue would take a pod that names none.",
}


def draft_preview(draft: Draft, replay_id: str = "") -> Preview:
    whole = preview(draft.valid_policy(), replay_id, draft.change.adopted)
    if not draft.actor.is_scoped:
        return whole
    impact = _own_part(whole.impact, draft)
    mirror = Freshness(whole.mirror.connected, [replace(each, error="") for each in whole.mirror.stale])
    return replace(whole, impact=impact, mirror=mirror, shortfalls=shortfall_warnings(impact))


def _own_part(whole: Impact, draft: Draft) -> Impact:
    """Start from an empty impact, so that a field which is added later is not shown by accident."""
    actor, overrides = draft.actor, {each.name for each in draft.shown_policies[1].overrides}
    own = Impact(
        applications=visible(actor, Application.objects.filter(finished_at=None)).count(),
        audits=[each for each in whole.audits if each.override in overrides],
        unchecked=[UNCHECKED] * bool(whole.unchecked),
        needs_consent=whole.needs_consent,
        clamped=whole.clamped,
        is_harmful_as_a_whole=whole.verdict == "harmful",
    )
    others: Counter[str] = Counter()
    for name, listing in IMPACT_LISTS.items():
        for row in listing.rows(whole):
            if _is_own(actor, name, row):
                listing.rows(own).append(_redacted(actor, name, row))
            elif listing.label:
                others[name] += 1
    own.others = dict(others)
    for totals in own.namespaces:
        own.total.add(totals)
    return own


def _is_own(actor: Actor, listing: str, row: Any) -> bool:
    if isinstance(row, report.Totals):
        return actor.sees_queue(row.name) if listing == "queues" else actor.sees_namespace(row.name)
    if isinstance(row, report.QueueRisk):
        return actor.sees_queue(row.queue)
    return actor.sees_namespace(row.namespace)


def _redacted(actor: Actor, listing: str, row: Any) -> Any:
    """Return a copy if anything must go, because the replay is cached for everybody."""
    assert actor.membership
    fields = ("before", "after") if isinstance(row, report.ApplicationChange) else ("queue",)
    edits = {name: OTHERS for name in fields if actor.membership.hides_queue(getattr(row, name, None) or "")}
    if listing in _REASONS and not (listing == "blocked" and _is_own_cause(actor, row.reason)):
        edits["reason"] = _REASONS[listing]
    if isinstance(row, report.QueueRisk) and not _names_nobody(row):
        edits["message"] = "A limit in it would hold pods back" if row.risk == "shrinks" else "It has no max"
    return replace(row, **edits) if edits else row


def _is_own_cause(actor: Actor, reason: str) -> bool:
    """Return whether it is the pod's own size, its namespace, or the maximum of one of the team's queues."""
    queue, _, shortage = reason.partition(": ")
    if queue.startswith("root"):
        return actor.sees_queue(queue) and shortage.startswith("The queue ")
    return not reason.startswith("YuniKorn")


def _names_nobody(risk: report.QueueRisk) -> bool:
    return risk.risk in ("drains", "outdated") or risk.message.startswith("The queue ")
