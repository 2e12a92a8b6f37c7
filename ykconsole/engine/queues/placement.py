"""Which queue the scheduler gives an application, decided as the scheduler decides it."""

from collections.abc import Callable, Iterable
from operator import attrgetter

from msgspec import Struct

from ykconsole.engine.objects import Step
from ykconsole.engine.queues import acl
from ykconsole.engine.queues.application import TAGS, Application, placeholders_of
from ykconsole.engine.queues.filters import Gate
from ykconsole.engine.queues.leaves import Leaf, describe, gang_refusal, leaf_of
from ykconsole.engine.queues.model import Partition, PlacementRule, Queue, SchedulerConfig
from ykconsole.engine.queues.names import (
    DEFAULT_QUEUE,
    QUEUE_NAME_RULE,
    RECOVERY,
    RECOVERY_QUEUE,
    ROOT,
    USER_NAME_RULE,
    is_queue_name,
    is_user_name,
    quoted,
)
from ykconsole.engine.queues.tree import default_partition, is_leaf, root_of, walk

NO_RULE = "no placement rule matched"
# The scheduler has no limit, but a pod's annotation can name 100,000 levels.
MAX_NAME_LENGTH = 4096


class Placement(Struct, frozen=True, gc=False):
    queue: str | None  # in lower case; None when the application is rejected
    reason: str  # the rule that placed it, or why it is rejected
    created: bool = False  # the queue does not exist yet


class LiveQueue(Struct, frozen=True):
    """A queue that the scheduler has but the document does not: a dynamic one, or one that is draining."""

    name: str
    leaf: bool
    draining: bool = False


class _Node(Struct, gc=False):
    queue: Queue | None  # None if it is not in the document
    parent: "_Node | None"
    leaf: bool
    draining: bool = False


class _Rule(Struct):
    title: str
    kind: str
    read: Callable[[Application], str]
    nothing: str  # why it has no input
    create: bool
    gate: Gate | None
    parent: "_Rule | None"


class _Rejected(Exception):
    """Unlike a rule that does not match, this ends the search."""


def _compile(rule: PlacementRule, title: str) -> _Rule:
    kind, value = rule.name.lower(), rule.value.lower()
    inputs: dict[str, tuple[Callable[[Application], str], str]] = {
        "provided": (attrgetter("queue"), "the pod names no queue"),
        "user": (attrgetter("user"), ""),
        "fixed": (lambda _: value, "it names no queue"),
        "tag": (
            TAGS.get(value, lambda _: ""),
            f"the tag {value} is {'not' if value in TAGS else 'never'} set",
        ),
    }
    read, nothing = inputs.get(kind, (lambda _: "", "there is no such rule"))
    title = f"{title} ({kind} {rule.value})" if kind in ("fixed", "tag") else f"{title} ({kind})"
    parent = _compile(rule.parent, "its parent rule") if rule.parent else None
    return _Rule(title, kind, read, nothing, rule.create, Gate(rule.filter) if rule.filter else None, parent)


class _Search(Struct, gc=False):
    """One application's way through the rules. Reasons are spelled out only if someone will read them."""

    queues: dict[str, _Node]
    application: Application
    groups: tuple[str, ...]
    explain: bool
    why: str = ""

    def miss(self, template: str, *values: str) -> str:
        if self.explain:
            self.why = template.format(*values)
        return ""

    def propose(self, rule: _Rule) -> str:
        """The queue that a rule names, or "" if it does not match."""
        value = rule.read(self.application)
        if not value:
            return self.miss("{}", rule.nothing)
        if rule.gate and not rule.gate.passes(self.application.user, self.groups):
            return self.miss("its filter leaves out user {}", self.application.user)
        if rule.kind == "fixed":
            qualified = value.startswith(ROOT)
        elif qualified := rule.kind != "user" and value.startswith("root."):
            if len(value) > MAX_NAME_LENGTH or not all(map(is_queue_name, value.split("."))):
                raise _Rejected(f"{quoted(value)} is not a queue: {QUEUE_NAME_RULE}")
        elif not is_queue_name(value := value.replace(".", "_dot_")):
            raise _Rejected(f"{quoted(value)} is not a queue: {QUEUE_NAME_RULE}")
        if not qualified:
            parent = self._parent(rule.parent) if rule.parent else ROOT
            if not parent:
                return ""
            value = f"{parent}.{value}"
        if not rule.create and value.lower() not in self.queues:
            return self.miss("{} does not exist, and create is off", value)
        return value

    def _parent(self, rule: _Rule) -> str:
        name = self.propose(rule)
        if not name:
            return self.miss("{} does not match: {}", rule.title, self.why)
        if not name.startswith("root."):
            name = f"root.{name}"
        if (node := self.queues.get(name.lower())) and node.leaf:
            raise _Rejected(f"{rule.title} gives {name}, which is a leaf and can have no children")
        return name

    def nearest(self, name: str) -> tuple[str, _Node]:
        """The queue, or else its closest ancestor that exists."""
        while name not in self.queues:
            name = name.rpartition(".")[0]
            if not name:
                raise _Rejected("the queue is not under root, which crashes the scheduler")
        return name, self.queues[name]

    def accept(self, proposed: str) -> str:
        """The proposed queue if the application may use it, or else ""."""
        if proposed == RECOVERY_QUEUE and self.application.forced:
            return proposed
        name, node = self.nearest(folded := proposed.lower())
        if name == folded and not node.leaf:
            return self.miss("{} is a parent queue", name)
        if not self._admits(node):
            return self.miss("no access list on or above {} admits user {}", name, self.application.user)
        if name == folded and node.draining:
            return self.miss("{} is draining", name)
        return proposed

    def _admits(self, node: _Node | None) -> bool:
        user, recovery = self.application.user, self.queues.get(RECOVERY_QUEUE)
        while node and node is not recovery:
            if queue := node.queue:
                for text in (queue.submitacl, queue.adminacl):
                    if text and acl.admits(text, user, self.groups):
                        return True
            node = node.parent
        return False

    def must_create(self, proposed: str) -> bool:
        name, node = self.nearest(folded := proposed.lower())
        if name == folded:
            if not node.leaf:
                raise _Rejected(f"{name} is a parent queue")
            return False
        if node.leaf or node.draining:
            raise _Rejected(f"{folded} cannot be created: {name} is {'a leaf' if node.leaf else 'draining'}")
        if folded != RECOVERY_QUEUE and RECOVERY in proposed[len(name) :].split("."):
            raise _Rejected(f"{folded} cannot be created: the name {RECOVERY} is reserved")
        return True


class Placer:
    """Build one for each configuration. It keeps no state between applications, so threads may share it."""

    def __init__(self, config: SchedulerConfig, live: Iterable[LiveQueue] = ()) -> None:
        partition = default_partition(config) or Partition()
        self._queues: dict[str, _Node] = {}
        queues = self._queues
        for name, queue in walk(root_of(partition)):
            queues[name] = _Node(queue, queues.get(name.rpartition(".")[0]), is_leaf(queue))
        for extra in sorted(live, key=attrgetter("name")):
            parent = queues.get(extra.name.rpartition(".")[0])
            queues.setdefault(extra.name, _Node(None, parent, extra.leaf, extra.draining))
        rules = [_compile(rule, f"rule {number}") for number, rule in enumerate(partition.placementrules, 1)]
        self._rules = [*(rules or [_compile(PlacementRule(name="provided"), "the implicit rule")]), _FALLBACK]

    def place(self, application: Application, steps: list[Step] | None = None) -> Placement:
        # With no groups given, a user is in one named after itself.
        search = _Search(
            self._queues, application, application.groups or (application.user,), steps is not None
        )
        try:
            placement = self._search(search, steps)
        except _Rejected as rejection:
            placement = Placement(None, str(rejection))
        if steps is not None:
            steps.append(Step("placement", self._outcome(placement, application)))
        return placement

    def _search(self, search: _Search, steps: list[Step] | None) -> Placement:
        application = search.application
        if application.groups and not is_user_name(application.user):
            raise _Rejected(f"YuniKorn refuses the user {quoted(application.user)}: {USER_NAME_RULE}")
        for rule in self._rules:
            if rule is _FALLBACK and application.forced:
                rule = _RECOVERY
            try:
                proposed = search.propose(rule)
                if proposed and search.accept(proposed):
                    created = search.must_create(proposed)
                    break
            except _Rejected as rejection:
                raise _Rejected(f"{rule.title}: {rejection}") from None
            if steps is not None:
                steps.append(Step("placement", f"Skipped {rule.title}: {search.why}"))
        else:
            return _UNPLACED
        name = proposed.lower()
        if steps is not None:
            steps.append(Step("placement", f"Matched {rule.title}: it gives {name}"))
        placeholders = placeholders_of(application) if application.task_groups else None
        if placeholders and (refusal := gang_refusal(self.leaf(name, application), name, placeholders)):
            raise _Rejected(refusal)
        return Placement(name, rule.title, created)

    def leaf(self, name: str, application: Application) -> Leaf:
        """The settings of the queue that `place` gave, once the application is in it."""
        configured = []
        node: _Node | None = _Search(self._queues, application, (), False).nearest(name)[1]
        while node:
            if node.queue:
                configured.append(node.queue)
            node = node.parent
        return leaf_of(configured[::-1], None if name == RECOVERY_QUEUE else application)

    def _outcome(self, placement: Placement, application: Application) -> str:
        if not placement.queue:
            return f"YuniKorn rejects the application: {placement.reason}"
        quota = describe(self.leaf(placement.queue, application))
        made = ", which YuniKorn creates on demand" if placement.created else ""
        return f"The application runs in {placement.queue}{made}{f' ({quota})' if quota else ''}"


_UNPLACED = Placement(None, NO_RULE)
_FALLBACK = _Rule("the fallback queue", "fixed", lambda _: DEFAULT_QUEUE, "", False, None, None)
_RECOVERY = _Rule(
    "recovery of a pod that has a node", "fixed", lambda _: RECOVERY_QUEUE, "", True, None, None
)
