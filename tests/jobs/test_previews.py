"""What a preview says is what a real API server then does."""

import json
import random
from collections import Counter

from tests.jobs.steps import (
    LIMITS,
    ROUTING,
    admitted,
    mirrored,
    override,
    requests_of,
    start_from,
)
from tests.support.kube import manifest, object_path, pod
from tests.support.processes import eventually
from tests.support.product import policy
from ykconsole.engine.k8s.quantity import millis, whole


def test_a_quota_and_a_resize_are_refused_as_previewed(product, kube):
    start_from(product)
    limited, free = kube.namespace("refused-limited"), kube.namespace("refused-free")
    item = pod(limited, "job", limits={"cpu": "500m", "memory": "1Gi"})
    kube.create(item)
    kube.create(pod(free, "database", limits=LIMITS))
    hard = {"limits.cpu": "1500m"}
    quota = kube.create(manifest("v1", "ResourceQuota", "compute", limited, spec={"hard": hard}))

    def set_used(cpu):  # as the controller manager would
        kube.patch(f"{object_path(quota)}/status", {"status": {"hard": hard, "used": {"limits.cpu": cpu}}})

    set_used("500m")
    ratios = {
        "memoryRequestToLimitPercent": 50,
        "cpuRequestToLimitPercent": 25,
        "limitCPUToMemoryPercent": 200,
    }
    product.call("PUT", "draft", policy(overrides=[override("ratios", "refused-", **ratios)]))
    mirrored(product, free, pods=1)
    [refusal] = eventually(lambda: product.call("GET", "draft/impact/quotas")["results"], interval=0.2)
    assert (refusal["quota"], refusal["after"], refusal["hard"]) == ("compute", "2", "1500m")
    [demoted] = product.call("GET", "draft/impact/qos", namespace=free)["results"]
    assert (demoted["before"]["qos"], demoted["after"]["qos"]) == ("Guaranteed", "Burstable")

    product.call("POST", "revisions", {"digest": product.call("GET", "draft")["digest"]})
    product.wait_for("loaded")
    kube.delete(object_path(item))
    set_used("0")
    eventually(
        lambda: "exceeded quota: compute, requested: limits.cpu=2" in kube.submit(item, dryRun="All").text
    )
    again = kube.create(pod(free, limits=LIMITS))
    assert again["status"]["qosClass"] == "Burstable"
    resources = again["spec"]["containers"][0]["resources"]
    resources["requests"] = resources["limits"]
    answer = kube.request("PUT", f"{object_path(again)}/resize", again)
    assert answer.status_code == 422
    assert "QOS Class may not change" in answer.text


def varied_pod(chance, namespace):
    def container(name, **more):
        limits = {
            "cpu": f"{chance.randint(2, 30)}00m",
            "memory": chance.choice(["300M", "1Gi", "1536Mi", "3G"]),
        }
        requests = {"cpu": f"{chance.randint(150, 200)}m", "memory": "200Mi"}
        resources = chance.choice(
            [{"limits": limits}, {"limits": limits, "requests": requests}, {"requests": requests}, {}]
        )
        return {"name": name, "image": "busybox", "resources": resources, **more}

    starting = [container("proxy", restartPolicy="Always"), container("setup")][: chance.randint(0, 2)]
    gang = {"yunikorn.apache.org/task-group-name": "workers"} if chance.random() < 0.15 else None
    # A LimitRange's defaults would outgrow the pod-level requests that the API server derives.
    sized_whole = chance.random() < 0.25 and "bounded" not in namespace
    whole_pod = {"resources": {"limits": {"cpu": "10", "memory": "16Gi"}}} if sized_whole else {}
    containers = [container(f"main-{n}") for n in range(chance.randint(1, 2))]
    labels = {"role": chance.choice(["driver", "executor"])}
    return pod(namespace, None, labels, gang, containers=containers, initContainers=starting, **whole_pod)


def requested(stored):
    """By Kubernetes' rules, written out here so as not to lean on the code under test."""
    spec, totals = stored["spec"], Counter(pods=1)
    for name, read in ("cpu", millis), ("memory", whole):

        def asks(holder, name=name, read=read):
            return read(holder.get("resources", {}).get("requests", {}).get(name, "0"))

        sidecars = peak = 0
        for container in spec.get("initContainers", ()):
            peak = max(peak, sidecars + asks(container))
            sidecars += asks(container) if container.get("restartPolicy") else 0
        totals[name] = asks(spec) or max(peak, sidecars + sum(map(asks, spec["containers"])))
    return totals


def test_recreated_pods_add_up_to_exactly_the_previewed_totals(product, kube):
    names = [kube.namespace(f"exact-{kind}") for kind in ("plain", "bounded", "exempt")]
    bounds = {"type": "Container", "min": {"cpu": "150m"}, "max": {"cpu": "3"}, "default": {"memory": "2Gi"}}
    kube.create(manifest("v1", "LimitRange", "bounds", names[1], spec={"limits": [bounds]}))
    start_from(
        product,
        overrides=[
            override(
                "old", "exact-", cpuRequestToRequestPercent=80, memoryRequestToLimitPercent=90, gangs=True
            )
        ],
    )
    probe = pod(names[1], limits={"cpu": "160m"})
    eventually(lambda: requests_of(admitted(kube, probe))["cpu"] == "150m")
    eventually(lambda: "Clamped" in json.dumps(product.call("POST", "explain", probe)))
    chance = random.Random(5)
    items = [varied_pod(chance, namespace) for namespace in names for _ in range(25)]

    def create_all():
        totals = {namespace: Counter() for namespace in names}
        for item in items:
            totals[item["metadata"]["namespace"]].update(requested(kube.create(item)))
        return {namespace: dict(total, other={}) for namespace, total in totals.items()}

    present = create_all()
    mirrored(product, names[-1], pods=25)
    drivers = override("drivers", "exact-", priority=1, cpuRequestToRequestPercent=50, skipGuaranteed=True)
    drivers["podSelector"] = {"matchLabels": {"role": "driver"}}
    ratios = {
        "memoryRequestToLimitPercent": 57,
        "cpuRequestToLimitPercent": 10,
        "limitCPUToMemoryPercent": 150,
    }
    changed = {
        "overrides": [drivers, override("new", "exact-", **ratios)],
        "namespacePatterns": [{"pattern": "exempt$"}],
    }
    digest = product.call("PUT", "draft", policy(routing=ROUTING, **changed))["digest"]
    rows = product.call("GET", "draft/impact/namespaces", limit=1000)["results"]
    now, before, after = (
        {r["name"]: r[when] for r in rows if r["name"] in names} for when in ("now", "before", "after")
    )
    assert now == before == present
    assert all(after[name]["cpu"] != before[name]["cpu"] for name in names)
    assert product.call("GET", "draft/impact")["counts"]["clamps"]

    product.call("POST", "revisions", {"digest": digest})
    product.wait_for("loaded")
    eventually(lambda: admitted(kube, probe)["spec"]["schedulerName"] == "yunikorn")
    for item in items:
        kube.delete(object_path(item))
    assert create_all() == after
