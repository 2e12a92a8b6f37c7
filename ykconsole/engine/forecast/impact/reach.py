"""The namespaces whose pods a change can affect. Only these are replayed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

from ykconsole.engine.forecast.cluster import ClusterView, queues_by_name
from ykconsole.engine.forecast.impact.batches import NamespaceReplay
from ykconsole.engine.policy.document import Policy
from ykconsole.engine.policy.teams import team_claims
from ykconsole.engine.queues.application import NAMESPACE_TAGS, PARENT_QUEUE
from ykconsole.engine.queues.model import PartitionConfig, PlacementRuleConfig, QueueConfig, SchedulerConfig
from ykconsole.engine.queues.names import DEFAULT_QUEUE, ROOT
from ykconsole.engine.queues.tree import default_partition, is_leaf, rules_of

# Searching for more than this costs about as much as replaying everything.
MAX_QUEUES_SEARCHED = 20


class QueueChanges(Struct):
    """What differs between two queue documents."""

    before: Mapping[str, QueueConfig]
    after: Mapping[str, QueueConfig]
    rules: tuple[PlacementRuleConfig, ...]  # of the new one
    rules_changed: bool
    changed: list[str]  # the queues whose own settings differ, which includes added and removed ones
    reopened: list[str]  # those of them that may now take other applications than before

    @classmethod
    def between(cls, old: SchedulerConfig | None, new: SchedulerConfig | None) -> "QueueChanges":
        if new is None or new == old:
            return cls({}, {}, (), False, [], [])
        before, after = queues_by_name(old), queues_by_name(new)
        changed, reopened = [], []
        for name in before | after:
            first, second = before.get(name), after.get(name)
            if not first or not second or _access(first) != _access(second):
                reopened.append(name)
            elif _bounds(first) == _bounds(second):
                continue
            changed.append(name)
        rules = [
            ((each and default_partition(each)) or PartitionConfig()).placementrules for each in (old, new)
        ]
        return cls(before, after, rules[1], old is None or rules[0] != rules[1], changed, reopened)

    @property
    def moves_applications(self) -> bool:
        """Whether an application that is no gang may be placed elsewhere. A gang must also fit its queue."""
        return self.rules_changed or bool(self.reopened)


def _access(queue: QueueConfig) -> object:
    return is_leaf(queue), queue.submitacl, queue.adminacl


def _bounds(queue: QueueConfig) -> object:
    return queue.resources, queue.maxapplications, queue.limits, queue.childtemplate, queue.properties


def reached_namespaces(
    published: Policy,
    candidate: Policy,
    changes: QueueChanges,
    replays: Mapping[str, NamespaceReplay],
    cluster: ClusterView,
) -> set[str] | None:
    """Return the namespaces that the change can reach, or None for all of them."""
    if (
        published == candidate  # then the replay shows what audit overrides would do
        or (published.routing, published.identity) != (candidate.routing, candidate.identity)
        or team_claims(published) != team_claims(candidate)
        or changes.rules_changed
        or ROOT in changes.changed
        or len(changes.changed) > MAX_QUEUES_SEARCHED
        or (words := _words_that_name(changes)) is None
    ):
        return None
    reached = cluster.namespaces_using(changes.changed, words) if changes.changed else set()
    for name, replay in replays.items():
        before, after = replay.before, replay.after
        overrides = [each.candidates and each.candidates.overrides for each in (before, after)]
        text = words and f"{name} {after.namespace.annotations.get(PARENT_QUEUE, '')}".lower()
        if (
            before.routed != after.routed
            or before.labelled != after.labelled
            or overrides[0] != overrides[1]
            or any(word in text for word in words)
        ):
            reached.add(name)
    if reached and 2 * len(reached) <= len(replays):
        _add_joined(reached, cluster.joined_namespaces())
    return reached if 2 * len(reached) <= len(replays) else None


def _add_joined(reached: set[str], joins: Iterable[Collection[str]]) -> None:
    """Add the namespaces that share an application with these. Its pods have one queue and one user."""
    neighbours = defaultdict(set)
    for first, *others in joins:
        neighbours[first].update(others)
        for name in others:
            neighbours[name].add(first)
    waiting = list(reached)
    for name in waiting:
        waiting += (found := neighbours[name] - reached)
        reached |= found


def _words_that_name(changes: QueueChanges) -> set[str] | None:
    """Return words of which an application that may be placed in a reopened queue must mention one.

    A rule builds a queue's name from the namespace, the user or the pod's metadata. Returns None if it may
    also come from somewhere else.
    """
    segments = {name.rpartition(".")[2] for name in changes.reopened}
    if DEFAULT_QUEUE in changes.reopened:
        return None
    for rule in rules_of(changes.rules) if segments else ():
        kind, value = rule.name.lower(), rule.value.lower()
        if (
            (kind == "fixed" and not segments.isdisjoint(value.split(".")))
            or (kind == "tag" and value not in NAMESPACE_TAGS)
            or (kind == "user" and any(":" in segment or segment == "nobody" for segment in segments))
        ):
            return None
    return {max(segment.split("_dot_"), key=len) for segment in segments}
