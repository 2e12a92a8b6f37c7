"""The HorizontalPodAutoscalers whose utilisation a change would shift."""

import pytest

from tests.engine.replaying import LIMITS, impact_of, overriding, stored
from tests.engine.reviewing import container
from tests.support.kube import pod
from ykconsole.engine.forecast.cluster import Autoscaler, UtilizationTarget

QUARTER = overriding({"cpuRequestToLimitPercent": 25})
CPU = UtilizationTarget("cpu", 70)


def impact_on(target, *metrics, owner="ReplicaSet/web-5d4f8", **spec):
    pods = [stored(pod("team", limits=LIMITS, **spec), owner=owner) for _ in range(2)]
    return impact_of({}, QUARTER, pods, autoscalers=[Autoscaler("team", "scaler", target, metrics)])


@pytest.mark.parametrize(
    ("target", "owner"),
    [
        ("Deployment/web", "ReplicaSet/web-5d4f8"),
        ("StatefulSet/db", "StatefulSet/db"),
        ("CloneSet/a", "CloneSet/a"),
    ],
)
def test_a_request_cut_to_a_quarter_reads_as_four_times_the_utilisation(target, owner):
    [row] = impact_on(target, CPU, UtilizationTarget("memory", 80), owner=owner).autoscalers
    assert (row.name, row.resource, row.pods, row.factor) == ("scaler", "cpu", 2, 4)
    assert "280% instead of 70%" in row.message


def test_another_deployments_pods_do_not_count():
    impact = impact_on("Deployment/web", CPU, owner="ReplicaSet/web-api-5d4f8")
    assert (impact.autoscalers, impact.unchecked) == ([], [])


def test_sidecars_count_but_init_containers_do_not_and_a_metric_may_name_one_container():
    starting = [
        container("proxy", requests={"cpu": "1"}, restartPolicy="Always"),
        container("setup", {"cpu": "9"}),
    ]
    metrics = CPU, UtilizationTarget("cpu", 70, "main"), UtilizationTarget("cpu", 70, "proxy")
    rows = impact_on("Deployment/web", *metrics, initContainers=starting).autoscalers
    assert [(row.container, row.factor) for row in rows] == [("", 2), ("main", 4)]


def test_a_target_whose_pods_cannot_be_found_is_named_as_unchecked():
    impact = impact_on("FlinkDeployment/stream", CPU)
    assert impact.verdict == "unknown"
    assert "team/scaler" in impact.unchecked[0]


def test_unreadable_autoscalers_matter_only_for_pods_that_they_could_scale():
    for owner, verdict in ("ReplicaSet/web-5d4f8", "unknown"), ("Job/report", "safe"):
        pods = [stored(pod("team", limits=LIMITS), owner=owner)]
        assert impact_of({}, QUARTER, pods, autoscalers=None).verdict == verdict
