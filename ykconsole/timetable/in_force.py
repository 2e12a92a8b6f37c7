"""The effective policy, now and at any earlier moment."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

from django.core.exceptions import ValidationError
from django.utils import timezone

from ykconsole.engine.policy.document import Policy
from ykconsole.engine.policy.effective import Effect, temporary_part, with_effects
from ykconsole.engine.policy.published import Temporary
from ykconsole.policy.models import Revision
from ykconsole.policy.published import published_revision
from ykconsole.timetable.models import Adjustment, Switch


@dataclass(frozen=True)
class InForce:
    """A revision, with the schedules and adjustments of one of its switches."""

    revision: Revision
    switch: Switch | None = None

    def __str__(self) -> str:
        return f"{self.revision}{' with its schedules and adjustments' * self.has_effects}"

    @property
    def number(self) -> int:
        return self.revision.number

    @property
    def switch_number(self) -> int:
        return self.switch.pk if self.switch else 0

    @property
    def since(self) -> datetime:
        return self.switch.at if self.switch else self.revision.created_at

    @property
    def digest(self) -> str:
        return self.switch.digest if self.switch else self.revision.digest

    @property
    def has_effects(self) -> bool:
        return bool(self.switch and (self.switch.schedules or self.switch.adjustments))

    @property
    def effects(self) -> list[Effect]:
        return _worked_out(self, self.since, self.digest).effects if self.has_effects else []

    @property
    def policy(self) -> Policy:
        return _worked_out(self, self.since, self.digest).policy if self.has_effects else self.revision.policy

    @property
    def temporary(self) -> Temporary:
        return _worked_out(self, self.since, self.digest).temporary if self.has_effects else Temporary()


class _WorkedOut:
    def __init__(self, in_force: InForce) -> None:
        switch, self._usual = in_force.switch, in_force.revision.policy
        assert switch
        self.effects: list[Effect] = [each for each in self._usual.schedules if each.name in switch.schedules]
        self.effects += (row.value for row in Adjustment.objects.filter(pk__in=switch.adjustments).reverse())

    @cached_property
    def policy(self) -> Policy:
        return with_effects(self._usual, self.effects)

    @cached_property
    def temporary(self) -> Temporary:
        return temporary_part(self._usual, self.effects)


@functools.lru_cache(maxsize=2)
def _worked_out(in_force: InForce, _since: datetime, _digest: str) -> _WorkedOut:
    """The time and the digest are part of the cache key, because a restored database reuses numbers."""
    return _WorkedOut(in_force)


def in_force() -> InForce:
    """Return what is in force now. Before the first publish, that is revision 0."""
    revision = published_revision()
    return InForce(revision, Switch.objects.filter(revision=revision.number).first())


def require_past(moment: datetime) -> None:
    """A validator for forms and queries. The minute is for a caller whose clock is fast."""
    if not datetime(1970, 1, 1, tzinfo=UTC) <= moment <= timezone.now() + timedelta(minutes=1):
        raise ValidationError("Give a moment between 1970 and now.")


def history_until(moment: datetime) -> Iterator[InForce]:
    """Yield what was in force at this moment, and then everything before it."""
    for revision in Revision.objects.filter(created_at__lte=moment).iterator(50):
        earliest = None
        for earliest in Switch.objects.filter(revision=revision, at__lte=moment).iterator(50):
            yield InForce(revision, earliest)
        if earliest is None or earliest.at > revision.created_at:
            yield InForce(revision)


def in_force_at(moment: datetime) -> InForce | None:
    return next(history_until(moment), None)
