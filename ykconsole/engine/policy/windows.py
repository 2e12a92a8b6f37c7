"""When a schedule's window is open. Moments are in UTC, so that their differences are real durations."""

import functools
import zoneinfo
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple, get_args

from ykconsole.engine.policy.document import Day, ScheduleSpec

DAYS: tuple[Day, ...] = get_args(Day)
DAY, MINUTE = timedelta(days=1), timedelta(minutes=1)


class Span(NamedTuple):
    start: datetime
    end: datetime  # the first moment after it


@functools.cache
def zone_names() -> frozenset[str]:
    # `localtime` would mean something else on each machine.
    return frozenset(zoneinfo.available_timezones() - {"localtime", "Factory"})


def _instant(wall: datetime, zone: zoneinfo.ZoneInfo) -> datetime:
    """Return the first moment at which the zone's clocks show this time or a later one."""
    moment = wall.replace(tzinfo=zone).astimezone(UTC)
    # If the clocks jumped over the time, go back to the jump.
    while (moment - MINUTE).astimezone(zone).replace(tzinfo=None) >= wall:
        moment -= MINUTE
    return moment


def window_on(schedule: ScheduleSpec, day: date) -> Span | None:
    """Return the window that opens on this day of the schedule's zone, if there is one."""
    if schedule.days and DAYS[day.weekday()] not in schedule.days:
        return None
    zone = zoneinfo.ZoneInfo(schedule.time_zone)
    opens, closes = (datetime.combine(day, time.fromisoformat(t)) for t in (schedule.start, schedule.end))
    if closes <= opens:
        closes += DAY
    start, end = _instant(opens, zone), _instant(closes, zone)
    # A window that lies wholly in the skipped hour runs for its usual length, from the jump.
    return Span(start, end if end > start else start + (closes - opens))


@functools.lru_cache(maxsize=4096)
def _windows_in(timing: ScheduleSpec, year: int, month: int) -> tuple[Span, ...]:
    days = (date(year, month, 1) + offset * DAY for offset in range(31))
    return tuple(filter(None, (window_on(timing, day) for day in days if day.month == month)))


def windows(schedule: ScheduleSpec, start: datetime, end: datetime) -> Iterator[Span]:
    """Yield the windows that are open at some time from `start` to `end`, in order."""
    # Schedules with the same times share their entries in the cache.
    timing = ScheduleSpec(
        name="", queue="", days=schedule.days, start=schedule.start, end=schedule.end,
        time_zone=schedule.time_zone,
    )  # fmt: skip
    first, last = (12 * each.year + each.month - 1 for each in (start - 3 * DAY, end + 2 * DAY))
    for months in range(first, last + 1):
        for span in _windows_in(timing, months // 12, months % 12 + 1):
            if span.end > start and span.start <= end:
                yield span


def is_open(schedule: ScheduleSpec, moment: datetime) -> bool:
    return any(windows(schedule, moment, moment))


def next_edge(schedule: ScheduleSpec, moment: datetime) -> datetime:
    """Return the first time after `moment` at which a window opens or closes."""
    return min(edge for span in windows(schedule, moment, moment + 9 * DAY) for edge in span if edge > moment)


def describe_window(schedule: ScheduleSpec) -> str:
    days = ", ".join(day.title() for day in DAYS if day in schedule.days) or "Every day"
    return f"{days}, {schedule.start} to {schedule.end} ({schedule.time_zone})"
