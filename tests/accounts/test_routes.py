"""Every route and method, as every kind of caller. Routes are discovered, so a new one is covered at once."""

import re

import pytest
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve
from django.utils.regex_helper import normalize

from tests.support.accounts import user_with
from ykconsole.accounts.models import User

CALLERS = ["anyone", "no role", "viewer", "editor", "admin"]
READS, WRITES = ["GET", "HEAD", "OPTIONS"], ["POST", "PUT", "PATCH", "DELETE"]

# The least that a caller needs to read and to write. A route that is not listed needs viewer and editor.
EXPECTED = {
    ("anyone", "anyone"): """
        common:health common:readiness account_login account_logout
        openid_connect_login openid_connect_callback
    """,
    ("viewer", "viewer"): """
        explain:explain api:explain api:explain-case api:file-impact api:file-impact-list api:file-diff
        accounts:password api:password
        accounts:token-add accounts:token-revoke api:token-list api:token-detail
    """,
    ("viewer", "admin"): "delivery:drift api:drift api:adopt-cluster api:approval",
    ("admin", "admin"): """
        delivery:adopt-cluster changes:approval teams:onboard teams:add teams:edit teams:delete
        accounts:users accounts:user accounts:user-add accounts:user-delete api:user-list api:user-detail
        accounts:audit api:auditentry-list api:user-reset-password
    """,
}
NEEDS = {name: needs for needs, names in EXPECTED.items() for name in names.split()}


def paths(patterns, prefix="/"):
    """One path for each route, with 1 for every parameter."""
    for entry in patterns:
        template, _ = normalize(entry.pattern.regex.pattern)[0]
        path = prefix + re.sub(r"%\(\w+\)s", "1", template)
        yield from paths(entry.url_patterns, path) if isinstance(entry, URLResolver) else [path]


PATHS = sorted(set(paths(get_resolver().url_patterns)))


def send(client, method, path):
    """Whatever the request changes is undone, and signing out does not outlast it."""
    cookies = client.cookies.output(header="")
    with transaction.atomic():
        response = client.generic(method, path, REMOTE_ADDR="127.0.0.9")
        transaction.set_rollback(True)
    for cookie in cookies.splitlines():
        client.cookies.load(cookie)
    return response


def outcome(response, path):
    if response.status_code == 401 or response.get("Location") == f"/sign-in/?next={path}":
        return "asked to sign in"
    return {403: "refused", 500: "crashed"}.get(response.status_code, "let in")


@pytest.mark.slow
@pytest.mark.parametrize("path", PATHS)
def test_each_caller_gets_exactly_what_their_role_allows(path, client_as, api_as):
    roleless = Client()
    roleless.force_login(User.objects.create(username="no-role"))
    clients = [
        ("anyone", Client()),
        ("no role", roleless),
        *((role, client_as(role)) for role in CALLERS[2:]),
    ]
    if path.startswith("/api/"):
        clients += [(role, api_as(role)) for role in CALLERS[2:]]
    to_read, to_write = NEEDS.get(resolve(path).view_name, ("viewer", "editor"))
    for caller, client in clients:
        for method in READS + WRITES:
            enough = CALLERS.index(caller) >= CALLERS.index(to_read if method in READS else to_write)
            expected = "let in" if enough else "asked to sign in" if caller == "anyone" else "refused"
            assert outcome(send(client, method, path), path) == expected, f"{method} as {caller}"


@pytest.mark.django_db
def test_no_route_takes_a_write_from_a_cookie_alone():
    client = Client(enforce_csrf_checks=True)
    client.force_login(user_with("admin"))
    statuses = {(method, path): send(client, method, path).status_code for path in PATHS for method in WRITES}
    assert {request: status for request, status in statuses.items() if status != 403} == {}


def test_every_expectation_names_a_route():
    assert NEEDS.keys() <= {resolve(path).view_name for path in PATHS}


def test_api_paths_have_no_trailing_slash():
    assert [path for path in PATHS if path.startswith("/api/") and path.endswith("/")] == []
