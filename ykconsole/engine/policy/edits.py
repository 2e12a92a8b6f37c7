"""The edits that pages and the API offer. Each is a pure function from an outline to an outline."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from ykconsole.engine.policy.outline import ROOT, SCHEDULER, Edits, Key, Outline, Part, is_root
from ykconsole.engine.problems import Invalid, Problem, raise_on_errors
from ykconsole.engine.queues import model as scheduler
from ykconsole.engine.queues.presets import with_parent_queue_rule
from ykconsole.engine.queues.validation import MAX_LEVELS, check_scheduler


def put(
    outline: Outline, key: Key, value: Any, parent: Key | None = None, position: int | None = None
) -> Outline:
    """Add or change a part. Without a position it stays where it is, or goes last among new siblings."""
    kind, old = key[0], outline.parts.get(key)
    edits = Edits({key: Part(value, parent, bool(old and old.implicit))}, {})
    # If two priorities are equal, the validator reports the later override. Let that be the edited one.
    reprioritised = old and kind == "override" and old.value.priority != value.priority
    if old is None or old.parent != parent or position is not None or reprioritised:
        if old:
            edits.order[old.parent, kind] = _without(outline.children(old.parent, kind), key)
        siblings = _without(outline.children(parent, kind), key)
        position = len(siblings) if position is None else position
        edits.order[parent, kind] = (*siblings[:position], key, *siblings[position:])
    return outline.with_edits(edits)


def remove(outline: Outline, key: Key) -> Outline:
    """Remove a part, and every part below it."""
    kind, parent = key[0], outline.parts[key].parent
    if kind == "queue" and _is_root(outline, key):
        raise Invalid([Problem("", "the root queue goes only with its partition")])
    gone: dict[Key, Part | None] = dict.fromkeys((key, *outline.below(key)))
    order = {group: () for group in outline.order if group[0] in gone}
    siblings = _without(outline.children(parent, kind), key)
    return outline.with_edits(Edits(gone, {**order, (parent, kind): siblings}))


def _without(keys: tuple[Key, ...], key: Key) -> tuple[Key, ...]:
    return tuple(each for each in keys if each != key)


def put_partition(
    outline: Outline, key: Key, value: Any, new_ids: Iterator[int], position: int | None = None
) -> Outline:
    """A new partition gets a root queue, and adds the scheduler section if there is none."""
    outline = outline.with_edits(Edits({SCHEDULER: Part(scheduler.SchedulerConfig())}, {}))
    edited = put(outline, key, replace(value, queues=()), SCHEDULER, position)
    return edited if key in outline.parts else put(edited, ("queue", next(new_ids)), ROOT, key)


def put_queue(outline: Outline, key: Key, value: Any, parent: Key, position: int | None = None) -> Outline:
    """Add, change or move a queue. Raise `Invalid` if it cannot be there, or is invalid by itself."""
    as_root = key in outline.parts and _is_root(outline, key)
    raise_on_errors(
        _check_root(outline, key, value, parent) if as_root else _check_move(outline, key, parent)
    )
    has_children = bool(outline.children(key, "queue"))
    raise_on_errors(_check_in_isolation(replace(value, parent=True) if has_children else value, as_root))
    return put(outline, key, value, parent, position).with_schedules_following(outline)


def add_parent_queue_rule(outline: Outline, partition: Key, new_ids: Iterator[int]) -> Outline:
    """Add the preset that places a namespace under the queue in its `parentqueue` annotation."""
    config = outline.policy.scheduler
    assert config  # it has this partition
    index, partitions = outline.position(partition), list(config.partitions)
    partitions[index] = replace(partitions[index], placementrules=with_parent_queue_rule(partitions[index]))
    policy = replace(outline.policy, scheduler=replace(config, partitions=tuple(partitions)))
    return Outline.like(policy, [outline], new_ids)


def _is_root(outline: Outline, queue: Key) -> bool:
    return outline.lineage(queue)[-2][0] == "partition"


def _check_root(outline: Outline, key: Key, value: Any, parent: Key) -> Iterator[Problem]:
    if parent != outline.parts[key].parent:
        yield Problem("parentId", "the root queue cannot be moved")
    elif not is_root([value]):
        yield Problem("name", "the top queue is always named root")


def _check_move(outline: Outline, key: Key, parent: Key) -> Iterator[Problem]:
    def height(queue: Key) -> int:
        return 1 + max(map(height, outline.children(queue, "queue")), default=0)

    ancestors = [each for each in outline.lineage(parent) if each[0] == "queue"]
    if key in ancestors:
        yield Problem("parentId", "a queue cannot be moved below itself")
    elif len(ancestors) + height(key) > MAX_LEVELS:
        yield Problem("parentId", f"the tree would be more than {MAX_LEVELS} levels deep")


def _check_in_isolation(queue: scheduler.QueueConfig, as_root: bool) -> Iterator[Problem]:
    """Yield the problems that this queue would have in a tree with no other queues."""
    top = queue if as_root else replace(ROOT, queues=(queue,))
    config = scheduler.SchedulerConfig(partitions=(scheduler.PartitionConfig(name="default", queues=(top,)),))
    prefix = "partitions[0].queues[0]" + ("" if as_root else ".queues[0]")
    for problem in check_scheduler(config):
        if problem.path.startswith(prefix):
            yield replace(problem, path=problem.path.removeprefix(prefix).removeprefix("."))
