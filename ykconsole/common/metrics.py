"""The console's Prometheus metrics. An app adds a collector from its `AppConfig.ready`.

Collectors read the database when scraped, so every replica reports the same values.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

Collector = Callable[[], Iterable[Metric]]

logger = logging.getLogger(__name__)
_collectors: dict[str, Collector] = {}
_team_collectors: dict[str, Callable[[Any], Iterable[Metric]]] = {}


def register(name: str, collect: Collector) -> None:
    _collectors[name] = collect


def register_for_teams(name: str, collect: Callable[[Any], Iterable[Metric]]) -> None:
    """A team is served only these collectors. Each is called with the actor."""
    _team_collectors[name] = collect


class MetricsRegistry:
    def __init__(self, actor: Any = None) -> None:
        self._collectors = _collectors
        if actor and actor.is_scoped:
            self._collectors = {name: partial(collect, actor) for name, collect in _team_collectors.items()}

    def collect(self) -> Iterator[Metric]:
        """Yield all collectors' metrics. One that fails is reported as down, and the others still run."""
        up = GaugeMetricFamily("ykconsole_collector_up", "Whether a collector answered", labels=["collector"])
        for name, collect in self._collectors.items():
            try:
                metrics = list(collect())
            except Exception:
                logger.exception("The %s collector failed", name)
                up.add_metric([name], 0)
            else:
                up.add_metric([name], 1)
                yield from metrics
        yield up
