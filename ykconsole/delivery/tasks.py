"""Periodic tasks that deliver revisions and confirm that they are loaded."""

import socket
import time
from contextlib import suppress
from functools import cache
from typing import Any

from django.conf import settings
from django.db import Error as DatabaseError
from django.dispatch import receiver
from django.utils import timezone

from ykconsole.clients.kubernetes import connect
from ykconsole.clients.yunikorn import SchedulerClient
from ykconsole.delivery import confirming, writing
from ykconsole.delivery.models import POLICY, QUEUES, TaskRun, storable
from ykconsole.worker.heartbeat import record_heartbeat
from ykconsole.worker.periodic import PeriodicTask, periodic, task_ended

# While a task's result stays the same, its run is recorded only this often.
RECORD_INTERVAL_SECONDS = 5

_kube = cache(connect)
_scheduler_at = cache(SchedulerClient)
_settled = writing.Settled()
_recorded: dict[str, tuple[float, str]] = {}


def _scheduler() -> SchedulerClient | None:
    url = settings.ENVIRONMENT.scheduler_url
    return _scheduler_at(url) if url else None


# This task takes no lock, so that one worker that hangs cannot stop the others from delivering.
@periodic(seconds=2, lane="delivery", alone=False)
def deliver() -> None:
    if writing.deliver(settings.ENVIRONMENT, _kube(settings.ENVIRONMENT), _scheduler(), _settled):
        confirming.wake()
        confirm_replicas.trigger()
        confirm_scheduler.trigger()


@periodic(seconds=0.5, lane="delivery")
def confirm_replicas() -> None:
    if confirming.is_due(POLICY):
        confirming.confirm_replicas(settings.ENVIRONMENT, _kube(settings.ENVIRONMENT))


@periodic(seconds=1, lane="delivery")
def confirm_scheduler() -> None:
    if confirming.is_due(QUEUES):
        confirming.confirm_scheduler(_scheduler())


@receiver(task_ended)
def record_run(sender: PeriodicTask, error: Exception | None, ran: bool = True, **_: Any) -> None:
    """Record the worker's heartbeat and the task's result."""
    # Another worker holds the task's lock and records the result. This one only shows that it is alive.
    if not ran:
        record_heartbeat(settings.ENVIRONMENT.data_dir, sender.lane)
        return
    problem = storable(f"{type(error).__name__}: {error}"[:500]) if error else ""
    last_time, last_problem = _recorded.get(sender.name, (0, None))
    if problem == last_problem and time.monotonic() - last_time < RECORD_INTERVAL_SECONDS:
        return
    record_heartbeat(settings.ENVIRONMENT.data_dir, sender.lane)
    run = {
        "lane": sender.lane,
        "period_seconds": sender.seconds,
        "host": socket.gethostname(),
        "error": problem,
    }
    with suppress(DatabaseError):  # the task has reported the outage already
        TaskRun.objects.update_or_create(name=sender.name, defaults=run | {"ended_at": timezone.now()})
        if last_problem is None:
            TaskRun.objects.exclude(name__in=PeriodicTask.declared).delete()  # from an older version
        _recorded[sender.name] = time.monotonic(), problem
