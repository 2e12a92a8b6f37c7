"""Every namespace with its LimitRanges, in the form that the engine reads."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from sys import intern

from msgspec import Struct

from webhook.counters import Counters
from webhook.options import DNS_LABEL
from ykconsole.cluster.kube import ClusterError, Kube
from ykconsole.cluster.watch import Cache, Meta, Named
from ykconsole.engine.objects import YUNIKORN, LimitRangeItem, Namespace

READ_SECONDS = 1.0
READERS = 8


class Annotated(Meta):
    annotations: dict[str, str] = {}

    def __post_init__(self) -> None:
        # The others can be large, such as kubectl's copy of the manifest, and decide nothing.
        self.annotations = {key: text for key, text in self.annotations.items() if key.startswith(YUNIKORN)}


class _Labelled(Annotated):
    labels: dict[str, str] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        self.labels = {intern(key): intern(value) for key, value in self.labels.items()}


class _NamespaceObject(Named):
    metadata: _Labelled


class _Limits(Struct, gc=False):
    limits: tuple[LimitRangeItem, ...] | None = None


class _LimitRange(Named):
    spec: _Limits | None = None


def _combined(found: _NamespaceObject, ranges: Iterable[_LimitRange]) -> Namespace:
    meta = found.metadata
    items = tuple(item for each in ranges if each.spec for item in each.spec.limits or ())
    return Namespace(name=meta.name, labels=meta.labels, annotations=meta.annotations, limit_ranges=items)


@lru_cache(maxsize=10_000)
def _by_name(name: str) -> Namespace | None:
    return Namespace(name=name)


class Namespaces:
    """A `Namespace` is replaced, never changed, so its identity shows whether a decision about it holds."""

    def __init__(self, kube: Kube | None, counters: Counters) -> None:
        self._kube, self._counters = kube, counters
        self._known: dict[str, Namespace] = {}
        self._ranges: dict[str, dict[str, _LimitRange]] = {}
        self._lock = threading.Lock()
        self._readers = ThreadPoolExecutor(READERS, "namespace")
        # With no cluster every namespace exists, and has no labels.
        self.cached: Callable[[str], Namespace | None] = self._known.get if kube else _by_name
        self.caches: list[Cache[_NamespaceObject] | Cache[_LimitRange]] = []
        if kube:
            self._objects = Cache(kube, "/api/v1/namespaces", _NamespaceObject, self._namespace_changed)
            self.caches = [
                self._objects,
                Cache(kube, "/api/v1/limitranges", _LimitRange, self._range_changed),
            ]

    def read(self, name: str, deadline: float) -> Namespace:
        """A namespace that is newer than the cache. If it cannot be read in time, only its name is known."""
        if self._kube and DNS_LABEL.fullmatch(name) and (left := deadline - time.monotonic()) > 0:
            # A socket's timeout bounds each step of a call, not the whole; waiting for a thread does.
            reading = self._readers.submit(_fetch, self._kube, name)
            try:
                return reading.result(left)
            except (ClusterError, TimeoutError):
                reading.cancel()
        if found := self.cached(name):
            return found
        self._counters.unread_namespaces += 1
        return Namespace(name=name, known=False)

    def _namespace_changed(self, meta: Meta, _: _NamespaceObject | None) -> None:
        with self._lock:
            self._combine(meta.name)

    def _range_changed(self, meta: Meta, new: _LimitRange | None) -> None:
        with self._lock:
            ranges = self._ranges.setdefault(meta.namespace, {})
            if new:
                ranges[meta.name] = new
            elif ranges.pop(meta.name) and not ranges:
                del self._ranges[meta.namespace]
            self._combine(meta.namespace)

    def _combine(self, name: str) -> None:
        if found := self._objects.items.get(name):
            self._known[name] = _combined(found, self._ranges.get(name, {}).values())
        else:
            self._known.pop(name, None)


def _fetch(kube: Kube, name: str) -> Namespace:
    path = f"/api/v1/namespaces/{name}"
    found = kube.get(path, _NamespaceObject, READ_SECONDS)
    return _combined(found, kube.list(f"{path}/limitranges", _LimitRange, READ_SECONDS))
