"""Ready-made placement rules."""

from bisect import bisect_left
from collections.abc import Iterable

from msgspec.structs import replace

from ykconsole.engine.queues.application import ApplicationRequest
from ykconsole.engine.queues.model import PartitionConfig, PlacementRuleConfig, SchedulerConfig
from ykconsole.engine.queues.names import DEFAULT_PARTITION
from ykconsole.engine.queues.placement import Placer
from ykconsole.engine.queues.tree import chain_of

# root.<namespace>, as in the scheduler's built-in configuration.
NAMESPACE_RULE = PlacementRuleConfig(name="tag", value="namespace", create=True)

# root.<parentqueue>.<namespace>. The parent must be configured, so that an annotation cannot create a queue
# that no quota covers.
PARENT_QUEUE_RULE = PlacementRuleConfig(
    name="tag",
    value="namespace",
    create=True,
    parent=PlacementRuleConfig(name="tag", value="namespace.parentqueue"),
)


def has_parent_queue_rule(rules: Iterable[PlacementRuleConfig]) -> bool:
    # The same rule without `create` is stricter, and the preset would undo that.
    return any(replace(rule, create=True) == PARENT_QUEUE_RULE for rule in rules)


def with_parent_queue_rule(partition: PartitionConfig) -> tuple[PlacementRuleConfig, ...]:
    """Return the partition's rules with the parent queue rule.

    It goes as early as it can without overtaking a `provided` rule that pods reach.
    """
    if has_parent_queue_rule(partition.placementrules):
        return partition.placementrules
    # An empty list means an implicit `provided` rule, which must be written out once there are other rules.
    rules = partition.placementrules or (PlacementRuleConfig(name="provided"),)
    ends = [end for end, rule in enumerate(rules, 1) if rule.name.lower() == "provided"]
    reached = bisect_left(ends, True, key=lambda end: _catch_everything(partition, rules[:end]))
    position = ends[reached - 1] if reached else 0
    return (*rules[:position], PARENT_QUEUE_RULE, *rules[position:])


def _catch_everything(partition: PartitionConfig, rules: tuple[PlacementRuleConfig, ...]) -> bool:
    """Return whether the rules decide even for a user and namespace that the document does not know."""
    unfiltered = tuple(rule for rule in rules if not any(link.filter for link in chain_of(rule)))
    trial = replace(partition, name=DEFAULT_PARTITION, placementrules=unfiltered)
    placement = Placer(SchedulerConfig(partitions=(trial,))).place(ApplicationRequest("-", user="_"))
    return placement.reason.startswith("rule ")  # and not the fallback queue, or no match
