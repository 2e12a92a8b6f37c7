"""The coming week as bars, one row for each schedule and adjustment."""

from collections.abc import Iterable
from datetime import datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from ykconsole.engine.policy.document import ScheduleSpec
from ykconsole.engine.policy.effective import Effect
from ykconsole.engine.policy.windows import windows

WEEK = timedelta(days=7)


class Bar(NamedTuple):
    left: str  # as a percentage of the week
    width: str
    label: str


class Week:
    """Seven days from the start of today, by the clocks of one zone."""

    def __init__(self, now: datetime, zone: str) -> None:
        self.now, self.zone = now, ZoneInfo(zone)
        self.start = datetime.combine(now.astimezone(self.zone).date(), time(), self.zone)
        self.days = [self.start.date() + timedelta(days=offset) for offset in range(7)]
        self.lines = [f"{offset / 7:.2%}" for offset in range(1, 7)]
        self.now_at = f"{self._share(now):.2%}"

    def _share(self, moment: datetime) -> float:
        # Times in one zone subtract as its clocks do, so every day is equally wide.
        return min(1, max(0, (moment.astimezone(self.zone) - self.start) / WEEK))

    def bars(self, effect: Effect) -> list[Bar]:
        spans: Iterable[tuple[datetime, datetime]] = (
            windows(effect, self.start, self.start + WEEK)
            if isinstance(effect, ScheduleSpec)
            else [(self.now, effect.until)]
        )
        return [
            Bar(
                f"{self._share(start):.2%}",
                f"{self._share(end) - self._share(start):.2%}",
                " to ".join(f"{each.astimezone(self.zone):%a %d %b %H:%M}" for each in (start, end)),
            )
            for start, end in spans
        ]
