"""The stages after admission: a stored pod's application, its gang, its limits and its nodes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ykconsole.engine.admission.application_ids import UNIQUE_SUFFIX, application_id, shim_generated_id
from ykconsole.engine.admission.gangs import (
    TASK_GROUP_NAME,
    larger_resource,
    unnameable_group,
    with_default_requests,
)
from ykconsole.engine.admission.routing import DEFAULT_SCHEDULERS, SCHEDULER_NAME
from ykconsole.engine.applications.reasons import Cause, Reason, gated_reason
from ykconsole.engine.forecast.cluster import ClusterView, LiveApplication
from ykconsole.engine.forecast.limits import Allowance, allowance_now, room_under, too_large
from ykconsole.engine.forecast.nodes import NodePool
from ykconsole.engine.k8s.objects import NamespaceInfo
from ykconsole.engine.k8s.scheduling import Constraints, SchedulingSpec, Toleration, term_for_node
from ykconsole.engine.queues.amounts import Amounts, add_to, describe_request, request_of
from ykconsole.engine.queues.application import ApplicationRequest, application_of
from ykconsole.engine.queues.ceilings import Ceiling
from ykconsole.engine.queues.names import quoted
from ykconsole.engine.queues.placement import Placer
from ykconsole.engine.queues.task_groups import Gang, TaskGroup, read_gang, read_parameters
from ykconsole.engine.steps import Step

Outcome = Literal["runs", "waits", "never", "refused"]
OUTCOMES: tuple[Outcome, ...] = ("runs", "waits", "never", "refused")  # from best to worst


class Pods(Struct):
    """Some identical pods, as the API server has stored them."""

    namespace: NamespaceInfo
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    spec: SchedulingSpec
    count: int = 1  # 0 if the API server refuses them, and then only their queue is found
    nodes: Sequence[str] = ()  # for a DaemonSet, the node of each pod


class Forecast(Struct, kw_only=True):
    """What happens to some pods. The stages fill it in."""

    reason: Reason | None = None  # why some do not run
    running: int = 0
    application: str = ""
    queue: str | None = None
    user: str = ""
    steps: list[Step] = []
    unchecked: list[str] = []

    @property
    def outcome(self) -> Outcome:
        if not self.reason:
            return "runs"
        return (
            "refused"
            if self.reason.cause == Cause.REJECTED
            else "never"
            if self.reason.permanent
            else "waits"
        )


class _Application(Struct):
    queue: str | None
    request: ApplicationRequest
    starting: bool = True
    obstacle: Reason | None = None  # holds up all of its pods
    placeholders: Counter[str] | None = None  # still free, by task group
    gang: Gang = Gang()


class Scheduler:
    """Forecasts new pods, one set after another. Each set takes its room before the next is tried."""

    def __init__(self, placer: Placer | None, cluster: ClusterView, unique_ids: bool) -> None:
        self._placer, self._cluster, self._unique_ids = placer, cluster, unique_ids
        self.pool = NodePool(cluster) if cluster.nodes is not None else None
        self._allowances: dict[tuple[str, str, str], Allowance] = {}
        self._applications: dict[str, _Application] = {}

    def schedule(self, pods: Pods, forecast: Forecast) -> None:
        spec, constraints = pods.spec, pods.spec.constraints()
        asked = request_of(spec, spec.overhead)
        forecast.unchecked += constraints.unchecked
        if not self.pool:
            forecast.unchecked.append("nodes, which are not known")
        application, separate = None, False
        if spec.scheduler_name == SCHEDULER_NAME:
            application, separate = self._join_or_place(pods, forecast)
        else:
            forecast.steps.append(Step("placement", "No queue: YuniKorn does not place this pod"))
            if spec.scheduler_name not in DEFAULT_SCHEDULERS:
                forecast.unchecked.append(f"the scheduler {spec.scheduler_name[:63]}")
                return
        if not pods.count:
            return
        if spec.node_name:
            forecast.steps.append(Step("nodes", "The pod names its node, so no queue or scheduler checks it"))
            anything = (Toleration(effect="NoSchedule", operator="Exists"),)
            constraints = replace(constraints, terms=(term_for_node(spec.node_name),), tolerations=anything)
            application = None

        ceilings = self._ceilings(application)
        reason = application and application.obstacle
        if not (reason and (reason.permanent or reason.cause == Cause.REJECTED)):
            reason = self._permanent_obstacle(pods, constraints, asked, ceilings) or reason
        if not reason and spec.scheduling_gates:
            reason = gated_reason(",".join(gate.name for gate in spec.scheduling_gates))
        if reason:
            forecast.reason = reason
            return
        count = pods.count
        if application and application.placeholders is not None:
            forecast.running = self._replace_placeholders(application, pods, asked, constraints, forecast)
            count -= forecast.running
        if count:
            starts = 0 if not (application and application.starting) else count if separate else 1
            self._take(pods, count, starts, asked, constraints, ceilings, forecast)
        if application and forecast.running:
            application.starting = False
        if forecast.outcome == "waits" and self._may_preempt(pods, application):
            forecast.unchecked.append("preemption, which may make room")

    def _ceilings(self, application: _Application | None) -> list[Ceiling]:
        if not (self._placer and application and application.queue):
            return []
        return self._placer.ceilings(application.queue, application.request)

    def _may_preempt(self, pods: Pods, application: _Application | None) -> bool:
        if pods.nodes or not (self._placer and application and application.queue):
            return bool(pods.nodes or pods.spec.priority_class_name)
        above = (queue.resources for _, queue in self._placer.path(application.queue))
        own = self._placer.leaf(application.queue, application.request).guaranteed
        return bool(own) or any(resources and resources.guaranteed for resources in above)

    def _join_or_place(self, pods: Pods, forecast: Forecast) -> tuple[_Application, bool]:
        """Return the pods' application, and whether each pod gets one of its own."""
        namespace, spec, marker = pods.namespace, pods.spec, UNIQUE_SUFFIX[1:]
        app_id = application_id(marker, pods.labels, pods.annotations) or shim_generated_id(
            marker, namespace.name, self._unique_ids
        )
        separate = app_id.endswith(UNIQUE_SUFFIX)
        request = application_of(namespace, pods.labels, pods.annotations, spec.node_name, spec.secret_names)
        application = None if separate else self._applications.get(app_id)
        if not application and not separate and (live := self._cluster.application(app_id)):
            application = self._applications[app_id] = self._joined(live, namespace)
            if request.task_groups or TASK_GROUP_NAME in pods.annotations:
                forecast.unchecked.append("the placeholders that its application already has")
        if application:
            where = f"which is in {application.queue} and" if application.queue else "which"
            joins = f"The pod joins the application {app_id}, {where} belongs to {application.request.user}"
            forecast.steps.append(Step("placement", joins))
        else:
            application = self._place(request, forecast)
            self._applications |= {app_id: application} if pods.count else {}
            if pods.count and application.queue and (gang := read_gang(request.task_groups)).groups:
                groups = tuple(with_default_requests(group, pods.namespace) for group in gang.groups)
                self._reserve(application, replace(gang, groups=groups), app_id, forecast)
        if not self._placer:
            forecast.unchecked.append("queues and their limits, because the policy has no scheduler section")
        elif self._cluster.queues is None:
            forecast.unchecked.append("what the queues hold now, and running applications that it may join")
        forecast.application, forecast.queue = app_id, application.queue
        forecast.user = application.request.user
        return application, separate

    @staticmethod
    def _joined(live: LiveApplication, namespace: NamespaceInfo) -> _Application:
        # Without the namespace's annotations, because only a new application applies them to its queue.
        request = ApplicationRequest(namespace.name, live.user, live.groups)
        joined = _Application(live.queue, request, live.starting)
        if live.core_state in ("Failing", "Failed", "Rejected"):
            message = f"Its application id belongs to an application that is {live.core_state.lower()}."
            joined.obstacle = Reason(Cause.NEVER_REACHED, message, permanent=True)
        elif live.reason == Cause.GANG_INCOMPLETE:
            joined.obstacle = Reason(Cause.GANG_INCOMPLETE, "Its application's gang is not complete yet.")
        return joined

    def _place(self, request: ApplicationRequest, forecast: Forecast) -> _Application:
        if not self._placer:
            forecast.steps.append(Step("placement", "No queue: the policy has no scheduler section"))
            return _Application(None, request)
        placement = self._placer.place(request, forecast.steps)
        rejection = Reason(Cause.REJECTED, f"YuniKorn will reject the application: {placement.reason}.")
        return _Application(placement.queue, request, obstacle=None if placement.queue else rejection)

    def _reserve(self, application: _Application, gang: Gang, app_id: str, forecast: Forecast) -> None:
        """Place a gang's placeholders. Its pods wait until all are placed."""
        if unnameable_group(gang.groups):
            return
        hard, ceilings = read_parameters(application.request.gang_parameters)[0], self._ceilings(application)
        forecast.steps.append(
            Step("gang", f"{gang.total['pods']} placeholders first reserve {describe_request(gang.total)}")
        )
        reason, trial = too_large(ceilings, gang.total, "gang"), Forecast(application=app_id)
        for group in gang.groups:
            forecast.unchecked += group.constraints.unchecked
            if self.pool and not reason:
                reason = self.pool.permanent_obstacle(group.constraints, group.placeholder)
            if not reason:
                starts = int(application.starting)
                self._take(None, group.members, starts, group.placeholder, group.constraints, ceilings, trial)
                reason, application.starting = trial.reason, False
            if reason:
                then = "fails" if hard else "is scheduled as if it were no gang"
                message = (
                    f"The gang cannot reserve task group {quoted(group.name)}. {reason.message} "
                    f"After its placeholder timeout it {then}."
                )
                application.obstacle = Reason(
                    Cause.GANG_INCOMPLETE, message, permanent=hard and reason.permanent
                )
                return
        application.gang = gang
        application.placeholders = Counter({group.name: group.members for group in gang.groups})

    def _replace_placeholders(
        self,
        application: _Application,
        pods: Pods,
        asked: Amounts,
        constraints: Constraints,
        forecast: Forecast,
    ) -> int:
        """Return how many of the pods take the place of a placeholder."""
        free, group = (
            application.placeholders,
            application.gang.group(pods.annotations.get(TASK_GROUP_NAME, "")),
        )
        if not group or not free or not free[group.name]:
            return 0
        dropped = bool(larger_resource(asked, group))
        replaced = free[group.name] if dropped else min(pods.count, free[group.name])
        free[group.name] -= replaced
        stays = not dropped and self._accepts_member(group, constraints)
        for allowance in self._allowances_under(self._ceilings(application)):
            add_to(allowance.used, group.placeholder, -replaced)
            add_to(allowance.used, asked, replaced * stays)
        if not stays:
            # The room that the placeholders give back on their nodes is not counted, which errs on waiting.
            return 0
        forecast.steps.append(Step("gang", f"It takes the place of a placeholder of {quoted(group.name)}"))
        return replaced

    def _accepts_member(self, group: TaskGroup, member: Constraints) -> bool:
        """Return whether a member may use every node that its placeholder may be on."""
        return not self.pool or {node.name for node in self.pool.usable(group.constraints)} <= {
            node.name for node in self.pool.usable(member)
        }

    def _permanent_obstacle(
        self, pods: Pods, constraints: Constraints, asked: Amounts, ceilings: Sequence[Ceiling]
    ) -> Reason | None:
        for each in _for_each_node(pods, constraints):
            if self.pool and (reason := self.pool.permanent_obstacle(each, asked)):
                by_yunikorn = pods.spec.scheduler_name == SCHEDULER_NAME
                if pods.nodes and by_yunikorn and reason.cause == Cause.NO_NODE_LARGE_ENOUGH:
                    return replace(reason, message=f"{reason.message} {_STALLS}")
                return reason
        return too_large(ceilings, asked)

    def _allowances_under(self, ceilings: Sequence[Ceiling]) -> list[Allowance]:
        for ceiling in ceilings:
            if ceiling.key not in self._allowances and self._placer:
                self._allowances[ceiling.key] = allowance_now(ceiling, self._cluster, self._placer)
        return [self._allowances[ceiling.key] for ceiling in ceilings]

    def _take(
        self,
        pods: Pods | None,
        count: int,
        starts: int,
        asked: Amounts,
        constraints: Constraints,
        ceilings: Sequence[Ceiling],
        forecast: Forecast,
    ) -> None:
        """Give room to as many of `count` pods as fit, and say why the rest wait."""
        allowances, app_id = self._allowances_under(ceilings), forecast.application or " "
        placed = allowed = room_under(allowances, asked, count, starts)
        if self.pool and allowed:
            placed, pinned = 0, _for_each_node(pods, constraints)[:allowed] if pods else [constraints]
            for each in pinned:
                wanted = 1 if pods and pods.nodes else allowed
                # YuniKorn gives up a reservation for a pod that needs that very node.
                placed += (taken := self.pool.take(each, asked, wanted, "" if each.pinned_to else app_id))
                if taken < wanted and not forecast.reason:
                    forecast.reason = self.pool.crowding(each, asked, app_id) or _RESERVED
        for allowance in allowances:
            allowance.charge(asked, placed, starts)
        forecast.running += placed
        for allowance in allowances if placed == allowed < count else ():
            forecast.reason = forecast.reason or allowance.obstacle(asked, starts > placed)
        if pods and not forecast.reason:
            self._describe_room(asked, constraints, ceilings, forecast.steps)

    def _describe_room(
        self, asked: Amounts, constraints: Constraints, ceilings: Sequence[Ceiling], steps: list[Step]
    ) -> None:
        if ceilings:
            steps.append(Step("limits", f"It fits the limits of {', '.join(map(str, ceilings))}"))
        if self.pool:
            usable = f"{len(self.pool.usable(constraints))} of {len(self.pool.nodes)} nodes accept it"
            steps.append(Step("nodes", f"{usable}, and there is room for {describe_request(asked)}"))


_STALLS = "YuniKorn retries such a pod without end, and may then place no other pod."
_RESERVED = Reason(Cause.NODES_RESERVED, "The nodes with room may be kept for pods that already wait.")


def _for_each_node(pods: Pods, constraints: Constraints) -> list[Constraints]:
    return [replace(constraints, terms=(term_for_node(name),)) for name in pods.nodes] or [constraints]
