"""The impact of a change at the later times when other schedules and adjustments are in force."""

from collections.abc import Sequence
from datetime import datetime

from ykconsole.engine.forecast.cluster import ClusterView
from ykconsole.engine.forecast.impact.replay import replay
from ykconsole.engine.forecast.impact.result import Impact
from ykconsole.engine.policy.combinations import branch_of, cuts, describe_new_cuts, distinct, grouped
from ykconsole.engine.policy.document import Policy
from ykconsole.engine.policy.effective import Adjustment, configured_queues, effective, format_moment

# Each costs as much as the replay for now.
MAX_REPLAYS = 4

Plan = tuple[Policy, Sequence[Adjustment]]


def add_later_impact(impact: Impact, before: Plan, after: Plan, now: datetime, cluster: ClusterView) -> None:
    """Replay today's pods under each later combination that the change alters."""
    if text := describe_new_cuts(cuts(*before, now), cuts(*after, now)):
        impact.needs_consent = True
        impact.later_harm.append(text)
    moments, harmless = _moments(before, after, now), []
    for moment in moments[:MAX_REPLAYS]:
        old, new = effective(*before, moment), effective(*after, moment)
        if old.scheduler == new.scheduler:
            continue
        later, when = replay(old, new, cluster), f"From {format_moment(moment)}"
        if later.verdict == "harmful":
            causes = (
                *(f"{each.namespace}/{each.name} would not run: {each.reason}" for each in later.blocked[:1]),
                *(each.reason for each in later.kills[:1]),
                *(f"{each.queue}: {each.message}" for each in later.risks if each.risk == "shrinks"),
            )
            counts = (
                f"{len(later.blocked):,} of today's pods would be blocked and {len(later.kills):,} killed"
            )
            impact.later_harm.append(f"{when}, {counts}. {next(iter(causes), '')}".strip())
        else:
            harmless.append(format_moment(moment))
        impact.unchecked += [text for text in later.unchecked if text not in impact.unchecked]
    impact.notes += impact.later_harm
    if harmless:
        impact.notes.append(f"No harm was found at the switches of {', '.join(harmless)}.")
    if rest := moments[MAX_REPLAYS:]:
        impact.unchecked.append(
            f"today's pods under {len(rest):,} more combinations of schedules and adjustments, "
            f"the first from {format_moment(rest[0])}"
        )


def _moments(before: Plan, after: Plan, now: datetime) -> list[datetime]:
    """Return when each later combination first occurs, in the branches that the change touches."""
    old, new = (grouped([*policy.schedules, *others], branch_of) for policy, others in (before, after))
    if not (old or new):
        return []
    old_queues, new_queues = (configured_queues(policy.scheduler) for policy, _ in (before, after))
    found: set[datetime] = set()
    for branch in old | new:
        if (old[branch], old_queues.get(branch)) != (new[branch], new_queues.get(branch)):
            found.update(each.since for each in distinct([*old[branch], *new[branch]], now)[1:])
    return sorted(found)
