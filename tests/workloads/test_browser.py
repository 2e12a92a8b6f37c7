"""The pages in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from benchmarks.big_cluster import BigCluster
from tests.support.browser import assert_accessible
from tests.workloads.statuses import ended
from ykconsole.demo.mirror import seed_mirror
from ykconsole.workloads.observe.run import observe


@pytest.fixture
def page(page_as):
    return page_as("viewer")


def test_finding_why_a_job_is_pending_and_following_it_to_its_queue(page, settings):
    settings.DEMO = True
    seed_mirror()
    page.goto("/applications/")
    expect(page.get_by_text("Sample data").first).to_be_visible()
    page.get_by_label("Show").select_option("out-of-sync")
    expect(page.locator("#results tbody tr")).to_have_count(2)
    assert_accessible(page)

    page.get_by_role("link", name="Why is it pending?").click()
    page.get_by_label("Search").fill("inventory-1")
    expect(page.locator("#results tbody tr")).to_have_count(1)
    expect(page.locator("#results")).to_contain_text(
        "asks for 3 CPU with 14.5 of 16 in use, so it is 1.5 short"
    )

    page.get_by_role("link", name="spark-inventory", exact=True).click()
    expect(page.get_by_text("derived from the pods")).to_be_visible()
    expect(page.get_by_role("list", name="Timeline")).to_contain_text("core: Accepted")
    expect(page.locator("#results")).to_contain_text("6 cores → 3 cores")
    assert_accessible(page)

    page.get_by_role("link", name="See the queue").click()
    page.get_by_role("link", name="7d").click()
    expect(page.get_by_role("img", name=re.compile("CPU over time: .* 14.5 cores at most"))).to_be_visible()
    assert page.locator("path.chart-used").first.bounding_box()["width"] > 300
    page.locator(".chart-plot").first.hover()
    expect(page.locator(".chart-tip").first).to_contain_text(
        re.compile("Used: .*Maximum: 16 cores", re.DOTALL)
    )
    assert_accessible(page)

    page.get_by_role("link", name="Report").click()
    expect(page.locator("#results tbody tr")).to_have_count(1)
    page.locator(".chart-plot").first.focus()
    expect(page.locator(".chart-tip").first).to_contain_text("CPU core-hours")
    assert_accessible(page)

    page.goto("/usage/")
    assert_accessible(page)
    page.get_by_role("link", name="CPU freed by overrides").click()
    page.get_by_role("row", name="batch reports").get_by_role("link").click()
    page.get_by_role("link", name="report-finance-0").click()
    expect(page.get_by_role("row", name="main")).to_contain_text(
        re.compile(r"submitted: 500m\s*override: 300m")
    )


def test_the_list_is_live_and_says_when_it_is_stale(page, stage):
    cluster, clients = BigCluster(3, 8), stage.clients()
    cluster.fill(stage)
    observe(*clients, seconds=0)
    page.goto("/applications/")
    app_id, state = cluster.change(stage)
    observe(*clients, seconds=0)
    expect(page.get_by_role("row", name=app_id)).to_contain_text(state)

    stage.fault = lambda path: path.startswith("/ws/") and (502, b"")
    observe(*clients, seconds=0)
    expect(page.locator("#freshness")).to_contain_text("The scheduler's data is stale since")
    expect(page.locator("#freshness")).to_contain_text("HTTP 502")
    expect(page.locator("#results")).not_to_contain_text("Completed")


def test_a_pod_page_follows_its_pod(page, stage):
    cluster, clients = BigCluster(3, 2), stage.clients()
    cluster.fill(stage)
    observe(*clients, seconds=0)
    pod = json.loads(next(iter(stage.objects["pods"].values())))
    page.goto(f"/pods/{pod['metadata']['uid']}/")
    stage.put("pods", pod | {"status": ended(137, "OOMKilled")})
    observe(*clients, seconds=0)
    expect(page.locator("#pod")).to_contain_text("Failed OOMKilled, exit code 137")
