"""Columns and cells for what queues use, and for what overrides free."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from ykconsole.common import html
from ykconsole.common.tables import Column
from ykconsole.engine.applications.excess import EXCESS_TEXTS, ExcessCause
from ykconsole.engine.queues.amounts import VCORE
from ykconsole.engine.queues.names import ROOT
from ykconsole.workloads import usage
from ykconsole.workloads.bypasses import QueueAboveMax
from ykconsole.workloads.models import SchedulerQueue
from ykconsole.workloads.tables import MAX_RESOURCES_SHOWN, amount_lines, page_url, queue_link, with_note

_REPEATED_UNIT = re.compile(r"( \w+) of (\S+)\1$")


def _usage_cell(queue: SchedulerQueue, resource: str, label: str = "") -> SafeString:
    used, guaranteed, maximum = (
        queue.used.get(resource, 0),
        queue.guaranteed.get(resource),
        queue.max.get(resource),
    )
    text = " of ".join(html.amount(resource, each) for each in (used, maximum) if each is not None)
    text = _REPEATED_UNIT.sub(r" of \2\1", text)
    note = f"{html.amount(resource, guaranteed)} guaranteed" if guaranteed else ""
    bar = html.bar(used, maximum, guaranteed, f"{html.resource_label(resource)}: {text}") if maximum else ""
    name = format_html('<div class="note resource-name">{}</div>', label) if label else ""
    return with_note(format_html('{}<div class="text-nowrap">{}</div>{}', name, text, bar), note)


def _usage_column(resource: str, sort: str = "") -> Column:
    label = html.resource_label(resource)
    return Column(label, lambda q: q.used.get(resource, 0), lambda q: _usage_cell(q, resource), sort=sort)


def _other_usage(queue: SchedulerQueue) -> SafeString:
    # Every node has storage and huge pages, so the cluster's totals of those are shown only when in use.
    bounds = {name: each for name, each in queue.max.items() if queue.path != ROOT or "/" in name}
    names = html.shown_resources([queue.used, queue.guaranteed, bounds], MAX_RESOURCES_SHOWN)[2:]
    return format_html_join("", "{}", ((_usage_cell(queue, name, name),) for name in names)) or html.BLANK


def _amount_column(column: str, resource: str) -> Column:
    label = f"{html.resource_label(resource)} {column}"
    return Column(label, lambda queue: getattr(queue, column).get(resource))


def excess_notice(found: QueueAboveMax) -> SafeString:
    """Return why a queue is above its maximum, with a link to the pods that took it there."""
    pods = page_url("pods", show="bypassed", queue=found.queue.path)
    link = html.link(pods, "List them") if found.cause == ExcessCause.BYPASSED else ""
    return format_html("{} {}", EXCESS_TEXTS[found.cause], link)


def _queue_name(queue: SchedulerQueue, above_max: QueueAboveMax | None) -> SafeString:
    if queue.removed_at:
        return with_note(queue_link(queue.path), format_html("Idle, removed {}", html.ago(queue.removed_at)))
    if not above_max:
        return queue_link(queue.path)
    badge = html.badge("Above its maximum", above_max.tone)
    return with_note(format_html("{} {}", queue_link(queue.path), badge), excess_notice(above_max))


def queue_columns(
    waits_of: Callable[[SchedulerQueue], usage.Waits], above_max: Mapping[str, QueueAboveMax]
) -> list[Column]:
    def waits_cell(queue: SchedulerQueue) -> SafeString:
        waits = waits_of(queue)
        longest = f"longest {html.duration(waits.longest_seconds)}" if waits.count else ""
        return with_note(html.duration(waits.mean_seconds), longest)

    return [
        Column("Queue", "path", lambda queue: _queue_name(queue, above_max.get(queue.path)), sort="path"),
        _usage_column(VCORE, sort="cpu"),
        _usage_column("memory", sort="memory"),
        Column("Other resources", None, _other_usage),
        Column("Pending", None, lambda queue: amount_lines(queue.pending) or html.BLANK, numeric=True),
        Column("Running", "running_apps", sort="running_apps", numeric=True),
        Column("Mean wait, 24h", lambda queue: waits_of(queue).mean_seconds, waits_cell, numeric=True),
    ]


def queue_csv_columns(
    waits_of: Callable[[SchedulerQueue], usage.Waits], resources: Sequence[str]
) -> list[Column]:
    """`resources` starts with CPU and memory, whose use is among the page's columns."""
    columns = [Column("Longest", lambda q: waits_of(q).longest_seconds if waits_of(q).count else None)]
    for position, resource in enumerate(resources):
        columns += [_usage_column(resource)] if position >= 2 else []
        columns += [_amount_column(column, resource) for column in ("guaranteed", "max", "pending")]
    return columns


def _freed_column(label: str, column: str, format_amount: Callable[[int], str]) -> Column:
    def cell(row: dict[str, Any]) -> str:
        freed, asked = int(row[f"less_{column}"]), int(row[f"asked_{column}"])
        return with_note(format_amount(freed), f"of {format_amount(asked)} asked for")

    return Column(label, lambda row: int(row[f"less_{column}"]), cell, sort=column, numeric=True)


def _freed_pods_link(row: dict[str, Any]) -> str:
    return html.link(
        page_url("pods", show="live", override=row["override"], namespace=row["namespace"]), row["pods"]
    )


FREED_REQUESTS_COLUMNS = [
    Column("Override", lambda row: row["override"], sort="override"),
    Column("Namespace", lambda row: row["namespace"], sort="namespace"),
    Column("Pods", lambda row: row["pods"], _freed_pods_link, sort="pods", numeric=True),
    _freed_column("CPU freed", "cpu", html.cpu),
    _freed_column("Memory freed", "memory", html.memory),
]
