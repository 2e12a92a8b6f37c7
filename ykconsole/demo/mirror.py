"""Fills the mirror with sample data, using the same code as the worker."""

import math
import random
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from django.apps import apps
from django.conf import settings
from django.db import transaction
from django.db.models import F
from django.utils import timezone
from msgspec import Raw

from ykconsole.demo import cluster, jobs
from ykconsole.demo.scheduler import SampleNumbers, queue_of, report
from ykconsole.engine.admission.application_ids import APP_ID
from ykconsole.engine.admission.compiled_policy import CompiledPolicy
from ykconsole.engine.admission.routing import SCHEDULER_NAME
from ykconsole.engine.applications.core import CoreApplication, CoreEvent, CoreQueue
from ykconsole.engine.applications.events import REQUEST_EVENT
from ykconsole.engine.applications.mismatches import GRACE_PERIOD
from ykconsole.engine.forecast.cluster import ClusterView
from ykconsole.engine.forecast.explain import explain
from ykconsole.engine.forecast.pending import PendingReasons
from ykconsole.engine.k8s import objects
from ykconsole.engine.k8s.quantity import format_cpu, format_memory
from ykconsole.engine.policy.document import Policy
from ykconsole.engine.yaml.manifests import read_manifests
from ykconsole.policy.published import newest_revision
from ykconsole.workloads import mirror
from ykconsole.workloads.cluster_view import MirroredCluster
from ykconsole.workloads.models import Pod, QueueSample, ResourceQuota, Source
from ykconsole.workloads.observe import kinds
from ykconsole.workloads.observe.admission_audit import AdmissionAuditor
from ykconsole.workloads.observe.applications import SchedulerReading, reconcile
from ykconsole.workloads.observe.archive import archive
from ykconsole.workloads.observe.objects import Changes
from ykconsole.workloads.observe.pod_object import PodObject
from ykconsole.workloads.observe.pod_rows import Sighting
from ykconsole.workloads.observe.pods import PodWriter
from ykconsole.workloads.observe.preemptions import PreemptionLinker, record_preemptions
from ykconsole.workloads.observe.upsert import batched, upsert
from ykconsole.workloads.observe.usage import store_queues

_INSTANCE = "sample"
_CHARTED = ("vcore", "memory", cluster.GPU)


@transaction.atomic
def seed_mirror(now: datetime | None = None) -> None:
    """Replace the mirror and the history. The same `now` and published policy give the same rows."""
    now = (now or timezone.now()).replace(microsecond=0)
    for model in apps.get_app_config("workloads").get_models():
        model._default_manager.all().delete()
    began = now - timedelta(days=30)
    _store_cluster(began)

    revision = newest_revision()
    policy, number = (revision.policy, revision.number) if revision else (cluster.sample_policy(), 1)
    policy = msgspec.structs.replace(policy, scheduler=None)  # placement is not replayed here
    auditor = AdmissionAuditor(lambda: settings.ENVIRONMENT.deployment)
    # The sample pods are older than the sample revisions.
    auditor.add_revision(number, began, CompiledPolicy(policy, number, settings.ENVIRONMENT.deployment))
    writer, namespaces = PodWriter(auditor, unique_ids=lambda: False), mirror.namespaces()

    names = (Source.SCHEDULER, Source.QUEUES, Source.PODS, *(kind.name for kind in kinds.KINDS))
    Source.objects.bulk_create(Source(name=name, fresh_at=now, changed_at=now) for name in names)
    active, idle = {}, PendingReasons(SampleNumbers([]), ClusterView())
    for job in (*jobs.finished(), *jobs.CURRENT):
        submitted_at = now - timedelta(seconds=int(60 * job.age))
        pods = list(_pods(job, submitted_at, policy, number, namespaces))
        ended_at = submitted_at + timedelta(minutes=job.wait + job.lasted)
        writer.store(Changes(pods), Sighting(now, ended_at))
        if not job.listed or pods[0].spec.scheduler_name != SCHEDULER_NAME:
            continue
        app = report(job, pods, submitted_at)
        if not job.lasted:
            active[app.id] = app
            continue
        later = ended_at + timedelta(minutes=5)
        reconcile([app.id], SchedulerReading(later, _INSTANCE, endings={app.id: [app]}), idle)
        if job.preempted_by:
            _store_preemptions(app, next(each for each in jobs.CURRENT if each.app_id == job.preempted_by))
        if job.outcome == "Completed":
            uids = [pod.metadata.uid for pod in pods]
            writer.store(Changes(deleted=uids), Sighting(later, later))
            archive(uids, later, waits_for_queue=True)

    numbers = SampleNumbers(list(active.values()))
    app_ids = sorted(set(Pod.objects.filter(live=True).exclude(app_id="").values_list("app_id", flat=True)))
    app_ids += PreemptionLinker(lambda: numbers.root).link(now)
    for moment in (now - GRACE_PERIOD, now):  # a mismatch must be seen twice
        reconcile(
            app_ids,
            SchedulerReading(moment, _INSTANCE, active.get),
            PendingReasons(numbers, MirroredCluster()),
        )
    store_queues(numbers.root, now)
    QueueSample.objects.update(mean=F("used"), mean_pending=F("pending"))  # the queues are not new
    _store_past_usage(numbers.root, now)
    _store_quota_use()


def _store_cluster(created_at: datetime) -> None:
    def item(metadata: dict[str, Any], **body: Any) -> kinds.ClusterObject:
        return msgspec.convert(
            {"metadata": metadata | {"creationTimestamp": created_at}, **body}, kinds.ClusterObject
        )

    kinds.NAMESPACES.store([item(cluster.namespace_metadata(name)) for name in cluster.NAMESPACES])
    kinds.LIMIT_RANGES.store(
        [
            item({"name": "limits", "namespace": n}, spec={"limits": v})
            for n, v in cluster.LIMIT_RANGES.items()
        ]
    )
    kinds.QUOTAS.store(
        [item({"name": "compute", "namespace": n}, spec={"hard": v}) for n, v in cluster.QUOTAS.items()]
    )
    metric = {"resource": {"name": "cpu", "target": {"averageUtilization": 70}}}
    scaling = {"scaleTargetRef": {"kind": "Deployment", "name": "storefront"}, "metrics": [metric]}
    kinds.AUTOSCALERS.store([item({"name": "storefront", "namespace": "shop"}, spec=scaling)])
    kinds.NODES.store([item(**cluster.node_object(name)) for name in cluster.NODES])


def _pods(
    job: jobs.Job,
    created_at: datetime,
    policy: Policy,
    revision: int,
    namespaces: dict[str, objects.NamespaceInfo],
) -> Iterator[PodObject]:
    limits = job.limits
    # Without an init container that asks for less, requests equal to limits would make every pod Guaranteed.
    setup = [] if job.guaranteed else [{"name": "setup", "resources": {"requests": {"cpu": "300m"}}}]
    containers = [{"name": "main", "resources": {"limits": limits, "requests": limits}}]
    pod_namespaces = [job.namespace] * (job.running + job.waiting) + (
        [job.second_namespace] if job.second_namespace else []
    )
    admitted: dict[str, Any] = {}
    for index, namespace in enumerate(pod_namespaces):
        manifest: Any = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "namespace": namespace,
                "labels": {APP_ID: job.app_id},
                "annotations": job.annotations,
            },
            "spec": {"schedulerName": "default-scheduler", "initContainers": setup, "containers": containers},
        }
        manifest["spec"] |= job.spec
        if job.admitted and namespace not in admitted:
            manifests, deployment = (
                read_manifests("", msgspec.json.encode(manifest)),
                settings.ENVIRONMENT.deployment,
            )
            admitted[namespace] = explain(
                manifests, policy, revision, ClusterView(deployment, namespaces), job.user
            ).pod
        pod = msgspec.json.decode(msgspec.json.encode(admitted.get(namespace, manifest)))
        name = f"{job.app_id}-{index}"
        # A Deployment's ReplicaSet is named after it, with a hash.
        owner = f"{job.app_id}-6d4b9" if job.owner == "ReplicaSet" else job.app_id
        pod["metadata"] |= {
            "name": name,
            "uid": _uid(job, index),
            "creationTimestamp": created_at + timedelta(seconds=index),
            "ownerReferences": [{"kind": job.owner, "name": owner, "controller": True}] if job.owner else [],
            "managedFields": [{"fieldsV1": {"f:spec": {f"f:{key}": {} for key in job.spec}}}],
        }
        bound = (index < job.running or namespace == job.second_namespace) and job.outcome == "Completed"
        if job.gang and job.waiting:
            pod["metadata"]["annotations"]["internal.yunikorn.apache.org/placeholder"] = "true"
        if bound:
            pod["spec"].setdefault("nodeName", job.node_of(index))
        pod["status"] = _status(job, created_at, bound)
        yield msgspec.json.decode(msgspec.json.encode(pod), type=PodObject)


def _status(job: jobs.Job, submitted_at: datetime, bound: bool) -> dict[str, Any]:
    started_at = submitted_at + timedelta(minutes=job.wait)
    stopped = {"exitCode": job.exit_code, "finishedAt": started_at + timedelta(minutes=job.lasted)}
    stopped["reason"] = {0: "Completed", 137: "OOMKilled"}.get(job.exit_code, "Error")
    status: dict[str, Any] = {"phase": "Running", "startTime": started_at} if bound else {}
    if job.lasted:
        status |= {"phase": "Failed" if job.exit_code else "Succeeded"}
        status |= {"containerStatuses": [{"state": {"terminated": stopped}}]}
    if reason := {"Failed": "ResourceReservationTimeout", "Rejected": "ApplicationRejected"}.get(job.outcome):
        return {"phase": "Failed", "reason": reason}
    return status


def _store_preemptions(app: CoreApplication, taker: jobs.Job) -> None:
    message = f"Preempted by {_uid(taker, 0)} from application {taker.app_id} in {queue_of(taker)}"
    events = [
        CoreEvent(
            type=REQUEST_EVENT,
            object_id=each.uid,
            reference_id=app.id,
            message=message,
            time=app.state_log[-2].time,
            resource=Raw(
                msgspec.json.encode({"resources": {k: {"value": v} for k, v in each.resource.items()}})
            ),
        )
        for each in app.allocations
    ]
    record_preemptions(events, timezone.now())


def _uid(job: jobs.Job, index: int) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{job.app_id}-{index} {job.age}"))


def _store_past_usage(root: CoreQueue, now: datetime) -> None:
    """Store usage samples that rise and fall each day and end at the current amounts.

    A parent queue's usage is the sum of its children's.
    """

    def samples(queue: CoreQueue, step: int, start: float) -> list[dict[str, Any]]:
        below = [samples(child, step, start) for child in queue.children]
        if below:
            used = {name: sum(rows[0]["used"][name] for rows in below) for name in _CHARTED}
        else:
            hours, rng = (now.timestamp() - start) / 3600, random.Random(f"{queue.path} {start // 1800}")
            depth = 0.15 if ".web." in queue.path else 0.4
            share = 1 - depth * (1 - math.cos(hours * math.pi / 12)) - 0.15 * rng.random()
            used = {name: int(queue.allocated_resource.get(name, 0) * share) for name in _CHARTED}
        row = {"queue": queue.path, "step": step, "at": datetime.fromtimestamp(start, UTC), "pending": {}}
        row |= {
            "guaranteed": queue.guaranteed_resource,
            "max": queue.max_resource,
            "used": used,
            "peak": used,
            "mean": used,
            "peak_pending": {},
            "mean_pending": {},
        }
        return [row, *(sample for rows in below for sample in rows)]

    fine, coarse, end = QueueSample.FINE, QueueSample.COARSE, int(now.timestamp())
    starts = [(fine, end // fine * fine - 3 * fine * n) for n in range(1, 100)]
    starts += [(coarse, end // coarse * coarse - 2 * coarse * n) for n in range(1, 96)]
    for batch in batched(row for step, start in starts for row in samples(root, step, start)):
        upsert(QueueSample, batch, ["queue", "step", "at"])


def _store_quota_use() -> None:
    for quota in ResourceQuota.objects.all():
        pods = Pod.objects.filter(namespace=quota.namespace, live=True)
        cpu, memory = (sum(pods.values_list(name, flat=True)) for name in ("cpu", "memory"))
        quota.used = {"requests.cpu": format_cpu(cpu), "requests.memory": format_memory(memory)}
        quota.save()
