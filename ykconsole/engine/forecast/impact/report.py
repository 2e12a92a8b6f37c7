"""What a replay finds. CPU is in millicores and memory in bytes.

"Before" and "after" are the same pods created again under the published policy and under the candidate, so
they differ only by the change under review. "Now" is what the pods request as they are.
"""

from typing import Literal

from msgspec import Struct, field

from ykconsole.engine.k8s.resources import QosClass
from ykconsole.engine.queues.amounts import VCORE, Amounts, add_to, other_resources

Verdict = Literal["safe", "harmful", "unknown"]


class Demand(Struct, gc=False):
    """The requests of some pods together. `other` has every resource besides CPU and memory."""

    pods: int = 0
    cpu: int = 0
    memory: int = 0
    other: Amounts = {}

    @classmethod
    def of(cls, asked: Amounts) -> "Demand":
        return cls(asked.get("pods", 0), asked.get(VCORE, 0), asked.get("memory", 0), other_resources(asked))

    def add(self, other: "Demand") -> None:
        self.pods += other.pods
        self.cpu += other.cpu
        self.memory += other.memory
        add_to(self.other, other.other)

    def count(self, pods: int, cpu_each: int, memory_each: int, other_each: Amounts) -> None:
        self.pods += pods
        self.cpu += pods * cpu_each
        self.memory += pods * memory_each
        add_to(self.other, other_each, pods)


class Totals(Struct, gc=False):
    """A namespace, a queue or the whole cluster. `resized` counts its pods whose resources change."""

    name: str = ""
    now: Demand = field(default_factory=Demand)
    before: Demand = field(default_factory=Demand)
    after: Demand = field(default_factory=Demand)
    resized: int = 0

    @property
    def cpu_change(self) -> int:
        return self.after.cpu - self.before.cpu

    @property
    def memory_change(self) -> int:
        return self.after.memory - self.before.memory

    @property
    def changed(self) -> bool:
        return bool(self.resized) or self.before != self.after

    def add(self, other: "Totals") -> None:
        self.now.add(other.now)
        self.before.add(other.before)
        self.after.add(other.after)
        self.resized += other.resized


class Footprint(Struct, frozen=True, rename="camel", gc=False):
    """One pod as the scheduler and quotas count it. `unset` has what some container omits."""

    cpu: int
    memory: int
    cpu_limit: int
    memory_limit: int
    qos: QosClass
    unset: tuple[str, ...] = ()


class PodChange(Struct, gc=False):
    """`reasons` is filled in only in the list of clamps."""

    uid: str
    namespace: str
    name: str
    owner: str
    override: str
    before: Footprint
    after: Footprint
    queue: str = ""
    gang: bool = False
    reasons: tuple[str, ...] = ()


class AuditTotals(Struct, gc=False):
    """The pods that an audit override would change: as they are admitted, and if it were enforced."""

    override: str
    admitted: Demand = field(default_factory=Demand)
    enforced: Demand = field(default_factory=Demand)

    @property
    def cpu_change(self) -> int:
        return self.enforced.cpu - self.admitted.cpu

    @property
    def memory_change(self) -> int:
        return self.enforced.memory - self.admitted.memory


class QuotaRefusal(Struct, gc=False):
    """`pods` counts those that would be charged more, or that would lack a value that the quota needs."""

    namespace: str
    quota: str
    resource: str
    hard: str
    before: str
    after: str
    pods: int
    message: str


class CaughtGang(Struct, gc=False):
    """A gang that is still assembling. It `breaks` if later members may outgrow their placeholders."""

    application: str
    namespace: str
    placeholders: int
    waiting: int  # members that have no node yet
    breaks: bool
    message: str


class AutoscalerShift(Struct, gc=False):
    """One metric of a HorizontalPodAutoscaler. `factor` is null if a request is missing before or after."""

    namespace: str
    name: str
    target: str
    resource: str
    container: str
    pods: int
    factor: float | None
    message: str


class RoutingChange(Struct, gc=False):
    namespace: str
    change: Literal["gains", "loses"]
    pods: int


class ApplicationChange(Struct, gc=False):
    """A queue is null where YuniKorn rejects the application, or does not see it."""

    application: str
    namespace: str
    user: str
    pods: int
    before: str | None
    after: str | None
    reason: str


class QueueRisk(Struct, gc=False):
    queue: str
    risk: Literal["drains", "shrinks", "unbounded", "outdated", "overpromised"]
    message: str


class PodOutcome(Struct, gc=False):
    """A pod that would be killed, would be blocked or would start. The amounts are its requests now."""

    uid: str
    namespace: str
    name: str
    owner: str
    application: str
    queue: str
    cpu: int
    memory: int
    other: Amounts
    reason: str


class Kill(PodOutcome, gc=False):
    """`after_seconds` counts from when the change is loaded. It is null if the scheduler must restart."""

    after_seconds: float | None


class ClosedNamespace(Struct, gc=False):
    """A namespace in which YuniKorn would reject a pod that names no queue, whoever creates it."""

    namespace: str
    reason: str
