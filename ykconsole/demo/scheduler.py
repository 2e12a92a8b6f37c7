"""What a scheduler would report for the sample jobs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal

from msgspec import structs

from ykconsole.demo.cluster import NAMESPACES, NODES, node_size, sample_policy
from ykconsole.demo.jobs import Job
from ykconsole.engine.applications import core
from ykconsole.engine.applications.pods import PodFacts
from ykconsole.engine.queues.amounts import Amounts, parse_amount, parse_quantities, request_of
from ykconsole.engine.queues.model import QueueConfig, QueueResources
from ykconsole.workloads.observe.pod_object import PodObject

_BAD_USER = "invalid username, it contains invalid characters"


def queue_of(job: Job) -> str:
    return ".".join(filter(None, ("root", NAMESPACES[job.namespace][1], job.namespace)))


def report(job: Job, pods: Sequence[PodObject], submitted_at: datetime) -> core.CoreApplication:
    """Return the application as the scheduler's REST API would report it."""
    items = [_allocation(pod, job) for pod in pods if not pod.spec.volumes]
    if job.leaks:
        gone = core.PodTags(namespace=job.namespace, name=f"{job.app_id}-9")
        items.append(structs.replace(items[0], uid="leaked", pod=gone))
    allocations, requests = (
        [item for item in items if item.node_id],
        [item for item in items if not item.node_id],
    )
    steps = [("Accepted", 0.01)] if items else []
    if allocations and not (job.gang and requests):
        steps.append(("Running", job.wait + 0.01))
    if job.lasted:
        end = job.wait + job.lasted
        steps = {
            "Completed": [*steps, ("Completing", end), ("Completed", end + 0.5)],
            "Failed": [steps[0], ("Failing", end), ("Failed", end + 0.1)],
            "Rejected": [("Rejected", end)],
        }[job.outcome]
    log = [
        core.StateChange(time=_nanos(submitted_at + timedelta(minutes=at)), state=name) for name, at in steps
    ]
    return core.CoreApplication(
        id=job.app_id,
        state=log[-1].state if log else "New",
        queue_name="" if job.outcome == "Rejected" else queue_of(job),
        user=job.user,
        groups=("system:authenticated",),
        submission_time=_nanos(submitted_at),
        rejected_message=_BAD_USER if job.outcome == "Rejected" else "",
        state_log=tuple(log),
        used_resource=_total([item.resource for item in allocations]),
        pending_resource=_total([item.resource for item in requests]),
        requests=tuple(requests),
        allocations=tuple(allocations),
        placeholder_data=(core.TaskGroup(name="workers", count=len(pods)),) if job.gang else (),
    )


def _nanos(moment: datetime) -> int:
    return int(moment.timestamp()) * 10**9 + moment.microsecond * 1000


def _allocation(pod: PodObject, job: Job) -> core.Allocation:
    return core.Allocation(
        uid=pod.metadata.uid,
        pod=core.PodTags(namespace=pod.metadata.namespace, name=pod.metadata.name),
        resource=request_of(pod.spec),
        node_id=pod.spec.node_name,
        placeholder=job.gang and bool(job.waiting),
        allocation_log=(core.Attempt(message=job.attempt),) if job.attempt else (),
    )


def _total(amounts: Sequence[Amounts]) -> Amounts:
    return dict(sum(map(Counter, amounts), Counter[str]()))


def _amounts(texts: Mapping[str, str] | None) -> Amounts:
    return {name: parse_amount(name, text) for name, text in (texts or {}).items()}


class SampleNumbers:
    """The scheduler's numbers for the sample cluster, calculated from its active applications."""

    def __init__(self, active: Sequence[core.CoreApplication]) -> None:
        self._active = active
        self._limits: dict[str, Amounts] = {}
        scheduler = sample_policy().scheduler
        assert scheduler
        (root,) = scheduler.partitions[0].queues or ()
        self.root = self._queue(root, "root")
        self.root.max_resource = _total([parse_quantities(node_size(name)) for name in NODES])

    def _queue(self, queue: QueueConfig, path: str) -> core.CoreQueue:
        inside = [app for app in self._active if f"{app.queue_name}.".startswith(f"{path}.")]
        if queue.limits:
            self._limits[path] = _amounts(queue.limits[0].maxresources)
        resources = queue.resources or QueueResources()
        return core.CoreQueue(
            path=path,
            status="Active",
            is_leaf=not queue.queues,
            is_managed=True,
            max_resource=_amounts(resources.max),
            guaranteed_resource=_amounts(resources.guaranteed),
            allocated_resource=_total([app.used_resource for app in inside]),
            pending_resource=_total([app.pending_resource for app in inside]),
            max_running_apps=queue.maxapplications,
            running_apps=sum(app.state == "Running" for app in inside),
            children=tuple(self._queue(child, f"{path}.{child.name}") for child in queue.queues),
        )

    def queues(self) -> Mapping[str, core.CoreQueue]:
        return {queue.path: queue for queue in self.root.walk()}

    def usage(self, kind: Literal["user", "group"], name: str) -> core.CoreUsage:
        shares = []
        for path, limit in self._limits.items():
            used = _total(
                [app.used_resource for app in self._active if (app.user, app.queue_name) == (name, path)]
            )
            shares.append(core.QueueShare(queue_path=path, resource_usage={**used}, max_resources={**limit}))
        return core.CoreUsage(queues=core.QueueShare(queue_path="root", children=tuple(shares)))

    def claim_problem(self, pod: PodFacts) -> str:
        return f"{pod.namespace}/{pod.claims} does not exist" if pod.claims else ""
