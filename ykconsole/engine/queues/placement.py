"""Choose the queue for an application in the same way as the scheduler."""

from collections.abc import Iterable
from functools import cached_property
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from ykconsole.engine.queues.application import ApplicationRequest
from ykconsole.engine.queues.ceilings import Ceiling, Path, identity_ceilings
from ykconsole.engine.queues.filters import is_pattern
from ykconsole.engine.queues.leaves import (
    LeafSettings,
    LiveQueue,
    describe_quota,
    gang_rejection_reason,
    leaf_settings,
)
from ykconsole.engine.queues.model import PartitionConfig, PlacementRuleConfig, QueueConfig, SchedulerConfig
from ykconsole.engine.queues.names import (
    DEFAULT_QUEUE,
    RECOVERY_QUEUE,
    USER_NAME_RULE,
    WILDCARD,
    is_user_name,
    quoted,
)
from ykconsole.engine.queues.rule_index import RuleIndex
from ykconsole.engine.queues.rules import (
    CompiledRule,
    QueueNode,
    Rejected,
    RuleEvaluator,
    compile_rule,
    nearest_queue,
)
from ykconsole.engine.queues.task_groups import read_gang
from ykconsole.engine.queues.tree import default_partition, is_leaf, max_of, root_of, rules_of, walk
from ykconsole.engine.steps import Step

NO_RULE = "no placement rule matched"
MAX_CACHED_PLACEMENTS = 8192
MAX_CACHED_REQUEST_BYTES = 1024


class Placement(Struct, frozen=True, gc=False):
    queue: str | None  # in lower case; None when the application is rejected
    reason: str  # the rule that placed it, or why it is rejected
    created: bool = False  # the queue does not exist yet
    borrowed: bool = False  # it needs a dynamic queue that its rule could not create again


def _request_size(application: ApplicationRequest) -> int:
    """Estimate the bytes that caching this request takes.

    Only text from the pod counts, because the namespace's text is in memory anyway.
    """
    return (
        len(application.user)
        + len(application.queue)
        + len(application.image_pull_secrets)
        + len(application.task_groups)
        + len(application.gang_parameters)
        + len("".join(application.groups))
        + 60 * len(application.groups)
    )


def named_identities(partition: PartitionConfig) -> frozenset[str] | None:
    """Return the users and groups that a filter, access list or limit names, or None if a pattern may."""
    names: list[str] = []
    for rule in rules_of(partition.placementrules):
        lists = (rule.filter.users, rule.filter.groups) if rule.filter else ()
        if any(map(is_pattern, lists)):
            return None
        names += chain(*lists)
    for _, queue in walk(root_of(partition)):
        names += f"{queue.submitacl} {queue.adminacl}".replace(",", " ").split(" ")
        for limit in queue.limits:
            names += limit.users + limit.groups
    return frozenset(names)


class Placer:
    """Places applications in the queues of one configuration. Threads may share an instance."""

    def __init__(self, config: SchedulerConfig, live: Iterable[LiveQueue] = ()) -> None:
        self._config = config
        partition = default_partition(config) or PartitionConfig()
        self._queues: dict[str, QueueNode] = {}
        self._live = {queue.name: queue for queue in live}
        self._cached_placements: dict[ApplicationRequest, Placement] = {}
        self._queue_ceilings: dict[str, Ceiling] = {}
        queues, self.limited = self._queues, False  # whether there is any user or group limit
        for name, queue in walk(root_of(partition)):
            queues[name] = QueueNode(queue, queues.get(name.rpartition(".")[0]), is_leaf(queue))
            self._live.pop(name, None)
            self.limited |= bool(queue.limits)
        for name, live_queue in sorted(self._live.items()):
            queues[name] = QueueNode(
                None, queues.get(name.rpartition(".")[0]), live_queue.leaf, live_queue.draining
            )
        rules = [compile_rule(rule, f"rule {n}") for n, rule in enumerate(partition.placementrules, 1)]
        self._rules = [*(rules or [_IMPLICIT]), _FALLBACK]
        self._index = RuleIndex(partition.placementrules, self._rules)
        self.queue_per_user = any(rule.name.lower() == "user" for rule in rules_of(partition.placementrules))
        self._named = None if self.queue_per_user else named_identities(partition)

    def place(self, application: ApplicationRequest, steps: list[Step] | None = None) -> Placement:
        key, named = application, self._named
        if named is not None and application.user not in named and is_user_name(application.user):
            # Callers whom the configuration cannot tell apart share one entry.
            key = replace(application, user="", groups=tuple(filter(named.__contains__, application.groups)))
        if steps is None and (cached := self._cached_placements.get(key)):
            return cached
        placement = self._evaluate(application, steps, False)
        # Tenants choose the size of annotations.
        if steps is None and _request_size(key) <= MAX_CACHED_REQUEST_BYTES:
            if len(self._cached_placements) >= MAX_CACHED_PLACEMENTS:
                self._cached_placements.clear()
            self._cached_placements[key] = placement
        return placement

    def place_privileged(self, application: ApplicationRequest, steps: list[Step] | None = None) -> Placement:
        """Place the application for a user whom the rules' filters and the access lists let in."""
        return self._evaluate(application, steps, True)

    def _evaluate(
        self, application: ApplicationRequest, steps: list[Step] | None, privileged: bool
    ) -> Placement:
        # A user without groups is treated as a member of a group with the user's name.
        evaluator = RuleEvaluator(
            self._queues,
            application,
            application.groups or (application.user,),
            steps is not None,
            privileged,
        )
        try:
            every_rule = privileged or steps is not None
            rules = self._rules if every_rule else self._index.rules_for(application.user, application.groups)
            placement = self._apply_rules(rules, evaluator, steps)
        except Rejected as rejection:
            placement = Placement(None, str(rejection))
        if steps is not None:
            steps.append(Step("placement", self._describe_outcome(placement, application)))
        return placement

    def _apply_rules(
        self, rules: Iterable[CompiledRule], evaluator: RuleEvaluator, steps: list[Step] | None
    ) -> Placement:
        application = evaluator.application
        if application.groups and not is_user_name(application.user):
            raise Rejected(f"YuniKorn refuses the user {quoted(application.user)}: {USER_NAME_RULE}")
        for rule in rules:
            if rule is _FALLBACK and application.forced:
                rule = _RECOVERY
            try:
                proposed = evaluator.propose(rule)
                if proposed and evaluator.accept(proposed):
                    created = evaluator.must_create(proposed)
                    break
            except Rejected as rejection:
                raise Rejected(f"{rule.title}: {rejection}") from None
            if steps is not None:
                steps.append(Step("placement", f"Skipped {rule.title}: {evaluator.skip_reason}"))
        else:
            return _UNPLACED
        name = proposed.lower()
        if steps is not None:
            steps.append(Step("placement", f"Matched {rule.title}: it gives {name}"))
        placeholders = read_gang(application.task_groups).total if application.task_groups else None
        if placeholders and (
            refusal := gang_rejection_reason(self.leaf(name, application), name, placeholders)
        ):
            raise Rejected(refusal)
        return Placement(name, rule.title, created, bool(self._live) and self._borrows(rule, name))

    def _borrows(self, rule: CompiledRule | None, name: str) -> bool:
        while rule and not self.is_configured(name):
            if not rule.create:
                return True
            rule, name = rule.parent, name.rpartition(".")[0]
        return False

    @cached_property
    def swept(self) -> "Placer":
        """This placer once the dynamic queues have been empty, so that the scheduler has removed them."""
        return Placer(self._config)

    @property
    def tells_users_apart(self) -> bool:
        return self._named is None or self.limited or bool(self._named - {"", WILDCARD})

    def is_configured(self, name: str) -> bool:
        return name in self._queues and name not in self._live

    def path(self, name: str) -> Path:
        """Return the configured queues on the way from root to this one."""
        name, configured = nearest_queue(self._queues, name)[0], []
        while name:
            if (node := self._queues.get(name)) and node.queue:
                configured.append((name, node.queue))
            name = name.rpartition(".")[0]
        return configured[::-1]

    def leaf(self, name: str, application: ApplicationRequest | None) -> LeafSettings:
        """Return the settings that the queue chosen by `place` has once the application is in it."""
        configured = [queue for _, queue in self.path(name)]
        return leaf_settings(
            configured, None if name == RECOVERY_QUEUE else application, self._live.get(name)
        )

    def leaf_if_created(self, name: str, application: ApplicationRequest | None = None) -> LeafSettings:
        """Return what a dynamic queue would get if it were created now."""
        return leaf_settings([queue for _, queue in self.path(name)], application)

    def queue_ceiling(self, name: str) -> Ceiling:
        """Return the own max and maxapplications of a configured queue."""
        if not (ceiling := self._queue_ceilings.get(name)):
            queue = self._queues[name].queue or QueueConfig()
            ceiling = self._queue_ceilings[name] = Ceiling(
                "queue", name, "", max_of(queue), queue.maxapplications
            )
        return ceiling

    def ceilings(self, name: str, application: ApplicationRequest) -> list[Ceiling]:
        """Return all that bounds the application in this leaf, in the order of the scheduler's checks."""
        path = self.path(name)
        groups = application.groups or (application.user,)
        found = identity_ceilings(path, application.user, groups) if self.limited else []
        if path[-1][0] != name:
            leaf = self.leaf(name, application)
            found.append(Ceiling("queue", name, "", leaf.max, leaf.maxapplications))
        found += (
            self.queue_ceiling(each) for each, queue in path[::-1] if queue.resources or queue.maxapplications
        )
        return [ceiling for ceiling in found if ceiling.resources or ceiling.applications]

    def _describe_outcome(self, placement: Placement, application: ApplicationRequest) -> str:
        if not placement.queue:
            return f"YuniKorn rejects the application: {placement.reason}"
        name, quota = placement.queue, describe_quota(self.leaf(placement.queue, application))
        creation_note = ", which YuniKorn creates on demand" if placement.created else ""
        text = f"The application runs in {name}{creation_note}{f' ({quota})' if quota else ''}"
        if name in self._live and (fresh := describe_quota(self.leaf_if_created(name, application))) != quota:
            text += (
                f". The queue keeps that until it is empty and is created again, with {fresh or 'no quota'}"
            )
        return text


_UNPLACED = Placement(None, NO_RULE)
_IMPLICIT = compile_rule(PlacementRuleConfig(name="provided"), "the implicit rule")
_FALLBACK = CompiledRule("the fallback queue", "fixed", lambda _: DEFAULT_QUEUE, "", False, None, None)
_RECOVERY = CompiledRule(
    "recovery of a pod that has a node", "fixed", lambda _: RECOVERY_QUEUE, "", True, None, None
)
