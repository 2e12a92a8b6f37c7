import json

import pytest

from tests.support.console import ADMIN, policy, report_replica
from tests.support.kube import manifest, pod
from ykconsole.changes import publishing
from ykconsole.common import concurrency
from ykconsole.engine.applications.reasons import Cause, Reason
from ykconsole.explain.forms import EXAMPLE
from ykconsole.workloads.models import Application, Namespace, Pod, PriorityClass, ResourceQuota

LIMITS = {"cpu": "2", "memory": "4Gi"}
FORM = {"manifest": EXAMPLE, "user": "tenant-a", "policy": "published"}


@pytest.fixture
def explain(api_as):
    api = api_as("viewer")

    def ask(item, query=""):
        answer = api.post(f"/api/v1/explain?{query}", item)
        assert answer.status_code == 200, answer.text
        return answer.json()

    return ask


def requests_of(result):
    return result["pod"]["spec"]["containers"][0]["resources"]["requests"]


def test_the_draft_and_the_published_policy_meet_the_mirrored_namespace(sample, explain):
    published, drafted = (
        explain(pod("reports", limits={"cpu": "1"}), f"policy={name}") for name in ("published", "draft")
    )
    assert (requests_of(published)["cpu"], published["queue"]) == ("500m", "root.analytics.reports")
    assert requests_of(drafted)["cpu"] == "300m"
    assert any("Clamped to the LimitRange floor" in step["message"] for step in drafted["steps"])


def test_a_workload_is_stamped_with_the_user_and_every_group(sample, explain):
    PriorityClass.objects.create(key="critical", name="critical", forbids_preemption=True)
    template = {"spec": pod(None, priorityClassName="critical")["spec"]}
    job = manifest("batch/v1", "Job", "nightly", spec={"template": template})
    annotations = explain(job, "user=tenant-a&group=one&group=two&namespace=etl")["pod"]["metadata"][
        "annotations"
    ]
    assert '"user":"tenant-a","groups":["one","two",' in annotations["yunikorn.apache.org/user.info"]
    assert annotations["yunikorn.apache.org/allow-preemption"] == "false"


def test_what_the_replicas_stand_down_for_and_blacklist_counts(sample, explain):
    report_replica(overrides_yield_to="other-webhook", blacklist=("^shop$",))
    result = explain(pod("etl", limits=LIMITS))
    assert requests_of(result) == LIMITS
    assert any("stands down while other-webhook" in step["message"] for step in result["steps"])
    assert explain(pod("shop"))["pod"]["spec"]["schedulerName"] == "default-scheduler"


def test_a_derived_limit_that_a_quota_refuses_is_refused(db, explain):
    publishing.apply(policy(overrides=[{"name": "all", "limitCPUToMemoryPercent": 200}]), ADMIN)
    Namespace.objects.create(key="team", name="team")
    amounts = {"hard": {"limits.cpu": "10"}, "used": {"limits.cpu": "9"}}
    ResourceQuota.objects.create(key="team/compute", namespace="team", name="compute", **amounts)
    found = explain(pod("team", limits={"memory": "1Gi"}))
    assert (found["outcome"], found["allowed"]) == ("refused", False)
    assert found["refusal"].endswith("needs 2 of limits.cpu, and ResourceQuota compute has 1 of 10 free")
    assert explain(pod("team", limits={"memory": "512Mi"}))["outcome"] == "runs"
    assert "to state limits.cpu" in explain(pod("team"))["reason"]


def test_a_viewer_sees_the_stages_the_diff_and_the_queue(sample, client_as):
    page = client_as("viewer").post("/explain/", FORM | {"namespace": "etl"})
    stages = [name for name, *_ in page.context["stages"]]
    assert stages == [
        "Namespace",
        "API server defaults",
        "Identity",
        "Routing",
        "Overrides",
        "Placement",
        "Limits",
        "Nodes",
    ]
    assert "+  schedulerName: yunikorn" in page.text
    assert "<strong>root.analytics.etl</strong>" in page.text


def test_a_false_identity_is_shown_as_replaced(sample, client_as):
    forged = EXAMPLE.replace("name: example", "labels: {yunikorn.apache.org/username: tenant-b}")
    page = client_as("viewer").post("/explain/", FORM | {"manifest": forged, "namespace": "etl"})
    assert page.context["result"].allowed
    assert "replaced the stated YuniKorn identity" in page.text


def test_a_refusal_is_shown(sample, client_as):
    labels = {"applicationId": "yunikorn-elsewhere-autogen"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main"}]}}
    item = {"kind": "Deployment", "spec": {"selector": {"matchLabels": labels}, "template": template}}
    page = client_as("viewer").post("/explain/", FORM | {"manifest": json.dumps(item)})
    assert not page.context["result"].allowed
    assert "is a generated application id" in page.text


def test_a_manifest_as_editors_save_it_gives_the_same_answer(sample, client_as):
    client = client_as("viewer")
    clean, saved = (
        client.post("/explain/", FORM | {"manifest": text}).context["result"]
        for text in (EXAMPLE, "\ufeff# note\r\n---\r\n" + EXAMPLE.replace("\n", "\r\n"))
    )
    assert saved == clean


def test_a_bad_manifest_is_kept_and_its_line_named(client_as):
    text = EXAMPLE.replace("4Gi", "<b>lots</b>")
    page = client_as("viewer").post("/explain/", FORM | {"manifest": text})
    assert "line 12" in page.context["form"].errors["manifest"][0]
    assert "&lt;b&gt;lots" in page.text
    assert "<b>lots" not in page.text


@pytest.mark.parametrize(
    ("body", "query", "words"),
    [
        ("", "", "is empty"),
        ("kind: Service", "", "nothing to explain"),
        (EXAMPLE, "usr=a", "usr"),
        ("#" * 2**21, "", "1 MiB"),
    ],
    ids=["empty", "no pod", "misspelt", "too large"],
)
def test_the_api_says_what_is_wrong(api_as, body, query, words):
    answer = api_as("viewer").post(f"/api/v1/explain?{query}", body, content_type="application/yaml")
    assert answer.status_code == 400
    assert words in answer.text


def test_a_pattern_shows_the_namespaces_it_matches(sample, client_as):
    def typed(pattern):
        return client_as("viewer").get("/pattern-matches/", {"pattern": pattern})

    assert [name for name, _ in typed("^s").context["names"]] == ["sandbox", "search", "shop"]
    assert "Matches 0 of 9" in typed("^nothing$").text
    assert "not a valid RE2 pattern" in typed("<b>(").text
    assert "<b>" not in typed("<b>(").text


def test_the_page_does_not_indent_each_line_of_a_deeply_nested_text(client_as):
    nested = "{a: " * 140 + json.dumps("line\n" * 5000) + "}" * 140
    page = client_as("viewer").post("/explain/", FORM | {"manifest": f"{EXAMPLE}\nx: {nested}"})
    assert (page.status_code, page.text.count(r"line\n") >= 10_000) == (200, True)
    assert len(page.content) < 300_000


def test_explanations_take_turns(client_as, api_as, monkeypatch):
    monkeypatch.setattr(concurrency, "costly_requests", concurrency.WaitingLine(0, 0))
    assert client_as("viewer").post("/explain/", FORM).status_code == 503
    assert api_as("viewer").post("/api/v1/explain", pod("team")).status_code == 503


@pytest.mark.parametrize(
    ("cause", "stalls"), [(Cause.NO_NODE_LARGE_ENOUGH, True), (Cause.NO_FREE_NODE, False)]
)
def test_a_daemon_pod_that_is_too_large_for_its_node_puts_every_forecast_in_doubt(
    sample, explain, cause, stalls
):
    agent = Pod.objects.filter(node="", live=True).exclude(app_id="").first()
    Pod.objects.filter(uid=agent.uid).update(owner="DaemonSet/agent")
    reasons = (Reason(cause, "", pods=(agent.uid,)),)
    Application.objects.filter(app_id=agent.app_id).update(reason=cause, reasons=reasons)
    unchecked = " ".join(explain(pod("reports"))["unchecked"])
    assert (f"{agent.namespace}/{agent.name} is too large for its node" in unchecked) == stalls
