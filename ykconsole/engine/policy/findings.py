"""A policy's problems, each attached to the part that it is about."""

import functools
import re
from collections.abc import Sequence

from msgspec import Struct

from ykconsole.engine.policy.outline import Key, Kind, Outline
from ykconsole.engine.policy.validation import check_policy
from ykconsole.engine.problems import Problem

_STEP = re.compile(r"(?:spec(?:\.scheduler)?)?\.(\w+)\[(\d+)\]")
_LISTS: dict[str, Kind] = {
    "overrides": "override",
    "namespacePatterns": "pattern",
    "partitions": "partition",
    "teams": "team",
    "schedules": "schedule",
}
_UNIQUE_FIELDS = ("name", "pattern")


class Finding(Struct, frozen=True):
    problem: Problem
    key: Key | None = None  # None for a problem of the settings, or of the whole policy
    label: str = ""  # the part as people name it, such as "queue root.batch"
    field: str = ""  # the path within the part

    def __str__(self) -> str:
        return ": ".join(text for text in (self.label, self.field, self.message) if text)

    @property
    def message(self) -> str:
        """Return the message without the queue's name at its end, because it is shown beside its part."""
        return self.problem.message.removesuffix(f" ({self.label})")

    @property
    def is_error(self) -> bool:
        return self.problem.severity == "error"


def findings_of(outline: Outline) -> list[Finding]:
    """Validate the outline's policy, and return its problems, errors first."""
    listed, top_level = functools.cache(outline.listed), functools.cache(outline.top_level)

    def items(key: Key | None, name: str) -> Sequence[Key]:
        if key is None:
            return listed(_LISTS[name]) if name in _LISTS else ()
        if name == "queues":
            return top_level(key) if key[0] == "partition" else outline.children(key, "queue")
        return outline.children(key, "rule") if name == "placementrules" else ()

    def locate(problem: Problem) -> Finding:
        key, end = None, 0
        while (step := _STEP.match(problem.path, end)) and int(step[2]) < len(found := items(key, step[1])):
            key, end = found[int(step[2])], step.end()
        if key is None:
            return Finding(problem, field=problem.path.removeprefix("spec."))
        return Finding(problem, key, outline.label(key), problem.path[end:].removeprefix("."))

    return sorted(map(locate, check_policy(outline.policy)), key=lambda finding: not finding.is_error)


def new_errors(before: list[Finding], after: list[Finding], subject: Key | None) -> list[Problem]:
    """Return only the errors that an edit of `subject` added, so that a policy can be fixed step by step.

    An error of the subject has its field as its path. So does a duplicate name, whichever of the two parts
    the validator reported.
    """

    def identity(finding: Finding) -> tuple[object, ...]:
        return finding.key, finding.field, finding.key == subject and finding.problem.message

    def to_problem(finding: Finding) -> Problem:
        same_kind = subject and finding.key and finding.key[0] == subject[0]
        if finding.key == subject or (same_kind and finding.field in _UNIQUE_FIELDS):
            return Problem(finding.field, finding.message)
        return Problem("", str(finding))

    existing = {identity(finding) for finding in before if finding.is_error}
    return [to_problem(each) for each in after if each.is_error and identity(each) not in existing]
