"""Drift on a real API server, resolved in Chromium."""

from tests.delivery.cluster import CONFIGS, as_text, leaves, publish, queues
from tests.support.browser import assert_accessible
from tests.support.drafts import draft_of


def test_an_admin_resolves_drift_in_the_browser(cluster, page_as):
    from playwright.sync_api import expect

    markup = "<img src=x onerror=alert(1)>"
    publish(scheduler=queues("ours"))
    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("theirs", properties={"note": markup}))})
    cluster.deliver()
    page = page_as("admin")
    page.goto("/delivery/")
    assert_accessible(page)
    page.get_by_role("link", name="Review drift in the queues").click()
    expect(page.locator(".diff-removed").last).to_contain_text(markup)
    assert_accessible(page)

    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("meanwhile"))})
    cluster.deliver()
    page.get_by_role("button", name="Overwrite").click()
    expect(page.get_by_role("alert")).to_contain_text("changed since you looked")
    expect(page.locator(".diff-removed")).to_contain_text("meanwhile")
    page.get_by_role("button", name="Overwrite").click()
    expect(page.locator("#delivery-state")).to_have_text("Saved")
    cluster.deliver()
    expect(page.locator("#delivery-state")).to_have_text("Written")
    assert cluster.live_queues() == ["ours"]

    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("theirs"))})
    page.get_by_role("link", name="Adopt this cluster").click()
    assert_accessible(page)
    page.get_by_role("button", name="Adopt into the draft").click()
    expect(page.get_by_text("The draft now has the queues in yunikorn/yunikorn-configs.")).to_be_visible()
    assert leaves(draft_of("admin").policy.scheduler) == ["theirs"]
