"""Queries for what admission cannot prevent: joining another namespace's application, and passing a maximum.

Each describes the present, so a finding is gone as soon as its cause is.
"""

from datetime import datetime
from typing import Literal, NamedTuple

from django.db.models import Exists, Max, OuterRef, Q, Subquery

from ykconsole.engine.applications.excess import ExcessCause, cause_of_excess
from ykconsole.engine.queues.amounts import exceeded_resources, format_amount
from ykconsole.workloads.models import BYPASSED, SHARED, Application, Pod, SchedulerQueue

_shared = Application.objects.filter(SHARED)
# Live pods in an application that a pod of another namespace started. The list of ids lets an index be used.
JOINED = Q(
    Exists(_shared.filter(app_id=OuterRef("app_id")).exclude(namespace=OuterRef("namespace"))),
    app_id__in=_shared.values("app_id"),
    live=True,
)


class QueueAboveMax(NamedTuple):
    queue: SchedulerQueue
    cause: ExcessCause

    @property
    def tone(self) -> Literal["danger", "warning"]:
        return "warning" if self.cause == ExcessCause.LOWERED else "danger"

    def __str__(self) -> str:
        used, maximum = self.queue.used, self.queue.max
        amounts = (
            f"{name} {format_amount(name, used[name])} of {format_amount(name, maximum[name])}"
            for name in exceeded_resources(used, maximum)
        )
        return f"{self.queue.path} ({', '.join(amounts)})"


def queues_above_max() -> dict[str, QueueAboveMax]:
    """Return the queues that hold more than their maximum, by path."""
    queues = list(SchedulerQueue.objects.filter(above_max=True).order_by("path"))
    bypassed_at = _newest_bypasses() if queues else {}
    return {
        queue.path: QueueAboveMax(queue, cause_of_excess(queue.max_lowered_at, bypassed_at.get(queue.path)))
        for queue in queues
    }


def _newest_bypasses() -> dict[str, datetime]:
    """Return, for each queue, when a live pod in or below it last took resources with no check."""
    queue = Application.objects.filter(app_id=OuterRef("app_id"), latest=True).values("queue")[:1]
    pods = Pod.objects.filter(BYPASSED).annotate(leaf=Subquery(queue))
    newest: dict[str, datetime] = {}
    for leaf, at in pods.values_list("leaf").annotate(Max("bypassed_at")):
        path = leaf
        while path:
            newest[path] = max(at, newest.get(path, at))
            path = path.rpartition(".")[0]
    return newest
