"""Every route and method as a member and as a lead, looking for another team's names."""

import html
import json
import re

import pytest
from django.db import transaction
from django.urls import resolve
from django.utils import timezone

from tests.accounts.test_routes import PATHS
from tests.support.console import ADMIN
from tests.teams.world import SECRET, queue_id, signed_in, token_client
from ykconsole.accounts import teams as declared
from ykconsole.changes import lifecycle
from ykconsole.changes.impact_lists import IMPACT_LISTS
from ykconsole.policy.published import outline_of, published_revision
from ykconsole.workloads.models import Application, Pod
from ykconsole.workloads.observe.daily_totals import DailyTotals

pytestmark = pytest.mark.usefixtures("teams")

OPEN = declared.MEMBERS_READ | declared.MEMBERS_WRITE | declared.LEADS_WRITE | declared.LEADS_METHODS.keys()
PUBLIC = (
    "common:health common:readiness account_login account_logout openid_connect_login openid_connect_callback"
)
# To open one of these, make its view start from `visible` or `Draft.shows`, and list it in accounts/teams.py.
CLOSED = """
    accounts:audit accounts:user accounts:user-add accounts:user-delete accounts:users advice:advice
    advice:harm advice:try advice:use api:adopt-cluster api:advice api:advice-try api:approval
    api:auditentry-list api:change-approve api:change-detail api:change-list api:change-resolve
    api:change-take-over api:drift api:explain-case api:export
    api:file-diff api:file-impact api:file-impact-list api:harm api:namespace-pattern-detail
    api:namespace-pattern-list api:nodes api:partition-detail api:partition-list
    api:partition-parentqueue-preset api:placement-rule-detail api:placement-rule-list api:policy
    api:prometheus api:real-use api:revision-detail api:revision-diff api:revision-states
    api:rollback-impact api:rollback-impact-list api:scheduler api:set-aside api:settings api:sources
    api:status api:user-detail api:user-list api:user-reset-password changes:add changes:approval
    changes:approve changes:blacklist-critical changes:draft-diff changes:draft-impact changes:draft-list
    changes:list changes:resolve changes:review changes:revision changes:revision-delivery
    changes:revision-diff changes:revision-file changes:revisions changes:rollback changes:rollback-impact
    changes:rollback-list changes:skip-guaranteed changes:take-over changes:title delivery:adopt-cluster
    delivery:drift delivery:status explain:namespace explain:namespaces explain:pattern-matches
    policy:discard policy:export policy:import policy:partition policy:partition-add policy:partition-delete
    policy:partition-limit policy:partition-limit-add policy:partition-limit-delete policy:partitions
    policy:pattern policy:pattern-add policy:pattern-delete policy:patterns policy:queue-lines policy:queues
    policy:rule policy:rule-add policy:rule-delete policy:rule-preset policy:rules policy:scheduler-remove
    policy:scheduler-start policy:settings teams:add teams:delete teams:edit teams:onboard workloads:node
    workloads:node-totals workloads:nodes workloads:pools workloads:set-aside
    api:adjustment api:adjustment-impact api:adjustments api:effective-policy api:schedule-detail
    api:schedule-list changes:adjustment-add changes:adjustment-end changes:timetable
    changes:timetable-history policy:schedule policy:schedule-add policy:schedule-delete
"""
QUERIES = [
    "",
    "format=csv",
    "q=zz",
    "q=ml",
    "show=spanning",
    "show=joined",
    "path=root",
    "path=root.dept.ml",
    "queue=root.dept",
    "queue=root.dept.ml",
    *(f"by={by}{csv}" for by in ("queue", "namespace", "user", "team") for csv in ("", "&format=csv")),
]
POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"namespace": "ml-a"},
    "spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "3"}}}]},
}


def send(client, method, path, body=None):
    """Return the status, and the headers and body as text. Whatever the request changes is undone."""
    data = (
        (json.dumps(body or {}), "application/json") if path.startswith("/api/") and method != "GET" else ()
    )
    with transaction.atomic():
        response = client.generic(method, path, *data, REMOTE_ADDR="127.0.0.9")
        content = b"".join(response.streaming_content) if response.streaming else response.content
        transaction.set_rollback(True)
    return response.status_code, f"{response.headers}\n{content.decode()}"


def values_for(route):
    """Everybody's ids, for the route's first parameter."""
    if route.startswith("teams:"):
        return ["ml", SECRET]
    if route == "api:draft-impact-list":
        return list(IMPACT_LISTS)
    if route == "workloads:pod":
        return list(Pod.objects.values_list("uid", flat=True))
    if "application" in route:
        return list(Application.objects.values_list("pk", flat=True))
    return outline_of(published_revision()).ids if re.search("queue|override", route) else [1]


def test_every_route_is_either_open_to_teams_or_known_to_be_closed():
    assert {resolve(path).view_name for path in PATHS} == OPEN | {*CLOSED.split(), *PUBLIC.split()}
    assert not OPEN & set(CLOSED.split())


@pytest.mark.slow
@pytest.mark.parametrize("who", ["member", "lead", "member's token", "lead's token"])
def test_no_route_shows_a_name_of_another_team(who):
    is_token, is_lead = who.endswith("token"), who.startswith("lead")
    client = token_client("editor" if is_lead else "viewer") if is_token else signed_in(f"ml-{who}")
    theirs = lifecycle.open_change(ADMIN, SECRET).change.pk
    if is_lead:
        body = {"name": "new", "parentId": queue_id("root.dept.ml")}
        assert (
            client.post("/api/v1/queues", json.dumps(body), content_type="application/json").status_code
            == 201
        )
    answered = set()
    for template in PATHS:
        route = resolve(template).view_name
        if route in PUBLIC.split() or is_token != template.startswith(("/api/", "/metrics")):
            continue
        has_id = re.search(r"/1\b", template) and route in OPEN
        for value in values_for(route) if has_id else [1]:
            path = re.sub(r"/1\b", f"/{value}", template, count=1)
            queries = (
                [""]
                if route not in OPEN
                else ["", "format=csv"]
                if has_id
                else [*QUERIES, f"change={theirs}"]
            )
            requests = [("GET", f"{path}?{query}") for query in queries]
            for method, url in (
                *requests,
                *((method, path) for method in ("POST", "PUT", "PATCH", "DELETE")),
            ):
                status, text = send(client, method, url)
                assert status < 500 if route in OPEN else status == 403, f"{method} {url}"
                assert SECRET not in text.replace(path, ""), f"{method} {url}"
                answered |= {route} if status < 400 else set()
    expected = declared.MEMBERS_READ | (declared.LEADS_WRITE if is_lead else set())
    assert is_token or {r for r in expected if not re.match("api:|common:|.*limit(-delete)?$", r)} <= answered
    assert not is_token or {route for route in expected if route.startswith("api:")} <= answered


@pytest.mark.slow
@pytest.mark.parametrize("who", ["member", "lead"])
def test_no_link_leads_to_a_closed_page(who):
    client, waiting = signed_in(f"ml-{who}"), ["/teams/"]
    for url in waiting:
        status, text = send(client, "GET", url)
        assert status < 400, url
        links = re.findall(r'(?:href|hx-get)="(/(?!static/)[^"#]*)', text)
        waiting += {html.unescape(link) for link in links if "sort=" not in link} - set(waiting)
    assert len(waiting) > 20


def test_a_viewer_does_see_those_names(api_as):
    for path in ("applications", "pods", "pending", "preemptions", "usage/queues", "usage/report?by=user"):
        assert SECRET in api_as("viewer").get(f"/api/v1/{path}").text


def test_anothers_row_is_answered_like_a_missing_one():
    lead, app = signed_in("ml-lead"), Application.objects.get(app_id=f"{SECRET}-app").pk
    for template, theirs in (
        ("/api/v1/applications/{}", app),
        ("/api/v1/queues/{}", queue_id(f"root.dept.{SECRET}")),
        ("/api/v1/usage/history?queue={}", f"root.dept.{SECRET}"),
    ):
        for method in ("GET", "PATCH", "DELETE"):
            found, missing = (
                lead.generic(method, template.format(each), "{}", "application/json")
                for each in (theirs, 987654)
            )
            assert found.status_code == missing.status_code >= 400
            assert found.text.replace(f"/{theirs}", "/987654") == missing.text


def test_a_member_sees_their_own_with_amounts_for_the_rest():
    member = token_client("viewer")

    def results(path):
        return member.get(f"/api/v1/{path}").json()["results"]

    assert {row["applicationId"] for row in results("applications")} == {"ml-app", "ours-shared"}
    assert {row["name"] for row in results("pods")} == {"ml-running", "ml-waiting", "ml-joiner", "ml-guest"}
    reasons = {row["name"]: row["reason"]["message"] for row in results("pending")}
    assert reasons["ml-waiting"] == "The cluster is full. 4 CPU is held by 1 application."
    (lost,) = results("preemptions")
    assert (lost["name"], lost["takerQueue"], lost["resources"]) == (
        "ml-running",
        "(another team)",
        {"vcore": 2000},
    )
    assert results(f"preemptions?q={SECRET}") == results(f"applications?q={SECRET}-joiner") == []
    assert 'ykconsole_queue_used_cpu_cores{queue="root.dept.ml",team="ml"} 4' in member.get("/metrics").text


def test_the_report_by_team_and_within_one(api_as):
    def hours(client, query):
        rows = client.get(f"/api/v1/usage/report?{query}").json()["results"]
        return {row["name"]: round(row["hours"]["vcore"], 1) for row in rows}

    member, viewer = token_client("viewer"), api_as("viewer")
    assert hours(viewer, "by=team") == {"ml": 2, SECRET: 2}
    assert hours(viewer, "by=team&name=ml") == hours(member, "by=team") == {"ml": 2}
    assert hours(member, "by=queue") == {"root.dept.ml.default": 1, "(another team)": 1}
    assert hours(member, "by=user") == {"ml-a-user": 1, "(another team)": 1}
    for query in (f"by=team&name={SECRET}", f"by=user&name={SECRET}-a-user", f"name=root.dept.{SECRET}"):
        assert hours(member, query) == {}


def test_the_daily_totals_give_a_member_only_their_part_of_a_shared_user():
    totals = DailyTotals()
    for each in Pod.objects.filter(name__endswith="-running"):
        each.user = "shared"
        totals.add(each, timezone.now())
    totals.save()
    Pod.objects.all().delete()
    (found,) = token_client("viewer").get("/api/v1/usage/report?by=user").json()["results"]
    assert (found["name"], round(found["hours"]["vcore"], 1), found["waits"]["count"]) == ("shared", 1, 1)


def test_explain_works_only_in_own_namespaces_and_names_nobody_else():
    member = token_client("viewer")
    answer = member.post("/api/v1/explain", POD, format="json")
    assert (answer.json()["queue"], answer.json()["outcome"]) == ("root.dept.ml.default", "waits")
    assert "Held by others" in answer.json()["reason"]
    joining = POD | {"metadata": {"namespace": "ml-a", "labels": {"applicationId": "theirs-shared"}}}
    assert SECRET not in answer.text + member.post("/api/v1/explain", joining, format="json").text
    for name in (f"{SECRET}-a", "missing"):
        pod, namespace = (
            POD | {"metadata": {"namespace": name}},
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}},
        )
        for body in pod, {"apiVersion": "v1", "kind": "List", "items": [namespace, pod]}:
            assert member.post("/api/v1/explain", body, format="json").status_code == 403
