from datetime import timedelta

import pytest
from django.utils import timezone

from tests.support.accounts import PASSWORD, user_with
from ykconsole.accounts import audit
from ykconsole.accounts.models import AuditEntry, Token, User
from ykconsole.accounts.roles import COMMAND_LINE, Actor
from ykconsole.accounts.tasks import prune_records
from ykconsole.accounts.users import create_first_admin, reset_password
from ykconsole.engine.problems import Invalid

pytestmark = pytest.mark.django_db

NEW = {"username": "tenant-a", "role": "viewer", "password": PASSWORD}


def test_the_first_admin_is_made_once():
    password = create_first_admin()
    assert create_first_admin() is None
    admin = User.objects.get()
    assert (admin.username, admin.role, admin.check_password(password)) == ("admin", "admin", True)
    assert password not in str(list(AuditEntry.objects.values()))


def test_a_reset_lets_a_locked_out_admin_back_in():
    old = create_first_admin()
    User.objects.update(role="viewer", is_active=False)
    new = reset_password()
    admin = User.objects.get()
    assert (admin.current_role, admin.check_password(new), admin.check_password(old)) == (
        "admin",
        True,
        False,
    )


def test_a_reset_neither_promotes_nor_invents_other_users():
    user_with("viewer")
    password = reset_password("viewer")
    assert (user_with("viewer").role, user_with("viewer").check_password(password)) == ("viewer", True)
    with pytest.raises(Invalid, match="no user named nobody"):
        reset_password("nobody")


def test_a_user_is_created_changed_and_deleted_with_a_record_of_each(api_as):
    api = api_as("admin")
    created = api.post("/api/v1/users", NEW).json()
    assert "password" not in created
    path = f"/api/v1/users/{created['id']}"
    assert api.patch(path, created | {"role": "editor", "active": False}).json()["role"] == "editor"
    assert api.patch(path, {"role": "editor"}).json()["active"] is False
    assert api.delete(path).status_code == 204
    entries = api.get("/api/v1/audit?action=user.&actor=admin").json()["results"]
    assert [(entry["action"], entry["detail"]) for entry in entries] == [
        ("user.delete", ""),
        ("user.update", "role viewer to editor, deactivated"),
        ("user.create", "role viewer"),
    ]
    assert {entry["token"] for entry in entries} == {Token.objects.get().pk}


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("username", "ADMIN"),
        ("username", "token:ci"),
        ("username", "command line"),
        ("role", "root"),
        ("password", "short"),
        ("password", "password1234"),
    ],
)
def test_a_bad_user_is_refused_at_the_field_by_both_interfaces(api_as, client_as, field, value):
    response = api_as("admin").post("/api/v1/users", NEW | {field: value})
    assert {error["path"] for error in response.json()["errors"]} == {field}
    form = client_as("admin").post("/users/add/", NEW | {field: value}).context["form"]
    assert list(form.errors) == [field]
    assert User.objects.count() == 1


@pytest.mark.parametrize("change", [{"role": "editor"}, {"active": False}, None])
def test_the_last_admin_cannot_be_removed(api_as, change):
    api, path = api_as("admin"), f"/api/v1/users/{user_with('admin').pk}"
    spare = User.objects.create(username="spare", role="admin", is_active=False)

    def remove():
        return api.patch(path, change) if change else api.delete(path)

    refused = remove()
    assert (refused.status_code, "last admin" in refused.json()["detail"]) == (409, True)
    spare.is_active = True
    spare.save()
    assert remove().status_code < 300


def test_an_old_form_does_not_undo_another_admins_change(client_as):
    client, user = client_as("admin"), user_with("viewer")
    assert 'name="initial-is_active"' in client.get(f"/users/{user.pk}/").text
    User.objects.filter(pk=user.pk).update(is_active=False)
    shown = {"initial-role": "viewer", "initial-is_active": "True", "is_active": "on"}
    client.post(f"/users/{user.pk}/", shown | {"role": "editor"})
    user.refresh_from_db()
    assert (user.role, user.is_active) == ("editor", False)


@pytest.mark.parametrize(("days", "kept"), [(400, ["recent"]), (0, ["old", "recent"])])
def test_old_audit_entries_are_forgotten(settings, days, kept):
    settings.AUDIT_DAYS = days
    for target, age in ("recent", 399), ("old", 401):
        AuditEntry.objects.create(target=target, at=timezone.now() - timedelta(days=age))
    prune_records()
    assert [entry.target for entry in AuditEntry.objects.all()] == kept


def test_the_audit_log_is_filtered_by_day(api_as):
    api = api_as("admin")
    AuditEntry.objects.update(at=timezone.now() - timedelta(days=3))
    audit.record(COMMAND_LINE, "user.create", "new")
    entries = api.get(f"/api/v1/audit?since={timezone.now() - timedelta(days=1):%Y-%m-%d}").json()["results"]
    assert [entry["target"] for entry in entries] == ["new"]


@pytest.mark.parametrize(
    "text",
    [
        "ROLLBACK",
        "pipel",
        "10.1.2",
        "4711",
        "revision 7",
        "pipeline  rollback",
        "ärger",
        "(große)",
        "Ärger (gro…",
    ],
)
def test_the_audit_search_finds_every_word_on_screen(api_as, client_as, text):
    actor = Actor("token:pipeline", "editor", "10.1.2.3", token_id=4711)
    audit.record(actor, "revision.rollback", "revision 7", "Ärger (große)")
    audit.record(COMMAND_LINE, "revision.apply", "revision 8")
    entries = api_as("admin").get("/api/v1/audit", {"q": text}).json()["results"]
    assert [entry["target"] for entry in entries] == ["revision 7"]
    page = client_as("admin").get("/audit/", {"q": text}).text
    assert ("revision 7<" in page, "revision 8" in page) == (True, False)
    assert "revision 7<" in client_as("admin").get("/audit/", {"q": text, "actor": "Pipe"}).text


def test_the_page_of_a_user_with_no_role_does_not_preselect_one(client_as):
    url = f"/users/{User.objects.create(username='tenant-a').pk}/"
    client = client_as("admin")
    assert '<option value="" selected>' in client.get(url).text
    client.post(url, {"role": "", "initial-role": "", "initial-is_active": "True"})
    assert User.objects.values_list("role", "is_active").get(username="tenant-a") == ("", False)


def test_the_api_searches_what_the_pages_search(api_as):
    api = api_as("admin")
    api.post("/api/v1/users", NEW)
    api.post("/api/v1/tokens", {"name": "pipeline", "role": "viewer"})

    def found(path, key):
        return [row[key] for row in api.get(f"/api/v1/{path}").json()["results"]]

    assert found("users?q=TENANT", "username") == ["tenant-a"]
    assert found("tokens?q=pipe", "name") == ["pipeline"]
    assert found("audit?q=tenant-a", "action") == ["user.create"]


def test_users_change_their_own_password_through_the_api(api_as):
    def change(current):
        return api_as("viewer").put("/api/v1/password", {"current": current, "password": PASSWORD[::-1]})

    assert [error["path"] for error in change("wrong").json()["errors"]] == ["current"]
    assert change(PASSWORD).status_code == 204
    assert user_with("viewer").check_password(PASSWORD[::-1])
    assert "Too many" in [change("wrong") for _ in range(6)][-1].text


def test_reactivating_a_user_does_not_bring_their_sessions_back(client_as, api_as):
    ended, other = client_as("viewer"), client_as("editor")
    for active in (False, True):
        api_as("admin").patch(f"/api/v1/users/{user_with('viewer').pk}", {"active": active})
    assert [client.get("/tokens/").status_code for client in (ended, other)] == [302, 200]
