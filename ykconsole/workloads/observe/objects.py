"""Lists and watches a Kubernetes kind. Each object is decoded on its own, so that a bad one fails alone."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

from ykconsole.clients.kubernetes import ClusterError, KubernetesClient, ObjectPage, WatchEvent
from ykconsole.workloads.observe.triage import BadItem, describe

T = TypeVar("T")


class Changes(Struct, Generic[T]):
    """What happened to the objects of one kind. All but `changed` are by key."""

    changed: Sequence[T | BadItem] = ()  # the newest version of each
    deleted: Collection[str] = ()
    created: Collection[str] = ()  # a watch saw the first version of these
    earlier: Mapping[str, Sequence[T]] = {}  # the versions before the newest


class _Names(Struct):
    name: str
    uid: str = ""
    namespace: str = ""


class _NamedObject(Struct):
    metadata: _Names


def qualified_name(metadata: Any) -> str:
    return f"{metadata.namespace}/{metadata.name}".removeprefix("/")


def identify_by_name(item: Any) -> tuple[str, str]:
    name = qualified_name(item.metadata)
    return name, name


def identify_by_uid(item: Any) -> tuple[str, str]:
    return item.metadata.uid, qualified_name(item.metadata)


@dataclass(frozen=True)
class ObjectReader(Generic[T]):
    kube: KubernetesClient
    path: str
    object_type: type[T]
    identify: Callable[[Any], tuple[str, str]]

    def key(self, item: T | BadItem) -> str:
        return item.key if isinstance(item, BadItem) else self.identify(item)[0]

    def pages(self) -> Iterator[ObjectPage[T | BadItem]]:
        for page in self.kube.pages(self.path, Raw):
            yield ObjectPage([self._decode(text) for text in page.items], page.version)

    def watch(self, version: str, seconds: int) -> Iterator[WatchEvent[T | BadItem]]:
        for event in self.kube.watch(self.path, version, seconds, Raw):
            yield WatchEvent(event.type, self._decode(event.object) if event.object else None, event.version)

    def find(self, key: str, name: str) -> T | BadItem | None:
        """Return one object, or None if it is gone. This is a list, because the worker may not `get`."""
        namespace, _, name = name.rpartition("/")
        group, _, plural = self.path.rpartition("/")
        path = f"{group}/namespaces/{namespace}/{plural}" if namespace else self.path
        found = map(self._decode, self.kube.list(path, Raw, fieldSelector=f"metadata.name={name}"))
        return next((item for item in found if self.key(item) == key), None)

    def _decode(self, text: Raw) -> T | BadItem:
        try:
            return msgspec.json.decode(text, type=self.object_type)
        except (ValueError, RecursionError) as error:
            cause = describe(error)
        try:
            return BadItem(*self.identify(msgspec.json.decode(text, type=_NamedObject)), cause)
        except ValueError as error:
            raise ClusterError(f"GET {self.path}: an item is not a Kubernetes object: {error}") from error
