"""The columns of the pages for real use, advice and harm. CSV has millicores and bytes."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from django.urls import reverse
from django.utils.html import format_html

from ykconsole.advice.harm import Harm, Side
from ykconsole.common import html
from ykconsole.common.tables import Column
from ykconsole.engine.advice.advising import Advice, ResourceAdvice
from ykconsole.engine.advice.rule import ACCEPTED_OVERLOAD

_RESOURCES: list[tuple[str, str, Callable[[Any], str]]] = [
    ("cpu", "CPU", html.cpu),
    ("memory", "Memory", html.memory),
]


def _noted(main: object, note: object) -> str:
    return format_html('{}<div class="small text-body-secondary">{}</div>', main, note)


def _amount(label: str, path: str, show: Callable[[Any], str]) -> Column:
    return Column(label, path, lambda row: show(attrgetter(path)(row)), sort=path, numeric=True)


def use_columns(by: str) -> list[Column]:
    return [
        Column(by.capitalize(), "name", lambda row: row.name or "Not known", sort="name"),
        *(
            _amount(f"{title} {label}", f"{resource}.{field}", show)
            for resource, title, show in _RESOURCES
            for field, label in (("used", "used"), ("requested", "requested"), ("original", "originally"))
        ),
        Column("Days", "days", sort="days", numeric=True),
    ]


def _advised(resource: str, field: str) -> Callable[[Advice], Any]:
    return lambda row: getattr(getattr(row, resource), field, None)


def _advice_column(label: str, resource: str, field: str, show: Callable[[ResourceAdvice], str]) -> Column:
    def cell(row: Advice) -> str:
        return show(part) if (part := getattr(row, resource)) else html.BLANK

    return Column(label, _advised(resource, field), cell, sort=f"{resource}.{field}", numeric=True)


def _percent(part: ResourceAdvice) -> str:
    advised = format_html("<strong>{}%</strong>", part.percent)
    return _noted(advised, f"now {part.requested_percent:.0f}%, uses {part.mean_percent:.0f}%")


def _freed(show: Callable[[Any], str]) -> Callable[[ResourceAdvice], str]:
    return lambda part: show(part.freed) if part.freed >= 0 else f"{show(-part.freed)} more"


def _risk(row: Advice) -> str:
    def worst(field: str) -> str:
        risk = max(getattr(part, field) for part in (row.cpu, row.memory) if part)
        return f"≤ {ACCEPTED_OVERLOAD:.1%}" if risk <= ACCEPTED_OVERLOAD else f"{risk:.1%}"

    return _noted(worst("risk"), f"now {worst('risk_now')}") if row.cpu or row.memory else html.BLANK


def advice_columns(by: str, button: Callable[[Advice], str]) -> list[Column]:
    columns = [Column(by.capitalize(), "name", lambda row: _noted(row.name, row.reason), sort="name")]
    for resource, title, show in _RESOURCES:
        columns.append(_advice_column(f"{title} percent", resource, "percent", _percent))
        columns.append(_advice_column(f"{title} freed", resource, "freed", _freed(show)))
    days = Column("Days", "days", sort="days", numeric=True)
    return [*columns, Column("Risk", None, _risk, numeric=True), days, Column("", None, button)]


ADVICE_CSV_COLUMNS = [
    *(
        Column(f"{title} {field.replace('_', ' ')}", _advised(resource, field))
        for resource, title, _ in _RESOURCES
        for field in ResourceAdvice.__struct_fields__[2:]
    ),
    Column("Reason", "reason"),
]


def _before_and_after(label: str, field: str, count: str = "", unit: str = "") -> Column:
    def cell(row: Harm) -> str:
        old, new = getattr(row.before, field), getattr(row.after, field)
        texts = [html.BLANK if value is None else f"{value:,.1f}{unit}" for value in (old, new)]
        rates = format_html("{} → {}", *texts)
        return (
            _noted(rates, f"{getattr(row.before, count):,} → {getattr(row.after, count):,} in all")
            if count
            else rates
        )

    return Column(label, None, cell, numeric=True)


def _revision(row: Harm) -> str:
    link = html.link(reverse("changes:revision", args=[row.revision]), f"Revision {row.revision}")
    return _noted(link, html.ago(row.since))


HARM_COLUMNS = [
    Column("Override", "name"),
    Column("Since", "revision", _revision),
    Column("CPU freed", "freed_cpu", lambda row: html.cpu(row.freed_cpu), numeric=True),
    Column("Memory freed", "freed_memory", lambda row: html.memory(row.freed_memory), numeric=True),
    _before_and_after("OOM kills", "oom_kill_rate", "oom_kills"),
    _before_and_after("Evictions", "eviction_rate", "evictions"),
    _before_and_after("CPU throttled", "throttled_percent", unit="%"),
    _before_and_after("Pod-days", "pod_days"),
]
HARM_CSV_COLUMNS = [
    Column(f"{side.capitalize()}: {field.replace('_', ' ')}", f"{side}.{field}")
    for field in Side.__struct_fields__
    for side in ("before", "after")
]
