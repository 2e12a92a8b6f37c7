"""The parts of the scheduler core's REST replies that we read. Times are Unix nanoseconds."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct, field

from ykconsole.engine.queues.amounts import Amounts

Nanos = Annotated[int, Meta(ge=0)]


class CoreReply(Struct, kw_only=True, rename="camel", omit_defaults=True, gc=False):
    pass


class PodTags(Struct, frozen=True, gc=False):
    namespace: str = field(default="", name="kubernetes.io/meta/namespace")
    name: str = field(default="", name="kubernetes.io/meta/podName")


class Attempt(CoreReply):
    """One reason why the core skipped a request."""

    message: str = ""
    last_occurrence: int = 0


class Allocation(CoreReply):
    """The resources that one pod holds or, if it has no node yet, requests."""

    uid: str = field(name="allocationKey")
    pod: PodTags = field(default=PodTags(), name="allocationTags")
    resource: Amounts = {}
    node_id: str = ""
    placeholder: bool = False
    originator: bool = False  # the pod that gave the application its queue and user
    request_time: int = 0
    allocation_log: tuple[Attempt, ...] = ()


class StateChange(CoreReply):
    time: Nanos
    state: str = field(name="applicationState")


class TaskGroup(CoreReply):
    name: str = field(default="", name="taskGroupName")
    count: int = 0
    timedout: int = 0


class CoreApplication(CoreReply):
    id: str = field(name="applicationID")
    state: str = field(name="applicationState")
    queue_name: str = ""
    user: str = ""
    groups: tuple[str, ...] = ()
    submission_time: Nanos = 0
    rejected_message: str = ""
    state_log: tuple[StateChange, ...] = ()
    used_resource: Amounts = {}
    pending_resource: Amounts = {}
    requests: tuple[Allocation, ...] = ()
    allocations: tuple[Allocation, ...] = ()
    placeholder_data: tuple[TaskGroup, ...] = ()
    reservations: tuple[str, ...] = ()  # the requests for which a node is kept empty
    unreadable: str = ""  # not the core's: why nothing but the id is known

    @classmethod
    def failed(cls, app_id: str, cause: str) -> "CoreApplication":
        return cls(id=app_id, state="", unreadable=cause)


class CoreQueue(CoreReply):
    path: str = field(name="queuename")
    status: str = ""
    is_leaf: bool = False
    is_managed: bool = False
    max_resource: Amounts = {}
    guaranteed_resource: Amounts = {}
    allocated_resource: Amounts = {}
    pending_resource: Amounts = {}
    max_running_apps: int = 0
    running_apps: int = 0
    allocating_accepted_apps: tuple[str, ...] = ()
    children: "tuple[CoreQueue, ...]" = ()
    unreadable: str = ""  # not the core's: why nothing but the path and the children is known

    def walk(self) -> "Iterator[CoreQueue]":
        """Yield this queue and all below it, parents first. A tenant's placement decides how deep that is."""
        waiting = [self]
        while waiting:
            yield (queue := waiting.pop())
            waiting += reversed(queue.children)


class QueueShare(CoreReply):
    """What one user or group holds in a queue, and its limit there."""

    queue_path: str
    # Up to 1.6 these two are wrapped as {"Resources": {...}}.
    resource_usage: dict[str, int | Amounts | None] = {}
    max_resources: dict[str, int | Amounts | None] = {}
    running_applications: tuple[str, ...] = ()
    max_applications: int = 0
    children: "tuple[QueueShare, ...]" = ()

    @property
    def used(self) -> Amounts:
        return _unwrap(self.resource_usage)

    @property
    def limit(self) -> Amounts:
        return _unwrap(self.max_resources)


def _unwrap(amounts: dict[str, int | Amounts | None]) -> Amounts:
    wrapped = amounts.get("Resources")
    return wrapped if isinstance(wrapped, dict) else {k: v for k, v in amounts.items() if isinstance(v, int)}


class CoreUsage(CoreReply):
    """The usage and limits of a user or a group, by queue."""

    queues: QueueShare | None = None
    groups: dict[str, str] = {}  # for a user: the group that each application counts against


class _Quantity(CoreReply):
    value: int = 0


class _EventResources(CoreReply):
    resources: dict[str, _Quantity] = {}


class CoreEvent(CoreReply):
    type: int = 0
    change: int = field(default=0, name="eventChangeType")
    detail: int = field(default=0, name="eventChangeDetail")
    object_id: str = field(default="", name="objectID")
    reference_id: str = field(default="", name="referenceID")
    message: str = ""
    time: Nanos = field(default=0, name="timestampNano")
    resource: Raw = Raw(b"{}")  # few events are read this far

    def amounts(self) -> Amounts:
        try:
            found = msgspec.json.decode(self.resource, type=_EventResources)
        except msgspec.ValidationError:
            return {}
        return {name: quantity.value for name, quantity in found.resources.items()}


class CoreFeedHead(CoreReply):
    instance: str = field(name="InstanceUUID")  # new for each scheduler process
    lowest: int = field(name="LowestID")
    highest: int = field(name="HighestID")


class CoreEventBatch(CoreFeedHead):
    records: list[CoreEvent] | None = field(default=None, name="EventRecords")
