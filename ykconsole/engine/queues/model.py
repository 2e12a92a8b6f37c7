"""YuniKorn's queues.yaml as typed values. Fields keep the scheduler's own spelling."""

from typing import ClassVar

from msgspec import Struct


class Section(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Resources(Section, frozen=True):
    # None and {} differ: the scheduler refuses even an empty map on the root queue.
    guaranteed: dict[str, str] | None = None
    max: dict[str, str] | None = None


class Limit(Section, frozen=True):
    limit: str = ""  # a description
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    maxresources: dict[str, str] | None = None
    maxapplications: int = 0


class ChildTemplate(Section, frozen=True):
    maxapplications: int = 0
    properties: dict[str, str] = {}
    resources: Resources | None = None


class Queue(Section, frozen=True):
    name: str = ""
    parent: bool = False
    resources: Resources | None = None
    maxapplications: int = 0
    properties: dict[str, str] = {}
    submitacl: str = ""
    adminacl: str = ""
    childtemplate: ChildTemplate | None = None
    limits: tuple[Limit, ...] = ()
    queues: tuple["Queue", ...] = ()


class Filter(Section, frozen=True):
    type: str = ""
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()


class PlacementRule(Section, frozen=True):
    # A well-known example gives `parent` as a list, which the scheduler cannot read.
    SHAPE: ClassVar = "one rule, such as {name: tag, value: namespace.parentqueue} with no dash before it"

    name: str = ""
    value: str = ""
    create: bool = False
    filter: Filter | None = None
    parent: "PlacementRule | None" = None


class Preemption(Section, frozen=True):
    enabled: bool | None = None
    quotapreemptionenabled: bool | None = None


class NodeSortPolicy(Section, frozen=True):
    SHAPE: ClassVar = "a mapping, such as {type: binpacking}"

    type: str = ""
    resourceweights: dict[str, float] = {}


class UserGroupResolver(Section, frozen=True):
    type: str = ""


class Partition(Section, frozen=True):
    name: str = ""
    placementrules: tuple[PlacementRule, ...] = ()
    preemption: Preemption | None = None
    nodesortpolicy: NodeSortPolicy | None = None
    usergroupresolver: UserGroupResolver | None = None
    limits: tuple[Limit, ...] = ()
    queues: tuple[Queue, ...] | None = None  # the scheduler refuses a partition without the key


class SchedulerConfig(Section, frozen=True):
    partitions: tuple[Partition, ...] = ()
