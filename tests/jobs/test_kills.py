"""Opt-in: from adopting a busy cluster to a change that kills its pods, with YuniKorn's own scheduler."""

import json

from tests.common.test_recipes import follow
from tests.support.kube import manifest, pod
from tests.support.processes import eventually
from tests.support.product import Product, policy


def queues(cores):
    batch = {"name": "batch", "resources": {"max": {"vcore": str(cores)}}}
    root = {"name": "root", "submitacl": "*", "properties": {"quota.preemption.delay": "1s"}}
    partition = {"name": "default", "preemption": {"quotapreemptionenabled": True}}
    return {"partitions": [partition | {"queues": [root | {"queues": [batch]}]}]}


def test_no_route_kills_pods_without_consent(kube, scheduler, postgres, tmp_path):
    def running():
        items = kube.get("/api/v1/namespaces/batch/pods")["items"]
        return sum(
            "nodeName" in each["spec"] and "deletionTimestamp" not in each["metadata"] for each in items
        )

    def pipeline(cores, **options):
        (tmp_path / "policy.yaml").write_text(json.dumps(policy(scheduler=queues(cores))))
        return follow(product, "api.md", "policy/impact", "publish", token=product.token, **options)

    kube.node("node-1", cpu="100")
    kube.namespace("batch")
    data = {"queues.yaml": json.dumps(queues(60))}
    kube.create(manifest("v1", "ConfigMap", "yunikorn-configs", "yunikorn", data=data))
    eventually(lambda: "root.batch" in scheduler.get("/partition/default/queues").text)
    for number in range(13):  # one of them must wait
        labels = {"applicationId": f"etl-{number % 3}", "queue": "root.batch"}
        kube.create(pod("batch", None, labels, limits={"cpu": "5"}, schedulerName="yunikorn"))
    eventually(lambda: running() == 12)

    database = postgres.create_database()
    with Product(tmp_path, kube, scheduler_url=scheduler.url, database_url=database) as product:
        product.start()
        eventually(lambda: "60000" in product.request("GET", "usage/queues").text)
        product.run("adopt")
        [adopted] = product.call("GET", "changes")["results"]
        eventually(lambda: product.call("GET", "draft/impact", change=adopted["id"])["verdict"] == "safe")
        pipeline(60)

        assert "The verdict is harmful" in pipeline(16, status=1)
        assert "409" in pipeline(16, status=22, ACCEPT="harmful")
        lowered = policy(scheduler=queues(16))
        refusal = product.run("apply", "-", input=lowered, status=1).stderr
        assert "44 CPU from root.batch after 1s. That is about 8 pods" in refusal
        assert all(f"of etl-{number}" in refusal for number in range(3))
        assert running() == 12

        product.run("apply", "-", "--allow-disruption", input=lowered)
        eventually(lambda: running() == 4)
