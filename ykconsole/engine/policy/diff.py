"""What differs between two policies."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ykconsole.engine.policy.document import OverrideSpec, Policy, canonical_policy
from ykconsole.engine.policy.files import to_yaml
from ykconsole.engine.problems import join_path
from ykconsole.engine.yaml.line_diff import unified_yaml

# The lists that are compared item by item, each with the function that names an item. Any other list is
# compared as one value.
ITEM_NAMES: dict[str, Callable[[Any], str]] = {
    "overrides": lambda override: override.name,
    "namespacePatterns": lambda entry: f"{entry.list} {entry.pattern}",
    "schedules": lambda schedule: schedule.name,
    "partitions": lambda partition: partition.name or "default",
    "queues": lambda queue: queue.name,
    "teams": lambda team: team.name,
}


class Change(Struct, frozen=True):
    path: str  # such as overrides[cluster].priority
    before: Any  # None when added
    after: Any  # None when removed


def changes(old: Policy, new: Policy) -> list[Change]:
    return list(_changes("", "", canonical_policy(old), canonical_policy(new)))


def _changes(path: str, field: str, old: Any, new: Any) -> Iterator[Change]:
    if old == new:
        return
    if isinstance(old, Struct) and isinstance(new, Struct):
        for attribute, name in zip(old.__struct_fields__, old.__struct_encode_fields__, strict=True):
            if (old_value := getattr(old, attribute)) != (new_value := getattr(new, attribute)):
                yield from _changes(join_path(path, name), name, old_value, new_value)
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in sorted({*old, *new}):
            yield from _changes(f"{path}.{key}", "", old.get(key), new.get(key))
    elif (before := _by_name(field, old)) is not None and (after := _by_name(field, new)) is not None:
        found = [
            c
            for key in before | after
            for c in _changes(f"{path}[{key}]", "", before.get(key), after.get(key))
        ]
        yield from found or [Change(f"{path} (order)", list(before), list(after))]
    else:
        yield Change(path, _to_json_value(old), _to_json_value(new))


def _by_name(field: str, items: Any) -> dict[str, Any] | None:
    """Return a list's items by name, or None if its items do not have unique names."""
    if field not in ITEM_NAMES or items is None:
        return None
    named = {ITEM_NAMES[field](item): item for item in items}
    return named if len(named) == len(items) else None


def _to_json_value(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def unified(old: Policy, new: Policy, old_name: str = "published", new_name: str = "draft") -> str:
    """Return a unified diff of the two policies as YAML.

    Queues that did not change are left out, so the time depends on the size of the change.
    """
    if old == new:
        return ""
    old, new = _without_unchanged_queues(old, new)
    before, after = (to_yaml(policy).splitlines(keepends=True) for policy in (old, new))
    return unified_yaml(before, after, old_name, new_name)


def _without_unchanged_queues(old: Any, new: Any) -> tuple[Any, Any]:
    """Return two policies, scheduler sections, partitions or queues without their unchanged queues."""
    if old is None or new is None:
        return old, new
    field = next(name for name in ("scheduler", "partitions", "queues") if hasattr(old, name))
    if field == "scheduler":
        old_part, new_part = _without_unchanged_queues(old.scheduler, new.scheduler)
    else:
        before, after = _by_name(field, getattr(old, field)), _by_name(field, getattr(new, field))
        if before is None or after is None:
            return old, new
        shared = [name for name in before if name in after]
        reordered = shared != [name for name in after if name in before]
        for name in shared:
            if before[name] == after[name] and not reordered:
                del before[name], after[name]
            else:
                before[name], after[name] = _without_unchanged_queues(before[name], after[name])
        old_part, new_part = tuple(before.values()), tuple(after.values())
    return replace(old, **{field: old_part}), replace(new, **{field: new_part})


def admin_only_changes(old: Policy, new: Policy) -> list[str]:
    """Return the paths of the changed settings that only an admin may publish."""
    found = [change.path for change in _changes("identity", "", old.identity, new.identity)]
    teams = (canonical_policy(Policy(teams=policy.teams)).teams for policy in (old, new))
    found += [change.path for change in _changes("teams", "teams", *teams)]
    before, after = _relabelling_overrides(old), _relabelling_overrides(new)
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    return found + [f"overrides[{name}].forceSelinuxRelabel" for name in changed]


def _relabelling_overrides(policy: Policy) -> dict[str, OverrideSpec]:
    """Return the overrides that force SELinux relabelling, with only the fields that select pods."""
    return {
        override.name: OverrideSpec(
            name=override.name,
            mode=override.mode,
            priority=override.priority,
            namespace_selector=override.namespace_selector,
            pod_selector=override.pod_selector,
        )
        for override in policy.overrides
        if override.force_selinux_relabel
    }
