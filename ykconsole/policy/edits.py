"""The edits that are not about one row. Open the draft under the lock before calling these."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from ykconsole.common.errors import Conflict
from ykconsole.engine.policy import edits
from ykconsole.engine.policy.document import Identity, NamespacePatternSpec, Policy, Routing
from ykconsole.engine.policy.outline import Outline
from ykconsole.engine.queues.text import BUILT_IN, parse_queues
from ykconsole.engine.yaml.document_part import DocumentPart
from ykconsole.policy.draft import Draft, new_part_ids, store
from ykconsole.policy.rows import Row
from ykconsole.policy.serialization import read_part


class Settings(DocumentPart, frozen=True):
    """A part that is left out stays as it is."""

    routing: Routing | None = None
    identity: Identity | None = None


def _store_policy(draft: Draft, policy: Policy, action: str) -> Draft:
    return store(draft, Outline.like(policy, [draft.outline], new_part_ids()), action)


def save_settings(draft: Draft, data: Any) -> Draft:
    """Save the settings. `data` has the key `routing`, `identity` or both."""
    given, old = read_part(data, Settings), draft.policy
    new = replace(old, routing=given.routing or old.routing, identity=given.identity or old.identity)
    return _store_policy(draft, new, "settings.update")


def add_patterns(draft: Draft, entries: Sequence[NamespacePatternSpec]) -> Draft:
    patterns = (*draft.policy.namespace_patterns, *entries)
    return _store_policy(draft, replace(draft.policy, namespace_patterns=patterns), "pattern.create")


def move_rule(rule: Row, position: int) -> Draft:
    moved = edits.put(rule.draft.outline, rule.key, rule.part, rule.parent_key, position)
    return store(rule.draft, moved, "rule.move", rule.key)


def add_parent_queue_preset(partition: Row) -> Draft:
    edited = edits.add_parent_queue_rule(partition.draft.outline, partition.key, new_part_ids())
    return store(partition.draft, edited, "rule.preset", partition.key)


def start_scheduler(draft: Draft) -> Draft:
    """Add a scheduler section with YuniKorn's built-in configuration, so publishing it changes nothing."""
    if draft.policy.scheduler is not None:
        raise Conflict("The draft already has a scheduler section.")
    return _store_policy(draft, replace(draft.policy, scheduler=parse_queues(BUILT_IN)), "scheduler.create")


def remove_scheduler(draft: Draft) -> Draft:
    return _store_policy(draft, replace(draft.policy, scheduler=None), "scheduler.delete")
