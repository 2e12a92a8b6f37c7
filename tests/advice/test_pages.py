"""The pages and API for real use, advice and harm, on the demo's data."""

from datetime import timedelta

import pytest
from django.utils import timezone

from tests.support.browser import assert_accessible
from tests.support.drafts import draft_of
from ykconsole.advice.advisor import Advisor
from ykconsole.advice.evidence import real_use
from ykconsole.advice.models import GroupSummary
from ykconsole.policy.draft import discard_draft
from ykconsole.policy.models import Revision
from ykconsole.policy.published import published_policy
from ykconsole.workloads.models import Pod, PodRecord

PAGES = (
    "/usage/advice/",
    "/usage/advice/?by=override",
    "/usage/advice/?by=team",
    "/usage/real/",
    "/usage/real/?by=team",
    "/usage/real/?by=queue",
    "/usage/harm/",
)


def results(client, path):
    return {row["name"]: row for row in client.get(f"/api/v1/{path}").json()["results"]}


def test_without_prometheus_the_pages_say_what_it_would_add(client_as, api_as):
    client = client_as("viewer")
    for path in PAGES:
        assert "No Prometheus is connected" in client.get(path).text
    assert api_as("viewer").get("/api/v1/usage/prometheus").json() == {"configured": False, "days": []}


def test_the_api_and_csv_give_the_same_advice(sample, api_as, client_as):
    found = results(api_as("viewer"), "advice")
    etl = found["etl"]
    assert etl["cpu"]["meanPercent"] < etl["cpu"]["percent"] < etl["cpu"]["requestedPercent"]
    assert found["sandbox"]["reason"] == "Too little evidence: 2 of 3 whole days."
    assert found["kube-system"]["reason"] == "No override can apply here."
    assert results(api_as("viewer"), "advice?name=etl") == {"etl": etl}
    csv = client_as("viewer").get("/usage/advice/?format=csv").getvalue().decode()
    assert f'"etl",{etl["cpu"]["percent"]},{etl["cpu"]["freed"]},{etl["memory"]["percent"]},' in csv
    use = results(api_as("viewer"), "usage/real")["etl"]["cpu"]
    assert 0 < use["used"] < use["requested"] < use["original"]


def test_a_teams_use_is_that_of_its_namespaces(sample, api_as):
    by_namespace, by_team = (results(api_as("viewer"), f"usage/real?by={by}") for by in ("namespace", "team"))
    assert by_team.keys() == {team.name for team in published_policy().teams}
    parts = (by_namespace[name]["cpu"]["used"] for name in ("training", "notebooks"))
    assert by_team["ml"]["cpu"]["used"] == pytest.approx(sum(parts), abs=2)


@pytest.mark.parametrize(("by", "name"), [("namespace", "etl"), ("team", "analytics"), ("override", "batch")])
def test_one_click_adds_an_audit_override_and_leaves_the_others(sample, client_as, api_as, by, name):
    discard_draft(draft_of("editor"))
    api, subject = api_as("editor"), {"by": by, "name": name}
    advice = results(api, f"advice?by={by}")[name]
    assert client_as("viewer").post("/usage/advice/try/", subject).status_code == 403
    assert client_as("editor").post("/usage/advice/try/", subject).url == "/review/"
    trial, *others = draft_of("editor").policy.overrides
    assert (trial.mode, trial.cpu_request_to_limit_percent) == ("audit", advice["cpu"]["percent"])
    assert tuple(others) == published_policy().overrides
    impact = api.get("/api/v1/draft/impact").json()
    assert impact["counts"]["resized"] == 0
    assert trial.name in [audit["override"] for audit in impact["audits"]]
    assert api.post("/api/v1/advice/try", subject).json()["override"]["name"] == trial.name
    assert len(draft_of("editor").policy.overrides) == 1 + len(others)


def test_there_is_nothing_to_try_without_evidence(sample, api_as):
    api = api_as("editor")
    assert api.post("/api/v1/advice/try", {"name": "sandbox"}).status_code == 409
    assert api.post("/api/v1/advice/try", {"name": "missing"}).status_code == 404
    assert api.post("/api/v1/advice/try", {"name": "etl", "by": "colour"}).status_code == 400


def test_impact_warns_only_where_a_request_falls_below_use(sample, api_as, client_as):
    def warnings():
        found = api_as("editor").get("/api/v1/draft/impact").json()["warnings"]
        return [each["message"] for each in found if "they use" in each["message"]]

    # The draft cuts batch's CPU to 25%. In their busiest hour etl uses about 35%, and reports 15%.
    assert any(" in etl " in text and "of CPU" in text for text in warnings())
    assert not any(" in reports " in text or "of memory" in text for text in warnings())
    GroupSummary.objects.all().delete()
    assert warnings() == []


def test_a_scope_hides_other_namespaces_and_can_be_advised_as_one(sample):
    assert [row.name for row in real_use({"etl"}, "namespace")] == ["etl"]
    advisor = Advisor({"etl", "reports"})
    etl, reports, both = (
        advisor.for_namespaces("team", names)[1].cpu for names in (["etl"], ["reports"], ["etl", "reports"])
    )
    assert reports.mean_percent < both.mean_percent < etl.mean_percent
    assert advisor.for_subject("override", "batch")[1].cpu == both


def test_harm_compares_rates_of_the_pods_before_and_after_the_revision(sample, api_as, monkeypatch):
    since, day = Revision.objects.get(number=3).created_at, timedelta(days=1)
    pod = Pod.objects.filter(override="batch", namespace="etl").first()
    Pod.objects.all().delete()
    PodRecord.objects.all().delete()
    for number, (start, days, override, kills, reason) in enumerate(
        [
            (since - 5 * day, 4, "", 1, ""),
            (since - 2 * day, 6, "", 0, "Evicted"),  # it outlives the revision, with its old sizes
            (since - 20 * day, 2, "", 9, ""),  # too long ago
            (since + day, 2, "batch", 3, ""),
        ]
    ):
        vars(pod).update(uid=str(number), created_at=start, started_at=start, ended_at=start + days * day)
        vars(pod).update(
            override=override, revision=3 if override else None, oom_kills=kills, end_reason=reason
        )
        pod.save()
    monkeypatch.setattr(timezone, "now", lambda: since + 5 * day)
    harm = results(api_as("viewer"), "usage/harm")["batch"]
    rates = [
        [harm[side][key] for key in ("podDays", "oomKillRate", "evictionRate")]
        for side in ("before", "after")
    ]
    assert (harm["revision"], rates) == (3, [[10, 100, 100], [2, 1500, 0]])
    assert harm["before"]["throttledPercent"] > 0
    assert harm["after"]["throttledPercent"] is None


def test_in_a_browser(page_as, sample):
    page = page_as("editor")
    for path in PAGES[::2]:
        page.goto(path)
        assert_accessible(page)
    page.goto("/usage/")
    page.get_by_role("link", name="Advice").click()
    page.get_by_role("button", name="Try the advice for reports").click()
    page.get_by_text("Your change has the override reports-advised").wait_for()
    page.get_by_text("Requests would fall below real use").wait_for()
