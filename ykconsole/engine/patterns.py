"""Lists of unanchored RE2 patterns that match in the same way as in Go."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence

import re2

from ykconsole.engine.problems import Problem

# In RE2's steps. Together these bound the memory that a replica needs for a policy's patterns.
MAX_PROGRAM_SIZE = 2_000
MAX_TOTAL_PROGRAM_SIZE = 250_000
MAX_PATTERN_LENGTH = 1000


def re2_options(memory: int) -> re2.Options:
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.max_mem = memory
    return options


_SET_OPTIONS = re2_options(8 << 20)
# Nine characters can compile to half a million steps. With this little memory, RE2 gives up at about 20,000.
_MEASURING_OPTIONS, _GIVES_UP_AT = re2_options(256 << 10), 20_000
# A class such as \pL is slow to parse, even where it compiles to nothing.
_UNICODE_CLASS_STEPS = 20
# A comma between braces or brackets, or after a backslash, is part of its pattern.
_LIST_ITEM = re2.compile(r"(?:\\.|\{\d*,\d*\}|\[(?:\\.|[^\]])*\]|[^,])+")

# Each character is plain, and is not made optional by what follows it.
_ANCHORED_LITERAL = re.compile(r"\^((?:(?:[A-Za-z0-9:_@/-]|\\[-:])(?![*?{\\(]))*)")
_MAX_PREFIXES = 50  # comparing more takes longer than RE2 does


def split_patterns(text: str) -> tuple[str, ...]:
    return tuple(item for found in _LIST_ITEM.findall(text) if (item := found.strip()))


@functools.lru_cache(maxsize=8192)
def program_size(pattern: str) -> int:
    """Return the number of steps that the pattern compiles to, at least. Raises re2.error."""
    try:
        size: int = re2.compile(pattern, _MEASURING_OPTIONS).programsize
    except re2.error as error:
        if b"too large" not in error.args[0]:
            raise
        return _GIVES_UP_AT
    return size


def check_total_size(patterns: Iterable[str], path: str) -> Iterator[Problem]:
    """Check the patterns together. It stops at the limit, so it must come before the checks of each."""
    total = 0
    # A pattern that is too long or not valid is reported where it stands.
    for pattern in (each for each in patterns if 0 < len(each) <= MAX_PATTERN_LENGTH):
        total += _UNICODE_CLASS_STEPS * pattern.lower().count(r"\p")
        try:
            total += program_size(pattern)
        except (re2.error, UnicodeError):
            total += len(pattern)
        if total > MAX_TOTAL_PROGRAM_SIZE:
            advice = "remove some, or write + in place of large counts such as {900}"
            yield Problem(
                path, f"its patterns together have more than {MAX_TOTAL_PROGRAM_SIZE:,} steps; {advice}"
            )
            return


def check_pattern(pattern: str, path: str) -> Iterator[Problem]:
    if not pattern.strip():
        yield Problem(path, "is empty; write .* to match everything")
    elif pattern != pattern.strip():
        yield Problem(path, f"{pattern!r} starts or ends with white space; write [ ] to match a space")
    elif r"\C" in pattern.replace("\\\\", ""):
        yield Problem(path, rf"{pattern!r} is not a valid RE2 pattern: Go does not know \C")
    else:
        try:
            size = program_size(pattern)
        except re2.error as error:
            cause = error.args[0].decode(errors="replace")
            yield Problem(path, f"{pattern!r} is not a valid RE2 pattern: {cause}")
        else:
            if size > MAX_PROGRAM_SIZE:
                yield Problem(path, f"{pattern!r} is too complex: the limit is {MAX_PROGRAM_SIZE:,} steps")


def _compile_sets(patterns: Sequence[str], start: int = 0) -> list[tuple[int, re2.Set]]:
    """Compile the patterns into sets that fit RE2's memory. Each comes with its first pattern's index."""
    compiled = re2.Set.SearchSet(_SET_OPTIONS)
    for pattern in patterns:
        compiled.Add(pattern)
    try:
        compiled.Compile()
    except re2.error:
        if not (half := len(patterns) // 2):
            raise
        return _compile_sets(patterns[:half], start) + _compile_sets(patterns[half:], start + half)
    return [(start, compiled)]


def literal_prefix(pattern: str) -> str:
    """Return text that every match starts with, which may be ""."""
    found = None if "|" in pattern else _ANCHORED_LITERAL.match(pattern)
    return found[1].replace("\\", "") if found else ""


class Patterns:
    """A list of validated patterns, which are tried together. Any number of them compiles."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(patterns)
        self._sets = _compile_sets(self.patterns) if self.patterns else []
        self._prefixes = (
            tuple(map(literal_prefix, self.patterns)) if len(self.patterns) <= _MAX_PREFIXES else ("",)
        )

    def __bool__(self) -> bool:
        return bool(self.patterns)

    def matching(self, text: str) -> list[int]:
        """Return the indexes of the patterns that match, in no particular order."""
        # Most patterns start with ^ and a word, and a call to RE2 costs as much as a tenth of a review.
        if not text.startswith(self._prefixes):
            return []
        return [start + index for start, compiled in self._sets for index in compiled.Match(text) or ()]

    def first(self, text: str) -> str | None:
        """Return the first pattern in the list that matches, or None."""
        found = self.matching(text)
        return self.patterns[min(found)] if found else None
