"""Adjustments and schedules through the API and the pages."""

from datetime import timedelta

import pytest

from tests.delivery.cluster import ADMIN, publish
from tests.support.browser import assert_accessible
from tests.support.kube import pod
from tests.timetable.plans import cores, etl_cores, exemption, loan, make, nightly, pause, tree
from ykconsole.accounts.models import AuditEntry
from ykconsole.changes import approval
from ykconsole.demo import seeding
from ykconsole.engine.admission.deployment import DeploymentSettings
from ykconsole.engine.applications.preemptions import PreemptionCause
from ykconsole.engine.k8s import objects
from ykconsole.engine.problems import Invalid
from ykconsole.timetable.in_force import history_until, in_force
from ykconsole.timetable.models import Adjustment
from ykconsole.timetable.switching import switch_if_due
from ykconsole.workloads.observe.admission_audit import AdmissionAuditor
from ykconsole.workloads.observe.preemptions import PreemptionLinker

URL = "/api/v1/adjustments"


@pytest.fixture
def api(clock, api_as):
    publish(scheduler=tree())
    return api_as("editor")


def document(**spec):
    return {"apiVersion": "ykconsole/v1", "kind": "Policy", "spec": spec}


def test_a_loan_is_in_force_but_not_in_the_policy_and_the_history_keeps_it(api, clock):
    def cores_in(path):
        body = api.get(f"/api/v1/{path}").json()
        spec = body.get("policy", body)["spec"]
        return spec["scheduler"]["partitions"][0]["queues"][0]["queues"][0]["queues"][0]["resources"]

    clock.set(13)
    made = api.post(URL, loan())
    assert (made.status_code, made.json()["author"]) == (201, "editor")
    assert (cores_in("policy/effective"), cores_in("policy")) == (cores(10), cores(4))
    clock.set(15)
    assert [api.delete(made["Location"]).status_code for _ in range(2)] == [204, 409]
    clock.set(16)
    moments = (f"policy/effective?at=2031-03-03T{hour}:30:00Z" for hour in (12, 13, 15))
    assert list(map(cores_in, moments)) == [cores(4), cores(10), cores(4)]
    assert api.get(f"{URL}?active=true").json()["results"] == []
    assert AuditEntry.objects.filter(action__in=["adjustment.create", "adjustment.end"]).count() == 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (loan(until="2031-03-03T11:00:00Z"), "until: must be in the future"),
        (loan(until="2031-03-04"), "until: must be a time with its offset"),
        (loan(until="9999-12-31T23:59:59-10:00"), "until: must be in the future"),
        (loan(reason=" "), "reason: is required"),
        (loan(queue="root.nope"), "queue: the policy has no queue"),
        (loan(resources={}), "resources: is required"),
        (loan("lots"), "resources.max.vcore"),
        (loan(resources={"max": {"cpu": "10"}}), "resources.max.cpu"),
        (loan(resources={"max": {"gpu": "2"}}), "resources.max.gpu: has no effect"),
        (loan(resources={"max": {"memory": "64"}}), "is only 64 bytes"),
        (loan(resources={"vcore": "10"}), '{"max": {"vcore": "16"}'),
        (loan(21), "the queues would be invalid"),
        (pause("root"), "below root"),
        (exemption("Not a name"), "namespace: must be"),
    ],
)
def test_bad_adjustments_are_refused(api, body, message):
    answer = api.post(URL, body)
    assert (answer.status_code, Adjustment.objects.count()) == (400, 0)
    assert message in answer.json()["detail"]


def test_nothing_may_leave_an_invalid_combination_later(api):
    parent = api.post(URL, loan(40, "root.data"))
    assert (
        "from 2031-03-03 18:00 UTC" in api.post(URL, loan(30, until="2031-03-03T19:00:00Z")).json()["detail"]
    )
    child = api.post(URL, loan(30))
    assert "depends on this one" in api.delete(parent["Location"]).json()["detail"]
    assert [api.delete(each["Location"]).status_code for each in (child, parent)] == [204, 204]

    make(loan(until="2031-03-04T12:00:00Z"))
    with pytest.raises(Invalid, match=r"from 2031-03-03 22:00 UTC, with schedule night and the loan"):
        publish(scheduler=tree(), schedules=[nightly(5, queue="root.data")])
    with pytest.raises(Invalid, match="Wait for its end"):
        publish(scheduler=tree(name="renamed"))


def test_an_end_that_can_kill_needs_consent_in_advance_and_only_once(api):
    def put(**spec):
        return api.put("/api/v1/policy", document(**spec)).json()

    lent = api.post(URL, loan())
    assert put(scheduler=tree(kills=True))["code"] == "disruptive"
    api.delete(lent["Location"])
    publish(scheduler=tree(kills=True))

    assert api.post(f"{URL}/impact", loan()).json()["needsConsent"]
    assert (
        "At 2031-03-03 18:00 UTC the max of root.data.etl falls to 4 CPU"
        in api.post(URL, loan()).json()["detail"]
    )
    assert api.post(f"{URL}?allow_disruption=true", loan()).status_code == 201
    assert api.post(URL, pause()).status_code == 201

    spec = {"scheduler": tree(kills=True), "schedules": [nightly()]}
    assert api.post("/api/v1/policy/impact", document(**spec)).json()["verdict"] == "harmful"
    assert put(**spec)["code"] == "disruptive"
    assert api.put("/api/v1/policy?allow_disruption=true", document(**spec)).status_code == 200
    assert "code" not in put(**spec, routing={"enabled": True})


def test_who_may_adjust(api, api_as):
    assert api_as("viewer").post(URL, loan()).status_code == 403
    approval.set_required(ADMIN, True)
    assert api.post(URL, loan()).json()["code"] == "needs_approval"
    made = api_as("admin").post(URL, loan())
    assert "without approval" in AuditEntry.objects.get(action="adjustment.create").detail
    assert api.delete(made["Location"]).status_code == 204


def test_explain_speaks_of_pauses_and_exemptions(api):
    rules = tree()
    rules["partitions"][0]["placementrules"] = [{"name": "fixed", "value": "root.data.etl"}]
    publish(scheduler=rules, routing={"enabled": True})
    make(pause())
    make(exemption("a"))
    found = api.post("/api/v1/explain", pod("a", requests={"cpu": "1"})).json()
    assert found["outcome"] == "waits"
    assert "Paused by admin until 2031-03-03 18:00 UTC: Storage is down" in found["reason"]
    assert any("exempted from overrides by admin" in warning for warning in found["warnings"])


def test_a_pod_that_an_exemption_spared_has_not_escaped(api, clock, monkeypatch):
    publish(overrides=[{"name": "all", "memoryRequestToLimitPercent": 50}])
    clock.set(13)
    make(exemption("a"))
    clock.set(18)
    switch_if_due()
    auditor = AdmissionAuditor(DeploymentSettings)
    auditor.prepare(["a", "b"])
    monkeypatch.setattr(auditor, "namespace", lambda name: objects.NamespaceInfo(name=name))
    resources = objects.ResourceRequirements(limits={"memory": "1Gi"}, requests={"memory": "1Gi"})
    spec = objects.Spec(containers=[objects.Container(name="main", resources=resources)])

    def escaped(namespace, hours):
        return bool(auditor.audit(namespace, clock.now + timedelta(hours=hours), spec, {}, {}, False).escape)

    assert [escaped("a", -5.5), escaped("a", -1), escaped("a", 1), escaped("b", -1)] == [
        True,
        False,
        True,
        True,
    ]


def test_a_preemption_is_laid_to_a_schedule_but_not_to_a_revision_that_only_preceded_a_loan(api, clock):
    def culprit():
        switch_if_due()
        history = tuple(history_until(clock.now))
        return PreemptionLinker(None)._find_last_change(history, PreemptionCause.QUOTA, "root.data.etl")

    make(loan())
    clock.set(19)
    assert culprit() is None
    publish(scheduler=tree(), schedules=[nightly()])
    clock.set(23)
    switch_if_due()
    clock.set(7, day=4)
    assert culprit() == 2


def test_the_impact_replays_the_cluster_under_a_window_that_is_not_open_yet(clock, api_as, settings):
    settings.DEMO = True
    seeding.seed()
    api = api_as("editor")
    cut = nightly(queue="root.ml.training", resources={"max": {"vcore": "1"}, "guaranteed": {"vcore": "1"}})
    assert api.post("/api/v1/schedules", cut).status_code == 201
    impact = api.get("/api/v1/draft/impact").json()
    assert (impact["verdict"], impact["counts"]["blocked"]) == ("harmful", 0)
    assert any(note.startswith("From 2031-03-03 22:00 UTC") for note in impact["notes"])


def test_the_demo_shows_a_schedule_and_a_loan(client_as, settings):
    settings.DEMO = True
    seeding.seed(with_timetable=True)
    client = client_as("viewer")
    assert "nightly-reports" in client.get("/timetable/").text
    assert "Rebuilding the search index" in client.get("/").text
    assert "The loan to root.web.search" in client.get("/timetable/history/").text


def test_a_schedule_and_a_loan_are_made_in_a_browser(page_as):
    publish(scheduler=tree())
    page = page_as("editor")
    page.goto("/timetable/schedules/add/")
    typed = {"name": "night", "queue": "root.data.etl", "start": "22:00", "end": "06:00", "max_vcore": "8"}
    for name, value in typed.items():
        page.fill(f"#id_{name}", value)
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="Lend").click()
    for name, value in {"queue": "root.data.etl", "reason": "Backfill", "max_vcore": "10"}.items():
        page.fill(f"#id_{name}", value)
    page.get_by_role("button", name="Show impact").click()
    page.locator("#impact .badge").wait_for()
    page.get_by_role("button", name="Lend").click()
    page.locator("#adjustments").get_by_text("Backfill").wait_for()
    assert page.locator(".week-draft rect").count() == 8
    assert etl_cores(in_force().policy.scheduler) == 10
    assert_accessible(page)
    page.get_by_role("link", name="End the loan").click()
    page.get_by_role("button", name="End now").click()
    page.get_by_text("None is in force").wait_for()
    assert etl_cores(in_force().policy.scheduler) == 4


def test_consent_to_one_cut_does_not_cover_the_same_cut_at_another_time(api):
    def put(*schedules, query=""):
        spec = document(scheduler=tree(kills=True), schedules=list(schedules))
        return api.put(f"/api/v1/policy{query}", spec)

    assert put(nightly(), query="?allow_disruption=true").status_code == 200
    assert "At 2031-03-03 18:00 UTC" in api.post(URL, loan(8)).json()["detail"]
    assert put(nightly(), nightly(name="noon", start="13:00", end="14:00")).json()["code"] == "disruptive"
    assert put(nightly(days=["mon", "tue"])).status_code == 200
    covering = api.post(f"{URL}?allow_disruption=true", loan(8, until="2031-03-06T12:00:00Z"))
    assert api.delete(covering["Location"]).status_code == 204


def test_a_schedule_warns_of_a_resource_that_has_no_effect(api, client_as):
    typo = nightly(resources={"max": {"cpu": "8"}})
    published = api.put("/api/v1/policy", document(scheduler=tree(), schedules=[typo])).json()
    assert "spec.schedules[0].resources.max.cpu" in [each["path"] for each in published["warnings"]]
    assert "Closed" in client_as("viewer").get("/timetable/").text
    refused = api.put("/api/v1/policy", document(scheduler=tree(), schedules=[typo, nightly(21, "big")]))
    assert "would be invalid" in refused.json()["detail"]


def test_a_change_that_an_adjustment_forbids_is_neither_safe_nor_offered(api, client_as):
    publish(scheduler=tree(name="renamed"))
    make(loan(queue="root.data.renamed"))
    assert api.put("/api/v1/draft", document(scheduler=tree())).status_code == 200
    impact = api.get("/api/v1/draft/impact").json()
    assert "with which it conflicts" in impact["unchecked"][0]
    for path in "/review/", "/revisions/1/rollback/":
        page = client_as("editor").get(path).text
        assert "The loan to root.data.renamed needs its queue" in page
        assert 'name="reviewed"' not in page


@pytest.mark.parametrize("moment", ["2031-03-04T12:00Z", "0001-01-01T00:00+14:00", "9999-12-31T23:59-14:00"])
def test_the_history_has_no_answer_for_the_future_or_the_ends_of_time(api, client_as, moment):
    assert api.get("/api/v1/policy/effective", {"at": moment}).status_code == 400
    editor = client_as("editor")
    assert "between 1970 and now" in editor.get("/timetable/history/", {"at": moment}).text
    form = {"queue": "root.data", "reason": "Why", "until": moment}
    assert editor.post("/timetable/add/pause/", form).status_code < 500


def test_the_impact_sums_up_harmless_switches_and_doubts_an_unknown_namespace(clock, api_as, settings):
    settings.DEMO = True
    seeding.seed()
    api = api_as("editor")
    make(pause("root.web.search", until="2031-03-03T13:00:00Z"))
    make(pause("root.web.search", until="2031-03-03T14:00:00Z"))
    more = loan(queue="root.web.search", resources={"max": {"pods": "9000"}})
    assert api.post(f"{URL}/impact", more).json()["notes"] == [
        "No harm was found at the switches of 2031-03-03 13:00 UTC, 2031-03-03 14:00 UTC."
    ]
    assert "no namespace typo" in api.post(f"{URL}/impact", exemption("typo")).json()["notes"][0]
