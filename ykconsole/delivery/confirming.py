"""Asks the webhook replicas and the scheduler what they have loaded."""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import msgspec
from django.db.models import QuerySet
from django.utils import timezone

from ykconsole.clients.kubernetes import ClusterError, KubernetesClient
from ykconsole.clients.replicas import read_replicas
from ykconsole.clients.yunikorn import SchedulerClient, SchedulerError
from ykconsole.config.environment import Environment
from ykconsole.delivery.load_status import load_status_of
from ykconsole.delivery.models import POLICY, QUEUES, Delivery, LoadReport, Target, storable
from ykconsole.delivery.targets import MARKER
from ykconsole.engine.queues.configmaps import EffectiveConfig
from ykconsole.timetable.models import Switch

# For this long after a change, ask on every run of the task. At other times, ask at the idle interval.
FAST_POLL_DURATION = timedelta(seconds=30)
IDLE_POLL_INTERVAL = timedelta(seconds=5)


# By target: until when nothing can be due, unless the target changes. It spares an idle worker the queries.
_resting_until: dict[str, float] = {}


def wake() -> None:
    """Call this when a target has changed."""
    _resting_until.clear()


def is_due(name: str) -> bool:
    """Return whether it is time to ask the target's readers again."""
    if time.monotonic() < _resting_until.get(name, 0):
        return False
    _resting_until[name] = 0  # a `wake` during the queries removes it
    target, report = _target(name), LoadReport.objects.filter(name=name).first()
    if not (target and target.changed_at and report and report.checked_at):
        return True
    now = timezone.now()
    if now - report.checked_at >= IDLE_POLL_INTERVAL:
        return True
    if (
        target.is_current
        and report.is_askable
        and (
            _unconfirmed_deliveries(target).exists()
            if load_status_of(target, report).loaded
            else now - target.changed_at < FAST_POLL_DURATION
        )
    ):
        return True
    if name in _resting_until:
        rest = min(IDLE_POLL_INTERVAL, report.checked_at + IDLE_POLL_INTERVAL - now)
        _resting_until[name] = time.monotonic() + rest.total_seconds()
    return False


def confirm_replicas(environment: Environment, kube: KubernetesClient | None) -> None:
    _confirm(POLICY, lambda: {"replicas": msgspec.to_builtins(read_replicas(environment, kube))})


def confirm_scheduler(scheduler: SchedulerClient | None) -> None:
    _confirm(
        QUEUES, lambda: _ask_scheduler(scheduler) if scheduler else {"is_askable": False, "partitions": []}
    )


def _ask_scheduler(scheduler: SchedulerClient) -> dict[str, Any]:
    partitions = scheduler.partitions()
    if not partitions:
        raise SchedulerError("it is still starting")
    config = scheduler.config()
    return {
        "checksum": storable(config.checksum),
        "marker": storable(config.extra.get(MARKER, "")),
        "hot_refresh": EffectiveConfig(config.extra, "", "", "").hot_refresh,
        "has_rules": scheduler.placement_rules() != [],
        "partitions": sorted(storable(partition.name) for partition in partitions),
    }


def _confirm(name: str, ask: Callable[[], dict[str, Any]]) -> None:
    """Store the answer of `ask` as the target's report, and mark the delivery loaded if it is."""
    report, asked_at = LoadReport.objects.filter(name=name).first() or LoadReport(name=name), timezone.now()
    report.is_askable = True
    try:
        answer = ask()
    except (ClusterError, SchedulerError, OSError) as error:
        report.error = storable(str(error))
    else:
        if report.error or any(getattr(report, field) != value for field, value in answer.items()):
            report.unchanged_since = asked_at
        for field, value in answer.items():
            setattr(report, field, value)
        report.error, report.checked_at = "", asked_at
    report.save()
    target = _target(name)
    if target and target.is_current and not report.error and load_status_of(target, report).loaded:
        _unconfirmed_deliveries(target).update(loaded_at=asked_at)
        if target.switch:
            column = f"{name}_loaded_at"
            Switch.objects.filter(pk=target.switch, **{column: None}).update(**{column: asked_at})


def _target(name: str) -> Target | None:
    return Target.objects.defer("content").filter(name=name).first()


def _unconfirmed_deliveries(target: Target) -> QuerySet[Delivery]:
    return Delivery.objects.filter(revision=target.checked_for, target=target.name, loaded_at=None)
