"""Records a switch whenever the clock, a publish or an adjustment changes what is in force."""

from collections.abc import Collection
from datetime import datetime

from django.utils import timezone

from ykconsole.accounts import audit
from ykconsole.accounts.roles import Actor
from ykconsole.engine.policy import effective
from ykconsole.engine.policy.delegation import bears_on
from ykconsole.engine.policy.document import Policy, ScheduleSpec, digest
from ykconsole.engine.policy.time_checks import check_adjustments
from ykconsole.engine.policy.windows import next_edge
from ykconsole.engine.problems import Problem
from ykconsole.engine.queues.semantic_hash import semantic_hash
from ykconsole.policy.draft import locked
from ykconsole.timetable.in_force import InForce, in_force
from ykconsole.timetable.models import Adjustment, Switch

# For the audit log. No user or token can have this name.
CLOCK = Actor("the clock", "")


def present() -> datetime:
    """Return the time, but none before the last switch, so that a slow clock cannot undo it."""
    now = timezone.now()
    return max(now, Switch.objects.values_list("at", flat=True).first() or now)


def open_adjustments(now: datetime) -> list[effective.Adjustment]:
    """Return the adjustments that are in force, oldest first."""
    return [row.value for row in Adjustment.objects.filter(ended_at=None, until__gt=now).reverse()]


def if_published(candidate: Policy) -> Policy:
    """Return the effective policy that publishing this valid policy now would give."""
    now = present()
    return effective.effective(candidate, open_adjustments(now), now)


def conflicts_with_adjustments(candidate: Policy, queues: Collection[str] | None = None) -> list[Problem]:
    """Return why this valid policy cannot be published while the adjustments last.

    With `queues`, only the adjustments that bear on them count.
    """
    now = present()
    adjustments = [each for each in open_adjustments(now) if queues is None or bears_on(each.queue, queues)]
    return check_adjustments(candidate, adjustments, now)


def switch_if_due() -> InForce:
    """Make the switch that is due, however long ago that was, and return what is in force."""
    current = in_force()
    if current.switch and current.switch.next_at and current.switch.next_at <= timezone.now():
        return record_switch()
    return current


def record_switch(moment: datetime | None = None) -> InForce:
    """Bring the record up to date. `moment` is that of the publish or adjustment which calls for it."""
    with locked():
        current = in_force()
        revision, last = current.revision, current.switch
        latest = Switch.objects.values_list("at", flat=True).first()
        now = max(filter(None, (moment or timezone.now(), latest, revision.created_at)))
        for row in Adjustment.objects.filter(ended_at=None, until__lte=now):
            row.ended_at = now
            row.save(update_fields=["ended_at"])
            audit.record(CLOCK, "adjustment.expire", str(row), f"{row.value}, {row.value.terms}")
        policy, adjustments = revision.policy, open_adjustments(now)
        if not (last or policy.schedules or adjustments):
            return current
        effects = effective.in_force_at(policy, adjustments, now)
        names, ids = [e.name for e in effects if isinstance(e, ScheduleSpec)], [a.id for a in adjustments]
        if not last or (last.schedules, last.adjustments) != (names, ids):
            result = effective.with_effects(policy, effects)
            last = Switch(revision=revision, at=now, schedules=names, adjustments=ids, digest=digest(result))
            last.queues_hash = semantic_hash(result.scheduler) if result.scheduler else ""
        edges = [*(next_edge(each, now) for each in policy.schedules), *(a.until for a in adjustments)]
        last.next_at = min(edges, default=None)
        last.save(update_fields=["next_at"] if last.pk else None)
        return InForce(revision, last)
