"""Prometheus metrics for open changes."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from ykconsole.changes import approval
from ykconsole.policy.models import Change


def collect() -> Iterator[Metric]:
    changes = list(Change.objects.defer("tree_edits"))
    waiting = sum(map(approval.lacks_approval, changes)) if approval.is_required() else 0
    yield GaugeMetricFamily("ykconsole_changes_open", "Changes that are not published", len(changes))
    yield GaugeMetricFamily("ykconsole_changes_awaiting_approval", "Changes that wait for approval", waiting)
