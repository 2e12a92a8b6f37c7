"""The real worker, twice over, on PostgreSQL and a real API server, with the real webhook."""

import time

import pytest

from tests.support.kube import manifest, object_path, pod
from tests.support.processes import eventually
from tests.support.product import Product
from tests.support.webhook import registrations_loaded
from tests.workloads.hostile import hostile_pods
from ykconsole.workloads.observe.admission_audit import PROPAGATION_DELAY

OVERRIDE = {"name": "half", "cpuRequestToLimitPercent": 50, "skipGuaranteed": True}


@pytest.fixture(scope="module")
def product(kube, postgres, tmp_path_factory):
    kube.namespace("tenant-a")
    kube.create(pod("tenant-a", "older-than-the-policy", limits={"cpu": "1"}))
    with Product(
        tmp_path_factory.mktemp("product"), kube, database_url=postgres.create_database()
    ) as product:
        product.start("console")
        product.start("worker")
        product.start("worker", data_dir=product.folder / "second")
        product.webhook = product.start("webhook")
        product.publish(routing={"enabled": True}, overrides=[OVERRIDE])
        registrations_loaded(kube, product.webhook_url)
        time.sleep(PROPAGATION_DELAY.total_seconds() + 1)  # younger pods are given the benefit of the doubt
        yield product


def pods(product, **query):
    return {item["name"]: item for item in product.call("GET", "pods", **query)["results"]}


def test_skipped_and_resized_pods_are_listed_and_originals_are_shown(product, kube):
    namespace, limits = "tenant-a", {"cpu": "2"}
    group = {"yunikorn.apache.org/task-group-name": "workers"}
    forged = {"ykconsole/override": '{"revision":1,"override":"half","original":{"main":{"cpuLimit":"64"}}}'}
    kube.create(pod(namespace, "plain", limits=limits))
    kube.create(pod(namespace, "gang", annotations=group, limits=limits))
    kube.create(pod(namespace, "guaranteed", limits=limits | {"memory": "1Gi"}))
    kube.create(pod(namespace, "preset", limits=limits, nodeName="node-1"))
    kube.create(pod(namespace, "forged", annotations=forged))
    bound = kube.create(pod(namespace, "bound", limits=limits))
    binding = manifest("v1", "Binding", "bound", namespace, target={"name": "node-1"})
    kube.call("POST", object_path(bound) + "/binding", binding)
    resized = kube.create(pod(namespace, "resized", limits=limits))
    eventually(lambda: "resized" in pods(product))
    resized["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "1900m"
    kube.patch(object_path(resized) + "/resize", {"spec": {"containers": resized["spec"]["containers"]}})

    def listed():
        found = {name: (p["escape"], p["originalCpu"], p["cpu"]) for name, p in pods(product).items()}
        assert found == {
            "older-than-the-policy": (None, 1000, 1000),
            "plain": (None, 2000, 1000),
            "bound": (None, 2000, 1000),
            "gang": ("gang", 2000, 2000),
            "guaranteed": ("guaranteed", 2000, 2000),
            "preset": ("preset-node", 2000, 1000),
            "resized": ("resized", 2000, 1900),
            "forged": (None, 0, 0),
        }
        return True

    eventually(listed, interval=0.3)
    (freed,) = product.call("GET", "usage/overrides")["results"]
    assert (freed["override"], freed["pods"], freed["cpu"]) == (
        "half",
        4,
        4000,
    )  # the resize is not the override's doing


def test_postgresql_takes_whatever_the_api_server_stores(product, kube):
    hostile = hostile_pods(pod(kube.namespace("hostile")))
    for item in hostile:
        del item["metadata"]["uid"]
        kube.create(item)
    eventually(lambda: len(pods(product, namespace="hostile")) == len(hostile), interval=0.3)
    assert product.request("GET", "usage/overrides").ok


def test_pods_created_while_the_webhook_was_down_are_listed_with_their_owners(product, kube):
    product.webhook.kill()
    for number in range(10):
        item = pod("tenant-a", f"missed-{number}")
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "spark", "uid": "1", "controller": True}
        item["metadata"]["ownerReferences"] = [owner]
        assert kube.create(item)["spec"]["schedulerName"] == "default-scheduler"
    kube.create(pod(kube.namespace("tenant-b"), "new-namespace"))
    kube.create(pod("yunikorn", "left-alone"))
    product.webhook.start()
    eventually(lambda: kube.create(pod("tenant-a"), dryRun="All")["spec"]["schedulerName"] == "yunikorn")
    kube.create(pod("tenant-a", "admitted-again"))

    eventually(lambda: "admitted-again" in pods(product), interval=0.3)
    missed = pods(product, escape="missed", namespace="tenant-a")
    assert {name: item["owner"] for name, item in missed.items()} == {
        f"missed-{n}": "Job/spark" for n in range(10)
    }
    assert pods(product, escape="missed").keys() - missed.keys() == {"new-namespace"}
    (waiting,) = product.call("GET", "pending", q="missed-3")["results"]
    assert (
        waiting["reason"]["message"] == "It never reached YuniKorn: its schedulerName is default-scheduler."
    )
    assert "Traceback" not in product.output()
