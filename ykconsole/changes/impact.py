"""Calculates the impact of a candidate policy by replaying the pods in the mirror."""

import secrets
import weakref
from collections.abc import Iterable
from datetime import datetime, timedelta
from types import MappingProxyType

from django.http import HttpRequest
from django.utils import timezone
from msgspec import Struct
from msgspec.structs import replace

from ykconsole.advice.advisor import shortfall_warnings
from ykconsole.changes.critical_pods import check_critical_pods
from ykconsole.changes.formatting import cpu_change, cpu_span, memory_change, memory_span, other_spans
from ykconsole.changes.impact_lists import IMPACT_LISTS
from ykconsole.common.html import format_count
from ykconsole.config.garbage_collection import free_cycles
from ykconsole.delivery.live_queues import Adopted, policy_in_force, unresolved_drift
from ykconsole.delivery.models import QUEUES
from ykconsole.delivery.status import live_deployment
from ykconsole.engine.forecast.impact.later import add_later_impact
from ykconsole.engine.forecast.impact.queues import lasting_risks
from ykconsole.engine.forecast.impact.replay import replay
from ykconsole.engine.forecast.impact.report import QueueRisk
from ykconsole.engine.forecast.impact.result import Impact
from ykconsole.engine.policy.combinations import cuts, describe_new_cuts
from ykconsole.engine.policy.document import Policy, digest
from ykconsole.engine.policy.effective import effective
from ykconsole.engine.policy.time_checks import check_adjustments
from ykconsole.engine.problems import Problem
from ykconsole.policy.draft import requested_draft
from ykconsole.policy.published import published_policy, published_revision, saved_revision_or_404
from ykconsole.timetable.switching import open_adjustments, present
from ykconsole.workloads.cluster_view import MirroredCluster
from ykconsole.workloads.disruption import disruption_of
from ykconsole.workloads.freshness import Freshness

CACHE_LIFETIME, MAX_CACHED_PREVIEWS = timedelta(minutes=10), 3
LINES_SHOWN, MAX_RISK_WARNINGS = 5, 20
NOTHING_ADOPTED: Adopted = MappingProxyType({})


class Preview(Struct, weakref=True):
    """The result of one replay.

    It is cached by `id`, so that the lists that a user opens match the totals that they saw.
    """

    id: str
    base: int | None
    digests: tuple[str, str]  # of the published policy and of the candidate
    replayed_at: datetime
    mirror: Freshness
    impact: Impact
    shortfalls: list[str] = []  # where a request would fall below real use


_cache: list[Preview] = []


def requested_candidate(request: HttpRequest, number: int | None) -> tuple[Policy, Adopted]:
    """Return the policy of the revision with this number, or else the request's draft and what it adopted."""
    if number is not None:
        return saved_revision_or_404(number).policy, NOTHING_ADOPTED
    draft = requested_draft(request)
    return draft.valid_policy(), draft.change.adopted


def cached_preview(candidate: Policy, replay_id: str) -> Preview | None:
    """Return the replay with this id, if this process still has it and neither policy has changed."""
    wanted = replay_id, (published_revision().digest, digest(candidate))
    oldest = timezone.now() - CACHE_LIFETIME
    # A copy, because a replay in another thread changes the cache.
    recent = (cached for cached in _cache.copy() if cached.replayed_at > oldest)
    return next((cached for cached in recent if (cached.id, cached.digests) == wanted), None)


def preview(candidate: Policy, replay_id: str = "", adopted: Adopted = NOTHING_ADOPTED) -> Preview:
    """Return the impact of the candidate, compared with the published policy.

    If this process has `replay_id` in its cache, that result is returned. Otherwise a new replay runs.
    A view that calls this must set `costly_methods`, or call `wait_for_turn` first.
    """
    if replay_id and (found := cached_preview(candidate, replay_id)):
        return found
    base, now = published_revision(), timezone.now()
    digests = base.digest, digest(candidate)
    known = list(map(weakref.ref, _cache))
    _cache[:] = [cached for cached in _cache if now - cached.replayed_at < CACHE_LIFETIME]
    del _cache[MAX_CACHED_PREVIEWS - 1 :]
    if sum(bool(alive()) for alive in known) > len(_cache):
        # A page may keep its replay in a reference cycle, which only the garbage collector frees.
        free_cycles()
    moment = present()
    adjustments = open_adjustments(moment)
    before = policy_in_force(effective(base.policy, adjustments, moment), adopted)
    after = effective(candidate, adjustments, moment)
    after = replace(after, scheduler=after.scheduler or before.scheduler)
    with MirroredCluster(live_deployment()) as cluster:
        mirror_freshness, impact = cluster.freshness, replay(before, after, cluster)
        add_later_impact(impact, (base.policy, adjustments), (candidate, adjustments), moment, cluster)
    if conflicts := check_adjustments(candidate, adjustments, moment):
        impact.notes += (f"It cannot be published: {each}." for each in conflicts)
        impact.unchecked.insert(0, "the change together with the adjustments, with which it conflicts")
    if before != after and base.policy.scheduler and QUEUES in unresolved_drift(adopted):
        impact.unchecked.insert(0, "the queues that the scheduler has, which have drifted from the policy's")
    result = Preview(
        replay_id or secrets.token_hex(6), base.number or None, digests, now, mirror_freshness, impact
    )
    result.shortfalls = shortfall_warnings(impact)
    _cache[:] = [result, *_cache[: MAX_CACHED_PREVIEWS - 1]]
    return result


def disruption_by(candidate: Policy, adopted: Adopted = NOTHING_ADOPTED) -> str:
    """Return what publishing the candidate would kill, now or at a later switch, or ""."""
    now, published = present(), published_policy()
    adjustments = open_adjustments(now)
    before = policy_in_force(effective(published, adjustments, now), adopted)
    kills = disruption_of(before.scheduler, effective(candidate, adjustments, now).scheduler)
    later = describe_new_cuts(cuts(published, adjustments, now), cuts(candidate, adjustments, now))
    return f"{kills} {later}".strip()


def risk_warnings(risks: Iterable[QueueRisk]) -> list[Problem]:
    """Return the risks that no verdict shows."""
    unshown = [risk for risk in risks if risk.risk not in ("drains", "shrinks")][:MAX_RISK_WARNINGS]
    return [Problem("spec.scheduler", f"{risk.queue}: {risk.message}", "warning") for risk in unshown]


def drift_warnings(adopted: Adopted) -> list[Problem]:
    text = "{} has drifted, so no revision is written there until an admin adopts or overwrites the drift"
    return [Problem("", text.format(each.location), "warning") for each in unresolved_drift(adopted).values()]


def cluster_warnings(published: Policy, candidate: Policy, adopted: Adopted) -> list[Problem]:
    """Return the warnings about this cluster that need no replay."""
    risks = lasting_risks(
        policy_in_force(published, adopted).scheduler, candidate.scheduler, MirroredCluster()
    )
    return [
        *check_critical_pods(published, candidate).warnings,
        *risk_warnings(risks),
        *drift_warnings(adopted),
    ]


def describe_impact(candidate: Policy, replay_id: str = "") -> str:
    """Return a short description of the candidate's impact, for a terminal."""
    warnings = check_critical_pods(published_policy(), candidate).warnings
    return "\n".join(
        [_describe_replay(preview(candidate, replay_id)), *(f"Warning: {warning}" for warning in warnings)]
    )


def _describe_replay(result: Preview) -> str:
    if not result.mirror.connected:
        return "Impact: no cluster is connected, so there is nothing to replay.\nVerdict: unknown"
    impact, total = result.impact, result.impact.total
    lines = [
        f"Impact on {format_count(total.now.pods, 'pod')} and "
        f"{format_count(impact.applications, 'application')}, were they created again:",
        f"  CPU requests: {cpu_span(total.before, total.after)} ({cpu_change(total.cpu_change)})",
        f"  Memory requests: {memory_span(total.before, total.after)} ({memory_change(total.memory_change)})",
        *(f"  {name} requests: {span}" for name, span in other_spans(total.before, total.after).items()),
    ]
    for listing in IMPACT_LISTS.values():
        if listing.label and (rows := listing.rows(impact)):
            lines.append(f"  {listing.title}: {len(rows):,}")
            found = listing.lines(rows, LINES_SHOWN + 1)
            lines += [f"    {line}" for line in found[:LINES_SHOWN]] + ["    and more"] * bool(
                found[LINES_SHOWN:]
            )
    lines += (f"  Warning: {text}" for text in result.shortfalls)
    lines += (f"  {note}" for note in impact.notes)
    lines += (f"  Not checked: {text}" for text in impact.unchecked)
    return "\n".join([*lines, f"Verdict: {impact.verdict}"])
