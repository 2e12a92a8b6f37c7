"""Checks of placement rules."""

from ykconsole.engine.patterns import MAX_PATTERN_LENGTH
from ykconsole.engine.queues.application import TAGS
from ykconsole.engine.queues.filters import Matcher, TooComplex, compile_pattern, is_pattern
from ykconsole.engine.queues.findings import ProblemCollector
from ykconsole.engine.queues.model import Filter, PartitionConfig, PlacementRuleConfig, QueueConfig
from ykconsole.engine.queues.names import (
    GROUP_NAME_RULE,
    QUEUE_NAME_RULE,
    ROOT,
    USER_NAME_RULE,
    is_group_name,
    is_queue_name,
    is_user_name,
    quoted,
)
from ykconsole.engine.queues.tree import chain_of, root_of, rules_of

RULE_NAMES = ("provided", "user", "fixed", "tag")


def filter_patterns(partition: PartitionConfig) -> list[str]:
    """Return the regular expressions in the filters of the partition's rules."""
    filters = [rule.filter for rule in rules_of(partition.placementrules) if rule.filter]
    return [entries[0] for each in filters for entries in (each.users, each.groups) if is_pattern(entries)]


def check_rules(collector: ProblemCollector, path: str, partition: PartitionConfig) -> None:
    root = root_of(partition)
    for position, top in enumerate(partition.placementrules):
        rule_path = f"{path}.placementrules[{position}]"
        errors = collector.counts["error"]
        chain = chain_of(top)
        for depth, rule in enumerate(chain):
            _check_rule(collector, rule_path + ".parent" * depth, rule, is_top=depth == 0)
        if collector.counts["error"] == errors:
            _check_static_path(collector, rule_path, chain, root)


def _check_rule(collector: ProblemCollector, path: str, rule: PlacementRuleConfig, is_top: bool) -> None:
    name = rule.name.lower()
    if name not in RULE_NAMES or not rule.name.isascii():
        collector.error(
            f"{path}.name", f"{quoted(rule.name)} is not a rule; write one of {', '.join(RULE_NAMES)}"
        )
    elif name in ("provided", "user"):
        if rule.value:
            collector.warn(f"{path}.value", f"is ignored by a {name} rule")
    elif not rule.value:
        collector.error(f"{path}.value", f"is required: the {'queue' if name == 'fixed' else 'tag'} to use")
    elif name == "fixed":
        _check_fixed(collector, f"{path}.value", rule, is_top)
    elif rule.value.lower() not in TAGS:
        advice = "pod labels are not tags; the usual ones are namespace and namespace.parentqueue"
        if "parent" in rule.value.lower():
            advice = "write namespace.parentqueue, which is the annotation yunikorn.apache.org/parentqueue"
        collector.warn(
            f"{path}.value", f"{quoted(rule.value)} is never set, so this rule never matches: {advice}"
        )
    if rule.filter:
        _check_filter(collector, f"{path}.filter", rule.filter)


def _check_fixed(collector: ProblemCollector, path: str, rule: PlacementRuleConfig, is_top: bool) -> None:
    value, shown = rule.value.lower(), quoted(rule.value)
    segments = value.split(".")
    if not all(map(is_queue_name, segments)):
        collector.error(path, f"{shown} is not a queue: {QUEUE_NAME_RULE}")
    elif not value.startswith(ROOT):
        return
    elif rule.parent:
        collector.error(
            path, f"{shown} starts with root, so counts as a full name and cannot have a parent rule"
        )
    elif segments[0] != ROOT:
        cause = f"{shown} starts with root, so counts as a full name"
        if not rule.create:
            collector.warn(path, f"{cause} and never matches; write root.{value}")
        elif is_top:
            collector.error(path, f"{cause} and would crash the scheduler; write root.{value}")
    elif value == ROOT and not is_top:
        collector.warn(path, "puts queues under root.root; leave the parent rule out to put them under root")


def _check_filter(collector: ProblemCollector, path: str, rule_filter: Filter) -> None:
    kind = rule_filter.type
    if kind.lower() not in ("", "allow", "deny"):
        collector.error(f"{path}.type", f"{quoted(kind)} is not a filter type; write allow or deny")
    elif kind.lower() == "deny" and kind != "deny":
        collector.warn(f"{path}.type", f"{quoted(kind)} acts as allow; write deny, in lower case")
    elif kind == "deny" and not rule_filter.users and not rule_filter.groups:
        collector.warn(path, "denies everyone, because it lists no users or groups")
    _check_entries(collector, f"{path}.users", rule_filter.users, is_user_name, USER_NAME_RULE)
    _check_entries(collector, f"{path}.groups", rule_filter.groups, is_group_name, GROUP_NAME_RULE)


def _check_entries(
    collector: ProblemCollector, path: str, entries: tuple[str, ...], is_name: Matcher, rule: str
) -> None:
    if not is_pattern(entries):
        for position, entry in enumerate(entries):
            if is_name(entry):
                continue
            if len(entries) == 1:
                collector.error(f"{path}[0]", f"{quoted(entry)} is neither a pattern nor a name: {rule}")
            else:
                collector.warn(
                    f"{path}[{position}]",
                    f"{quoted(entry)} is ignored: a pattern must stand alone, and {rule}",
                )
    elif len(entries[0]) > MAX_PATTERN_LENGTH:
        collector.unsupported(f"{path}[0]", f"is longer than the limit of {MAX_PATTERN_LENGTH} characters")
    else:
        try:
            compile_pattern(entries[0])
        except TooComplex as error:
            collector.unsupported(f"{path}[0]", f"{quoted(entries[0])} {error}")
        except ValueError as error:
            advice = "; write .* for everyone" if entries[0] == "*" else ""
            collector.error(f"{path}[0]", f"{quoted(entries[0])} is not a valid RE2 pattern: {error}{advice}")


def _check_static_path(
    collector: ProblemCollector, path: str, chain: list[PlacementRuleConfig], root: QueueConfig
) -> None:
    """Check the queue that the outermost `fixed` rules of a chain name, as the scheduler does on loading.

    The scheduler counts a rule here only if its name is exactly `fixed`, in lower case.
    """
    values = []
    for rule in reversed(chain):
        if rule.name != "fixed":
            break
        values.append(rule.value)
    if not values:
        return
    name = ".".join(values if values[0].startswith(ROOT) else [ROOT, *values]).lower()
    needs_parent, shown = len(values) < len(chain), quoted(name)
    queue = QueueConfig(queues=(root,))
    for segment in name.split("."):
        if not queue.queues and not queue.parent:
            collector.error(
                path, f"{shown} cannot exist, because {queue.name} is a leaf; set parent: true on it"
            )
            return
        child = next((child for child in queue.queues if child.name == segment), None)
        if not child:
            if not chain[0].create:
                collector.error(
                    path, f"there is no queue {shown} (in lower case); add it, or set create: true"
                )
            return
        queue = child
    if needs_parent and not queue.parent:
        collector.error(path, f"puts queues under {shown}, which needs parent: true even if it has children")
    elif not needs_parent and queue.parent:
        collector.error(path, f"places applications in {shown}, which is a parent queue")
    elif not needs_parent and queue.queues:
        collector.warn(path, f"never matches, because {shown} has children")
