"""The API's queries and response bodies. CPU and `vcore` are in millicores, and memory is in bytes."""

from datetime import date, datetime
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from rest_framework import serializers

from ykconsole.common.api.query import MAX_OFFSET, Query
from ykconsole.engine.applications.admission_audit import Escape
from ykconsole.engine.applications.excess import ExcessCause
from ykconsole.engine.applications.history import Transition
from ykconsole.engine.applications.lifecycle import ApplicationState
from ykconsole.engine.applications.mismatches import Mismatch
from ykconsole.engine.applications.outcomes import Outcome
from ykconsole.engine.applications.preemptions import PreemptionCause
from ykconsole.engine.applications.reasons import Reason
from ykconsole.engine.queues.amounts import Amounts
from ykconsole.workloads import usage
from ykconsole.workloads.reports import ContainerSizes
from ykconsole.workloads.usage import UsageGap, Waits
from ykconsole.workloads.usage_report import REPORT_GROUPINGS, Grouping, ReportDay, ReportRow

T = TypeVar("T", bound=Struct)


class CamelCaseStruct(Struct, rename="camel"):
    pass


def build(schema: type[T], row: Any, **values: Any) -> T:
    """Return an instance of `schema`. Each field not in `values` is the row's attribute of that name."""
    return schema(
        **{name: getattr(row, name) for name in schema.__struct_fields__ if name not in values}, **values
    )


class ApplicationRun(CamelCaseStruct):
    """One run of an application id. `staleSince` is set while the scheduler or the pods cannot be read.

    `outcome` is null while it has a live pod, and can still change until `finishedAt` is set. `used` includes
    a gang's placeholders.
    """

    id: int
    app_id: str = msgspec.field(name="applicationId")
    latest: bool
    outcome: Outcome | None
    outcome_detail: str
    state: ApplicationState
    state_since: datetime
    stale_since: datetime | None
    core_state: str
    shim_state: str = msgspec.field(name="derivedShimState")
    pod_state: str = msgspec.field(name="derivedState")
    queue: str
    user: str
    groups: tuple[str, ...]
    namespaces: tuple[str, ...]
    submitted_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    wait_seconds: float | None
    used: Amounts
    pending: Amounts
    live_pods: int
    waiting_pods: int
    waiting_since: datetime | None
    reason: Reason | None
    mismatches: tuple[Mismatch, ...] = msgspec.field(name="drift")


class ApplicationDetail(ApplicationRun):
    reasons: tuple[Reason, ...]
    timeline: list[Transition]


class MirroredPod(CamelCaseStruct):
    """`joined` is true while it is in an application that a pod of another namespace started.

    `bypassedAt` is when it last took resources with no check by its queue. `startedAt` is when it got a node.
    """

    uid: str
    namespace: str
    name: str
    owner: str
    user: str
    app_id: str = msgspec.field(name="applicationId")
    scheduler_name: str
    node: str
    phase: str
    live: bool
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    gone_at: datetime | None
    outcome: Outcome | None
    end_reason: str
    exit_code: int | None
    oom_kills: int
    stale_since: datetime | None
    escape: Escape | None
    joined: bool
    bypassed_at: datetime | None
    override: str
    revision: int | None
    cpu: int
    memory: int
    original_cpu: int
    original_memory: int
    requests: Amounts
    containers: list[ContainerSizes]
    reason: Reason | None


class PreemptedPod(CamelCaseStruct):
    """The taker's fields are empty if the cause is `quota`.

    `revision` is the last one that changed the settings behind it, or null.
    """

    at: datetime
    cause: PreemptionCause
    uid: str
    namespace: str
    name: str
    app_id: str = msgspec.field(name="applicationId")
    queue: str
    resources: Amounts
    taker_uid: str
    taker_namespace: str
    taker_name: str
    taker_app_id: str = msgspec.field(name="takerApplicationId")
    taker_queue: str
    revision: int | None


class UsageReportBody(CamelCaseStruct):
    """`end` is the time up to which live pods are counted. In `gaps`, deleted pods may be missing."""

    by: Grouping
    first_day: date = msgspec.field(name="from")
    last_day: date = msgspec.field(name="to")
    end: datetime
    results: list[ReportRow]
    next: str | None
    days: list[ReportDay]
    gaps: list[UsageGap]


class QueueUsage(CamelCaseStruct):
    """`waits` covers the applications submitted in the last 24 hours.

    `aboveMax` is set while the queue holds more than its maximum, and gives the cause. `removedAt` is set for
    a dynamic queue that the scheduler has removed because it was idle.
    """

    path: str
    leaf: bool
    managed: bool
    status: str
    stale_since: datetime | None
    guaranteed: Amounts
    max: Amounts
    used: Amounts
    pending: Amounts
    running_apps: int
    max_apps: int
    above_max: ExcessCause | None
    removed_at: datetime | None
    waits: Waits


class FreedRequests(CamelCaseStruct):
    override: str
    namespace: str
    pods: int
    cpu: int
    memory: int
    original_cpu: int
    original_memory: int


class SourceFreshness(CamelCaseStruct):
    name: str
    stale: bool
    fresh_at: datetime | None
    error: str


class UsageHistoryQuery(Query):
    queue = serializers.CharField(default="root")
    span = serializers.ChoiceField(list(usage.SPANS), default="24h")


class UsageReportQuery(Query):
    by = serializers.ChoiceField(REPORT_GROUPINGS, default="queue")
    to = serializers.DateField(required=False, help_text="The last day, in UTC. Today by default.")
    name = serializers.CharField(required=False, help_text="Only this row, or this queue and those below it.")
    depth = serializers.IntegerField(
        required=False, help_text="Add up queues at this many levels below root."
    )
    limit = serializers.IntegerField(min_value=1, required=False, help_text="Rows per page. All by default.")
    offset = serializers.IntegerField(min_value=0, max_value=MAX_OFFSET, default=0, help_text="Rows to skip.")

    def get_fields(self) -> dict[str, Any]:
        first = serializers.DateField(
            required=False, help_text="The first day. By default, 30 days are covered."
        )
        return {"from": first, **super().get_fields()}
