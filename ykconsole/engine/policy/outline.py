"""A policy taken apart into overrides, patterns, partitions, rules and queues, each with a lasting id.

The document has no ids. They are what lets a link, an open form or a merge follow a renamed or moved part.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ykconsole.engine.policy import document
from ykconsole.engine.policy.document import Policy, canonical_policy
from ykconsole.engine.queues import model as scheduler
from ykconsole.engine.queues.tree import declares_root

Kind = Literal[
    "routing",
    "identity",
    "scheduler",
    "override",
    "pattern",
    "partition",
    "rule",
    "queue",
    "team",
    "schedule",
]
Key = tuple[Kind, int]
Group = tuple[Key | None, Kind]  # the parts of one kind that have one parent

ROUTING: Key = ("routing", 0)
IDENTITY: Key = ("identity", 0)
SCHEDULER: Key = ("scheduler", 0)
ROOT = scheduler.QueueConfig(name="root")

VALUE_TYPES: dict[Kind, type[Struct]] = {
    "routing": document.Routing,
    "identity": document.Identity,
    "scheduler": scheduler.SchedulerConfig,
    "override": document.OverrideSpec,
    "pattern": document.NamespacePatternSpec,
    "partition": scheduler.PartitionConfig,
    "rule": scheduler.PlacementRuleConfig,
    "queue": scheduler.QueueConfig,
    "team": document.TeamSpec,
    "schedule": document.ScheduleSpec,
}
# The keys of a part that hold other parts.
NESTED: dict[Kind, tuple[str, ...]] = {"partition": ("queues", "placementrules"), "queue": ("queues",)}
NOUNS: dict[Kind, str] = {kind: kind for kind in VALUE_TYPES} | {
    "scheduler": "scheduler section",
    "pattern": "namespace pattern",
    "rule": "placement rule",
}
# How a file's rule is recognised as an edit of an old one, surest first: whether it must be in the same
# place, and the fields that may differ.
_RULE_LIKENESSES = (
    (True, "create"),
    (True, "parent"),
    (True, "filter"),
    (True, "create parent filter"),
    (False, "create parent filter"),
    (True, "value"),
    (True, "create parent filter value"),
    (True, "create parent filter value name"),
)


class Part(Struct, frozen=True, gc=False, array_like=True):
    """`value` is as in the document, but without the parts below it. A root's parent is its partition."""

    value: Any
    parent: Key | None = None
    implicit: bool = False  # a root that the document omits and the scheduler adds


class Edits(NamedTuple):
    """What differs from another outline."""

    parts: dict[Key, Part | None]  # None for a removed part
    order: dict[Group, tuple[Key, ...]]


def is_root(queues: Iterable[scheduler.QueueConfig]) -> bool:
    """Return whether this top level of a partition consists of an explicit root queue."""
    return declares_root(scheduler.PartitionConfig(queues=tuple(queues)))


def natural_key(kind: Kind, part: Part) -> tuple[object, ...]:
    """Return what identifies a part in a file. A rule has no name, so it is known by its whole content."""
    value = part.value
    name = value if kind == "rule" else (value.list, value.pattern) if kind == "pattern" else value.name
    return kind, part.parent, name


class Outline:
    """Never changed once it is built: an edit returns a new one."""

    def __init__(self, parts: dict[Key, Part], order: dict[Group, tuple[Key, ...]]) -> None:
        self.parts, self.order = parts, order

    @classmethod
    def with_ids(cls, policy: Policy, ids: Iterable[int]) -> "Outline":
        """Return the outline whose `policy` and `ids` are these."""
        remaining = iter(ids)
        return _take_apart(policy, lambda kind, part: next(remaining))

    @classmethod
    def like(cls, policy: Policy, known: Sequence["Outline"], new_ids: Iterator[int]) -> "Outline":
        """Return the policy's outline. A part keeps the id of the first known one with its natural key.

        An edited rule keeps the id of the rule that it most likely was.
        """
        ids: dict[tuple[object, ...], list[int]] = defaultdict(list)
        seen = {ROUTING, IDENTITY, SCHEDULER}
        for outline in known:
            for key, part in outline.parts.items():
                if key not in seen:
                    ids[natural_key(key[0], part)].append(key[1])
            seen.update(outline.parts)

        def id_of(kind: Kind, part: Part) -> int:
            found = ids.get(natural_key(kind, part))
            return found.pop(0) if found else next(new_ids)

        result = _take_apart(policy, id_of)
        for outline in known:
            for partition in result.listed("partition"):
                if edited := _edited_rules(outline, result, partition, seen):
                    result.parts |= {old: result.parts.pop(new) for new, old in edited.items()}
                    result.order[partition, "rule"] = tuple(
                        edited.get(key, key) for key in result.children(partition, "rule")
                    )
        return result

    def children(self, parent: Key | None, kind: Kind) -> tuple[Key, ...]:
        return self.order.get((parent, kind), ())

    def below(self, key: Key) -> list[Key]:
        """Return the parts below this one, each after its parent."""
        found = [*self.children(key, "partition"), *self.children(key, "rule"), *self.children(key, "queue")]
        return [each for child in found for each in (child, *self.below(child))]

    def lineage(self, key: Key) -> list[Key]:
        """Return the parts from the top down to this one."""
        keys = [key]
        while parent := self.parts[keys[-1]].parent:
            keys.append(parent)
        return keys[::-1]

    def position(self, key: Key) -> int:
        return self.children(self.parts[key].parent, key[0]).index(key)

    def name(self, key: Key) -> str:
        kind, value = key[0], self.parts[key].value
        if kind == "queue":
            return ".".join(self.parts[each].value.name for each in self.lineage(key) if each[0] == "queue")
        if kind == "rule":
            return f"{self.position(key) + 1} ({value.name})"
        if kind == "partition":
            return value.name or "default"
        return getattr(value, "name" if kind in ("override", "team", "schedule") else "pattern", "")

    def label(self, key: Key) -> str:
        """Return the part as people name it, such as `queue root.batch`."""
        return f"{NOUNS[key[0]]} {self.name(key)}".rstrip()

    def listed(self, kind: Kind) -> list[Key]:
        """Return the parts of one kind, in the document's order."""
        if kind == "override":
            return sorted(self.children(None, kind), key=lambda key: self.parts[key].value.priority)
        if kind in ("pattern", "team", "schedule"):
            return sorted(self.children(None, kind), key=lambda key: natural_key(kind, self.parts[key]))
        partitions = self.children(SCHEDULER, "partition")
        if kind == "partition":
            return list(partitions)
        if kind == "rule":
            return [key for partition in partitions for key in self.children(partition, kind)]
        return [key for key in self.below(SCHEDULER) if key[0] == kind]

    @property
    def ids(self) -> list[int]:
        keys = *self.listed("override"), *self.listed("pattern"), *self.below(SCHEDULER)
        return [key[1] for key in (*keys, *self.listed("team"), *self.listed("schedule"))]

    @cached_property
    def policy(self) -> Policy:
        partitions = tuple(map(self._partition, self.children(SCHEDULER, "partition")))
        return canonical_policy(
            Policy(
                overrides=self._values(self.children(None, "override")),
                namespace_patterns=self._values(self.children(None, "pattern")),
                schedules=self._values(self.children(None, "schedule")),
                routing=self.parts[ROUTING].value,
                identity=self.parts[IDENTITY].value,
                scheduler=scheduler.SchedulerConfig(partitions=partitions)
                if SCHEDULER in self.parts
                else None,
                teams=self._values(self.children(None, "team")),
            )
        )

    def _values(self, keys: Iterable[Key]) -> tuple[Any, ...]:
        return tuple(self.parts[key].value for key in keys)

    def _partition(self, key: Key) -> Any:
        value, rules = self.parts[key].value, self._values(self.children(key, "rule"))
        queues = tuple(map(self._queue, self.top_level(key)))
        return replace(value, placementrules=rules, queues=queues or value.queues)

    def _queue(self, key: Key) -> Any:
        value, children = self.parts[key].value, self.order.get((key, "queue"))
        return replace(value, queues=tuple(map(self._queue, children))) if children else value

    def top_level(self, partition: Key) -> tuple[Key, ...]:
        """Return the queues at the top of the document: the root, or the children of an implicit one."""
        roots = self.children(partition, "queue")
        root, below = self.parts[roots[0]], self.children(roots[0], "queue")
        return below if root.implicit and root.value == ROOT and not is_root(self._values(below)) else roots

    def with_schedules_following(self, *sources: "Outline") -> "Outline":
        """Give each schedule its queue's present path. `sources` are the outlines that it may come from."""
        moved: dict[Key, Part | None] = {}
        for key in self.children(None, "schedule"):
            schedule = self.parts[key].value
            for source in sources:
                if key in source.parts and source.parts[key].value.queue == schedule.queue:
                    queue = source._queue_at(schedule.queue)
                    if queue in self.parts and (path := self.name(queue)).lower() != schedule.queue.lower():
                        moved[key] = Part(replace(schedule, queue=path))
                        break
        return self.with_edits(Edits(moved, {})) if moved else self

    def _queue_at(self, path: str) -> Key | None:
        key = next((each for each in self.listed("partition") if self.name(each).lower() == "default"), None)
        for name in path.lower().split("."):
            children = self.children(key, "queue")
            key = next((each for each in children if self.parts[each].value.name.lower() == name), None)
        return key

    def edits_since(self, base: "Outline") -> Edits:
        parts: dict[Key, Part | None] = {
            key: part for key, part in self.parts.items() if base.parts.get(key) != part
        }
        parts |= {key: None for key in base.parts if key not in self.parts}
        groups = (
            group for group in base.order | self.order if self.children(*group) != base.children(*group)
        )
        return Edits(parts, {group: self.children(*group) for group in groups})

    def with_edits(self, edits: Edits) -> "Outline":
        parts = self.parts.copy()
        for key, part in edits.parts.items():
            if part is None:
                parts.pop(key, None)
            else:
                parts[key] = part
        return Outline(parts, self.order | edits.order)


def _edited_rules(old: Outline, new: Outline, partition: Key, known: set[Key]) -> dict[Key, Key]:
    """Pair the rules that have no id yet with the old rules that are gone. Return the old keys by the new."""

    def unmatched(side: Outline, other: Outline) -> dict[Key, Key | None]:
        """Return each with the nearest rule before it that both sides have."""
        found, neighbour = dict[Key, Key | None](), None
        for key in side.children(partition, "rule"):
            if key in other.parts:
                neighbour = key
            elif side is old or key not in known:
                found[key] = neighbour
        return found

    def likeness(rule: Any, neighbour: Key | None, in_place: bool, ignored: str) -> tuple[object, ...]:
        kept = (getattr(rule, name) for name in rule.__struct_fields__ if name not in ignored.split())
        return neighbour if in_place else None, *kept

    gone, added, pairs = unmatched(old, new), unmatched(new, old), {}
    for test in _RULE_LIKENESSES:
        candidates: dict[object, deque[Key]] = defaultdict(deque)
        for key, neighbour in gone.items():
            candidates[likeness(old.parts[key].value, neighbour, *test)].append(key)
        for key, neighbour in list(added.items()):
            if alike := candidates.get(likeness(new.parts[key].value, neighbour, *test)):
                pairs[key] = alike.popleft()
                del added[key], gone[pairs[key]]
    return pairs


def _take_apart(policy: Policy, id_of: Callable[[Kind, Part], int]) -> Outline:
    policy = canonical_policy(policy)
    parts = {ROUTING: Part(policy.routing), IDENTITY: Part(policy.identity)}
    order: dict[Group, list[Key]] = defaultdict(list)

    def add(kind: Kind, part: Part) -> Key:
        key = kind, id_of(kind, part)
        parts[key] = part
        order[part.parent, kind].append(key)
        return key

    def add_queue(queue: scheduler.QueueConfig, parent: Key, implicit: bool = False) -> None:
        key = add("queue", Part(replace(queue, queues=()) if queue.queues else queue, parent, implicit))
        for child in queue.queues:
            add_queue(child, key)

    for override in policy.overrides:
        add("override", Part(override))
    for pattern in policy.namespace_patterns:
        add("pattern", Part(pattern))
    if policy.scheduler is not None:
        parts[SCHEDULER] = Part(scheduler.SchedulerConfig())
        for partition in policy.scheduler.partitions:
            # `queues` stays None if the document has no such key.
            bare = replace(partition, placementrules=(), queues=None if partition.queues is None else ())
            key, top = add("partition", Part(bare, SCHEDULER)), partition.queues or ()
            for rule in partition.placementrules:
                add("rule", Part(rule, key))
            add_queue(top[0] if is_root(top) else replace(ROOT, queues=top), key, implicit=not is_root(top))
    for team in policy.teams:
        add("team", Part(team))
    for schedule in policy.schedules:
        add("schedule", Part(schedule))
    return Outline(parts, {group: tuple(keys) for group, keys in order.items()})
