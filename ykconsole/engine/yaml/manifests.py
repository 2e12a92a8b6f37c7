"""Read the objects in a file: a single one, several YAML documents, or a `kubectl get` List."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import msgspec
from msgspec import Struct

from ykconsole.engine.problems import Invalid, Problem
from ykconsole.engine.yaml.decoding import decode
from ykconsole.engine.yaml.nodes import (
    Budget,
    MappingNode,
    ScalarNode,
    SequenceNode,
    YamlNode,
    child,
    locate,
    read_documents,
)

T = TypeVar("T")

# For a pod or workload, which is copied into the answer several times. Kubernetes stores little more.
MAX_OBJECT_BYTES, MAX_OBJECT_VALUES = 1 << 20, 50_000
MAX_KIND_LENGTH = 63  # Kubernetes' own. Every item of a List inherits the kind.


class Manifest(Struct):
    node: YamlNode
    source: str
    kind: str  # empty if it has none

    @property
    def name(self) -> str:
        return text_at(self.node, "metadata", "name")

    def problem(self, message: str, path: str = "") -> Problem:
        return self.with_location([Problem(path, message)])[0]

    def with_location(self, problems: Iterable[Problem]) -> list[Problem]:
        """Return the problems with this file's name and their line numbers added."""
        return with_source(locate(problems, self.node), self.source)

    def read(self, kind: type[T]) -> T:
        value, problems = decode(self.node, kind)
        if problems or value is None:
            raise Invalid(self.with_location(problems))
        return value


def with_source(problems: Iterable[Problem], source: str) -> list[Problem]:
    return [msgspec.structs.replace(problem, source=source) for problem in problems]


def text_at(node: YamlNode, *keys: str) -> str:
    found = child(node, *keys)
    return found.value if type(found) is ScalarNode else ""


def read_manifests(source: str, content: str | bytes, budget: Budget | None = None) -> list[Manifest]:
    try:
        manifests = [item for node in read_documents(content, budget) for item in manifests_in(node, source)]
    except Invalid as error:
        raise Invalid(with_source(error.problems, source)) from None
    if not manifests:
        raise Invalid([Problem("", "is empty", source=source)])
    return manifests


def read_workload(source: str, content: str | bytes) -> list[Manifest]:
    """Read a file with a pod or workload and the few objects around it, within smaller limits."""
    return read_manifests(source, content, Budget(MAX_OBJECT_BYTES, MAX_OBJECT_VALUES))


def manifests_in(node: YamlNode, source: str, listed_kind: str = "") -> Iterator[Manifest]:
    """Yield the node as a manifest or, if it is a List, each of its items."""
    if type(node) is not MappingNode:
        message = "must be a mapping, such as one that starts with apiVersion and kind"
        raise Invalid([Problem("", message, line=node.line, source=source)])
    kind = text_at(node, "kind") or listed_kind
    if kind.endswith("List") and type(items := child(node, "items")) is SequenceNode:
        item_kind = kind.removesuffix("List")[:MAX_KIND_LENGTH]
        for item in items.value:
            yield from manifests_in(item, source, item_kind)
    else:
        yield Manifest(node, source, kind)
