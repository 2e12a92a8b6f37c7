"""What a lead may publish, what becomes a proposal, and who is in a team."""

import pytest
import requests
from django.test import Client
from rest_framework.test import APIClient

from tests.support.console import ADMIN, policy
from tests.teams.world import SECRET, publish, queue_id, signed_in, spec, team, token_client
from ykconsole.accounts.models import Token, User
from ykconsole.changes import approval
from ykconsole.engine.policy.document import to_data
from ykconsole.policy.published import published_policy

pytestmark = pytest.mark.usefixtures("teams")
ML = "root.dept.ml"


@pytest.fixture
def lead(teams):
    return token_client("editor")


def call(client, method, path, body=None, status=None):
    response = getattr(client, method)(f"/api/v1/{path}", body, format="json")
    assert response.status_code == status if status else response.status_code < 300, response.text
    return response


def edit(client, path, body, status=None):
    return call(client, "patch", f"queues/{queue_id(path)}", body, status)


def try_to_publish(client):
    digest = call(client, "get", "draft").json()["digest"]
    return client.post("/api/v1/revisions", {"digest": digest}, format="json")


def override(pattern, priority=60, **more):
    return {"name": "new", "priority": priority, "namespaceSelector": {"pattern": pattern}, **more}


@pytest.mark.parametrize(
    "body",
    [
        {"resources": {"guaranteed": {"vcore": "4"}, "max": {"vcore": "6"}}},
        {"name": "renamed"},
        {"submitacl": " team-ml", "maxapplications": 3},
        {"properties": {"application.sort.policy": "fair"}},
        {"limits": [{"users": ["*"], "maxresources": {"vcore": "1"}}]},
    ],
)
def test_a_lead_publishes_within_the_teams_bounds(lead, body):
    edit(lead, f"{ML}.spare", body)
    answer = try_to_publish(lead)
    assert (answer.status_code, SECRET in answer.text) == (201, False)


@pytest.mark.parametrize(
    ("queue", "body", "cause"),
    [
        ("", {"resources": {"max": {"vcore": "80"}}}, "own queue"),
        (".spare", {"resources": {"guaranteed": {"nvidia.com/gpu": "1"}}}, "guaranteed more nvidia.com/gpu"),
        (".spare", {"submitacl": "*"}, "access list"),
        (".spare", {"adminacl": "outsider"}, "access list"),
        (".spare", {"properties": {"priority.offset": "100"}}, "priority or preemption"),
        (".spare", {"properties": {"preemption.policy": "disabled"}}, "priority or preemption"),
        (
            ".spare",
            {"parent": True, "childtemplate": {"resources": {"guaranteed": {"vcore": "1"}}}},
            "template",
        ),
        (
            ".spare",
            {"parent": True, "childtemplate": {"properties": {"preemption.delay": "1s"}}},
            "preemption",
        ),
    ],
)
def test_anything_else_is_a_proposal_until_an_editor_approves(lead, api_as, queue, body, cause):
    edit(lead, ML + queue, body)
    refused = try_to_publish(lead)
    assert (refused.status_code, refused.json()["code"]) == (409, "needs_approval")
    assert cause in refused.json()["detail"]
    draft = call(lead, "get", "draft").json()
    call(lead, "post", f"changes/{draft['change']}/approve", {"digest": draft["digest"]}, 403)
    call(api_as("editor"), "post", f"changes/{draft['change']}/approve", {"digest": draft["digest"]})
    assert try_to_publish(lead).status_code == 201


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (override("^ml-"), 201),
        (override("^ml-b$"), 201),
        (override("^ml-batch-[0-9]+"), 201),
        (override("^ml-", 5, mode="audit"), 201),
        (override("^ml-", 5), 409),
        *((override(pattern), 409) for pattern in ("", "ml-", "^ml", "^ml-?", "^ml-|^web-", "^ml-a$|x")),
    ],
)
def test_an_override_must_reach_only_the_team_and_come_after_the_platforms(lead, body, status):
    call(lead, "post", "overrides", body)
    assert try_to_publish(lead).status_code == status


def test_a_pattern_that_covers_a_nested_teams_namespaces_is_a_proposal(lead):
    nested = team(SECRET) | {"namespaces": ["^ml-ops-"]}
    publish(teams=[team("ml"), nested])
    call(lead, "post", "overrides", override("^ml-"))
    assert try_to_publish(lead).status_code == 409


def test_one_team_cannot_use_up_the_policys_room(lead):
    for number in range(25):
        call(lead, "post", "overrides", override("^ml-", 60 + number, name=f"n{number}"))
    assert "more than 25 overrides" in try_to_publish(lead).json()["detail"]


def test_a_queue_that_a_rule_names_is_not_renamed_without_an_editor(lead):
    rule = {"name": "fixed", "value": f"{ML}.spare", "create": True}
    scheduler = spec()["scheduler"]
    scheduler["partitions"][0]["placementrules"].append(rule)
    publish(scheduler=scheduler)
    edit(lead, f"{ML}.spare", {"name": "other"})
    assert "a placement rule names it" in try_to_publish(lead).json()["detail"]


def test_a_queue_that_a_rule_fills_is_not_split_without_an_editor(lead):
    call(lead, "post", "queues", {"name": "a", "parentId": queue_id(f"{ML}.spare")})
    assert try_to_publish(lead).status_code == 201
    call(lead, "post", "queues", {"name": "a", "parentId": queue_id(f"{ML}.default")})
    assert f"{ML}.default becomes a parent" in try_to_publish(lead).json()["detail"]


def test_the_teams_page_tells_no_maximum_from_a_maximum_of_zero():
    person = APIClient()
    person.force_login(User.objects.create(username="ml-lead"))
    edit(person, f"{ML}.spare", {"resources": {"max": {"vcore": "2", "nvidia.com/gpu": "0"}}})
    maximums = [row[2][0] for row in person.get("/teams/ml/").context["configured"]["rows"]]
    assert maximums[:2] == ["CPU 8 cores", "None of its own"]
    assert "nvidia.com/gpu 0" in maximums[2]


def test_what_a_lead_cannot_even_propose(lead):
    call(lead, "post", "overrides", override("^ml-", forceSelinuxRelabel=True), 403)
    edit(lead, ML, {"name": "other"}, 403)
    edit(lead, ML, {"position": 0}, 403)
    edit(lead, f"root.dept.{SECRET}", {"maxapplications": 1}, 404)
    edit(lead, "root.dept", {"maxapplications": 1}, 404)
    edit(lead, f"{ML}.spare", {"parentId": queue_id(f"root.dept.{SECRET}")}, 400)
    call(lead, "delete", f"queues/{queue_id(ML)}?recursive=true", status=403)
    call(lead, "post", "revisions", {"rollbackTo": 1}, 403)
    edit(token_client("viewer"), f"{ML}.spare", {"maxapplications": 1}, 403)


def test_errors_and_clashes_name_nobody_else(lead, api_as):
    for field, body in ("priority", override("^ml-", 20)), ("name", override("^ml-", name=f"{SECRET}-all")):
        answer = call(lead, "post", "overrides", body, 400).text
        assert (SECRET in answer, f"has that {field}; choose another" in answer) == (False, True)
    assert "A placement rule needs" in edit(lead, f"{ML}.default", {"name": "other"}, 400).text
    assert "8" in edit(lead, f"{ML}.spare", {"resources": {"max": {"vcore": "9"}}}, 400).json()["detail"]
    edit(lead, f"{ML}.spare", {"name": "mine"})
    editor = api_as("editor")
    edit(editor, f"{ML}.spare", {"name": f"{SECRET}-2", "parentId": queue_id(f"root.dept.{SECRET}")})
    assert try_to_publish(editor).status_code == 201
    refused = try_to_publish(lead)
    assert refused.json()["code"] == "clash"
    assert "ask an editor to take it over" in refused.json()["detail"]
    assert SECRET not in refused.text + call(lead, "get", "draft").text


def test_publishing_authorises_again_after_the_merge(lead, api_as):
    edit(lead, f"{ML}.spare", {"maxapplications": 1})
    editor = api_as("editor")
    edit(editor, f"{ML}.spare", {"parentId": queue_id("root.dept")})
    assert try_to_publish(editor).status_code == 201
    assert try_to_publish(lead).status_code == 409


def test_a_viewer_who_leads_a_team_sees_everything_and_edits_only_that(api_as):
    publish(teams=[team("ml") | {"leads": {"users": ["viewer"]}}, team(SECRET)])
    api_as("viewer")
    viewer, editor = APIClient(), api_as("editor")
    viewer.force_login(User.objects.get(username="viewer"))
    assert SECRET in call(viewer, "get", "queues").text
    edit(viewer, f"root.dept.{SECRET}.spare", {"maxapplications": 1}, 403)
    edit(viewer, f"{ML}.spare", {"parentId": queue_id("root.dept")}, 403)
    edit(editor, f"{ML}.spare", {"maxapplications": 2})
    theirs = call(editor, "get", "draft").json()
    call(viewer, "post", f"revisions?change={theirs['change']}", {"digest": theirs["digest"]}, 403)
    edit(viewer, f"{ML}.spare", {"maxapplications": 1})
    assert try_to_publish(viewer).status_code == 201


def test_a_leads_impact_names_only_the_teams_own(lead, api_as):
    edit(lead, f"{ML}.default", {"resources": {"max": {"vcore": "1"}}})
    summary = call(lead, "get", "draft/impact").json()
    assert (summary["verdict"], summary["others"]["blocked"]) == ("harmful", 1)
    assert [each["path"].rpartition("queues")[2] for each in summary["changes"]] == ["[default].resources"]
    blocked = call(lead, "get", f"draft/impact/blocked?replay={summary['replay']}").json()["results"]
    assert summary["counts"]["blocked"] == len(blocked)
    reasons = {row["name"]: row["reason"] for row in blocked}
    assert reasons["ml-running"].startswith(f"{ML}.default: The queue may use 1 CPU")
    person = APIClient()
    person.force_login(User.objects.create(username="ml-lead"))
    edit(person, f"{ML}.default", {"resources": {"max": {"vcore": "1"}}})
    page = person.get("/team-change/impact/").text
    assert ("ml-a/ml-running" in page, "1 outside your teams" in page, SECRET in page) == (True, True, False)
    # The replay is shared, and an editor still gets all of it.
    query = f"change={call(lead, 'get', 'draft').json()['change']}&replay={summary['replay']}"
    assert SECRET in call(api_as("editor"), "get", f"draft/impact/blocked?{query}").text


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (f"{ML}.default", {"resources": {"max": {"vcore": "1"}}}),
        (f"{ML}.default", {"limits": [{"users": ["*"], "maxresources": {"vcore": "1"}}]}),
        (ML, {"resources": {"guaranteed": {"vcore": "8"}}, "submitacl": ""}),
        ("", override("", 1, limitCPUToMemoryPercent=100, cpuRequestToRequestPercent=10)),
        ("", override("", 1, mode="audit", cpuRequestToRequestPercent=10)),
    ],
)
def test_no_list_of_a_leads_impact_names_another_team(lead, path, body):
    edit(lead, path, body) if path else call(lead, "post", "overrides", body)
    summary = call(lead, "get", "draft/impact")
    lists = (call(lead, "get", f"draft/impact/{name}") for name in summary.json()["counts"])
    assert summary.json()["others"] or summary.json()["counts"]["audited"]
    assert SECRET not in "".join(each.text for each in (summary, *lists))


def test_required_approval_holds_for_a_teams_token(lead, api_as):
    approval.set_required(ADMIN, True)
    edit(lead, f"{ML}.spare", {"maxapplications": 1})
    assert try_to_publish(lead).json()["code"] == "needs_approval"
    draft, pipeline = call(lead, "get", "draft").json(), token_client("editor", team="")
    refused = call(pipeline, "post", f"revisions?change={draft['change']}", {"digest": draft["digest"]}, 409)
    assert refused.json()["code"] == "needs_approval"
    assert call(api_as("editor"), "get", f"changes/{draft['change']}").json()["needsApproval"]


@pytest.mark.parametrize("is_token", [True, False])
def test_editors_see_which_changes_are_proposals(lead, client_as, is_token):
    if not is_token:
        lead = APIClient()
        lead.force_login(User.objects.create(username="ml-lead"))
    editor = client_as("editor")
    for queue, waits in (f"{ML}.spare", False), (ML, True):
        edit(lead, queue, {"resources": {"max": {"vcore": "7"}}})
        (change,) = editor.get("/api/v1/changes").json()["results"]
        assert change["needsApproval"] == ("Awaits approval" in editor.get("/changes/").text) == waits
        assert ("/approve/" in editor.get(f"/review/?change={change['id']}").text) == waits
        assert f"ykconsole_changes_awaiting_approval {waits:d}.0" in editor.get("/metrics").text


def test_only_an_admin_changes_teams(api_as):
    editor, changed = api_as("editor"), to_data(policy(**spec() | {"teams": [team("ml")]}))
    call(editor, "put", "draft", changed, 403)
    call(editor, "put", "policy", changed, 403)
    call(api_as("admin"), "put", "policy", changed)
    call(editor, "post", "revisions", {"rollbackTo": 1}, 403)
    call(editor, "post", "changes", {"rollbackTo": 1}, 403)
    assert len(published_policy().teams) == 1


def test_leaving_a_team_takes_effect_at_once_for_sessions_and_tokens(lead):
    member = signed_in("ml-member")
    made = member.post("/api/v1/tokens", {"name": "own", "role": "viewer"}, "application/json").json()
    personal = Client(headers={"Authorization": f"Bearer {made['secret']}"})
    for wider in {"role": "editor"}, {"role": "viewer", "team": SECRET}:
        assert member.post("/api/v1/tokens", {"name": "x"} | wider, "application/json").status_code == 403
    assert Token.objects.count() == 2
    publish(teams=[team("ml"), team(SECRET) | {"leads": {"users": ["ml-member"]}}])
    assert member.get("/api/v1/whoami").json()["teams"] == {"ml": "member", SECRET: "lead"}
    assert personal.get("/api/v1/whoami").json()["teams"] == {"ml": "member", SECRET: "member"}
    publish(teams=[])
    assert [each.get("/api/v1/pods").status_code for each in (member, personal, lead)] == [403] * 3


@pytest.mark.slow
@pytest.mark.usefixtures("use_issuer")
def test_groups_are_read_again_at_each_sign_in_and_a_name_opens_nothing(issuer):
    def sign_on(*groups):
        claims = {"preferred_username": f"{SECRET}-lead", "groups": groups}
        requests.put(f"{issuer}/users/one", json=claims, timeout=30)
        client = Client()
        answer = requests.post(
            client.get("/sign-in/sso/").url, {"sub": "one"}, allow_redirects=False, timeout=30
        )
        client.get(answer.headers["Location"])
        return client

    first = sign_on("ml-leads")
    assert first.get("/api/v1/whoami").json()["teams"] == {"ml": "lead"}
    assert sign_on("ml-members").get("/api/v1/whoami").json()["teams"] == {"ml": "member"}
    assert sign_on("nothing").get("/api/v1/whoami").status_code == 401
    assert first.get("/api/v1/whoami").status_code == 403
