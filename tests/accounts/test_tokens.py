from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from tests.support.accounts import user_with
from ykconsole.accounts.models import AuditEntry, Token, User
from ykconsole.accounts.tokens import create_token
from ykconsole.engine.problems import Invalid

pytestmark = pytest.mark.django_db


def whoami(secret):
    return Client().get("/api/v1/whoami", headers={"Authorization": f"Bearer {secret}"})


def create_as(client, **fields):
    return client.post("/api/v1/tokens", {"name": "job", **fields}, content_type="application/json")


def test_a_token_with_no_user_acts_under_its_own_name_and_only_its_digest_is_kept():
    token, secret = create_token("pipeline", "editor")
    assert whoami(secret).json() == {"name": "token:pipeline", "role": "editor"}
    assert secret[9:] not in str([*Token.objects.values(), *AuditEntry.objects.values()])
    assert whoami(token.digest).status_code == whoami(secret[:-1]).status_code == 401


@pytest.mark.parametrize(
    ("name", "role", "days", "path"),
    [
        ("", "viewer", 1, "name"),
        ("x" * 101, "viewer", 1, "name"),
        ("x", "root", 1, "role"),
        ("x", "viewer", 0, "days"),
    ],
)
def test_a_bad_token_is_refused_by_field(name, role, days, path):
    with pytest.raises(Invalid, match=f"^{path}: "):
        create_token(name, role, days=days)


def test_a_token_expires_unless_told_not_to():
    assert create_token("lasting", "viewer", days=None)[0].expires_at is None
    token, secret = create_token("usual", "viewer")
    assert round((token.expires_at - token.created_at) / timedelta(days=1)) == 90
    Token.objects.update(expires_at=timezone.now())
    refused = whoami(secret)
    assert (refused.status_code, refused["WWW-Authenticate"]) == (401, "Bearer")
    assert "expired" in refused.json()["detail"]


def test_use_is_noted_without_a_write_for_each_request(django_assert_num_queries):
    _, secret = create_token("job", "viewer")
    whoami(secret)
    assert Token.objects.get().last_used_at
    with django_assert_num_queries(1):
        whoami(secret)


def test_a_token_follows_its_user_down_but_not_up(client_as):
    secret = create_as(client_as("editor"), role="editor").json()["secret"]
    for role, effective in ("admin", "editor"), ("viewer", "viewer"):
        User.objects.update(role=role)
        assert whoami(secret).json() == {"name": "editor", "role": effective}
    User.objects.update(is_active=False)
    assert whoami(secret).status_code == 403
    user_with("editor").delete()
    assert whoami(secret).status_code == 401


def test_only_admins_make_tokens_beyond_themselves(client_as, api_as):
    assert create_as(client_as("editor"), role="admin").status_code == 403
    assert create_as(client_as("editor"), role="viewer", service=True).status_code == 403
    assert api_as("editor").post("/api/v1/tokens", {"name": "x", "role": "viewer"}).status_code == 403
    made = api_as("admin").post("/api/v1/tokens", {"name": "x", "role": "editor", "service": True}).json()
    assert (made["user"], whoami(made["secret"]).json()["name"]) == (None, "token:x")


def test_the_form_cannot_be_talked_into_more(client_as):
    client = client_as("viewer")
    assert "role" in client.post("/tokens/add/", {"name": "x", "role": "admin"}).context["form"].errors
    client.post("/tokens/add/", {"name": "x", "role": "viewer", "service": "on"})
    assert Token.objects.get().user.username == "viewer"


def test_people_see_and_revoke_only_their_own_tokens(client_as, api_as):
    editor = client_as("editor")
    own, other = create_as(editor, role="viewer").json(), create_as(client_as("viewer"), role="viewer").json()
    service, _ = create_token("service", "viewer")
    assert [token["id"] for token in editor.get("/api/v1/tokens").json()["results"]] == [own["id"]]
    for foreign in other["id"], service.pk:
        assert editor.delete(f"/api/v1/tokens/{foreign}").status_code == 404
        assert editor.post(f"/tokens/{foreign}/revoke/").status_code == 404
    assert api_as("editor").delete(f"/api/v1/tokens/{own['id']}").status_code == 404
    assert editor.delete(f"/api/v1/tokens/{own['id']}").status_code == 204
    assert api_as("admin").delete(f"/api/v1/tokens/{other['id']}").status_code == 204
    assert whoami(own["secret"]).status_code == whoami(other["secret"]).status_code == 401


def test_a_token_opens_no_page_and_a_bad_one_does_not_fall_back_on_the_session(client_as, api_as):
    assert api_as("admin").get("/users/").status_code == 302
    assert client_as("admin").get("/api/v1/users", HTTP_AUTHORIZATION="Bearer wrong").status_code == 401
