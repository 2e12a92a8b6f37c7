"""The parts of the console's answers that the commands read. Other keys are ignored."""

from datetime import datetime
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from ykconsole.engine.problems import Problem

T = TypeVar("T")


class Reply(Struct, rename="camel"):
    pass


class Page(Reply, Generic[T]):
    results: list[T]


class Published(Reply):
    number: int
    created: bool
    warnings: list[Problem]


class Change(Reply):
    id: int


class Draft(Reply):
    change: int | None
    clashes: list[object]
    problems: list[Problem]


class Comparison(Reply):
    base: int | None
    base_digest: str
    changed: bool
    unified: str
    verdict: Literal["safe", "harmful", "unknown"]
    impact: str
    needs_consent: bool
    admin_only: list[str]
    warnings: list[Problem]


class Adoption(Reply):
    adopted: list[str]
    problems: list[Problem]


class Secret(Reply):
    secret: str


class Password(Reply):
    password: str


class RevisionState(Reply):
    revision: int
    state: str


class Target(Reply):
    name: str
    location: str
    state: str
    cause: str
    stale: bool
    checked_at: datetime | None


class Replica(Reply):
    name: str
    ready: bool
    stale: bool
    revision: int
    seen_at: datetime
    policy_error: str
    certificate_error: str
    registration_error: str
    reach_error: str
    left_out: list[str]


class Task(Reply):
    name: str
    ended_at: datetime
    error: str
    overdue: bool


class Worker(Reply):
    healthy: bool
    tasks: list[Task]


class StandDown(Reply):
    job: str
    registration: str
    command: str


class SetAsideItem(Reply):
    kind: str
    name: str
    cause: str


class SetAside(Reply):
    counts: dict[str, int]
    more: bool
    oldest: list[SetAsideItem]


class Status(Reply):
    revision: int | None
    state: str
    cause: str
    stuck: bool
    stale: bool
    targets: list[Target]
    replicas: list[Replica]
    standing_down: list[StandDown]
    worker: Worker
    set_aside: SetAside | None
    notices: list[str]
