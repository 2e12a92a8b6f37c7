"""Prometheus metrics for open changes."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from ykconsole.changes import approval
from ykconsole.policy.models import Change


def collect() -> Iterator[Metric]:
    changes, required = list(Change.objects.defer("tree_edits")), approval.is_required()
    waiting = sum(approval.awaits_approval(change, required) for change in changes)
    yield GaugeMetricFamily("ykconsole_changes_open", "Changes that are not published", len(changes))
    yield GaugeMetricFamily("ykconsole_changes_awaiting_approval", "Changes that wait for approval", waiting)
