"""What a forecast knows of the cluster. None stands for something that it does not know."""

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import msgspec
from msgspec import Struct

from ykconsole.engine.admission.deployment import DeploymentSettings
from ykconsole.engine.forecast.controllers import CONTROLLERS
from ykconsole.engine.k8s.objects import NamespaceInfo
from ykconsole.engine.k8s.quotas import Quota
from ykconsole.engine.k8s.scheduling import Constraints, Taint
from ykconsole.engine.queues.amounts import VCORE, Amounts, add_to, other_resources
from ykconsole.engine.queues.leaves import LiveQueue
from ykconsole.engine.queues.model import PartitionConfig, QueueConfig, SchedulerConfig
from ykconsole.engine.queues.placement import Placer
from ykconsole.engine.queues.tree import default_partition, root_of, walk


class Node(Struct, gc=False):
    name: str
    allocatable: Amounts
    schedulable: bool = True
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()


class PriorityClass(Struct, gc=False):
    name: str
    forbids_preemption: bool = False
    global_default: bool = False


class UtilizationTarget(Struct, frozen=True, gc=False):
    resource: str
    percent: int
    container: str = ""  # or else the whole pod


class Autoscaler(Struct, gc=False):
    """A HorizontalPodAutoscaler, with those of its metrics that depend on requests."""

    namespace: str
    name: str
    target: str  # Kind/name
    metrics: tuple[UtilizationTarget, ...]


class ReportedQueue(Struct, gc=False):
    """A queue as the scheduler last reported it. A managed queue is configured, not created by a rule."""

    name: str
    leaf: bool = True
    managed: bool = True
    used: Amounts = {}
    running_apps: int = 0
    max: Amounts = {}
    guaranteed: Amounts = {}
    max_apps: int = 0
    pending: Amounts = {}

    @property
    def busy(self) -> bool:
        return bool(self.running_apps) or any(self.used.values()) or any(self.pending.values())


class LiveApplication(Struct, gc=False):
    """An application that the scheduler has now."""

    app_id: str
    queue: str
    user: str
    groups: tuple[str, ...] = ()
    core_state: str = "Running"
    used: Amounts = {}
    pending: Amounts = {}
    reason: str = ""  # the cause of its longest wait
    submitted_at: datetime | None = None

    @property
    def starting(self) -> bool:
        """Whether it still has to get past `maxapplications`."""
        return self.core_state in ("New", "Accepted") and not any(self.used.values())


class StoredPod(Struct, gc=False):
    """A pod from the mirror. Times, maps and specs stay text, which is faster to compare than to decode."""

    uid: str
    namespace: str
    name: str
    owner: str
    app_id: str  # empty unless YuniKorn schedules it
    created_at: str  # ISO 8601 in UTC, so that text order is time order
    live: bool  # a pod that is not live is only used to place its application
    cpu: int
    memory: int
    labels: str
    annotations: str
    submitted: str  # its spec before any override
    node: str = ""
    extra: str = ""  # what it asks for besides its containers' CPU and memory
    constraints: str = ""

    @property
    def owner_kind(self) -> str:
        return self.owner.partition("/")[0]

    @property
    def other(self) -> Amounts:
        """What it asks for of the resources besides CPU and memory."""
        return other_resources(read_extra(self.extra)) if self.extra else {}

    def request(self, cpu: int, memory: int) -> Amounts:
        """Return what it asks the scheduler for, if its containers request this much."""
        return requests_of(cpu, memory, self.extra)


def requests_of(cpu: int, memory: int, extra: str, pods: int = 1) -> Amounts:
    """Return what pods with the same `extra` ask the scheduler for. `cpu` and `memory` are their sums."""
    asked = {VCORE: cpu, "memory": memory, "pods": pods}
    if extra:
        add_to(asked, read_extra(extra), pods)
    return asked


read_extra = functools.lru_cache(maxsize=1024)(msgspec.json.Decoder(Amounts).decode)


class Reservation(Struct, gc=False):
    """Nodes that the scheduler keeps empty for an application's waiting pods. It does not say which."""

    app_id: str
    nodes: int
    constraints: Constraints
    asked: Amounts


@dataclass
class ClusterView:
    """A cluster in memory. With its defaults it knows nothing, as offline.

    The mirror overrides each part, and reads it when it is first needed.
    """

    deployment: DeploymentSettings = field(default_factory=DeploymentSettings)
    namespaces: Mapping[str, NamespaceInfo] | None = None
    quotas: Sequence[Quota] = ()
    autoscalers: Sequence[Autoscaler] | None = ()
    priority_classes: Mapping[str, PriorityClass] | None = None
    nodes: Sequence[Node] | None = None
    reservations: Sequence[Reservation] = ()
    queues: Mapping[str, ReportedQueue] | None = None
    applications: Sequence[LiveApplication] = ()
    pods: Sequence[StoredPod] = ()
    stale: Collection[str] = ()  # the names of the sources that are not being kept up to date
    doubts: Sequence[str] = ()  # what is stale or incomplete, in words

    def namespace(self, name: str) -> NamespaceInfo | None:
        return (self.namespaces or {}).get(name)

    def pause_note(self, queue: str) -> str:
        """Return who paused the queue and why, or "" if that is not known."""
        return ""

    def knows_namespaces(self) -> bool:
        return self.namespaces is not None

    def is_terminating(self, namespace: str) -> bool:
        return False

    def quotas_in(self, namespaces: Collection[str] | None) -> Sequence[Quota]:
        return [quota for quota in self.quotas if namespaces is None or quota.namespace in namespaces]

    def application(self, app_id: str) -> LiveApplication | None:
        return next((each for each in self.applications if each.app_id == app_id), None)

    def applications_in(
        self, queue: str, user: str = "", limit: int | None = None
    ) -> Sequence[LiveApplication]:
        """Return the applications in a queue or below it: all users' or one's, and at most `limit`."""
        inside = (each for each in self.applications if is_within(each.queue, queue))
        return [each for each in inside if user in ("", each.user)][:limit]

    def queues_of(self, app_ids: Collection[str]) -> Mapping[str, str]:
        """Return the queue of at least these applications, or the one that each was in when it ended."""
        return {each.app_id: each.queue for each in self.applications}

    def count_applications(self) -> int:
        return len(self.applications)

    def pods_in(self, namespaces: Collection[str] | None) -> Iterable[StoredPod]:
        """Return the live pods, and those of applications that ended recently."""
        return [pod for pod in self.pods if namespaces is None or pod.namespace in namespaces]

    def running_in(self, queue: str) -> Sequence[StoredPod]:
        """Return the pods that hold resources in a queue or below it."""
        app_ids = {each.app_id for each in self.applications_in(queue)}
        return [pod for pod in self.pods if pod.live and pod.node and pod.app_id in app_ids]

    def namespaces_using(self, queues: Collection[str], words: Collection[str]) -> set[str]:
        """Return the namespaces with a pod in these queues, or whose queue or user has such a word."""
        app_ids = {each.app_id for queue in queues for each in self.applications_in(queue)}
        return {
            pod.namespace
            for pod in self.pods
            if pod.app_id in app_ids or any(word in (pod.labels + pod.annotations).lower() for word in words)
        }

    def joined_namespaces(self) -> Iterable[Collection[str]]:
        """Return the namespaces of each application that has pods in more than one."""
        homes: dict[str, set[str]] = {}
        for pod in self.pods:
            homes.setdefault(pod.app_id, set()).add(pod.namespace)
        return [names for app_id, names in homes.items() if app_id and len(names) > 1]

    def requests_by_namespace(self) -> Mapping[str, Amounts]:
        """Return the live pods' count, their containers' CPU and memory, and their other resources."""
        return _totals(
            (pod.namespace, {"pods": 1, VCORE: pod.cpu, "memory": pod.memory, **pod.other})
            for pod in self.pods
            if pod.live
        )

    def requests_by_node(self) -> Mapping[str, Amounts]:
        return _totals((pod.node, pod.request(pod.cpu, pod.memory)) for pod in self.pods if pod.live)

    def holders(self, nodes: Collection[str]) -> Mapping[str, Amounts]:
        """Return what is held on these nodes, by application or, for other schedulers, by namespace."""
        held = (pod for pod in self.pods if pod.live and pod.node in nodes)
        return _totals(
            (holder_name(pod.app_id, pod.namespace), pod.request(pod.cpu, pod.memory)) for pod in held
        )

    def has_waiting_replicas(self, app_ids: Collection[str]) -> bool:
        """Return whether one of these applications waits with a pod of a Job, a Deployment or the like."""
        waiting = (pod for pod in self.pods if pod.live and not pod.node)
        return any(pod.app_id in app_ids and pod.owner_kind in CONTROLLERS for pod in waiting)


def _totals(items: Iterable[tuple[str, Amounts]]) -> dict[str, Amounts]:
    totals: dict[str, Amounts] = {}
    for key, amounts in items:
        add_to(totals.setdefault(key, {}), amounts)
    return totals


def holder_name(app_id: str, namespace: str) -> str:
    return app_id or f"namespace {namespace}"


def is_within(queue: str, ancestor: str) -> bool:
    return queue == ancestor or queue.startswith(f"{ancestor}.")


def queues_by_name(config: SchedulerConfig | None) -> dict[str, QueueConfig]:
    return dict(walk(root_of(default_partition(config) or PartitionConfig()))) if config else {}


def live_placer(config: SchedulerConfig, reported: Mapping[str, ReportedQueue] | None) -> Placer:
    """Return a placer for the configuration and the live queues that would remain after loading it.

    A managed queue that is not in the document drains while it has work, and is otherwise removed.
    """
    configured = queues_by_name(config) if reported else {}
    kept: dict[str, LiveQueue] = {}
    for name in sorted((reported or {}).keys() - configured.keys()):
        queue, parent = (reported or {})[name], name.rpartition(".")[0]
        if parent in configured or parent in kept:
            draining = queue.managed or (parent in kept and kept[parent].draining)
            if queue.busy or not draining:
                kept[name] = LiveQueue(
                    name, queue.leaf, draining, queue.max, queue.guaranteed, queue.max_apps
                )
    return Placer(config, kept.values())
