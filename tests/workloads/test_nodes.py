"""Nodes on pages, in CSV, in the API and in metrics, on the sample data."""

import csv

import pytest
from playwright.sync_api import expect

from tests.support.browser import assert_accessible
from ykconsole.demo.mirror import seed_mirror
from ykconsole.workloads import metrics
from ykconsole.workloads.models import Node, Pod, SchedulerQueue, Source

GPU, GI = "nvidia.com/gpu", 1 << 30


@pytest.fixture
def sample(db, settings):
    settings.DEMO = True
    seed_mirror()


def gauges(name):
    family = next(family for family in metrics.collect() if family.name == f"ykconsole_{name}")
    return {tuple(sample.labels.values()): sample.value for sample in family.samples}


def test_the_api_has_what_is_requested_free_and_stranded(sample, api_as):
    api = api_as("viewer")

    def listed(**query):
        return {node["name"]: node for node in api.get("/api/v1/nodes", query).json()["results"]}

    node = listed()["gpu-04"]
    assert node["allocatable"] == {"vcore": 16000, "memory": 60 * GI, "pods": 110, GPU: 4}
    assert node["requested"] == {"vcore": 16000, "memory": 56 * GI, "pods": 3, GPU: 2}
    assert node["free"] == {"vcore": 0, "memory": 4 * GI, "pods": 107, GPU: 2}
    assert (node["pool"], node["cordoned"], node["stranded"], node["staleSince"]) == (
        "gpu",
        False,
        {GPU: 2},
        None,
    )
    assert listed(show="cordoned")["node-05"]["taints"][0]["effect"] == "NoSchedule"
    assert list(listed(pool="spot", q="topology.kubernetes.io/zone=zone-a")) == ["node-06"]
    assert api.get("/api/v1/nodes?show=broken").status_code == 400

    Pod.objects.filter(app_id="indexer").update(live=False)
    Source.objects.filter(name="nodes").update(error="connection refused")
    assert not listed(show="stranded")
    assert listed()["gpu-04"]["staleSince"]


def test_the_lists_sort_by_how_full_a_node_is_and_download_exact_amounts(sample, client_as):
    client = client_as("viewer")

    def rows(url):
        return list(csv.DictReader(b"".join(client.get(url).streaming_content).decode().splitlines()))

    assert [node.name for node in client.get(f"/nodes/?sort={GPU}").context["page"]][:2] == [
        "gpu-04",
        "gpu-05",
    ]
    (node,) = rows("/nodes/?format=csv&show=stranded")
    assert (node["Node"], node["CPU requested"], node[f"{GPU} stranded"]) == ("gpu-04", "16000", "2")
    pools = {row["Pool"]: (row["Nodes"], row["Cordoned"]) for row in rows("/nodes/by_pool/?format=csv")}
    assert pools == {"general": ("5", "1"), "gpu": ("5", "0"), "spot": ("2", "0")}
    assert [pod[GPU] for pod in rows("/nodes/gpu-04/?format=csv")] == ["0", "0", "2"]
    assert client.get("/nodes/absent/").status_code == 404
    assert "Select a valid choice" in client.get("/nodes/?show=broken").text


def test_a_node_that_has_lost_its_gpus_still_shows_what_its_pods_hold(sample, client_as):
    Node.objects.filter(key="gpu-01").update(allocatable={GPU: 0}, labels={"items": "x"})
    client = client_as("viewer")
    assert "4 of 0" in client.get("/nodes/").text
    assert "items=x" in client.get("/nodes/gpu-01/").text
    assert [node.name for node in client.get("/nodes/?pool=(none)").context["page"]] == ["gpu-01"]


def test_from_the_dashboard_to_who_strands_a_gpu(page_as, sample):
    page = page_as("viewer")
    page.goto("/")
    page.get_by_role("link", name="2 stranded").click()
    expect(page.locator("#results tbody tr")).to_have_count(1)
    assert_accessible(page)
    page.get_by_role("link", name="gpu-04").click()
    expect(page.locator("#node")).to_contain_text("The node has left: CPU 0, Memory 4 GiB.")
    expect(page.locator("#node")).to_contain_text("indexer in search, queue root.web.search")
    assert_accessible(page)

    page.goto("/nodes/")
    page.get_by_role("link", name="Pools").click()
    page.get_by_label("Group by").select_option("topology.kubernetes.io/zone")
    expect(page.locator("#results tbody tr")).to_have_count(2)
    assert_accessible(page)
    page.get_by_role("link", name="zone-a").click()
    expect(page.locator("#results tbody tr")).to_have_count(5)


def test_pool_metrics_add_up_to_the_cluster_however_many_pools_there_are(sample, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_POOLS", 2)
    assert gauges("pool_nodes") == {("general",): 5, ("gpu",): 5, ("(other)",): 2}
    assert sum(v for (_, name), v in gauges("pool_allocatable_resources").items() if name == "vcore") == 192
    assert gauges("pool_requested_resources")["gpu", GPU] == 17
    assert gauges("pool_stranded_resources") == {("gpu", GPU): 2}


def test_queue_metrics_have_every_resource_but_not_every_name_that_a_tenant_invents(sample):
    invented = {f"a.example.com/{number}": 1 for number in range(100)}
    SchedulerQueue.objects.filter(path="root.sandbox").update(pending=invented)
    used, pending = gauges("queue_used_resources"), gauges("queue_pending_resources")
    assert [used["root.ml.training", name] for name in ("vcore", "memory", GPU)] == [64, 232 * GI, 16]
    assert (pending["root.ml.training", GPU], pending["root.ml.notebooks", GPU]) == (4, 0)
    assert len({name for _, name in pending}) == metrics.MAX_RESOURCES


def test_a_queue_that_lacks_its_guarantee_is_reported_before_others_beyond_the_cap(sample, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_QUEUES", 1)
    monkeypatch.setattr(metrics, "MAX_TROUBLED_QUEUES", 1)
    SchedulerQueue.objects.update(guaranteed={})
    starved = SchedulerQueue.objects.filter(path="root.analytics.reports")
    starved.update(guaranteed={GPU: 2}, pending={GPU: 1})
    used = gauges("queue_used_resources")
    assert {path for path, _ in used} == {"root", "root.analytics.reports"}
    assert used["root.analytics.reports", GPU] == 0
