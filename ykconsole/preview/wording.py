"""Numbers in words, for pages and the terminal."""

from collections.abc import Callable

from ykconsole.web import html


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _change(spell: Callable[[int], str], amount: int) -> str:
    return f"{'+' if amount > 0 else '-'}{spell(abs(amount))}" if amount else "no change"


def cpu_change(millis: int) -> str:
    return _change(html.cpu, millis)


def memory_change(size: int) -> str:
    return _change(html.memory, size)
