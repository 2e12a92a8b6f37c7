"""Describes the differences between two policies, using the labels of the editing pages."""

import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from ykconsole.engine.policy import diff
from ykconsole.engine.policy.document import Policy
from ykconsole.engine.policy.merge import Clash

MAX_CHANGES, MAX_VALUES = 200, 60

_LIST_LABELS = {
    "bypass": "Blacklist",
    "process": "Process list",
    "label": "Label list",
    "noLabel": "No-label list",
}
_PATTERN = re.compile(r"namespacePatterns\[(\w+) (.*)\](?:\.(description))?", re.DOTALL)
_NAMED = re.compile(r"(overrides|partitions|queues|teams|schedules)\[([^\]]*)\]\.?")


class ChangeLine(NamedTuple):
    """One changed setting, or one object that was added or removed."""

    kind: str  # such as Queue
    name: str
    setting: str  # empty if the whole object was added or removed
    before: str
    after: str

    @property
    def is_long(self) -> bool:
        return "\n" in self.before + self.after


class ChangeList(NamedTuple):
    lines: list[ChangeLine]
    total: int
    admin_only: list[str]


def changes_between(old: Policy, new: Policy) -> ChangeList:
    found = diff.changes(old, new)
    lines = [
        ChangeLine(*_subject(c.path), _format_value(c.before), _format_value(c.after))
        for c in found[:MAX_CHANGES]
    ]
    return ChangeList(lines, len(found), diff.admin_only_changes(old, new))


def clash_lines(clashes: list[Clash]) -> list[dict[str, Any]]:
    return [
        {"clash": clash} | {side: _format_value(getattr(clash, side)) for side in ("base", "mine", "theirs")}
        for clash in clashes
    ]


def _subject(path: str) -> tuple[str, str, str]:
    """Split the path of a change into the object's kind, the object's name and the setting."""
    if pattern := _PATTERN.fullmatch(path):
        return _LIST_LABELS[pattern[1]], pattern[2], pattern[3] or ""
    section, _, rest = path.partition(".")
    if not (named := list(_NAMED.finditer(path))):
        return section.capitalize(), "", rest
    setting = path[named[-1].end() :]
    if queues := [item[2] for item in named if item[1] == "queues"]:
        return "Queue", ".".join(queues), setting
    return named[-1][1].removesuffix("s").capitalize(), named[-1][2], setting


def _format_value(value: Any) -> str:
    if value is None:
        return ""
    # Spaces at either end matter in an access list, so such text keeps its quotes.
    if isinstance(value, str) and value and value == value.strip():
        return value
    abridged = _abridged(value, itertools.count())
    text = yaml.dump(abridged, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=-1)
    return text.removesuffix("...\n").rstrip("\n")


def _abridged(value: Any, counter: Iterator[int]) -> Any:
    """Return the value with only its first items, because one change can hold a whole queue tree."""
    if not isinstance(value, list | dict):
        return value
    kept: dict[Any, Any] = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if next(counter) >= MAX_VALUES:
            kept["…"] = f"… and {len(value) - len(kept):,} more"
            break
        kept[key] = _abridged(item, counter)
    return kept if isinstance(value, dict) else list(kept.values())
