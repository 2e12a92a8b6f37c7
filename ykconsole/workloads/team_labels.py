"""Adds the label `team` to the metrics of a team's queues and namespaces, for routing alerts."""

from collections.abc import Iterable, Iterator

from prometheus_client import Metric

from ykconsole.policy.published import published_teams


def with_team_labels(metrics: Iterable[Metric]) -> Iterator[Metric]:
    teams = published_teams()
    for metric in metrics:
        for labels in (sample.labels for sample in metric.samples if teams.by_name):
            if team := teams.of_queue(labels.get("queue", "")) or teams.of_namespace(
                labels.get("namespace", "")
            ):
                labels["team"] = team.name
        yield metric
