"""Find everything that the scheduler would refuse, crash on or silently ignore, without running it."""

import math
from collections.abc import Iterator

from ykconsole.engine.patterns import check_total_size
from ykconsole.engine.problems import Problem, join_path
from ykconsole.engine.queues.findings import ProblemCollector
from ykconsole.engine.queues.guarantee_checks import check_guarantees
from ykconsole.engine.queues.model import PartitionConfig, QueueConfig, SchedulerConfig
from ykconsole.engine.queues.names import DEFAULT_PARTITION, quoted
from ykconsole.engine.queues.queue_checks import check_queue_tree
from ykconsole.engine.queues.reach_checks import check_reach
from ykconsole.engine.queues.rule_checks import check_rules, filter_patterns
from ykconsole.engine.queues.tree import chain_of, default_partition, partition_name, root_of

MAX_PARTITIONS = 16
MAX_QUEUES = 20_000
MAX_LEVELS = 24
MAX_RULES = 2_000  # onboarding adds two for each team
MAX_CHAIN = 8


def check_scheduler(config: SchedulerConfig, path: str = "") -> Iterator[Problem]:
    collector = ProblemCollector()
    path = join_path(path, "partitions")
    _check_size(collector, path, config)
    if not collector.problems:
        _check_partitions(collector, path, config)
    return iter(collector.problems)


def _check_size(collector: ProblemCollector, path: str, config: SchedulerConfig) -> None:
    level: list[QueueConfig] = [root_of(partition) for partition in config.partitions]
    queues = levels = 0
    while level:
        queues, levels = queues + len(level), levels + 1
        level = [child for queue in level for child in queue.queues]
    rules = [rule for partition in config.partitions for rule in partition.placementrules]
    for count, limit, what in (
        (len(config.partitions), MAX_PARTITIONS, "partitions"),
        (queues, MAX_QUEUES, "queues"),
        (levels, MAX_LEVELS, "levels of queues"),
        (len(rules), MAX_RULES, "placement rules"),
        (max((len(chain_of(rule)) for rule in rules), default=0), MAX_CHAIN, "rules in one chain of parents"),
    ):
        if count > limit:
            collector.unsupported(path, f"there are {count:,} {what}; the limit is {limit:,}")
    patterns = (pattern for partition in config.partitions for pattern in filter_patterns(partition))
    for problem in check_total_size(patterns, path):
        collector.unsupported(path, problem.message)


def _check_partitions(collector: ProblemCollector, path: str, config: SchedulerConfig) -> None:
    if not default_partition(config):
        collector.error(
            path, "needs a partition named default: without it the scheduler hangs or rejects every pod"
        )
    seen = set()
    for position, partition in enumerate(config.partitions):
        partition_path, name = f"{path}[{position}]", partition_name(partition)
        if name.lower() in seen:
            collector.error(f"{partition_path}.name", f"there is already a partition named {quoted(name)}")
        elif name != DEFAULT_PARTITION:
            collector.warn(
                f"{partition_path}.name", "no pod reaches this partition: Kubernetes uses only default"
            )
        seen.add(name.lower())
        _check_settings(collector, partition_path, partition)
        errors = collector.counts["error"]
        check_rules(collector, partition_path, partition)
        check_queue_tree(collector, partition_path, partition)
        if collector.counts["error"] == errors:
            check_reach(collector, partition_path, partition)
            check_guarantees(collector, partition_path, partition)


def _check_settings(collector: ProblemCollector, path: str, partition: PartitionConfig) -> None:
    if sorting := partition.nodesortpolicy:
        if sorting.type not in ("", "fair", "binpacking"):
            collector.error(
                f"{path}.nodesortpolicy.type", f"{quoted(sorting.type)} is neither fair nor binpacking"
            )
        for name, weight in sorting.resourceweights.items():
            weight_path = f"{path}.nodesortpolicy.resourceweights.{name}"
            collector.check_resource_name(weight_path, name)
            if weight < 0 or not math.isfinite(weight):
                collector.error(weight_path, "must be a finite number, zero or more")
    resolver = partition.usergroupresolver
    if resolver and resolver.type not in ("", "os", "ldap", "test"):
        collector.warn(
            f"{path}.usergroupresolver.type", f"{quoted(resolver.type)} resolves nothing; write os or ldap"
        )
