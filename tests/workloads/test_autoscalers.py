"""HorizontalPodAutoscalers and VPA's pods, from a real API server through the mirror to the impact."""

import msgspec
import pytest

from tests.support.kube import manifest, object_path, pod
from tests.workloads.stage import environment_for
from ykconsole.changes.impact import describe_impact, preview
from ykconsole.clients.kubernetes import ClusterError, KubernetesClient
from ykconsole.engine.policy.document import Policy
from ykconsole.workloads.freshness import freshness
from ykconsole.workloads.observe.run import observe

QUARTER = msgspec.convert({"overrides": [{"name": "quarter", "cpuRequestToLimitPercent": 25}]}, Policy)

pytestmark = pytest.mark.django_db


class WithoutPermission(KubernetesClient):
    def pages(self, path, *arguments, **options):
        if path.endswith("horizontalpodautoscalers"):
            raise ClusterError(f"GET {path}: forbidden", 403)
        return super().pages(path, *arguments, **options)


def autoscaler(name, *metrics):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 9, "metrics": list(metrics)}
    return manifest("autoscaling/v2", "HorizontalPodAutoscaler", name, "shop", spec=spec)


def test_the_impact_names_them_once_the_worker_may_read_them(kube, tmp_path):
    kube.namespace("shop")
    item = pod("shop", "web-1", limits={"cpu": "2"})
    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": "web-5d4f8",
        "uid": "1",
        "controller": True,
    }
    item["metadata"]["ownerReferences"] = [owner]
    kube.create(item)
    kube.create(
        pod("shop", "sized", annotations={"vpaUpdates": "container 0: cpu request"}, limits={"cpu": "2"})
    )
    share = {"name": "cpu", "container": "main", "target": {"type": "Utilization", "averageUtilization": 50}}
    amount = {"name": "cpu", "target": {"type": "AverageValue", "averageValue": "1"}}
    by_default = kube.create(autoscaler("by-default"))
    kube.create(autoscaler("by-container", {"type": "ContainerResource", "containerResource": share}))
    kube.create(autoscaler("by-amount", {"type": "Resource", "resource": amount}))
    environment = environment_for(tmp_path, kube.kubeconfig, "")

    observe(environment, WithoutPermission(environment), None, seconds=1)
    impact = preview(QUARTER).impact
    assert not freshness().warnings
    assert [row.name for row in impact.resized + impact.vpa] == ["web-1", "sized"]
    assert impact.unchecked == ["HorizontalPodAutoscalers, because the worker cannot list and watch them"]

    observe(environment, KubernetesClient(environment), None, seconds=1)
    impact = preview(QUARTER).impact
    assert [(row.name, row.factor) for row in impact.autoscalers] == [("by-container", 4), ("by-default", 4)]
    assert not impact.unchecked
    assert "shop/by-default: It would read 4 times the CPU utilisation" in describe_impact(QUARTER)

    kube.delete(object_path(by_default))
    observe(environment, KubernetesClient(environment), None, seconds=1)
    assert [row.name for row in preview(QUARTER).impact.autoscalers] == ["by-container"]
