"""GPUs and other resources in the impact of a change, and on the namespace pages."""

import csv

import pytest
from django.utils.html import strip_tags
from msgspec.structs import replace

from tests.engine.replaying import impact_of, scheduling, stored
from tests.support.console import ADMIN
from ykconsole.changes import impact
from ykconsole.engine.policy.document import NamespacePatternSpec
from ykconsole.policy import draft
from ykconsole.workloads.models import Pod

FPGA, HUGE = "example.com/fpga", "hugepages-2Mi"


@pytest.fixture
def fpga_pods(sample):
    """The five pods of train-ranker get two FPGAs and 1 GiB of huge pages. The policy has room for three."""
    Pod.objects.filter(app_id="train-ranker").update(extra=f'{{"{FPGA}":2,"{HUGE}":{1 << 30}}}')
    policy = draft.read_draft()
    training = policy.scheduler.partitions[0].queues[0].queues[1].queues[0]
    training.resources.max[FPGA] = "6"
    return policy


def csv_rows(client, url):
    return list(csv.DictReader(b"".join(client.get(url).streaming_content).decode().splitlines()))


def test_gpus_move_with_their_application_to_another_queue():
    container = {"name": "main", "resources": {"limits": {"cpu": "1", "nvidia.com/gpu": "2"}}}
    metadata = {"name": "one", "labels": {"applicationId": "job"}}
    item = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}}
    old, new = (scheduling("a", "b", rules=[{"name": "fixed", "value": name}]) for name in "ab")
    found = impact_of(old, new, [stored(item, old, node="n1")], placed={"job": "root.a"})
    gpus = {"nvidia.com/gpu": 2}
    assert {row.name: (row.before.other, row.after.other) for row in found.queues} == {
        "root.a": (gpus, {}),
        "root.b": ({}, gpus),
    }
    assert found.total.before.other == found.total.after.other == gpus


@pytest.mark.slow
def test_the_impact_has_them_on_the_page_in_csv_in_the_api_and_in_the_terminal(fpga_pods, client_as, api_as):
    draft.replace_draft(fpga_pods, ADMIN)
    client, api = client_as("viewer"), api_as("viewer")
    assert f"{FPGA} 10" in strip_tags(client.get("/review/impact/").text)
    assert f"{HUGE} 5 GiB" in strip_tags(client.get("/review/impact/queues/").text)
    assert f"{FPGA} 2" in strip_tags(client.get("/review/impact/blocked/").text)
    assert f"  {HUGE} requests: 5 GiB\n" in impact.describe_impact(fpga_pods)

    namespaces = {row["Namespace"]: row for row in csv_rows(client, "/review/impact/namespaces/?format=csv")}
    assert [namespaces[name][f"{FPGA} after"] for name in ("training", "shop")] == ["10", "0"]
    blocked = csv_rows(client, "/review/impact/blocked/?format=csv&q=train-ranker")
    assert [row[HUGE] for row in blocked] == [str(1 << 30)] * 2

    assert api.get("/api/v1/draft/impact").json()["total"]["after"]["other"][FPGA] == 10
    rows = api.get("/api/v1/draft/impact/blocked?namespace=training").json()["results"]
    assert {FPGA: 2, HUGE: 1 << 30} in [row["other"] for row in rows]


def test_namespaces_out_of_a_changes_reach_keep_them_in_the_total(fpga_pods):
    published = impact.candidate_policy(4)
    patterns = (*published.namespace_patterns, NamespacePatternSpec(pattern="^shop$"))
    found = impact.preview(replace(published, namespace_patterns=patterns)).impact
    assert found.replayed_pods == Pod.objects.filter(namespace="shop", live=True).count()
    assert found.total.after.other[FPGA] == 10


def test_the_namespace_pages_have_them(fpga_pods, client_as):
    client = client_as("viewer")
    assert f"{FPGA} 10" in strip_tags(client.get("/namespaces/").text)
    assert f"{HUGE} requests5 GiB" in strip_tags(client.get("/namespaces/training/").text)
    (row,) = csv_rows(client, "/namespaces/?format=csv&q=training")
    assert row[f"{FPGA} requests"] == "10"
