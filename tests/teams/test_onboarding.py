"""The forms with which an admin onboards, edits and deletes a team."""

import pytest

from tests.support.console import ADMIN
from tests.support.drafts import draft_of
from tests.teams.world import SECRET, signed_in
from ykconsole.accounts.models import User
from ykconsole.changes import publishing
from ykconsole.engine.policy.document import People, Policy
from ykconsole.engine.queues.text import BUILT_IN, parse_queues
from ykconsole.policy.models import Change

NEW = {"name": "web", "namespaces": "shop, ^web-", "members_users": "ann", "max_vcore": "4"}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"name": "ml"}, "already named ml"),
        ({"name": "Web Site"}, "lower-case letters"),
        ({"queue": "web"}, "full name of a queue below root"),
        ({"queue": "root.dept"}, "exists already"),
        ({"queue": "root.nowhere.web"}, "no queue root.nowhere"),
        ({"queue": "root.dept.ml.web"}, "within the queue of the team ml"),
        ({"namespaces": "^("}, "not a valid RE2"),
        ({"namespaces": "^ml-"}, "already belongs to the team"),
        ({"max_vcore": "lots"}, "lots"),
    ],
)
def test_a_bad_entry_is_named_and_nothing_is_stored(teams, client_as, values, message):
    page = client_as("admin").post("/teams/on_board/", NEW | values)
    assert page.status_code == 200
    assert message in page.text
    assert not Change.objects.exists()


def test_below_an_open_root_the_review_warns(client_as):
    built_in = Policy(scheduler=parse_queues(BUILT_IN))
    publishing.apply(built_in, ADMIN)
    admin = client_as("admin")
    assert "kind: RoleBinding" in admin.post("/teams/on_board/", NEW, follow=True).text
    assert draft_of("admin").policy.teams[0].namespaces == ("^shop$", "^web-")
    assert "open to everyone" in admin.get("/review/").text


def test_two_onboardings_merge(teams):
    for admin, name in ("admin", "web"), ("second", "bi"):
        User.objects.create(username=admin, role="admin")
        signed_in(admin).post("/teams/on_board/", NEW | {"name": name, "namespaces": name})
    for admin in ("admin", "second"):
        draft = draft_of(admin)
        published = publishing.publish(draft.actor, "", draft.digest).revision.policy
    assert [team.name for team in published.teams] == ["bi", "ml", "web", SECRET]


def test_a_team_is_edited_and_deleted(teams, client_as):
    admin = client_as("admin")
    form = admin.get("/teams/ml/edit/").context["form"]
    values = {field.name: field.value() for field in form if field.value() is not None}
    admin.post("/teams/ml/edit/", values | {"leads_users": "bob", "leads_groups": ""})
    admin.post(f"/teams/{SECRET}/delete/")
    (left,) = draft_of("admin").policy.teams
    assert (left.name, left.leads, left.namespaces) == ("ml", People(users=("bob",)), ("^ml-",))
