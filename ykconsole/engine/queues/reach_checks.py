"""Checks of where placement rules lead: to queues that admit nobody, or to new ones with no quota."""

from contextlib import suppress
from functools import cached_property
from typing import Literal, NamedTuple

from ykconsole.engine.queues.acl import parse_acl
from ykconsole.engine.queues.amounts import read_amounts
from ykconsole.engine.queues.findings import ProblemCollector
from ykconsole.engine.queues.model import ChildTemplate, PartitionConfig, PlacementRuleConfig, QueueConfig
from ykconsole.engine.queues.names import DEFAULT_QUEUE, ROOT, quoted
from ykconsole.engine.queues.tree import chain_of, is_leaf, root_of, template_of, walk


class _Reach(NamedTuple):
    """The queues that a rule can name: `base` itself, its children, or any queue below it."""

    base: str
    extent: Literal["itself", "children", "below"]


def _reach_of(rule: PlacementRuleConfig) -> _Reach:
    kind, value = rule.name.lower(), rule.value.lower()
    if kind == "provided" or (kind == "tag" and value != "namespace"):  # these can give a full name
        return _Reach(ROOT, "below")
    if kind == "fixed" and value.startswith(ROOT):
        return _Reach(value, "itself")
    parent = _reach_of(rule.parent) if rule.parent else _Reach(ROOT, "itself")
    if parent.extent != "itself":
        return _Reach(parent.base, "below")
    # The scheduler puts "root." before a parent rule's result that lacks it.
    base = f"{ROOT}.{parent.base}" if rule.parent and not parent.base.startswith("root.") else parent.base
    return _Reach(f"{base}.{value}", "itself") if kind == "fixed" else _Reach(base, "children")


def _admits_anyone(queue: QueueConfig) -> bool:
    for text in (queue.submitacl, queue.adminacl):
        if text:
            with suppress(ValueError):
                acl = parse_acl(text)
                if not (acl.everyone or acl.users or acl.groups or acl.dropped):
                    continue
            return True  # also for a faulty list, which is reported by itself
    return False


def _has_max(owner: QueueConfig | ChildTemplate | None) -> bool:
    return bool(owner and owner.resources and any(read_amounts(owner.resources.max).values()))


class _Tree:
    """A partition's queues. Each index is built only if a rule needs it."""

    def __init__(self, root: QueueConfig) -> None:
        self.root = root

    @cached_property
    def queues(self) -> dict[str, QueueConfig]:
        return dict(walk(self.root))

    @cached_property
    def has_any_max(self) -> bool:
        return any(_has_max(queue) or _has_max(queue.childtemplate) for queue in self.queues.values())

    @cached_property
    def open_queues(self) -> set[str]:
        """The queues that admit someone, by their own access list or an ancestor's."""
        names: set[str] = set()
        for name, queue in self.queues.items():
            if name.rpartition(".")[0] in names or _admits_anyone(queue):
                names.add(name)
        return names

    @cached_property
    def open_leaves(self) -> list[str]:
        return [name for name in self.open_queues if is_leaf(self.queues[name])]

    @cached_property
    def parents_of_open_leaves(self) -> set[str]:
        return {name.rpartition(".")[0] for name in self.open_leaves}

    @cached_property
    def ancestors_of_open_queues(self) -> set[str]:
        names: set[str] = set()
        for name in self.open_queues:
            while (name := name.rpartition(".")[0]) and name not in names:
                names.add(name)
        return names

    def configured_path(self, name: str) -> list[str]:
        """Return the configured queues on the path to `name`, from the nearest up to root."""
        path: list[str] = []
        for segment in name.split("."):
            if (next_name := f"{path[-1]}.{segment}" if path else segment) not in self.queues:
                break
            path.append(next_name)
        return path[::-1]


def check_reach(collector: ProblemCollector, path: str, partition: PartitionConfig) -> None:
    """Check a partition that has no errors."""
    tree = _Tree(root_of(partition))
    rules = {f"{path}.placementrules[{n}]": rule for n, rule in enumerate(partition.placementrules)}
    for rule_path, rule in rules.items():
        _check_missing_queue(collector, rule_path, rule, tree)
    if _admits_anyone(tree.root):
        return
    if not tree.open_queues:
        # A tree with no access list at all has its own warning.
        if any(queue.submitacl or queue.adminacl for queue in tree.queues.values()):
            collector.warn(path, "no access list admits anyone, so every application is rejected")
        return
    if not tree.open_leaves and not any(rule.create for rule in rules.values()):
        which = "no rule" if rules else "the implicit provided rule does not create queues, so no rule"
        collector.warn(path, f"{which} can admit anyone: no access list on or above a leaf queue does")
        return
    for rule_path, rule in rules.items():
        _check_access(collector, rule_path, rule, tree)
    fallback = tree.queues.get(DEFAULT_QUEUE)
    if (
        fallback
        and is_leaf(fallback)
        and DEFAULT_QUEUE not in tree.open_queues
        and _Reach(DEFAULT_QUEUE, "itself") not in map(_reach_of, rules.values())
    ):
        pods = "that match no rule" if rules else "that name no queue"
        collector.warn(
            path,
            f"pods {pods} are rejected, because no access list on or above {DEFAULT_QUEUE} admits anyone",
        )


def _check_access(collector: ProblemCollector, path: str, rule: PlacementRuleConfig, tree: _Tree) -> None:
    base, extent = _reach_of(rule)
    configured = tree.configured_path(base)
    if not configured or configured[0] in tree.open_queues:
        return
    cause = f"no access list on or above {quoted(base)} admits anyone; add a submitacl"
    if extent == "children" and base in tree.parents_of_open_leaves:
        if rule.create:
            collector.warn(path, f"can create no queue, because {cause}")
    elif extent != "below" or base not in tree.ancestors_of_open_queues:
        collector.warn(path, f"admits nobody, because {cause}")


def _check_missing_queue(
    collector: ProblemCollector, path: str, top: PlacementRuleConfig, tree: _Tree
) -> None:
    """Check the queue that the outermost `fixed` rules of a chain name, if it is not in the document."""
    chain = chain_of(top)
    depth = next((depth for depth, rule in enumerate(chain) if _reach_of(rule).extent == "itself"), None)
    if depth is None or not top.create:
        return
    name = _reach_of(chain[depth]).base
    configured = tree.configured_path(name)
    if not configured or configured[0] == name:
        return
    path, queues = path + ".parent" * depth, [tree.queues[each] for each in configured]
    template = next(filter(None, map(template_of, queues)), None)
    if not chain[depth].create:
        collector.warn(
            path, f"does not match while there is no queue {quoted(name)}; add it, or set create: true here"
        )
    elif not any(map(_has_max, (*queues, template))) and tree.has_any_max:
        collector.warn(
            path,
            f"creates {quoted(name)} with no quota, because that queue is not configured; "
            "if it was renamed, write the new name here",
        )
