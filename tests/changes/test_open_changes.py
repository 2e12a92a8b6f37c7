"""Changes that stay apart, through the API: reading, taking over, clashes and approval."""

import pytest
from rest_framework.test import APIClient

from tests.policy.conftest import policy_file
from ykconsole.accounts.models import AuditEntry, User
from ykconsole.accounts.roles import COMMAND_LINE
from ykconsole.accounts.tokens import create_token
from ykconsole.accounts.users import delete_user
from ykconsole.changes import publishing
from ykconsole.engine.policy.document import Policy
from ykconsole.policy.models import Change
from ykconsole.policy.published import newest_revision

TREE = {
    "partitions": [
        {"name": "default", "queues": [{"name": "root", "queues": [{"name": "a"}, {"name": "b"}]}]}
    ]
}


class Caller:
    def __init__(self, client):
        self.client = client

    def __call__(self, method, path, body=None, status=None):
        answer = getattr(self.client, method.lower())(f"/api/v1/{path}", body)
        assert answer.status_code == status if status else answer.status_code < 300, answer.content
        return answer.json() if answer.content else None

    def edit(self, name, query="", status=None, **fields):
        [queue] = self("GET", f"queues?name={name}")["results"]
        return self("PATCH", f"queues/{queue['id']}{query}", fields, status)

    def draft(self, query=""):
        return self("GET", f"draft{query}")

    def publish(self, query="", status=None, **order):
        return self("POST", f"revisions{query}", {"digest": self.draft(query)["digest"], **order}, status)

    def approve(self, change, status=None):
        return self(
            "POST",
            f"changes/{change}/approve",
            {"digest": self("GET", f"changes/{change}")["digest"]},
            status,
        )


@pytest.fixture
def service(db):
    client = APIClient()
    client.credentials(HTTP_AUTHORIZATION=f"Bearer {create_token('pipeline', 'editor')[1]}")
    caller = Caller(client)
    caller("PUT", "policy", TREE)
    return caller


@pytest.fixture
def editor(api_as, service):
    return Caller(api_as("editor"))


@pytest.fixture
def admin(api_as, service):
    return Caller(api_as("admin"))


@pytest.fixture
def waiting(editor, admin):
    """The id of the editor's change, once approval is required."""
    admin("PUT", "approval", {"required": True})
    editor.edit("a", maxapplications=5)
    return editor.draft()["change"]


def published():
    return {
        queue.name: queue.maxapplications
        for queue in newest_revision().policy.scheduler.partitions[0].queues[0].queues
    }


def test_a_script_publishes_only_its_own_edit_and_a_pipeline_is_not_held_up(editor, admin, service):
    editor.edit("a", maxapplications=1)
    admin("PUT", "draft", policy_file(routing={"enabled": True}, scheduler=TREE))
    service.edit("b", maxapplications=2)
    service.publish()
    assert (published(), newest_revision().policy.routing.enabled) == ({"a": 0, "b": 2}, False)
    service("PUT", "policy", TREE)
    listed = service("GET", "changes")["results"]
    assert [(each["author"], each["title"]) for each in listed] == [
        ("admin", "Routing"),
        ("editor", "Queue root.a"),
    ]
    assert [change["after"] for change in editor.draft()["changes"]] == [1]


def test_a_review_stays_good_while_others_publish_but_not_after_an_edit(editor, service):
    editor.edit("a", maxapplications=1)
    outdated = editor.draft()["digest"]
    editor.edit("a", maxapplications=2)
    for count in 7, 8:
        reviewed = editor.draft()["digest"]
        service.edit("b", maxapplications=count)
        service.publish()
    editor("POST", "revisions", {"digest": outdated}, 409)
    editor("POST", "revisions", {"digest": reviewed}, 201)
    assert published() == {"a": 2, "b": 8}


def test_anybody_reads_a_change_but_only_its_author_edits_it(editor, admin, api_as):
    editor.edit("a", maxapplications=1)
    admin.edit("b", maxapplications=2)
    number, own = editor.draft()["change"], admin.draft()["change"]
    query, viewer = f"?change={number}", Caller(api_as("viewer"))
    assert viewer("GET", f"draft/impact{query}")["digest"] == editor.draft()["digest"]
    viewer("POST", f"changes/{number}/take-over", status=403)
    assert "Take it over" in admin.edit("a", query, 403, maxapplications=3)["detail"]
    for method, path in (
        ("DELETE", f"changes/{number}"),
        ("DELETE", f"draft{query}"),
        ("PATCH", f"changes/{number}"),
    ):
        admin(method, path, {}, 403)

    assert admin("POST", f"changes/{number}/take-over")["editors"] == ["admin", "editor"]
    assert (admin.draft()["change"], editor.draft()["change"]) == (number, None)
    admin.publish()
    assert admin.draft()["change"] is None  # the other one is not picked up unasked
    admin.publish(f"?change={own}")
    assert published() == {"a": 1, "b": 2}
    admin("GET", f"draft{query}", status=404)


def test_a_further_change_of_ones_own_is_edited_and_published_by_its_id(editor):
    editor.edit("a", maxapplications=1)
    query = f"?change={editor('POST', 'changes', {'title': 'More for b'})['id']}"
    editor.edit("b", query, maxapplications=2)
    assert editor.publish(query)["message"] == "More for b"
    assert published() == {"a": 0, "b": 2}
    editor("POST", "changes", {"title": "x" * 201}, 400)
    editor.edit("a", maxapplications=0)
    assert not Change.objects.exists()


@pytest.mark.parametrize(("side", "kept"), [("mine", 1), ("theirs", 2)])
def test_a_clash_is_named_outlasts_other_edits_and_is_resolved(editor, service, side, kept):
    editor.edit("a", maxapplications=1)
    service.edit("a", maxapplications=2)
    service.publish()
    editor.edit("b", maxapplications=3)
    assert [error["path"] for error in editor.publish(status=409)["errors"]] == [
        "queue root.a: maxapplications"
    ]
    editor("PUT", "policy", (draft := editor.draft())["policy"], 409)
    [clash] = draft["clashes"]
    assert (clash["base"], clash["mine"], clash["theirs"]) == (0, 1, 2)
    editor("POST", f"changes/{draft['change']}/resolve", {"keep": {}}, 409)
    editor("POST", f"changes/{draft['change']}/resolve", {"keep": {clash["id"]: side}})
    editor.publish()
    assert published() == {"a": kept, "b": 3}


def test_a_choice_is_refused_if_the_other_value_has_changed_since(editor, service):
    editor.edit("a", maxapplications=1)
    seen = []
    for count in 2, 3:
        service.edit("a", maxapplications=count)
        service.publish()
        seen += editor.draft()["clashes"]
    for clash, status in zip(seen, (409, 200), strict=True):
        editor("POST", f"changes/{editor.draft()['change']}/resolve", {"keep": {clash["id"]: "mine"}}, status)


def test_edits_that_are_each_valid_are_not_published_if_their_merge_is_not(editor, service):
    editor("POST", "overrides", {"name": "mine", "priority": 1})
    service("POST", "overrides", {"name": "theirs", "priority": 1})
    service.publish()
    assert "already the priority" in editor.publish(status=400)["detail"]


def test_a_new_user_does_not_inherit_the_change_of_a_deleted_one(editor, admin, api_as):
    editor.edit("a", maxapplications=1)
    delete_user(User.objects.get(username="editor"), COMMAND_LINE)
    assert (Caller(api_as("editor")).draft()["unpublished"], Change.objects.count()) == (False, 1)


def test_a_second_person_approves_and_the_history_names_both(waiting, editor, admin, service, client_as):
    def awaiting():
        return "ykconsole_changes_awaiting_approval 1.0" in client_as("admin").get("/metrics").text

    assert editor.publish(status=409)["code"] == "needs_approval"
    editor.approve(waiting, 403)
    service.approve(waiting, 403)
    admin("POST", f"changes/{waiting}/approve", {"digest": "0" * 64}, 409)
    assert awaiting()
    admin.approve(waiting)
    assert not awaiting()
    revision = admin.publish(f"?change={waiting}")
    assert [revision[key] for key in ("author", "approver", "publisher")] == ["editor", "admin", "admin"]


@pytest.mark.parametrize("voids", ["edit", "import", "take-over", "same queue", ""])
def test_an_approval_is_of_exactly_what_was_seen(waiting, editor, admin, service, voids):
    admin.approve(waiting)
    if voids == "edit":
        editor.edit("b", maxapplications=1)
    elif voids == "import":
        editor("PUT", "draft", editor.draft()["policy"] | policy_file(routing={"enabled": True}))
    elif voids == "take-over":
        for caller in admin, editor:
            caller("POST", f"changes/{waiting}/take-over")
        admin.approve(waiting, 403)
    else:
        service.edit("a" if voids else "b", submitacl="*")
        service.publish()
    editor.publish(status=409 if voids else 201)


@pytest.mark.parametrize("name", ["new", "other"])
def test_a_revision_that_adds_a_queue_of_the_same_name_voids_the_approval(
    waiting, editor, admin, service, name
):
    root = editor("GET", "queues?name=root")["results"][0]["id"]
    editor("POST", "queues", {"name": "new", "parentId": root})
    admin.approve(waiting)
    service("POST", "queues", {"name": name, "parentId": root, "adminacl": "*"})
    service.publish()
    editor.publish(status=409 if name == "new" else 201)
    voided = AuditEntry.objects.filter(action="change.void-approval")
    assert [entry.target for entry in voided] == [f"change {waiting}"] * (name == "new")


def test_there_is_no_side_door(waiting, editor, admin, service):
    service("PUT", "policy", policy_file(scheduler=TREE, routing={"enabled": True}))
    before, query = newest_revision(), f"?change={waiting}"
    for caller in editor, admin:
        caller("PUT", "policy", policy_file(), 409)
        caller("PUT", "policy", editor.draft()["policy"], 409)
        caller("POST", "revisions", {"rollbackTo": 1}, 409)
        caller.publish(query, 409, overrideReason=" ")
    editor.publish(status=403, overrideReason="urgent")
    editor("PUT", "approval", {"required": False}, 403)
    editor("POST", "tokens", {"name": "mine", "role": "editor", "service": True}, 403)
    service.publish(query, 409)
    service("POST", f"changes/{waiting}/take-over")
    service.publish(status=409)
    editor.approve(waiting, 403)
    assert newest_revision() == before


def test_an_admin_overrides_with_a_reason_and_the_command_line_is_exempt(waiting, admin):
    assert admin.publish(f"?change={waiting}", overrideReason="Outage")["overrideReason"] == "Outage"
    assert "without approval: Outage" in AuditEntry.objects.first().detail
    assert admin("PUT", "policy?override_reason=Undo", TREE)["overrideReason"] == "Undo"
    assert publishing.apply(Policy(), COMMAND_LINE).created
    assert admin("GET", "approval") == {"required": True}


def test_a_rollback_is_proposed_approved_and_recorded(waiting, editor, admin, service):
    service.edit("b", maxapplications=2)
    service.publish()
    proposal = editor("POST", "changes", {"rollbackTo": 1})["id"]
    admin.approve(proposal)
    revision = editor.publish(f"?change={proposal}")
    assert [revision[key] for key in ("rollbackTo", "approver", "message")] == [
        1,
        "admin",
        "Roll back to revision 1",
    ]
    assert editor.draft()["change"] == waiting


@pytest.mark.parametrize("way", ["rollback", "export"])
def test_an_approved_proposal_is_published_by_its_content(waiting, editor, admin, service, way):
    service.edit("b", maxapplications=2)
    service.publish()
    proposal, _ = (editor("POST", "changes", {"rollbackTo": 1})["id"] for _ in range(2))
    admin.approve(proposal)
    if way == "rollback":
        revision = editor("POST", "revisions", {"rollbackTo": 1})
    else:
        revision = editor("PUT", "policy", editor.draft(f"?change={proposal}")["policy"])
    assert (revision["rollbackTo"], revision["approver"], editor.draft()["change"]) == (1, "admin", waiting)


def test_publishing_says_which_change_it_discarded(editor):
    editor.edit("a", maxapplications=1)
    number, answer = editor.draft()["change"], editor("PUT", "policy?discard_draft=true", TREE)
    assert answer["warnings"][-1]["message"] == f"Discarded change {number}: Queue root.a"


@pytest.mark.parametrize("way", ["form", "file"])
def test_an_author_is_told_once_that_their_change_was_taken_over(editor, admin, client_as, way):
    def told(name):
        if way == "file":
            return str(
                editor("PUT", "draft", policy_file(overrides=[{"name": name, "priority": 1}]))["problems"]
            )
        return browser.post("/patterns/add/", {"pattern": name, "list": "bypass"}, follow=True).text

    editor.edit("a", maxapplications=1)
    number, browser = editor.draft()["change"], client_as("editor")
    admin("POST", f"changes/{number}/take-over")
    assert "admin took over your change" in browser.get("/review/banner/").text
    assert [f"admin has taken over change {number}" in told(name) for name in "xy"] == [True, False]


def test_a_change_with_no_title_or_message_is_published_under_its_summary(editor):
    editor.edit("a", maxapplications=1)
    assert editor.publish()["message"] == "Queue root.a"
