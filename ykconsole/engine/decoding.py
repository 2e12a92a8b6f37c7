"""Turn nodes into typed values, reporting every mismatch with its path and line.

As in Go, a scalar takes its type from the field it is read into: `name: no` is the text "no".
"""

import contextlib
import difflib
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import Struct, inspect
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from ykconsole.engine.nodes import entries, is_null, is_plain, line_of
from ykconsole.engine.problems import Problem, join_path

T = TypeVar("T")

MAX_PROBLEMS = 200

# A path as a chain of (parent, key or index), so that it is spelled out only for a problem.
Place = tuple[Any, str | int]
Reader = Callable[[Node, Place, list[Problem]], Any]

BOOLEANS = {
    spelling: value
    for value, words in ((True, "true yes y on"), (False, "false no n off"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
DECIMAL = re.compile(r"[-+]?(0|[1-9][0-9]{0,30})")
OTHER_BASE = re.compile(r"[-+]?0([0-7]{1,30}|o[0-7]{1,30}|x[0-9a-fA-F]{1,30}|b[01]{1,70})")
FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")


class Decoded(NamedTuple, Generic[T]):
    """Where there are problems, `value` has defaults in their places, or is None."""

    value: T | None
    problems: list[Problem]


class _TooManyProblems(Exception):
    pass


def decode(node: Node, kind: type[T], path: str = "") -> Decoded[T]:
    problems: list[Problem] = []
    with contextlib.suppress(_TooManyProblems):
        return Decoded(_reader_for(kind)(node, (None, path), problems), problems)
    return Decoded(None, [*problems, Problem(path, f"stopped after {MAX_PROBLEMS} problems")])


def _report(problems: list[Problem], node: Node, place: Place | None, message: str) -> None:
    path = ""
    while place:
        place, part = place
        path = join_path(f"[{part}]" if isinstance(part, int) else part, path)
    problems.append(Problem(path, message, line=line_of(node)))
    if len(problems) >= MAX_PROBLEMS:
        raise _TooManyProblems


def _mismatch(problems: list[Problem], node: Node, place: Place, wanted: str) -> None:
    if type(node) is ScalarNode:
        found = "empty" if is_null(node) else node.value[:60] if is_plain(node) else repr(node.value[:60])
    else:
        found = "a list" if type(node) is SequenceNode else "a mapping"
    _report(problems, node, place, f"must be {wanted}, not {found}")


def _integer(text: str) -> int | None:
    if DECIMAL.fullmatch(text):
        return int(text)
    if OTHER_BASE.fullmatch(text):
        return int(text, 8 if text.lstrip("+-").isdecimal() else 0)
    return None


def _pairs(node: Node, place: Place, problems: list[Problem]) -> Iterator[tuple[str, Node, Node]]:
    seen = set()
    for key, value in entries(node):
        if type(key) is not ScalarNode:
            _mismatch(problems, key, place, "keyed by text")
        elif key.value in seen:
            _report(problems, key, (place, key.value), "is given twice")
        else:
            seen.add(key.value)
            yield key.value, key, value


def _read_any(node: Node, place: Place, problems: list[Problem]) -> Any:
    if type(node) is MappingNode:
        return {name: _read_any(v, (place, name), problems) for name, _, v in _pairs(node, place, problems)}
    if type(node) is SequenceNode:
        return [_read_any(item, (place, index), problems) for index, item in enumerate(node.value)]
    if not is_plain(node):
        return node.value
    if is_null(node) or node.value in BOOLEANS:
        return BOOLEANS.get(node.value)
    if (number := _integer(node.value)) is not None:
        return number
    return float(node.value) if FLOAT.fullmatch(node.value[:100]) and len(node.value) < 100 else node.value


def _scalar(wanted: str, convert: Callable[[Node], Any]) -> Reader:
    def read(node: Node, place: Place, problems: list[Problem]) -> Any:
        value = convert(node) if type(node) is ScalarNode else None
        if value is None:
            _mismatch(problems, node, place, wanted)
        return value

    return read


def _text(longest: int | None) -> Reader:
    def convert(node: Node) -> str | None:
        text: str = "" if is_null(node) else node.value
        return text if "\0" not in text and (longest is None or len(text) <= longest) else None

    return _scalar(f"text of at most {longest} characters" if longest else "text", convert)


def _whole_number(least: int | None, most: int | None) -> Reader:
    low, high = -(2**63) if least is None else least, 2**63 - 1 if most is None else most

    def convert(node: Node) -> int | None:
        number = _integer(node.value) if is_plain(node) else None
        return number if number is not None and low <= number <= high else None

    return _scalar("a whole number" + (f" from {low} to {high}" if most is not None else ""), convert)


def _number(node: Node) -> float | None:
    value = _read_any(node, (None, ""), [])
    return float(value) if type(value) in (int, float) else None


def _list(read_item: Reader) -> Reader:
    def read(node: Node, place: Place, problems: list[Problem]) -> Any:
        if type(node) is not SequenceNode:
            return _mismatch(problems, node, place, "a list")
        items = [read_item(item, (place, index), problems) for index, item in enumerate(node.value)]
        return None if any(item is None for item in items) else tuple(items)

    return read


def _mapping(read_value: Reader) -> Reader:
    def read(node: Node, place: Place, problems: list[Problem]) -> Any:
        if type(node) is not MappingNode:
            return _mismatch(problems, node, place, "a mapping")
        values = {k: read_value(value, (place, k), problems) for k, _, value in _pairs(node, place, problems)}
        return {key: value for key, value in values.items() if value is not None}

    return read


@functools.cache
def _struct(cls: type[Struct]) -> Reader:
    @functools.cache
    def layout() -> tuple[dict[str, tuple[str, Reader]], dict[str, str]]:
        # Found on first use, because a type may hold itself.
        info = inspect.type_info(cls)
        assert isinstance(info, inspect.StructType)
        readers = {field.encode_name: (field.name, _reader(field.type)) for field in info.fields}
        return readers, {field.encode_name: field.name for field in info.fields if field.required}

    strict = cls.__struct_config__.forbid_unknown_fields

    def read(node: Node, place: Place, problems: list[Problem]) -> Any:
        if type(node) is not MappingNode:
            return _mismatch(problems, node, place, "a mapping")
        fields, required = layout()
        values, given = {}, set()
        for name, key, item in _pairs(node, place, problems):
            if name not in fields:
                if strict:
                    _report(problems, key, (place, name), _unknown_key(name, list(fields)))
            elif not is_null(item):
                given.add(name)
                attribute, read_field = fields[name]
                if (value := read_field(item, (place, name), problems)) is not None:
                    values[attribute] = value
        for name in required:
            if name not in given:
                _report(problems, node, (place, name), "is required")
        return cls(**values) if all(attribute in values for attribute in required.values()) else None

    return read


def _unknown_key(name: str, known: list[str]) -> str:
    by_lower_case = {key.lower(): key for key in known}
    if close := difflib.get_close_matches(name[:100].lower(), by_lower_case, n=1, cutoff=0.75):
        return f"is not a known key; did you mean {by_lower_case[close[0]]}?"
    return f"is not a known key; the keys here are {', '.join(known)}"


@functools.cache
def _reader_for(kind: type) -> Reader:
    return _reader(inspect.type_info(kind))


def _reader(info: inspect.Type) -> Reader:
    match info:
        case inspect.Metadata():
            return _reader(info.type)
        case inspect.UnionType():
            (only,) = (member for member in info.types if not isinstance(member, inspect.NoneType))
            return _reader(only)
        case inspect.StructType():
            return _struct(info.cls)
        case inspect.VarTupleType() | inspect.ListType():
            return _list(_reader(info.item_type))
        case inspect.DictType():
            return _mapping(_reader(info.value_type))
        case inspect.StrType():
            return _text(info.max_length)
        case inspect.LiteralType(values=choices):
            return _scalar(" or ".join(map(str, choices)), lambda n: n.value if n.value in choices else None)
        case inspect.BoolType():
            return _scalar("true or false", lambda node: BOOLEANS.get(node.value) if is_plain(node) else None)
        case inspect.IntType():
            return _whole_number(info.ge, info.le)
        case inspect.FloatType():
            return _scalar("a number", _number)
    return _read_any
