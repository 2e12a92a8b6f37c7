"""Periodic tasks that update the mirror from the cluster and the scheduler."""

from functools import cache

from django.conf import settings
from django.utils import timezone

from ykconsole.clients.kubernetes import connect
from ykconsole.clients.yunikorn import SchedulerClient
from ykconsole.config.environment import Environment
from ykconsole.worker.periodic import periodic
from ykconsole.workloads.observe.retention import prune
from ykconsole.workloads.observe.run import observe
from ykconsole.workloads.observe.usage import fill_gaps, follow_queues

# Connections are kept from one run to the next.
_kube = cache(connect)


@cache
def _scheduler(environment: Environment) -> SchedulerClient | None:
    return SchedulerClient(environment.scheduler_url) if environment.scheduler_url else None


@periodic(seconds=1)
def follow() -> None:
    environment = settings.ENVIRONMENT
    if environment.has_cluster or environment.scheduler_url:
        observe(environment, _kube(environment), _scheduler(environment))


@periodic(seconds=1)
def record_usage() -> None:
    if scheduler := _scheduler(settings.ENVIRONMENT):
        follow_queues(scheduler, timezone.now())


@periodic(seconds=10)
def fill_usage_gaps() -> None:
    fill_gaps()


@periodic(seconds=60)
def prune_history() -> None:
    prune(timezone.now(), settings.HISTORY_DAYS, settings.HISTORY_MB * 2**20)
