"""YAML and JSON as nodes, which keep each value's spelling and line, under limits on size and nesting."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from ykconsole.engine.problems import Invalid, Problem

MAX_BYTES = 16 << 20
MAX_DEPTH = 150
MAX_VALUES = 1_000_000  # with aliases expanded

NULLS = frozenset({"", "~", "null", "Null", "NULL"})


def line_of(node: Node) -> int | None:
    return node.start_mark.line + 1 if node.start_mark else None


def is_plain(node: Node) -> bool:
    """Whether this is a scalar without quotes, whose type depends on where it stands."""
    return type(node) is ScalarNode and not node.style


def is_null(node: Node) -> bool:
    return is_plain(node) and node.value in NULLS


def _refusal(message: str, line: int | None = None) -> Invalid:
    return Invalid([Problem("", message, line=line)])


class _Loader(yaml.CBaseLoader):
    """Counts as it composes, so that a hostile document is stopped before it is built."""

    depth = values = 0

    def descend_resolver(self, *_: object) -> None:
        self.depth += 1
        self.values += 1
        if self.depth > MAX_DEPTH or self.values > MAX_VALUES:
            _check_limits(self.values, self.depth)

    def ascend_resolver(self) -> None:
        self.depth -= 1


def _check_limits(values: int, depth: int, line: int | None = None) -> None:
    if depth > MAX_DEPTH:
        raise _refusal(f"is nested more than {MAX_DEPTH} levels deep", line)
    if values > MAX_VALUES:
        raise _refusal(f"holds more than {MAX_VALUES:,} values, counting what aliases repeat", line)


def _check_aliases(node: Node, depth: int, measured: dict[int, tuple[int, int]]) -> tuple[int, int]:
    """The size and height of `node` with aliases expanded. One that holds itself is too deep."""
    if type(node) is ScalarNode:
        return 1, 1
    _check_limits(0, depth, line_of(node))
    if id(node) not in measured:
        children = node.value if type(node) is SequenceNode else (n for pair in node.value for n in pair)
        parts = [_check_aliases(child, depth + 1, measured) for child in children]
        measured[id(node)] = 1 + sum(p[0] for p in parts), 1 + max((p[1] for p in parts), default=0)
    size, height = measured[id(node)]
    _check_limits(size, depth + height - 1, line_of(node))
    return size, height


def read_documents(text: str | bytes) -> list[Node]:
    """Every document that is not empty."""
    if len(text) > MAX_BYTES:
        raise _refusal(f"is larger than {MAX_BYTES >> 20} MiB")
    try:
        documents = [node for node in yaml.compose_all(text, _Loader) if not is_null(node)]
    except yaml.MarkedYAMLError as error:
        cause = ", ".join(part for part in (error.context, error.problem) if part)
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise _refusal(f"is not valid YAML: {cause}", line) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise _refusal(f"is not UTF-8 text: {str(error).splitlines()[0]}") from None
    if (b"&" in text) if isinstance(text, bytes) else ("&" in text):
        _check_aliases(SequenceNode("", documents), 0, {})
    return documents


def from_plain(data: Any, depth: int = 1) -> Node:
    """Nodes for JSON values, so that they go through the same checks as a file."""
    if isinstance(data, str):
        return ScalarNode("", data, style='"')
    _check_limits(0, depth)
    if isinstance(data, dict):
        return MappingNode("", [(from_plain(str(k)), from_plain(v, depth + 1)) for k, v in data.items()])
    if isinstance(data, list | tuple):
        return SequenceNode("", [from_plain(item, depth + 1) for item in data])
    return ScalarNode("", msgspec.json.encode(data).decode())


def entries(node: Node) -> Iterator[tuple[Node, Node]]:
    """The pairs of a mapping with `<<` merges applied. Keys written twice stay, for the caller to refuse."""
    merged: list[Node] = []
    for key, value in node.value:
        if key.value == "<<" and is_plain(key):
            sources = value.value if type(value) is SequenceNode else [value]
            if any(type(source) is not MappingNode for source in sources):
                raise _refusal("<< must be followed by a mapping or a list of mappings", line_of(key))
            merged += sources
        else:
            yield key, value
    if merged:
        seen = {str(key.value) for key, _ in node.value}
        for key, value in (pair for source in merged for pair in entries(source)):
            if str(key.value) not in seen:
                seen.add(str(key.value))
                yield key, value


def child(node: Node | None, *keys: str) -> Node | None:
    """The node below these keys, if there is one."""
    for name in keys:
        if type(node) is not MappingNode:
            return None
        node = next((value for key, value in entries(node) if key.value == name), None)
    return node


def locate(problems: Iterable[Problem], root: Node, prefix: str = "") -> list[Problem]:
    """Give each problem the line of the deepest node on its path, where `root` stands at `prefix`."""
    return [
        problem
        if problem.line or not problem.path.startswith(prefix)
        else msgspec.structs.replace(problem, line=_line_at(root, problem.path.removeprefix(prefix)))
        for problem in problems
    ]


def _line_at(node: Node, path: str) -> int | None:
    line = line_of(node)
    while path := path.removeprefix("."):
        if type(node) is SequenceNode and path[0] == "[":
            index, _, path = path[1:].partition("]")
            if not index.isdecimal() or int(index) >= len(node.value):
                break
            node = node.value[int(index)]
            line = line_of(node)
        elif type(node) is MappingNode:
            # Keys may hold dots, so the longest one that starts the path is the right one.
            starts = [pair for pair in entries(node) if _starts(path, str(pair[0].value))]
            if not starts:
                break
            key, node = max(starts, key=lambda pair: len(pair[0].value))
            line, path = line_of(key), path[len(key.value) :]
        else:
            break
    return line


def _starts(path: str, key: str) -> bool:
    return path.startswith(key) and path[len(key) : len(key) + 1] in ("", ".", "[")
