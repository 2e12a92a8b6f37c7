"""Loans, pauses and exemptions in a running installation, with and without the real scheduler."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.delivery.test_end_to_end import clear
from tests.support import peers
from tests.support.kube import pod
from tests.support.processes import eventually
from tests.support.product import Product, policy
from tests.timetable.plans import etl_cores, exemption, loan, pause, tree
from ykconsole.engine.queues.text import parse_queues

CONFIGS = "/api/v1/namespaces/yunikorn/configmaps/yunikorn-configs"


def later(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


@pytest.fixture(autouse=True)
def tidy(kube):
    yield
    clear(kube)


def lend_apply_and_wait(product, state, live_cores):
    product.publish(wait=False, scheduler=tree())
    product.wait_for(state)
    until = product.call("POST", "adjustments", loan(until=later(20)))["until"]
    product.wait_for(state)
    assert live_cores() == 10
    product.call("PUT", "policy", policy(scheduler=tree(etl=5)))
    product.wait_for(state)
    assert live_cores() == 10
    eventually(lambda: live_cores() == 5, timeout=60, interval=0.1)
    assert timedelta() <= datetime.now(UTC) - datetime.fromisoformat(until) < timedelta(seconds=5)
    product.wait_for(state)


def test_a_loan_is_written_outlasts_an_apply_and_ends_by_itself(tmp_path, kube, postgres):
    with Product(tmp_path, kube, database_url=postgres.create_database()) as product:
        product.start()
        lend_apply_and_wait(
            product, "written", lambda: etl_cores(parse_queues(kube.get(CONFIGS)["data"]["queues.yaml"]))
        )

        product.publish(overrides=[{"name": "all", "memoryRequestToLimitPercent": 50}])
        spared, other = kube.namespace(), kube.namespace()

        def requests():
            product.wait_for("loaded")
            pods = (kube.create(pod(each, limits={"memory": "1000Mi"})) for each in (spared, other))
            return [each["spec"]["containers"][0]["resources"]["requests"]["memory"] for each in pods]

        made = product.call("POST", "adjustments", exemption(spared, later(600)))
        assert requests() == ["1000Mi", "500Mi"]
        product.call("DELETE", f"adjustments/{made['id']}")
        assert requests() == ["500Mi", "500Mi"]
        assert product.call("GET", "policy/effective", at=made["createdAt"])["adjustments"] == [made["id"]]


def test_the_scheduler_loads_a_loan_and_its_end(tmp_path, kube, scheduler_program):
    with (
        peers.Scheduler(scheduler_program, kube) as scheduler,
        Product(tmp_path, kube, scheduler_url=scheduler.url) as product,
    ):
        product.start()
        queue = "/partition/default/queue/root.data.etl"
        lend_apply_and_wait(
            product, "loaded", lambda: scheduler.get(queue).json()["maxResource"]["vcore"] // 1000
        )


def test_a_pause_holds_new_pods_and_harms_nothing(tmp_path, kube, scheduler_program):
    queues = tree(kills=True)
    partition = queues["partitions"][0]
    partition["placementrules"] = [{"name": "provided", "create": True}]
    etl = partition["queues"][0]["queues"][0]["queues"][0]
    etl["limits"] = [{"users": ["ada"], "maxresources": {"pods": "5"}}]
    kube.node("big")
    namespace = kube.namespace()

    def submit(name, queue, user="bob", **annotations):
        annotations["yunikorn.apache.org/user.info"] = json.dumps({"user": user})
        labels = {"applicationId": name.partition("-")[0], "queue": queue}
        kube.create(
            pod(namespace, name, labels, annotations, requests={"cpu": "100m"}, schedulerName="yunikorn")
        )

    def placed():
        pods = kube.get(f"/api/v1/namespaces/{namespace}/pods")["items"]
        assert not [
            each
            for each in pods
            if "deletionTimestamp" in each["metadata"] or each["status"]["phase"] == "Failed"
        ]
        return {each["metadata"]["name"] for each in pods if each["spec"].get("nodeName")}

    def all_wait_for_the_pause():
        listed = product.call("GET", "applications")["results"]
        found = {
            each["applicationId"]: product.call("GET", f"applications/{each['id']}")["reasons"]
            for each in listed
        }
        for name in "old", "new", "named", "dynamic", "gang":
            assert [reason["cause"] for reason in found.get(name, ())] == ["paused"], (name, found)
            assert "Storage is down" in found[name][0]["message"]
        return True

    with (
        peers.Scheduler(scheduler_program, kube) as scheduler,
        Product(tmp_path, kube, scheduler_url=scheduler.url) as product,
    ):
        product.start()
        product.publish(scheduler=queues)
        submit("old-1", "root.data.etl")
        submit("ada-1", "root.data.etl", "ada")
        eventually(lambda: placed() == {"old-1", "ada-1"})
        made = product.call("POST", "adjustments", pause(until=later(600)))
        product.wait_for("loaded")
        groups = json.dumps([{"name": "g", "minMember": 1, "minResource": {"cpu": "100m"}}])
        gang = {"yunikorn.apache.org/task-groups": groups, "yunikorn.apache.org/task-group-name": "g"}
        submit("old-2", "root.data.etl")
        submit("new-1", "root.data.reports", "carol")
        submit("named-1", "root.data.etl", "ada")
        submit("dynamic-1", "root.data.made")
        submit("gang-1", "root.data.etl", **gang)
        submit("free-1", "root.web")
        eventually(all_wait_for_the_pause)
        assert placed() == {"old-1", "ada-1", "free-1"}

        scheduler.kill()
        scheduler.start()
        submit("free-2", "root.web")
        eventually(lambda: "free-2" in placed())
        product.wait_for("loaded")
        eventually(all_wait_for_the_pause)
        assert placed() == {"old-1", "ada-1", "free-1", "free-2"}

        product.call("DELETE", f"adjustments/{made['id']}")
        eventually(lambda: placed() >= {"old-2", "new-1", "named-1", "dynamic-1"})
        eventually(lambda: any(name.startswith(("tg-gang", "gang")) for name in placed()))

        # A second pause must also reach the users whom the scheduler already tracks.
        made = product.call("POST", "adjustments", pause("root.data.etl", later(600)))
        product.wait_for("loaded")
        submit("old-3", "root.data.etl")
        submit("named-2", "root.data.etl", "ada")
        submit("new-2", "root.data.reports", "carol")
        eventually(lambda: "new-2" in placed())
        assert not placed() & {"old-3", "named-2"}
        product.call("DELETE", f"adjustments/{made['id']}")
        eventually(lambda: placed() >= {"old-3", "named-2"})
