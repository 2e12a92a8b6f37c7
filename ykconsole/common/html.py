"""Small pieces of HTML for table cells and template tags. All functions escape their text."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from lucide.templatetags.lucide import lucide

from ykconsole.engine.queues.amounts import VCORE, is_size

BLANK = SafeString('<span class="text-body-secondary">&mdash;</span>')
MAX_DIFF_LINES = 5000

_TIME_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
_DIFF_CLASSES = {"+": "diff-added", "-": "diff-removed", "@": "diff-place"}


@functools.cache
def icon(name: str, size: int = 16) -> SafeString:
    """Return an icon from https://lucide.dev/icons as inline SVG."""
    return SafeString(lucide(name, size=size, aria_hidden="true", **{"class": "icon"}))


def link(url: str, text: object) -> SafeString:
    return format_html('<a href="{}">{}</a>', url, text)


def button(url: str, text: str, row_name: object = "", tone: str = "secondary") -> SafeString:
    """Return a small button for a table row. `row_name` tells screen readers which row it belongs to."""
    markup = '<a class="btn btn-sm btn-outline-{}" href="{}" aria-label="{} {}">{}</a>'
    return format_html(markup, tone, url, text, row_name, text)


def code(text: object) -> SafeString:
    return format_html("<code>{}</code>", text) if text else BLANK


def badge(text: object, tone: str = "secondary") -> SafeString:
    """Return a coloured label. `tone` is success, warning, danger, info, primary or secondary."""
    return format_html('<span class="badge bg-{0}-subtle text-{0}-emphasis">{1}</span>', tone, text)


def bar(value: float, total: float, mark: float | None = None, label: str = "", tone: str = "") -> SafeString:
    """Return a bar that shows `value` out of `total`, with a tick at `mark`.

    Without a `tone`, the colour changes to a warning when the bar is nearly full.
    """

    def percent(amount: float) -> str:
        return f"{max(0, min(100, 100 * amount / total)) if total else 0:.1f}%"

    tone = tone or ("danger" if value > total else "warning" if value > 0.9 * total else "primary")
    tick = (
        format_html('<rect class="bar-mark" x="{}" width="2" height="100%"/>', percent(mark)) if mark else ""
    )
    return format_html(
        '<svg class="bar" role="img"><title>{}</title>'
        '<rect class="bar-{}" width="{}" height="100%"/>{}</svg>',
        *(label or percent(value), tone, percent(value), tick),
    )


def duration(span: timedelta | float | None) -> str:
    """Format a duration with its two largest units, such as `3h 5m`."""
    if span is None:
        return BLANK
    seconds = abs(int(span.total_seconds() if isinstance(span, timedelta) else span))
    for (unit, size), (next_unit, next_size) in itertools.pairwise(_TIME_UNITS):
        if seconds >= size:
            rest = seconds % size // next_size
            return f"{seconds // size}{unit}" + (f" {rest}{next_unit}" if rest else "")
    return f"{seconds}s"


def ago(moment: datetime | None) -> SafeString:
    """Format a time as `5m ago` or `in 3d`, with the exact time as a tooltip."""
    if not moment:
        return BLANK
    seconds = (timezone.now() - moment).total_seconds()
    text = f"{duration(seconds)} ago" if seconds > -1 else f"in {duration(seconds)}"
    return format_html(
        '<time datetime="{}" title="{}">{}</time>', moment.isoformat(), format_timestamp(moment), text
    )


def format_timestamp(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S %Z}"


def cpu(millis: int | None) -> str:
    """Format millicores for display. The result is rounded; `engine.k8s.quantity` formats exact values."""
    if millis is None:
        return BLANK
    if abs(millis) < 1000:
        return f"{millis}m" if millis else "0"
    return f"{_rounded(millis / 1000)} {'core' if abs(millis) == 1000 else 'cores'}"


def memory(size: int | None) -> str:
    """Format bytes for display, rounded to a binary unit."""
    if size is None:
        return BLANK
    power = min(6, max(0, int(size).bit_length() - 1) // 10)
    return (
        f"{_rounded(size / 1024**power)} {('B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB')[power]}"
        if size
        else "0"
    )


def amount(resource: str, value: float | None) -> str:
    """Format an amount of any resource, in the scheduler's names and units, for display."""
    if value is None:
        return BLANK
    if resource == VCORE:
        return cpu(round(value))
    return memory(round(value)) if is_size(resource) else _rounded(value)


def resource_label(resource: str) -> str:
    return {VCORE: "CPU", "memory": "Memory"}.get(resource, resource)


def amounts(values: Mapping[str, float]) -> str:
    """Format every resource that is not zero, such as `CPU 2 cores, nvidia.com/gpu 1`."""
    names = [name for name in shown_resources([values]) if values.get(name)]
    return ", ".join(f"{resource_label(name)} {amount(name, values[name])}" for name in names) or "Nothing"


def shown_resources(all_amounts: Iterable[Mapping[str, float]], limit: int | None = None) -> list[str]:
    """Return CPU, memory, and the other resources that these amounts have, the most common first.

    A tenant can ask for resources of any name, so a table or a chart should give a `limit`.
    """
    counts = Counter(name for each in all_amounts for name, value in each.items() if value)
    others = sorted(counts.keys() - {VCORE, "memory", "pods"}, key=lambda name: (-counts[name], name))
    return [VCORE, "memory", *others][:limit]


def _rounded(number: float) -> str:
    return f"{number:,.2f}".rstrip("0").rstrip(".")


def diff(unified: str) -> SafeString:
    """Return a unified diff as coloured HTML."""
    lines = unified.splitlines()
    if (hidden := len(lines) - MAX_DIFF_LINES) > 0:
        lines[MAX_DIFF_LINES:] = [f"@@ {hidden:,} more lines are not shown @@"]
    rows = (
        ("diff-place" if number < 2 and line[:3] in ("---", "+++") else _DIFF_CLASSES.get(line[:1], ""), line)
        for number, line in enumerate(lines)
    )
    body = format_html_join("", '<span class="{}">{}\n</span>', rows)
    return format_html('<pre class="diff" tabindex="0">{}</pre>', body)


def format_count(number: int, noun: str) -> str:
    """Return the number and the noun, such as `1 pod` or `2 pods`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
