"""Formats changes in requests for the pages and the terminal."""

from collections.abc import Callable
from functools import partial

from ykconsole.common import html
from ykconsole.common.resource_columns import other_names, resource_lines
from ykconsole.engine.forecast.impact.report import Demand


def _change(format_amount: Callable[[int], str], amount: int) -> str:
    return f"{'+' if amount > 0 else '-'}{format_amount(abs(amount))}" if amount else "no change"


def _span(format_amount: Callable[[int], str], before: int, after: int) -> str:
    """Format an amount before and after a change, such as `20 → 12.5 cores`."""
    old, new = format_amount(before), format_amount(after)
    number, _, unit = old.partition(" ")
    return new if before == after else f"{number if unit and new.endswith(f' {unit}') else old} → {new}"


def cpu_span(before: Demand, after: Demand) -> str:
    return _span(html.cpu, before.cpu, after.cpu)


def memory_span(before: Demand, after: Demand) -> str:
    return _span(html.memory, before.memory, after.memory)


def other_spans(before: Demand, after: Demand) -> dict[str, str]:
    """Return the span of each resource besides CPU and memory."""
    return {
        name: _span(partial(html.amount, name), before.other.get(name, 0), after.other.get(name, 0))
        for name in other_names([before.other, after.other])
    }


def other_span_lines(before: Demand, after: Demand) -> str:
    return resource_lines(other_spans(before, after))


def cpu_change(millis: int) -> str:
    return _change(html.cpu, millis)


def memory_change(size: int) -> str:
    return _change(html.memory, size)
