"""The effective policy: a revision with the schedules and adjustments that are in force at one moment."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ykconsole.engine.k8s.selectors import Requirement
from ykconsole.engine.policy.document import OverrideSpec, Policy, ScheduleSpec, canonical_policy
from ykconsole.engine.policy.merge import merge_fields, plain_fields
from ykconsole.engine.policy.published import ChangedQueue, QueueSettings, Temporary
from ykconsole.engine.policy.windows import is_open
from ykconsole.engine.queues.model import QueueConfig, QueueResources, SchedulerConfig
from ykconsole.engine.queues.names import ROOT, path_and_ancestors
from ykconsole.engine.queues.pausing import paused
from ykconsole.engine.queues.tree import NO_RESOURCES, declares_root, default_partition, root_of, walk

AdjustmentKind = Literal["loan", "pause", "exemption"]
# The API server puts this label on every namespace.
NAME_LABEL = "kubernetes.io/metadata.name"


class Adjustment(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A change that happens once, from when it is made until `until`."""

    id: int
    kind: AdjustmentKind
    queue: str = ""
    namespace: str = ""
    resources: QueueResources | None = None
    until: datetime
    reason: str
    author: str

    def __str__(self) -> str:
        subject = f"{'to' if self.kind == 'loan' else 'of'} {self.queue or self.namespace}"
        return f"the {self.kind} {subject}"

    @property
    def terms(self) -> str:
        return f"by {self.author} until {format_moment(self.until)}: {self.reason}"


Effect = ScheduleSpec | Adjustment


def format_moment(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def name_of(effect: Effect) -> str:
    return f"schedule {effect.name}" if isinstance(effect, ScheduleSpec) else str(effect)


def describe_settings(effect: Effect) -> str:
    """Return what it sets, such as `max vcore 32, memory 128Gi`."""
    resources = effect.resources or NO_RESOURCES
    parts = [
        f"{bound} {', '.join(f'{name} {amount}' for name, amount in amounts.items())}"
        for bound, amounts in (("guaranteed", resources.guaranteed), ("max", resources.max))
        if amounts
    ]
    if isinstance(effect, ScheduleSpec) and effect.max_applications:
        parts.append(f"at most {effect.max_applications} applications")
    return "; ".join(parts)


def in_force_at(policy: Policy, adjustments: Iterable[Adjustment], moment: datetime) -> list[Effect]:
    """Return what is in force. Where two set the same field, the later one in the list wins."""
    schedules = [schedule for schedule in policy.schedules if is_open(schedule, moment)]
    return [*schedules, *(each for each in adjustments if moment < each.until)]


def effective(policy: Policy, adjustments: Iterable[Adjustment], moment: datetime) -> Policy:
    return with_effects(policy, in_force_at(policy, adjustments, moment))


def with_effects(policy: Policy, effects: Sequence[Effect]) -> Policy:
    if not effects:
        return policy
    overrides = policy.overrides
    if exempt := _exempt_namespaces(effects):
        added = _not_in(exempt)
        overrides = tuple(
            _selecting(each, (*each.namespace_selector.match_expressions, added)) for each in overrides
        )
    scheduler = policy.scheduler and queues_with(policy.scheduler, effects)
    return canonical_policy(replace(policy, overrides=overrides, scheduler=scheduler))


def queues_with(config: SchedulerConfig, effects: Iterable[Effect]) -> SchedulerConfig:
    settings: dict[str, list[Effect]] = defaultdict(list)
    pauses: dict[str, str] = {}
    for effect in effects:
        if isinstance(effect, Adjustment) and effect.kind == "pause":
            pauses[effect.queue] = f"Paused {effect.terms}"
        elif effect.queue:
            settings[effect.queue.lower()].append(effect)
    config = _edit_queues(config, settings, lambda path, queue, _: with_settings(queue, settings[path]))
    return _edit_queues(config, pauses, lambda path, queue, above: paused(queue, above, pauses[path]))


def with_settings(queue: QueueConfig, effects: Iterable[Effect]) -> QueueConfig:
    for effect in effects:
        if new := effect.resources:
            old = queue.resources or NO_RESOURCES
            guaranteed = (old.guaranteed or {}) | new.guaranteed if new.guaranteed else old.guaranteed
            maximum = (old.max or {}) | new.max if new.max else old.max
            queue = replace(queue, resources=QueueResources(guaranteed=guaranteed, max=maximum))
        if isinstance(effect, ScheduleSpec) and effect.max_applications:
            queue = replace(queue, maxapplications=effect.max_applications)
    return queue


def _edit_queues(
    config: SchedulerConfig,
    paths: Collection[str],
    edit: Callable[[str, QueueConfig, Sequence[QueueConfig]], QueueConfig],
) -> SchedulerConfig:
    """Edit these queues below the default partition's root. `edit` also gets each queue's ancestors."""
    partition = default_partition(config)
    if not (paths and partition and partition.queues):
        return config
    on_the_way = {each for path in paths for each in path_and_ancestors(path)}

    def children(parent: str, above: tuple[QueueConfig, ...]) -> tuple[QueueConfig, ...]:
        return tuple(visit(f"{parent}.{each.name.lower()}", each, above) for each in above[-1].queues)

    def visit(path: str, queue: QueueConfig, above: tuple[QueueConfig, ...]) -> QueueConfig:
        if path not in on_the_way:
            return queue
        queue = edit(path, queue, above) if path in paths else queue
        return replace(queue, queues=children(path, (*above, queue))) if queue.queues else queue

    top = children(ROOT, (root_of(partition),))
    top = (replace(partition.queues[0], queues=top),) if declares_root(partition) else top
    partitions = (replace(each, queues=top) if each is partition else each for each in config.partitions)
    return replace(config, partitions=tuple(partitions))


def configured_queues(config: SchedulerConfig | None) -> dict[str, QueueConfig]:
    partition = default_partition(config) if config else None
    return dict(walk(root_of(partition))) if partition else {}


def _exempt_namespaces(effects: Iterable[Effect]) -> tuple[str, ...]:
    return tuple(sorted({e.namespace for e in effects if isinstance(e, Adjustment) and e.namespace}))


def _not_in(namespaces: tuple[str, ...]) -> Requirement:
    return Requirement(key=NAME_LABEL, operator="NotIn", values=namespaces)


def _selecting(override: OverrideSpec, expressions: Iterable[Requirement]) -> OverrideSpec:
    selector = replace(override.namespace_selector, match_expressions=tuple(expressions))
    return replace(override, namespace_selector=selector)


def _settings_of(queue: QueueConfig) -> QueueSettings:
    return QueueSettings(queue.resources, queue.maxapplications, queue.limits)


def temporary_part(policy: Policy, effects: Sequence[Effect]) -> Temporary:
    """Return what `without_temporary` needs to take these effects out again."""
    if not effects:
        return Temporary()
    usual = configured_queues(policy.scheduler)
    now = configured_queues(policy.scheduler and queues_with(policy.scheduler, effects))
    pairs = ((path, _settings_of(usual[path]), _settings_of(queue)) for path, queue in now.items())
    changed = {path: ChangedQueue(before, after) for path, before, after in pairs if before != after}
    return Temporary(changed, _exempt_namespaces(effects) if policy.overrides else ())


def without_temporary(live: Policy, temporary: Temporary) -> Policy:
    """Return a delivered policy without its schedules' and adjustments' effects. Edits by hand are kept."""

    def restore(path: str, queue: QueueConfig, _: object) -> QueueConfig:
        sides = temporary.queues[path].delivered, _settings_of(queue), temporary.queues[path].usual
        merged = msgspec.convert(merge_fields(*map(plain_fields, sides))[0], QueueSettings)
        return replace(queue, **msgspec.structs.asdict(merged))

    def without_exemption(override: OverrideSpec) -> OverrideSpec:
        expressions, added = list(override.namespace_selector.match_expressions), _not_in(temporary.exempt)
        if added in expressions:
            expressions.remove(added)
        return _selecting(override, expressions)

    scheduler = live.scheduler and _edit_queues(live.scheduler, temporary.queues, restore)
    overrides = tuple(map(without_exemption, live.overrides)) if temporary.exempt else live.overrides
    return replace(live, scheduler=scheduler, overrides=overrides)
