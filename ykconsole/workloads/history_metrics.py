"""Prometheus metrics for what tenants feel, and for the size of the history."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Count, Min
from django.utils import timezone
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from ykconsole.accounts.roles import COMMAND_LINE, Actor
from ykconsole.engine.applications.outcomes import Outcome
from ykconsole.workloads.freshness import shortened_history
from ykconsole.workloads.models import WAITING, Application, HistorySize, Pod, PodRecord, Preemption
from ykconsole.workloads.scope import visible

MAX_SERIES = 100  # for each metric; the largest values are kept


def _gauge(name: str, help_text: str, labels: list[str], rows: Iterable[tuple[Any, ...]]) -> Metric:
    family = GaugeMetricFamily(f"ykconsole_{name}", help_text, labels=labels)
    for *values, number in sorted(rows, key=lambda row: -row[-1])[:MAX_SERIES]:
        family.add_metric(list(map(str, values)), number)
    return family


def collect(actor: Actor = COMMAND_LINE) -> Iterator[Metric]:
    now = timezone.now()
    recent = now - timedelta(hours=1)
    waiting = visible(actor, Application.objects.filter(WAITING, waiting_since__isnull=False)).exclude(
        queue=""
    )
    oldest = waiting.values_list("queue").annotate(Min("waiting_since"))
    waits = (
        (queue, max(0, (now - since).total_seconds())) for queue, since in oldest if actor.sees_queue(queue)
    )
    yield _gauge("queue_longest_wait_seconds", "Of the pods that wait for a node now", ["queue"], waits)

    counts = visible(actor, Preemption.objects.filter(at__gte=recent)).values_list("queue", "cause")
    preempted = (row for row in counts.annotate(Count("pk")) if actor.sees_queue(row[0]))
    yield _gauge("preemptions_last_hour", "Pods preempted, by their queue", ["queue", "cause"], preempted)

    killed: Counter[str] = Counter()
    for model in (Pod, PodRecord):
        rows = visible(actor, model._default_manager.filter(oom_killed_at__gte=recent))
        killed.update(dict(rows.values_list("namespace").annotate(Count("pk"))))
    yield _gauge(
        "oom_kills_last_hour", "Pods with a container that ran out of memory", ["namespace"], killed.items()
    )

    finished = dict(
        visible(actor, Application.objects.filter(finished_at__gte=recent))
        .values_list("outcome")
        .annotate(Count("pk"))
    )
    outcomes = ((outcome, finished.get(outcome, 0)) for outcome in Outcome)
    yield _gauge("applications_finished_last_hour", "Applications that finished", ["outcome"], outcomes)

    if actor.is_scoped:
        return
    size = HistorySize.objects.first()
    for name, help_text, value in (
        ("bytes", "The size of the history's detail", size.bytes if size else 0),
        ("budget_bytes", "Its budget, or 0 if it has none", settings.HISTORY_MB * 2**20),
        ("shortened", "1 while the budget keeps fewer days than configured", bool(shortened_history())),
    ):
        yield GaugeMetricFamily(f"ykconsole_history_{name}", help_text, value)
