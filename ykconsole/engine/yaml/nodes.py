"""Parse YAML and JSON into nodes that keep each value's text and line, with limits on size and nesting."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
import yaml
from msgspec import Struct
from yaml import AliasEvent, ScalarEvent, SequenceStartEvent

from ykconsole.engine.problems import Invalid, Problem

MAX_BYTES = 16 << 20
MAX_DEPTH = 150
MAX_VALUES = 1_000_000
MAX_REPEATED_SHARE = 0.99  # Go's own limit, which protects against aliases that expand exponentially

NULLS = frozenset({"", "~", "null", "Null", "NULL"})

_JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*[{\[]")
_ESCAPE = re.compile(rb"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")
# JSON allows these in a string as they are. YAML refuses them, or reads them as the end of a line.
_UNPRINTABLE = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8\xa9]|\xef\xbf[\xbe\xbf]")
_PATH_BREAK = re.compile(r"[.\[]|$")
_MAX_KEY_LENGTH = 320
_END_EVENTS = frozenset({yaml.MappingEndEvent, yaml.SequenceEndEvent, yaml.DocumentEndEvent})
_SYNTAX_HINTS = {
    "\t": "indent with spaces, not tabs",
    "\xa0": "there is a no-break space on this line or the one before",
    "```": "remove the Markdown fence",
}
_PLAIN_TAGS = {
    ScalarEvent: "tag:yaml.org,2002:str",
    SequenceStartEvent: "tag:yaml.org,2002:seq",
    yaml.MappingStartEvent: "tag:yaml.org,2002:map",
}


class Unsupported(Problem, frozen=True):
    """Input that exceeds one of our limits, or is too unusual to read safely.

    The program that the input is meant for, such as the scheduler, may still accept it.
    """


class Budget(Struct):
    """How large one input may be with its aliases expanded. All of its files and documents share one."""

    max_bytes: int = MAX_BYTES
    max_values: int = MAX_VALUES
    text_length: int = 0
    value_count: int = 0

    @property
    def is_spent(self) -> bool:
        return self.text_length > self.max_bytes or self.value_count > self.max_values


class YamlNode(Struct, gc=False):
    """A parsed value with its line number.

    Nodes never form a cycle, so the garbage collector does not track them. With PyYAML's own nodes, garbage
    collection takes half of the parsing time.
    """

    value: Any
    line: int | None = None
    style: str = ""  # the quoting style of a scalar; empty if it has no quotes


class ScalarNode(YamlNode):
    """A node whose value is text."""


class SequenceNode(YamlNode):
    """A node whose value is a list of nodes."""


class MappingNode(YamlNode):
    """A node whose value is a list of (key, value) nodes."""


def is_plain(node: YamlNode) -> bool:
    """Return whether the node is an unquoted scalar, whose type depends on the field it is read into."""
    return type(node) is ScalarNode and not node.style


def is_null(node: YamlNode) -> bool:
    return type(node) is ScalarNode and node.value in NULLS and not node.style


def _invalid(message: str, line: int | None = None, kind: type[Problem] = Problem) -> Invalid:
    return Invalid([kind("", message, line=line)])


def _too_deep_error(line: int | None = None) -> Invalid:
    return _invalid(f"is nested more than {MAX_DEPTH} levels deep", line, Unsupported)


class _Composer:
    """Builds nodes from the parser's events, and stops as soon as the document exceeds a limit.

    PyYAML's own composer has no limits, and refuses an anchor that is defined twice, which Go allows.
    """

    def __init__(self, text: str | bytes, budget: Budget) -> None:
        self.next_event: Callable[[], Any] = yaml.CBaseLoader(text).get_event
        self.budget = budget
        self.finished_documents: list[YamlNode] = []
        self.value_count = self.text_length = self.repeated_count = self.deepest = 0
        # Each anchor's node, values, text length and height, or None while that node is still being read.
        self.anchors: dict[str, tuple[YamlNode, int, int, int] | None] = {}

    def documents(self) -> list[YamlNode]:
        try:
            self.next_event()
            while type(start := self.next_event()) is yaml.DocumentStartEvent:
                if start.version not in (None, (1, 1)):
                    message = "has a %YAML line other than 1.1, which Kubernetes' tools refuse; remove it"
                    raise _invalid(message, 1)
                self.anchors = {}
                self.finished_documents += self.children(1)
        finally:
            self.budget.value_count += self.value_count
            self.budget.text_length += self.text_length
        return self.finished_documents

    def children(self, depth: int) -> list[YamlNode]:
        """Return the nodes up to the end of the current collection or document."""
        nodes: list[YamlNode] = []
        next_event, budget = self.next_event, self.budget
        values_left, text_left = budget.max_values - budget.value_count, budget.max_bytes - budget.text_length
        while (kind := type(event := next_event())) not in _END_EVENTS:
            self.value_count += 1
            if kind is ScalarEvent and not (event.tag or event.anchor):
                nodes.append(ScalarNode(text := event.value, event.start_mark.line + 1, event.style))
                self.text_length += len(text)
            else:
                nodes.append(self.alias(event, depth) if kind is AliasEvent else self.node(event, depth))
            if self.value_count > values_left or self.text_length > text_left:
                too_many = self.value_count > values_left
                limit = (
                    f"{budget.max_values:,} values" if too_many else f"{budget.max_bytes >> 20} MiB of text"
                )
                message = f"holds more than {limit}, counting what aliases repeat"
                raise _invalid(message, event.start_mark.line + 1, Unsupported)
        return nodes

    def node(self, event: Any, depth: int) -> YamlNode:
        if event.tag and event.tag != _PLAIN_TAGS[type(event)]:
            message = f"has the YAML tag {event.tag[:60]}, which is not supported"
            raise _invalid(message, event.start_mark.line + 1, Unsupported)
        if depth > MAX_DEPTH:
            raise _too_deep_error(event.start_mark.line + 1)
        if not event.anchor:
            self.deepest = max(self.deepest, depth)
            return self.build(event, depth)
        values, length, outer, self.deepest = self.value_count, self.text_length, self.deepest, depth
        self.anchors[event.anchor] = None
        node = self.build(event, depth)
        if self.anchors[event.anchor] is None:  # unless a nested node has redefined the anchor
            values, length = self.value_count - values, self.text_length - length
            self.anchors[event.anchor] = node, values, length, self.deepest - depth
        self.deepest = max(self.deepest, outer)
        return node

    def build(self, event: Any, depth: int) -> YamlNode:
        kind, line = type(event), event.start_mark.line + 1
        if kind is ScalarEvent:
            self.text_length += len(event.value)
            return ScalarNode(event.value, line, '"' if event.tag else event.style)
        items = self.children(depth + 1)
        if kind is SequenceStartEvent:
            return SequenceNode(items, line)
        return MappingNode(list(zip(items[::2], items[1::2], strict=True)), line)

    def alias(self, event: Any, depth: int) -> YamlNode:
        line = event.start_mark.line + 1
        if not (anchored := self.anchors.get(event.anchor)):
            cause = "is inside what it names" if event.anchor in self.anchors else "names no earlier anchor"
            raise _invalid(f"is not valid YAML: the alias *{event.anchor[:60]} {cause}", line)
        node, size, length, height = anchored
        self.text_length += length
        self.value_count, self.repeated_count = self.value_count + size, self.repeated_count + size
        if self.value_count > 1000 and self.repeated_count > self.value_count * MAX_REPEATED_SHARE:
            raise _invalid(f"is more than {MAX_REPEATED_SHARE:.0%} values that aliases repeat", line)
        self.deepest = max(self.deepest, depth + height)
        if self.deepest > MAX_DEPTH:
            raise _too_deep_error(line)
        return node


def compose(text: str | bytes, budget: Budget | None = None) -> list[YamlNode]:
    """Return every document in the text, including empty ones, and charge them to the budget."""
    budget = budget or Budget()
    if len(text) > budget.max_bytes:
        raise _invalid(f"is larger than {budget.max_bytes >> 20} MiB", kind=Unsupported)
    try:
        return (composer := _Composer(text, budget)).documents()
    except yaml.MarkedYAMLError as error:
        cause = ", ".join(part for part in (error.context, error.problem) if part)
        line = error.problem_mark.line + 1 if error.problem_mark else None
        if "nesting depth" in cause:  # the scanner reads ahead, so it may reach its own limit first
            raise _too_deep_error(line) from None
        cause += _syntax_hint(text, line)
        if composer.finished_documents:
            raise _invalid(
                f"is not valid YAML after its first document: {cause}", line, Unsupported
            ) from None
        raise _invalid(f"is not valid YAML: {cause}", line) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise _invalid(f"is not UTF-8 text: {str(error).splitlines()[0]}") from None


def _syntax_hint(text: str | bytes, line: int | None) -> str:
    """Return a hint about the likely cause of a syntax error, or "".

    The parser does not say which character caused the error, and the usual ones are invisible.
    """
    lines = (text if isinstance(text, str) else text.decode(errors="replace")).split("\n", line or 0)
    nearby = "".join(lines[max(line - 2, 0) : line]) if line else ""
    return next((f"; {advice}" for characters, advice in _SYNTAX_HINTS.items() if characters in nearby), "")


def _json_as_yaml(text: str | bytes) -> str | bytes:
    """Rewrite what JSON has and YAML does not, such as two-part escapes of an emoji."""
    content = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    if not _JSON_START.match(content):
        return text
    content = _UNPRINTABLE.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), content)
    return _ESCAPE.sub(
        lambda found: json.loads(b'"%s"' % found[0]).encode() if found[1] else found[0], content
    )


def read_documents(text: str | bytes, budget: Budget | None = None) -> list[YamlNode]:
    """Return every document that is not empty."""
    return [node for node in compose(_json_as_yaml(text), budget) if not is_null(node)]


def from_plain(data: Any, depth: int = 1) -> YamlNode:
    """Convert JSON values to nodes, so that they go through the same checks as a file."""
    if isinstance(data, str):
        return ScalarNode(data, style='"')
    if depth > MAX_DEPTH:
        raise _too_deep_error()
    if isinstance(data, dict):
        return MappingNode([(from_plain(str(k)), from_plain(v, depth + 1)) for k, v in data.items()])
    if isinstance(data, list | tuple):
        return SequenceNode([from_plain(item, depth + 1) for item in data])
    return ScalarNode(msgspec.json.encode(data).decode())


def entries(node: YamlNode) -> list[tuple[YamlNode, YamlNode]]:
    """Return the (key, value) pairs of a mapping, with `<<` merges applied.

    Duplicate keys are kept, so that the caller can report them.
    """
    pairs: list[tuple[YamlNode, YamlNode]] = node.value
    for position, (key, value) in enumerate(pairs):
        if key.value == "<<" and is_plain(key):
            return _apply_merge_key(pairs[:position] + pairs[position + 1 :], key, value)
    return pairs


def _apply_merge_key(
    pairs: list[tuple[YamlNode, YamlNode]], key: YamlNode, value: YamlNode
) -> list[tuple[YamlNode, YamlNode]]:
    seen = {str(name.value) for name, _ in pairs}
    if "<<" in seen:
        raise _invalid("<< is given twice; give it one list of mappings", key.line)
    for source in value.value if type(value) is SequenceNode else [value]:
        if type(source) is not MappingNode:
            raise _invalid("<< must be followed by a mapping or a list of mappings", key.line)
        given = entries(source)
        source_pairs = {str(pair[0].value): pair for pair in given}
        if len(source_pairs) < len(given):
            raise _invalid("<< merges a mapping in which a key is given twice", source.line)
        pairs += [pair for name, pair in source_pairs.items() if name not in seen]
        seen.update(source_pairs)
    return pairs


def child(node: YamlNode | None, *keys: str) -> YamlNode | None:
    """Return the node that these nested keys lead to, or None."""
    for name in keys:
        if type(node) is not MappingNode:
            return None
        node = next((value for key, value in entries(node) if key.value == name), None)
    return node


def locate(problems: Iterable[Problem], root: YamlNode, prefix: str = "") -> list[Problem]:
    """Give each problem the line of the deepest node on its path. `prefix` is the path of `root`."""
    lines = _LineFinder()
    return [
        problem
        if problem.line or not problem.path.startswith(prefix)
        else msgspec.structs.replace(problem, line=lines.line_of(root, problem.path.removeprefix(prefix)))
        for problem in problems
    ]


class _LineFinder:
    def __init__(self) -> None:
        # Each collection is indexed once, however many problems are in it.
        self.indexes: dict[int, dict[str, tuple[YamlNode, YamlNode]]] = {}

    def index(self, node: YamlNode) -> dict[str, tuple[YamlNode, YamlNode]]:
        if id(node) not in self.indexes:
            if type(node) is SequenceNode:
                items = enumerate(item for item in node.value if not is_null(item))
                self.indexes[id(node)] = {f"[{position}]": (item, item) for position, item in items}
            else:
                self.indexes[id(node)] = {str(key.value): (key, value) for key, value in entries(node)}
        return self.indexes[id(node)]

    def line_of(self, node: YamlNode, path: str) -> int | None:
        line = node.line
        while type(node) is not ScalarNode and (path := path.removeprefix(".")):
            index = self.index(node)
            # Keys may contain dots, so choose the longest key that the path starts with.
            ends = [found.start() for found in _PATH_BREAK.finditer(path, 1, _MAX_KEY_LENGTH)]
            end = next((end for end in reversed(ends) if path[:end] in index), 0)
            if not end:
                break
            key, node = index[path[:end]]
            line, path = key.line, path[end:]
        return line
