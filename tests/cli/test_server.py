"""The commands with --server: against a real console, and against what may stand in front of one."""

import json
import re
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.db import transaction

from tests.cli.test_commands import CRO, POD, POLICY, QUEUES, ROUTING, run
from tests.support.accounts import user_with
from tests.support.processes import ROOT, free_port
from webhook.tls.certificates import issue, new_authority
from ykconsole.accounts.models import AuditEntry, Token, User
from ykconsole.accounts.roles import Actor
from ykconsole.accounts.tokens import create_token
from ykconsole.clients import console_http
from ykconsole.clients.console import FILES_MEDIA_TYPE
from ykconsole.policy.models import Revision

TOKEN = "yk_only-for-these-tests"
YAML = {"Content-Type": "application/yaml"}
JSON = {"Content-Type": "application/json"}
HTML = {"Content-Type": "text/html"}
PUBLISHED = 200, JSON, json.dumps({"number": 1, "created": True, "warnings": []})


@pytest.fixture
def remote(live_server):
    """Run a command through the console, with a token of this role."""

    def run_remotely(*words, role="admin", **options):
        secret = create_token("pipeline", role)[1]
        result = run(*words, YKCONSOLE_SERVER=live_server.url, YKCONSOLE_TOKEN=secret, **options)
        assert secret not in result.output
        return result

    return run_remotely


def test_each_command_prints_the_same_as_on_the_database(remote, tmp_path):
    broken = tmp_path / "bröken policy.yaml"
    broken.write_text("apiVersion: ykconsole/v1\r\nkind: Policy\r\nspec:\r\n  routng: {}\r\n", "utf-16")
    script = [
        (0, "status"),
        (0, "apply", POLICY, QUEUES, "-m", "Zuerst & 100% ✓"),
        (0, "apply", POLICY, QUEUES),
        (1, "apply", QUEUES, broken),
        (3, "diff", CRO, "--exit-code"),
        (4, "diff", CRO, "-o", "markdown", "--fail-on", "unknown"),
        (4, "apply", CRO, "--fail-on", "unknown"),
        (0, "apply", CRO, "--fail-on", "harmful"),
        (0, "export", "--revision", 1),
        (1, "export", "--revision", 9),
        (1, "rollback", 1, "--wait", "--timeout", 0),
        (0, "apply", CRO, "--draft"),
        (0, "export", "--draft"),
        (0, "explain", POD, "--draft", "--user", "a b", "--group", "x", "--group", "y"),
        (0, "explain", POD, "-o", "json"),
        (0, "explain", POD, "--save-case", "-"),
        (1, "explain", broken),
        (0, "status", "-o", "json"),
        (1, "reset-password", "nobody"),
    ]
    with transaction.atomic():
        expected = [run(*words, status=status) for status, *words in script]
        transaction.set_rollback(True)
    for (status, *words), local in zip(script, expected, strict=True):
        result = remote(*words, status=status)
        assert (result.stdout, result.stderr) == (local.stdout, local.stderr)
    assert f"{broken}:4: spec.routng" in expected[3].stderr
    assert Revision.objects.values_list("author", "message").get(number=1) == (
        "token:pipeline",
        "Zuerst & 100% ✓",
    )


def test_the_tokens_role_decides(remote, client):
    remote("diff", POLICY, role="viewer")
    assert "You need the editor role" in remote("apply", POLICY, role="viewer", status=1).stderr
    for words in ["token", "create", "more", "--role", "viewer"], ["reset-password"], ["adopt"]:
        assert "You need the admin role" in remote(*words, role="editor", status=1).stderr
    assert "no cluster to adopt" in remote("adopt", status=1).stderr

    secret = remote("token", "create", "more", "--role", "viewer", "--days", 0).stdout.strip()
    assert Token.objects.values_list("user", "expires_at").get(prefix=secret[:9]) == (None, None)
    assert client.login(username="admin", password=remote("reset-password").stdout.strip())
    assert AuditEntry.objects.get(action="user.create").actor == "token:pipeline"


@pytest.fixture
def person(live_server):
    """Run a command with a token of the user who is named after this role."""

    def run_as(role, *words, **options):
        secret = create_token("own", role, actor=Actor(role, role, user_id=user_with(role).pk))[1]
        return run(*words, "--server", live_server.url, "--token", secret, **options)

    return run_as


def change_in(result):
    return re.search(r"change (\d+)\. Nothing is published", result.stdout)[1]


def test_each_caller_has_their_own_change_and_can_read_another(person, remote):
    number = change_in(person("editor", "apply", POLICY, "--draft"))
    assert change_in(remote("apply", CRO, "--draft")) != number
    assert change_in(person("editor", "apply", QUEUES, "--change", number)) == number
    assert "sandbox" in person("viewer", "export", "--change", number).stdout
    assert "sandbox" not in remote("export", "--draft").stdout
    for words in [], ["--save-case", "-"]:
        assert "root.analytics.reports" in person("viewer", "explain", POD, "--change", number, *words).stdout
    assert "Take it over" in remote("apply", QUEUES, "--change", number, status=1).stderr
    assert "no open change 999" in remote("export", "--change", 999, status=1).stderr

    remote("apply", "-", input=ROUTING)
    assert "sandbox" not in remote("export").stdout
    assert "sandbox" in person("editor", "export", "--draft").stdout


def test_a_person_is_told_how_to_get_approval_and_a_pipeline_needs_none(person, remote, api_as):
    admin = api_as("admin")
    admin.put("/api/v1/approval", {"required": True})
    remote("apply", POLICY)
    for words in ["apply", QUEUES], ["apply", QUEUES, "--fail-on", "harmful"]:
        assert "add --draft" in person("editor", *words, status=1).stderr
    assert "admin role" in person("editor", "apply", QUEUES, "--override-reason", "now", status=1).stderr

    path = f"/api/v1/changes/{change_in(person('editor', 'apply', QUEUES, '--draft'))}"
    assert "Ask another editor" in person("editor", "apply", QUEUES, status=1).stderr
    admin.post(f"{path}/approve", {"digest": admin.get(path).json()["digest"]})
    assert person("editor", "apply", QUEUES).stdout == "Published revision 2.\n"

    assert "second person's approval" in person("editor", "rollback", 1, status=1).stderr
    proposed = change_in(person("editor", "rollback", 1, "--draft"))
    assert remote("export", "--change", proposed).stdout == remote("export", "--revision", 1).stdout
    person("admin", "rollback", 1, "--override-reason", "Outage")
    assert list(Revision.objects.order_by("number").values_list("approver", "override_reason")) == [
        ("", ""),
        ("admin", ""),
        ("", "Outage"),
    ]


def test_a_wrong_token_is_refused_without_being_shown(live_server):
    result = run("status", "--server", live_server.url, "--token", TOKEN, status=1)
    assert ("does not accept the token" in result.stderr, TOKEN in result.output) == (True, False)


def test_no_request_can_pass_for_the_command_line(db, client):
    headers = dict.fromkeys(("ykconsole.command_line", "ykconsole-command-line"), "True")
    assert client.post("/api/v1/users/reset-password", headers=headers).status_code == 401
    assert not User.objects.exists()


@pytest.mark.parametrize(
    "body", [b"", b"\x90", b"\x91\x92\xa1\0\xc4\0", b"\x91\x92\xa1\xff\xc4\0", b"\xdd\xff\xff\xff\xff"]
)
def test_a_damaged_pack_of_files_is_refused(api_as, body):
    assert (
        api_as("viewer").post("/api/v1/policy/diff", body, content_type=FILES_MEDIA_TYPE).status_code == 400
    )


@pytest.fixture
def front(tmp_path):
    """Start a server that gives these (status, headers, body) answers in turn, and notes its requests."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.server.requests.append((self.path, self.headers))
            if (answer := self.server.answers.pop(0)) == "silence":
                finished.wait()
            elif answer != "hang up":
                status, headers, body = answer
                self.send_response(status)
                for name, value in ({"Content-Length": len(body.encode())} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body.encode())

        do_GET = do_PUT = do_POST = answer

        def log_message(self, *_):
            pass

    def start(*answers, certificate=None):
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.answers, server.requests = list(answers), []
        server.url = f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
        server.words = "--server", server.url, "--token", TOKEN
        if certificate:
            (tmp_path / "pair.pem").write_bytes(certificate.chain + certificate.key)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tmp_path / "pair.pem")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        return server

    finished = threading.Event()
    with ExitStack() as stack:
        yield start
        finished.set()


def failure(*words, status=1, **variables):
    result = run(*words, status=status, **variables)
    assert (result.stdout, TOKEN in result.stderr) == ("", False)
    return result.stderr


@pytest.mark.parametrize("answer", [(200, YAML, "kind: Policy\n"), (502, HTML, "")])
def test_it_loads_no_django_and_writes_nothing(front, tmp_path, answer):
    variables = {"HOME": str(tmp_path), "YKCONSOLE_DATABASE_URL": "nonsense"}
    command = [sys.executable, "-X", "importtime", ROOT / "manage.py", *front(answer).words, "export"]
    result = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True, check=False)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert (result.stdout, "msgspec" in imported) == (answer[2], True)
    assert not imported & {"django", "celery", "kubernetes", "urllib3", "yaml"}
    assert not list(tmp_path.iterdir())


def test_a_private_ca(front, tmp_path):
    authority, ca_file = new_authority(), tmp_path / "ca.crt"
    ca_file.write_text(authority.chain.decode(), "utf-8-sig", newline="\r\n")
    server = front(PUBLISHED, certificate=issue(authority, ["127.0.0.1"]))
    other = front(certificate=issue(authority, ["console.test"]))
    assert "--ca-file" in failure("apply", POLICY, *server.words)
    assert "mismatch" in failure("apply", POLICY, *other.words, "--ca-file", ca_file)
    assert "no certificate" in failure("apply", POLICY, *server.words, "--ca-file", POLICY)
    assert server.requests == other.requests == []
    assert (
        run("apply", POLICY, *server.words, YKCONSOLE_CA_FILE=str(ca_file)).stdout
        == "Published revision 1.\n"
    )


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_named_and_not_followed(front, status):
    elsewhere = front()
    server = front((status, {"Location": f"{elsewhere.url}/api/v1/status?was={TOKEN}"}, ""))
    assert f"redirects to {elsewhere.url}, and" in failure("status", *server.words)
    assert elsewhere.requests == []


def test_plain_http_never_goes_through_a_proxy(front):
    proxy, server = front(), front(PUBLISHED)
    run("apply", POLICY, *server.words, http_proxy=proxy.url, no_proxy="", NO_PROXY="")
    assert proxy.requests == []


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (
            (502, HTML, f"<html><title>502 Bad\n Gateway {TOKEN}\x1b[2J</title>"),
            r'"502 Bad Gateway [token]\x1b[2J"',
        ),
        ((200, HTML, "<title>Sign in</title>"), 'status 200 and the page "Sign in"'),
        ((413, HTML, "<h1>Too large</h1>"), "Raise the limit"),
        ((403, JSON, f'{{"message": "{TOKEN}"}}'), "not from ykconsole's API"),
        ((400, JSON, f'{{"detail": "Bad {TOKEN}", "errors": []}}'), "Bad [token]"),
        ((200, JSON, "{}"), "same version"),
        ((503, JSON, '{"detail": "The database is down.", "errors": []}'), "The database is down."),
        ((503, JSON | {"Retry-After": "3600"}, '{"detail": "Busy.", "errors": []}'), "Busy."),
        ((504, HTML, ""), "may still have been carried out"),
        ("hang up", "may still have been carried out"),
        ("silence", "no complete answer within 0.5 s"),
    ],
)
def test_a_bad_answer_is_one_message_and_the_write_is_not_repeated(front, answer, message):
    server = front(answer)
    text = failure("apply", POLICY, *server.words, "--request-timeout", 0.5 if answer == "silence" else 60)
    assert (message in text, text.count("\n"), len(server.requests)) == (True, 1, 1), text


def test_half_an_export_is_not_printed(front):
    server = front((200, YAML | {"Content-Length": 999}, "kind: Policy\n"))
    assert "no complete answer" in failure("export", *server.words)


def test_a_console_that_is_down():
    url = f"http://127.0.0.1:{free_port()}"
    assert f"cannot reach {url}: Connection refused" in failure("status", "--server", url, "--token", TOKEN)


def test_retry_after_is_obeyed(front, monkeypatch):
    delays = []
    monkeypatch.setattr(console_http.time, "sleep", delays.append)
    busy = (503, HTML | {"Retry-After": "5"}, ""), (429, {"Retry-After": "Sat, 01 Jan 2000 00:00:00 GMT"}, "")
    result = run("apply", POLICY, *front(*busy, PUBLISHED).words)
    assert (result.stdout, delays, result.stderr.count("busy")) == ("Published revision 1.\n", [5, 1], 2)


def test_wait_outlasts_a_restart_of_the_console(front, db):
    loaded = json.loads(run("status", "-o", "json").stdout) | {"revision": 1, "state": "loaded"}
    server = front(PUBLISHED, "hang up", (502, HTML, ""), (200, JSON, json.dumps(loaded)))
    assert run("apply", POLICY, "--wait", *server.words).stdout.endswith("Loaded revision 1.\n")


def test_a_hung_console_does_not_hold_wait_past_its_timeout(front, monkeypatch):
    monkeypatch.setattr("ykconsole.cli.publishing.MIN_STATUS_SECONDS", 0.2)
    result = run("apply", POLICY, "--wait", "--timeout", 0.1, *front(PUBLISHED, "silence").words, status=1)
    assert "no complete answer within 0.2 s" in result.stderr


def test_apply_does_not_publish_on_a_verdict_that_is_out_of_date(db, monkeypatch):
    from ykconsole.cli import publishing

    monkeypatch.setattr(publishing, "_check_verdict", lambda *_: run("apply", QUEUES))
    assert "Someone has published since" in failure("apply", "-", "--fail-on", "harmful", input=ROUTING)
    assert Revision.objects.count() == 1


@pytest.mark.parametrize(("path", "prefix"), [("/", ""), ("/api/v1/", ""), ("/console \r\n", "/console")])
def test_addresses_and_tokens_as_people_paste_them(front, tmp_path, path, prefix):
    server, file = front(*[(200, YAML, "")] * 2), tmp_path / "token"
    file.write_text(f"{TOKEN}\r\n", "utf-8-sig")
    run("export", "--token-file", file, YKCONSOLE_SERVER=server.url + path, YKCONSOLE_TOKEN="other")
    run("export", YKCONSOLE_SERVER=server.url + path, YKCONSOLE_TOKEN=f" {TOKEN}\n")
    sent = [(path, headers["Authorization"]) for path, headers in server.requests]
    assert sent == [(f"{prefix}/api/v1/export?published=true", f"Bearer {TOKEN}")] * 2


def test_wrong_uses_send_nothing(front, tmp_path):
    server = front()
    for words, message in [
        (["--server", server.url], "needs a token"),
        (["--token", TOKEN], "needs --server"),
        (["--server", "", "--token", TOKEN], "the console's address"),
        (["--server", TOKEN, "--token", server.url], "the console's address"),
        (["--server", server.url.replace("//", f"//me:{TOKEN}@")], "no user, password"),
        (["--server", server.url, "--token-file", TOKEN], "cannot be read"),
        ([*server.words, "--data-dir", tmp_path], "--data-dir has no effect"),
    ]:
        assert message in failure("status", *words, status=2)
    assert "--kubeconfig has no effect" in failure("adopt", *server.words, "--kubeconfig", POD, status=2)
    assert "not both" in failure("explain", POD, "--policy", POLICY, *server.words, status=2)
    assert "has a space" in failure("status", "--server", server.url, "--token", f"{TOKEN}\nX: y")
    (large := tmp_path / "large.yaml").write_bytes(b"#" * (17 << 20))
    assert "large.yaml: is larger than 16 MiB" in failure("apply", large, *server.words)
    assert server.requests == []


@pytest.mark.parametrize(
    "words", ["migrate", "backup -", "restore -", "django check", "up", "console", "worker", "beat"]
)
def test_a_command_that_needs_the_database_does_not_fall_back_on_a_local_one(front, words):
    server, words = front(), words.split()
    for before, after in ([], server.words), (server.words, []):
        assert "cannot work through a console" in failure(*before, *words, *after, status=2)
    assert "YKCONSOLE_SERVER is set" in failure(*words, status=2, YKCONSOLE_SERVER=server.url)


def test_the_database_is_used_only_on_purpose_or_with_a_warning(front, db, settings):
    server, folder = front(), settings.ENVIRONMENT.data_dir
    assert (
        run("export", "--data-dir", folder, YKCONSOLE_SERVER=server.url, YKCONSOLE_TOKEN=TOKEN).stderr == ""
    )
    assert "works on the database" in run("export", YKCONSOLE_SERVER="", YKCONSOLE_TOKEN=TOKEN).stderr
    assert server.requests == []
