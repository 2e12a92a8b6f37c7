"""Whole jobs, from Chromium through `ykconsole up` to a real API server. No scheduler loads the queues."""

import json

import pytest
import yaml
from playwright.sync_api import expect

from tests.jobs.steps import (
    LIMITS,
    ROUTING,
    admitted,
    delivered,
    follow,
    go,
    mirrored,
    override,
    publish,
    requests_of,
    review,
    save,
    start_from,
)
from tests.support.browser import sign_in
from tests.support.kube import pod
from tests.support.processes import eventually

CONFIGS = "/api/v1/namespaces/yunikorn/configmaps/yunikorn-configs"


@pytest.fixture
def page(product, open_page):
    for change in product.call("GET", "changes")["results"]:
        product.call("POST", f"changes/{change['id']}/take-over")
        product.call("DELETE", "draft")
    sign_in(page := open_page(product.url), "admin", product.password)
    return page


def queues(*children, rules=()):
    root = {"name": "root", "queues": list(children)}
    return {"partitions": [{"name": "default", "placementrules": list(rules), "queues": [root]}]}


def live_queues(kube):
    root = yaml.safe_load(kube.get(CONFIGS)["data"]["queues.yaml"])["partitions"][0]["queues"][0]
    return {queue["name"]: queue for queue in root["queues"]}


def test_an_override_and_a_blacklist_pattern_change_real_pods(product, kube, page):
    start_from(product)
    batch, vendor = (kube.namespace(name, {"tier": "batch"}) for name in ("batch", "vendor-tools"))
    mirrored(product, vendor)

    go(page, "Overrides")
    follow(page, "Add override")
    save(page, name="batch", namespace_labels="tier=batch", memory_request="50", cpu_request="25")
    go(page, "Namespace patterns")
    follow(page, "Add pattern")
    page.locator("[name=pattern]").press_sequentially("^vendor-")
    expect(page.get_by_role("main")).to_contain_text("Matches 1 of")
    expect(page.get_by_role("main")).to_contain_text(vendor)
    save(page)
    go(page, "Routing and identity")
    save(page, enabled=True)
    expect(review(page)).to_contain_text("batch gains routing")
    publish(page, "Overcommit batch work")

    eventually(lambda: admitted(kube, pod(batch))["spec"]["schedulerName"] == "yunikorn")
    changed = kube.create(pod(batch, limits=LIMITS), user="tenant-a")
    assert requests_of(changed) == {"cpu": "500m", "memory": "2Gi"}
    assert changed["spec"]["schedulerName"] == "yunikorn"
    stamp = json.loads(changed["metadata"]["annotations"]["yunikorn.apache.org/user.info"])
    assert stamp["user"] == "tenant-a"
    spared = kube.create(pod(vendor, limits=LIMITS), user="tenant-a")
    assert requests_of(spared) == LIMITS
    assert spared["spec"]["schedulerName"] == "default-scheduler"
    assert "annotations" not in spared["metadata"]


def test_a_tenant_is_onboarded(product, kube, page):
    start_from(product, routing=ROUTING, scheduler=queues({"name": "platform"}))
    namespace = kube.namespace("genomics", {"team": "genomics"})
    mirrored(product, namespace)

    go(page, "Queues")
    follow(page, "Add queue")
    save(page, name="genomics", max_vcore="32", max_memory="128Gi", submit_groups="tenants")
    go(page, "Placement rules")
    follow(page, "Add rule")
    save(page, name="tag", value="namespace")
    go(page, "Overrides")
    follow(page, "Add override")
    save(page, name="genomics", namespace_labels="team=genomics", cpu_request="50")

    go(page, "Explain")
    page.get_by_label("Namespace").fill(namespace)
    page.get_by_label("Policy").select_option("draft")
    outcome = page.get_by_role("region", name="Outcome")
    page.get_by_role("button", name="Explain").click()
    expect(outcome).to_contain_text("YuniKorn will reject the application")
    expect(page.get_by_text("no access list on or above root.genomics admits")).to_be_visible()
    page.get_by_label("Groups").fill("tenants")
    page.get_by_role("button", name="Explain").click()
    expect(outcome).to_contain_text("root.genomics")
    expect(page.get_by_text("50% of the CPU limit is 1")).to_be_visible()

    review(page)
    expect(page.locator(".changes")).to_contain_text("Queue root.genomics")
    publish(page, "Onboard genomics", until="Written")
    queue = live_queues(kube)["genomics"]
    assert (queue["submitacl"], queue["resources"]["max"]["memory"]) == (" tenants", "128Gi")
    eventually(lambda: requests_of(admitted(kube, pod(namespace, limits=LIMITS)))["cpu"] == "1")
    assert "Warning" not in kube.submit(pod(namespace), user="tenant-a", dryRun="All").headers


def test_a_quota_is_changed(product, kube, page):
    start_from(product, scheduler=queues({"name": "reports", "resources": {"max": {"memory": "64Gi"}}}))
    go(page, "Queues")
    page.get_by_role("main").get_by_role("link", name="reports", exact=True).click()
    save(page, max_memory="96Gi")
    review(page)
    expect(page.locator(".changes del")).to_contain_text("64Gi")
    expect(page.locator(".changes ins")).to_contain_text("96Gi")
    page.get_by_text("As a YAML diff").click()
    expect(page.locator("pre .diff-added")).to_contain_text("96Gi")
    publish(page, "More memory for reports", until="Written")
    assert live_queues(kube)["reports"]["resources"]["max"] == {"memory": "96Gi"}


def test_overcommit_is_tuned_in_audit_mode_and_then_enforced(product, kube, page):
    start_from(product)
    namespace = kube.namespace("tuning")
    for _ in range(3):
        kube.create(pod(namespace, limits=LIMITS, requests={"cpu": "2", "memory": "1Gi"}))
    guaranteed = kube.create(pod(namespace, "database", limits=LIMITS))
    mirrored(product, namespace, pods=4)

    go(page, "Overrides")
    follow(page, "Add override")
    save(page, name="tuning", mode="audit", pattern="^tuning$", cpu_request="25")
    audits = review(page).get_by_role("region", name="Audit overrides")
    expect(audits).to_contain_text("-6 cores")
    publish(page, "Measure first")
    assert requests_of(admitted(kube, pod(namespace, limits=LIMITS))) == LIMITS

    go(page, "Overrides")
    follow(page, "tuning")
    save(page, mode="enforce")
    impact = review(page)
    expect(impact).to_contain_text("turns 1 Guaranteed pod Burstable")
    expect(impact).to_contain_text("refuses a resize back")
    follow(page, "QoS changes")
    expect(page.get_by_role("row").nth(1)).to_contain_text(guaranteed["metadata"]["name"])
    review(page).get_by_role("button", name="Leave Guaranteed pods alone").click()
    expect(impact).to_contain_text("-4.5 cores")
    expect(impact).not_to_contain_text("Burstable")
    publish(page, "Enforce")
    burstable = pod(namespace, limits=LIMITS, requests={"memory": "1Gi"})
    assert requests_of(admitted(kube, burstable))["cpu"] == "500m"
    assert requests_of(admitted(kube, pod(namespace, limits=LIMITS))) == LIMITS


def test_a_blacklist_exception_is_granted(product, kube, page):
    start_from(product, routing=ROUTING)
    namespace = kube.namespace("operators")
    eventually(lambda: admitted(kube, pod(namespace))["spec"]["schedulerName"] == "yunikorn")
    mirrored(product, namespace)

    go(page, "Namespace patterns")
    follow(page, "Add pattern")
    save(page, pattern="^operators$", description="Must start without YuniKorn")
    expect(review(page)).to_contain_text("operators loses routing")
    publish(page, "Exempt operators")
    assert admitted(kube, pod(namespace))["spec"]["schedulerName"] == "default-scheduler"
    go(page, "Namespaces")
    follow(page, namespace)
    expect(page.get_by_text("not routed to YuniKorn: the blacklist matches (^operators$)")).to_be_visible()


def test_a_bad_change_is_undone(product, kube, page):
    namespace = kube.namespace("undo")
    start_from(product, overrides=[override("undo", namespace, cpuRequestToLimitPercent=50)])
    start_from(product, overrides=[override("undo", namespace, cpuRequestToLimitPercent=5)])
    eventually(lambda: requests_of(admitted(kube, pod(namespace, limits=LIMITS)))["cpu"] == "100m")
    kube.create(pod(namespace, limits=LIMITS))
    mirrored(product, namespace, pods=1)

    go(page, "Revisions")
    follow(page, "Roll back")
    expect(page.locator(".changes")).to_contain_text("cpuRequestToLimitPercent")
    expect(page.locator("#impact")).to_contain_text("+900m")
    page.get_by_role("button", name="Roll back").click()
    delivered(page)
    assert requests_of(admitted(kube, pod(namespace, limits=LIMITS)))["cpu"] == "1"
    go(page, "Revisions")
    expect(page.get_by_role("row").nth(1)).to_contain_text("Roll back to revision")


def test_drift_is_resolved_either_way(product, kube, page):
    start_from(product, scheduler=queues({"name": "ours"}))

    def edit_outside(name):
        kube.patch(CONFIGS, {"data": {"queues.yaml": json.dumps(queues({"name": "ours"}, {"name": name}))}})
        go(page, "Dashboard")
        follow(page, "Drift in the queues")
        expect(page.locator("pre .diff-removed").filter(has_text=name)).to_be_visible()

    edit_outside("mistake")
    page.get_by_role("button", name="Overwrite").click()
    eventually(lambda: list(live_queues(kube)) == ["ours"])
    product.wait_for("written", target="queues")

    edit_outside("hotfix")
    page.get_by_role("button", name="Adopt into the draft").click()
    expect(page.locator(".changes")).to_contain_text("Queue root.hotfix")
    publish(page, "Keep the hotfix", until="Written")
    assert list(live_queues(kube)) == ["ours", "hotfix"]
    go(page, "Dashboard")
    expect(page.locator("#health")).not_to_contain_text("Drift")


def test_the_reason_a_job_is_pending_is_found(product, kube, page):
    start_from(product, routing=ROUTING)
    namespace = kube.namespace("waiting")
    eventually(lambda: admitted(kube, pod(namespace))["spec"]["schedulerName"] == "yunikorn")
    gates = [{"name": "example.com/approval"}]
    kube.create(pod(namespace, "restore-0", {"applicationId": "restore"}, schedulingGates=gates))
    mirrored(product, namespace, pods=1)

    go(page, "Dashboard")
    follow(page, "Why is it pending?")
    page.get_by_role("searchbox").fill("restore")
    expect(page.get_by_role("row").filter(has_text="restore-0")).to_contain_text("example.com/approval")
