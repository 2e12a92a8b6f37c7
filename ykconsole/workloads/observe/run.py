"""One time-limited run of the task that follows the cluster and the scheduler."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime
from functools import cache

from django.utils import timezone

from ykconsole.clients.kubernetes import SILENCE_GRACE_SECONDS, ClusterError, KubernetesClient
from ykconsole.clients.replicas import read_replicas, settings_in_force
from ykconsole.clients.yunikorn import SchedulerClient, SchedulerError
from ykconsole.config.environment import Environment
from ykconsole.engine.admission.deployment import DeploymentSettings
from ykconsole.worker.periodic import stopping
from ykconsole.workloads.observe.admission_audit import AdmissionAuditor
from ykconsole.workloads.observe.applications import set_overdue_outcomes
from ykconsole.workloads.observe.archive import archive, archive_backlog
from ykconsole.workloads.observe.cluster import ClusterFollower
from ykconsole.workloads.observe.pods import PodWriter
from ykconsole.workloads.observe.scheduler import SchedulerFollower

RUN_SECONDS = 5
CYCLE_SECONDS = 0.5


def observe(
    environment: Environment,
    kube: KubernetesClient | None,
    scheduler: SchedulerClient | None,
    seconds: int = RUN_SECONDS,
    clock: Callable[[], datetime] = timezone.now,
) -> None:
    """Do any full read that is needed, then store changes for about `seconds`."""
    cluster = None
    set_aside_pods: Collection[str] = ()
    if kube:
        writer = PodWriter(
            AdmissionAuditor(cache(lambda: _deployment(environment, kube))),
            cache(lambda: _unique_ids(scheduler)),
            clock,
        )
        cluster = ClusterFollower(kube, writer, clock)
        cluster.start(seconds)
        set_aside_pods = writer.triage.keys
    core = SchedulerFollower(scheduler, kube, clock, set_aside_pods) if scheduler else None

    began = cycle_began = time.monotonic()
    while not stopping.wait(max(0.0, cycle_began + CYCLE_SECONDS - time.monotonic())):
        cycle_began = time.monotonic()
        app_ids = cluster.store_changes() if cluster else set()
        if core and cluster and cluster.nodes_changed:
            cluster.nodes_changed = False
            core.outdate_reasons()
        if core:
            core.cycle(app_ids, pods_current=not (cluster and cluster.pods_source.stale_at(clock())))
        if cluster:
            archive(cluster.commit(), clock(), waits_for_queue=bool(core))
        grace_seconds = SILENCE_GRACE_SECONDS + 1 if cluster and cluster.watching else 0
        if cycle_began - began >= seconds + grace_seconds:
            break
    if not stopping.is_set():
        if core and not (cluster and cluster.pods_source.stale_at(clock())):
            set_overdue_outcomes()
        archive_backlog(clock(), scheduler_is_down=bool(core and core.source.stale_at(clock())))


def _deployment(environment: Environment, kube: KubernetesClient) -> DeploymentSettings:
    with suppress(ClusterError):
        return settings_in_force(environment.deployment, read_replicas(environment, kube))
    return environment.deployment


def _unique_ids(scheduler: SchedulerClient | None) -> bool:
    """Return whether the scheduler's generateUniqueAppId setting is on."""
    with suppress(SchedulerError):
        extra = scheduler.config().extra if scheduler else {}
        return extra.get("admissionController.filtering.generateUniqueAppId", "").lower() in (
            "true",
            "t",
            "1",
        )
    return False
