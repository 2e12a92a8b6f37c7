"""The queue tree as the scheduler sees it, including the parts that a document may omit."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ykconsole.engine.queues.amounts import Amounts, read_amounts, unless_all_zero
from ykconsole.engine.queues.model import (
    ChildTemplate,
    PartitionConfig,
    PlacementRuleConfig,
    QueueConfig,
    QueueResources,
    SchedulerConfig,
)
from ykconsole.engine.queues.names import DEFAULT_PARTITION, ROOT

NO_RESOURCES = QueueResources()


def partition_name(partition: PartitionConfig) -> str:
    return DEFAULT_PARTITION if partition.name.lower() in ("", DEFAULT_PARTITION) else partition.name


def default_partition(config: SchedulerConfig) -> PartitionConfig | None:
    """Return the partition named default, which is the only one that Kubernetes pods use."""
    return next((item for item in config.partitions if partition_name(item) == DEFAULT_PARTITION), None)


def declares_root(partition: PartitionConfig) -> bool:
    """Return whether the document declares the root queue. If not, the scheduler adds one at the top."""
    queues = partition.queues or ()
    return len(queues) == 1 and queues[0].name.lower() == ROOT


def root_of(partition: PartitionConfig) -> QueueConfig:
    queues = partition.queues or ()
    root = queues[0] if declares_root(partition) else QueueConfig(name=ROOT, queues=queues)
    return replace(root, parent=True, limits=root.limits or partition.limits)


def is_leaf(queue: QueueConfig) -> bool:
    return not (queue.parent or queue.queues)


def max_of(queue: QueueConfig | ChildTemplate) -> Amounts:
    return unless_all_zero(read_amounts(queue.resources.max)) if queue.resources else {}


def guaranteed_of(queue: QueueConfig | ChildTemplate) -> Amounts:
    return unless_all_zero(read_amounts(queue.resources.guaranteed)) if queue.resources else {}


def template_of(queue: QueueConfig) -> ChildTemplate | None:
    """Return the queue's own child template, or None if it has none or the template sets nothing."""
    if template := queue.childtemplate:
        resources = template.resources or NO_RESOURCES
        maps = (template.properties, resources.max or {}, resources.guaranteed or {})
        if template.maxapplications or any(key and value for texts in maps for key, value in texts.items()):
            return template
    return None


def chain_of(rule: PlacementRuleConfig) -> list[PlacementRuleConfig]:
    """Return the rule, its parent, and so on."""
    chain = [rule]
    while chain[-1].parent:
        chain.append(chain[-1].parent)
    return chain


def rules_of(rules: Iterable[PlacementRuleConfig]) -> Iterator[PlacementRuleConfig]:
    """Yield the rules, and their parent rules."""
    for rule in rules:
        yield from chain_of(rule)


def walk(root: QueueConfig) -> Iterator[tuple[str, QueueConfig]]:
    """Yield every queue with its full name in lower case, in document order, so parents come first."""
    pending = [(ROOT, root)]
    while pending:
        name, queue = pending.pop()
        yield name, queue
        if queue.queues:
            pending += [(f"{name}.{child.name.lower()}", child) for child in reversed(queue.queues)]
