"""Reads and writes the delivery targets. A write succeeds only if the target is unchanged since the read."""

import hashlib
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Protocol

import msgspec
from msgspec import Struct

from ykconsole.clients.files import write_private
from ykconsole.clients.kubernetes import (
    ONLY_IF_ABSENT,
    Json,
    KubernetesClient,
    ResourceConflict,
    configmap_path,
)
from ykconsole.config.environment import Environment
from ykconsole.delivery.models import POLICY, QUEUES
from ykconsole.engine.policy import published
from ykconsole.engine.policy.document import Policy, digest
from ykconsole.engine.policy.published import TEMPORARY
from ykconsole.engine.problems import Invalid, Problem
from ykconsole.engine.queues import configmaps
from ykconsole.engine.queues.model import SchedulerConfig
from ykconsole.engine.queues.reload import with_property_resets
from ykconsole.engine.queues.semantic_hash import semantic_hash
from ykconsole.engine.queues.text import checksum, parse_queues, render
from ykconsole.engine.queues.tree import partition_name
from ykconsole.timetable.in_force import InForce
from ykconsole.worker.locks import try_lock

# A key that is written beside the queues. The scheduler reports such keys before it parses the queues. So the
# marker shows whether the scheduler has not yet seen an update, or has seen and refused it.
MARKER = "ykconsole.revision"


class QueueDocument(Struct, frozen=True):
    """The ConfigMap key from which the scheduler reads its queues."""

    key: str
    text_for: Callable[[InForce], str]  # the text that writing this revision would store
    write: Callable[[str, str], None]  # takes a text and a marker; conditional, like `ObservedState.write`


class ObservedState(Struct, frozen=True, kw_only=True):
    """The content of a target at the time when it was read."""

    location: str
    write: Callable[[InForce], None]  # raises ResourceConflict if the target changed after the read
    content: str = ""
    checksum: str = ""
    semantic_hash: str = ""  # empty if it holds nothing
    unreadable: str = ""  # why the content cannot be parsed
    marker: str = ""  # the number of the revision that it claims to be from
    temporary: str = ""  # see `temporary_text`
    is_ours: bool = False  # whether it is in the form that ykconsole writes
    hot_refresh: bool = True
    partitions: tuple[str, ...] = ()
    document: QueueDocument | None = None  # only for queues
    settings: dict[str, str] = {}  # the other keys beside the queues

    @property
    def revision(self) -> int:
        number = self.marker.partition(".")[0]
        return int(number[:18]) if number.isdecimal() else 0


def marker_of(wanted: InForce) -> str:
    """Return the revision's number, and the switch's too while that changes the queues."""
    return f"{wanted.number}.{wanted.switch_number}" if wanted.temporary.queues else str(wanted.number)


def temporary_text(target: str, temporary: published.Temporary | msgspec.UnsetType) -> str:
    """Return what the target says of the schedules and adjustments in it, or "" if it has none."""
    if temporary and target == QUEUES:
        temporary = published.Temporary(temporary.queues)
    return msgspec.json.encode(temporary, order="deterministic").decode() if temporary else ""


class TargetStore(Protocol):
    """The file or ConfigMap in which a target is stored."""

    name: str

    def read(self) -> ObservedState: ...


def target_stores(environment: Environment, kube: KubernetesClient | None) -> list[TargetStore]:
    if kube is None:
        return [PolicyFileStore(environment.data_dir / published.POLICY_FILE)]
    deployment = environment.deployment
    return [
        PolicyConfigMapStore(kube, deployment.namespace),
        QueuesConfigMapStore(kube, deployment.yunikorn_namespace),
    ]


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def parse_policy(content: bytes | str) -> published.PublishedRevision:
    """Parse a published policy, or raise Invalid.

    Unlike the webhook, this accepts a policy that was edited by hand, so that it can be shown and adopted.
    """
    try:
        document = msgspec.json.decode(content, type=published.PublishedRevision)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise Invalid(
            [Problem("", f"it is damaged, or from a newer version of ykconsole: {error}")]
        ) from None
    if document.format != published.FORMAT:
        raise Invalid([Problem("", "it is from a newer version of ykconsole")])
    return document


@lru_cache(maxsize=2)
def _describe_policy(content: bytes | None) -> Json:
    """Return the `ObservedState` fields for the content of the policy target."""
    if content is None:
        return {}
    text = content.decode(errors="replace")
    try:
        document = parse_policy(content)
    except Invalid as error:
        return {"content": text, "semantic_hash": _hash(content), "unreadable": str(error)}
    actual = digest(document.policy)
    return {
        "content": text,
        "semantic_hash": actual,
        "checksum": actual,
        "marker": str(document.revision),
        "temporary": temporary_text(POLICY, document.temporary),
        "is_ours": document.digest == actual,
    }


class PolicyFileStore:
    name = POLICY

    def __init__(self, path: Path) -> None:
        self.path = path

    def _content(self) -> bytes | None:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return None

    def read(self) -> ObservedState:
        content = self._content()

        def write(revision: InForce) -> None:
            with try_lock("policy-file") as acquired:
                if not acquired or self._content() != content:
                    raise ResourceConflict(f"{self.path} keeps changing")
                write_private(
                    self.path, published.encode(revision.number, revision.policy, revision.temporary)
                )

        return ObservedState(location=f"file {self.path}", write=write, **_describe_policy(content))


class PolicyConfigMapStore:
    name = POLICY

    def __init__(self, kube: KubernetesClient, namespace: str) -> None:
        self.kube, self.namespace = kube, namespace

    def read(self) -> ObservedState:
        name = published.POLICY_CONFIGMAP
        configmap = self.kube.find(configmap_path(self.namespace, name))

        def write(revision: InForce) -> None:
            keys = published.to_configmap(
                published.encode(revision.number, revision.policy, revision.temporary)
            )
            _write_keys(self.kube, self.namespace, name, configmap, keys)

        try:
            described = _describe_policy(published.from_configmap(configmap or {}))
        except Invalid as error:
            described = _describe_unreadable(error, configmap)
        return ObservedState(location=f"ConfigMap {self.namespace}/{name}", write=write, **described)


def _describe_unreadable(error: Invalid, *maps: Json | None) -> Json:
    """Return the `ObservedState` fields for ConfigMaps whose binary data cannot be unpacked."""
    packed = [configmap.get("binaryData") for configmap in maps if configmap]
    return {"semantic_hash": _hash(msgspec.json.encode(packed, order="sorted")), "unreadable": str(error)}


@lru_cache(maxsize=2)
def read_live_queues(text: str) -> tuple[SchedulerConfig | None, str, str]:
    """Return the parsed queues, their semantic hash, and the parse error if there is one."""
    content = text.encode(errors="surrogateescape")
    try:
        config = parse_queues(content)
    except Invalid as error:
        return None, _hash(content), str(error.problems[0])
    return config, semantic_hash(config), ""


class QueuesConfigMapStore:
    name = QUEUES

    def __init__(self, kube: KubernetesClient, namespace: str) -> None:
        self.kube, self.namespace = kube, namespace

    def read_configmaps(self) -> tuple[Json | None, Json | None]:
        paths = (configmap_path(self.namespace, name) for name in (configmaps.DEFAULTS, configmaps.CONFIGS))
        defaults, configs = map(self.kube.find, paths)
        return defaults, configs

    def read(self) -> ObservedState:
        defaults, configs = self.read_configmaps()
        try:
            live = configmaps.effective_config(defaults, configs)
        except Invalid as error:
            refusal = error

            def refuse(_: InForce) -> None:
                raise refusal

            location = f"ConfigMap {self.namespace}/{configmaps.CONFIGS}"
            return ObservedState(
                location=location, write=refuse, **_describe_unreadable(error, defaults, configs)
            )
        config, live_hash, unreadable = read_live_queues(live.text)

        @cache
        def text_for(revision: InForce) -> str:
            wanted = revision.policy.scheduler
            assert wanted is not None
            # If the live text has the same meaning, keep it. This preserves its comments and avoids a reload.
            same = live_hash == queues_hash(revision.policy)
            return live.text if same else render(with_property_resets(wanted, config or wanted))

        def write(text: str, marker: str, temporary: str | None = None) -> None:
            keys = configmaps.queues_patch(live.key, text, configs)
            keys["data"][MARKER] = marker
            if temporary is not None and (temporary or TEMPORARY in live.settings):
                keys["data"][TEMPORARY] = temporary or None
            _write_keys(self.kube, self.namespace, configmaps.CONFIGS, configs, keys)

        return ObservedState(
            location=f"ConfigMap {self.namespace}/{live.source or configmaps.CONFIGS}, key {live.key}",
            write=lambda revision: write(
                text_for(revision), marker_of(revision), temporary_text(QUEUES, revision.temporary)
            ),
            document=QueueDocument(live.key, text_for, write),
            content=live.text,
            checksum=checksum(live.text),
            semantic_hash=live_hash if live.source else "",
            unreadable=unreadable,
            marker=live.settings.get(MARKER, ""),
            temporary=live.settings.get(TEMPORARY, ""),
            is_ours=live.source == configmaps.CONFIGS,
            settings=live.settings,
            hot_refresh=live.hot_refresh,
            partitions=tuple(map(partition_name, config.partitions)) if config else (),
        )


def queues_hash(policy: Policy) -> str:
    return semantic_hash(policy.scheduler) if policy.scheduler else ""


def _write_keys(
    kube: KubernetesClient,
    namespace: str,
    name: str,
    existing: Json | None,
    keys: dict[str, dict[str, str | None]],
) -> None:
    """Write the keys to a ConfigMap, or create it if `existing` is None. Other keys are kept."""
    path = configmap_path(namespace, name)
    if existing:
        condition = {"resourceVersion": existing["metadata"]["resourceVersion"]}
        kube.patch(path, {"metadata": condition, **keys})
        return
    present = {part: {k: v for k, v in values.items() if v is not None} for part, values in keys.items()}
    # RBAC can limit an apply to one name, but not a POST.
    metadata = {"name": name, "resourceVersion": ONLY_IF_ABSENT}
    kube.apply(path, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, **present})
