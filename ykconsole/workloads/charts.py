"""Charts over time, as SVG paths. The stylesheet sets their colours, and charts.js shows their values."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple

from ykconsole.common import html
from ykconsole.engine.queues.amounts import VCORE, is_size
from ykconsole.workloads.usage import UsageGap, UsageHistory, UsagePoint
from ykconsole.workloads.usage_report import UsageReport

WIDTH, HEIGHT = 1000, 100  # the template stretches this box
MAX_CHARTS = 8

Steps = Sequence[tuple[datetime, datetime, float | None]]


@dataclass(frozen=True)
class Chart:
    title: str
    summary: str
    paths: dict[str, str]  # by CSS class, from the back to the front
    amounts: list[str]  # the labels down the side
    times: list[str]
    readings: str  # JSON: the start, the end and the text of each interval


class _Plot(NamedTuple):
    start: datetime
    end: datetime
    top: float

    def x(self, moment: datetime) -> float:
        return round(WIDTH * max(0, min(1, (moment - self.start) / (self.end - self.start))), 1)

    def _y(self, amount: float) -> str:
        return f"{HEIGHT * (1 - min(1, amount / self.top)):.1f}"

    def line(self, steps: Steps) -> str:
        parts, drawing = [], False
        for at, until, amount in steps:
            if amount is not None:
                parts.append(f"{'V' if drawing else f'M{self.x(at)} '}{self._y(amount)}H{self.x(until)}")
            drawing = amount is not None
        return "".join(parts)

    def area(self, steps: Steps) -> str:
        return f"{self.line(steps)}V{HEIGHT}H{self.x(steps[0][0])}Z"

    def bars(self, steps: Steps) -> str:
        return "".join(self.area([step]) for step in steps if step[2])

    def bands(self, gaps: Sequence[UsageGap]) -> str:
        edges = ((self.x(gap.start or self.start), self.x(gap.end)) for gap in gaps)
        return "".join(f"M{left} 0H{max(right, left + 2)}V{HEIGHT}H{left}Z" for left, right in edges)

    def readings(self, texts: Sequence[tuple[datetime, datetime, str]]) -> str:
        return json.dumps([[self.x(at), self.x(until), text] for at, until, text in texts])

    def times(self, pattern: str) -> list[str]:
        return [
            (self.start + (self.end - self.start) * quarter / 4).strftime(pattern) for quarter in range(5)
        ]


def format_hours(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 1000 else f"{hours:,.2f}" if hours >= 0.1 else f"{hours:.2g}"


def hours_label(resource: str) -> str:
    if resource == VCORE:
        return "CPU core-hours"
    return f"{html.resource_label(resource)} {'GiB-hours' if is_size(resource) else 'hours'}"


def _gap_note(gaps: Sequence[UsageGap], at: datetime, until: datetime) -> list[str]:
    found = [gap for gap in gaps if gap.overlaps(at, until)]
    if not found:
        return []
    return [
        "Not watched: from the pods' times"
        if all(gap.from_pods for gap in found)
        else "Not watched: incomplete"
    ]


def queue_resources(history: UsageHistory) -> list[str]:
    """Return the resources that the queue has used, waited for or been limited in."""
    amounts = [each for p in history.points for each in (p.peak, p.peak_pending, p.guaranteed, p.max)]
    return html.shown_resources(amounts)


def draw_queue(history: UsageHistory, resource: str) -> Chart:
    intervals = list(history.intervals())

    def steps(value: Callable[[UsagePoint], float | None]) -> Steps:
        return [(point.at, until, value(point)) for point, until in intervals]

    def text(amount: float | None) -> str:
        return html.amount(resource, amount)

    def reading(point: UsagePoint, until: datetime) -> str:
        lines = [f"{point.at:%d %b %H:%M} to {until:%d %b %H:%M}"]
        for label, mean, peak in (
            ("Used", point.mean, point.peak),
            ("Pending", point.mean_pending, point.peak_pending),
        ):
            average, most = text(mean.get(resource, 0)), text(peak.get(resource, 0))
            lines.append(
                f"{label}: {most}" if average == most else f"{label}: {average} on average, {most} at most"
            )
        for label, bound in ("Guaranteed", point.guaranteed), ("Maximum", point.max):
            lines += [f"{label}: {text(bound[resource])}"] if resource in bound else []
        return "\n".join(lines + _gap_note(history.gaps, point.at, until))

    mean, peak = steps(lambda p: p.mean.get(resource, 0)), steps(lambda p: p.peak.get(resource, 0))
    wanted = steps(lambda p: p.mean.get(resource, 0) + p.peak_pending.get(resource, 0))
    guaranteed, maximum = steps(lambda p: p.guaranteed.get(resource)), steps(lambda p: p.max.get(resource))
    top = max(each or 0 for *_, each in (*peak, *wanted, *guaranteed, *maximum))
    plot = _Plot(history.start, history.end, top or (1000 if resource == VCORE else 1))
    hours = f"{format_hours(history.hours.get(resource, 0))} {hours_label(resource).rpartition(' ')[2]}"
    return Chart(
        title=html.resource_label(resource),
        summary=f"{hours}, {text(max(each or 0 for *_, each in peak))} at most",
        paths={
            "gap": plot.bands(history.gaps),
            "wanted": plot.area(wanted),
            "peak": plot.area(peak),
            "used": plot.area(mean),
            "guaranteed": plot.line(guaranteed),
            "max": plot.line(maximum),
        },
        amounts=[text(plot.top), text(plot.top / 2), "0"],
        times=plot.times("%H:%M" if history.end - history.start <= timedelta(days=1) else "%d %b"),
        readings=plot.readings([(point.at, until, reading(point, until)) for point, until in intervals]),
    )


def draw_days(report: UsageReport, resource: str) -> Chart:
    starts = [datetime.combine(each.day, time(), UTC) for each in report.days]
    hours = [each.hours.get(resource, 0) for each in report.days]
    day, margin = timedelta(days=1), timedelta(hours=2 if len(hours) <= 100 else 0)
    plot, label = _Plot(starts[0], starts[-1] + day, max(hours) or 1), hours_label(resource)
    days = list(zip(starts, hours, strict=True))
    readings = [
        (
            at,
            at + day,
            "\n".join(
                [f"{at:%a %d %b %Y}", f"{format_hours(each)} {label}", *_gap_note(report.gaps, at, at + day)]
            ),
        )
        for at, each in days
    ]
    return Chart(
        title=label,
        summary=f"{format_hours(sum(hours))} in all",
        paths={
            "gap": plot.bands(report.gaps),
            "used": plot.bars([(at + margin, at + day - margin, each) for at, each in days]),
        },
        amounts=[format_hours(plot.top), format_hours(plot.top / 2), "0"],
        times=[f"{at:%d %b %Y}" for at in dict.fromkeys((starts[0], starts[-1]))],
        readings=plot.readings(readings),
    )
