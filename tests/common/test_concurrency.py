"""One caller's requests cannot take the console's memory or its probes."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
import requests
from django.conf import settings
from django.urls import reverse

from tests.support.processes import eventually
from tests.support.product import Product, members
from ykconsole.common import concurrency
from ykconsole.config.logs import JsonFormatter

# Under half of the chart's limit for the console.
MAX_MEMORY_MB = 450
POD = "kind: Pod\nmetadata: {name: a}\nspec:\n  containers: [{name: a, image: a, args: [%s]}]"


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    with Product(tmp_path_factory.mktemp("console")) as product:
        product.run("migrate")
        product.process = product.start("console")
        product.viewer = product.run("token", "create", "viewer", "--role", "viewer").stdout.strip()
        yield product


def post(console, path, body, token=None, kind="application/yaml"):
    headers = {"Authorization": f"Bearer {token or console.viewer}", "Content-Type": kind}
    return requests.post(f"{console.url}/api/v1/{path}", data=body, headers=headers, timeout=120)


def peak_megabytes(console):
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in members(console.process))
    return max(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) >> 10


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("explain", POD % f"&a {'x' * 200_000}{', *a' * 1400}", "more than 1 MiB of text"),
        ("explain", POD % ("a," * 400_000), "more than 50,000 values"),
        ("policy/impact", POD % f"&a {'x' * 200_000}{', *a' * 1400}", "more than 16 MiB of text"),
        ("tokens", "[" + "[]," * 5_000_000 + "[]]", "more than 1,000,000 values"),
    ],
    ids=["alias", "values", "alias in a policy", "json"],
)
def test_a_body_that_expands_is_refused(console, path, body, cause):
    response = post(console, path, body, console.token, "application/json")
    assert (response.status_code, cause in response.text) == (400, True), response.text[:300]
    assert peak_megabytes(console) < MAX_MEMORY_MB


@pytest.mark.slow
def test_parallel_large_previews_take_turns_while_everything_else_answers(console):
    body = "kind: Policy\napiVersion: ykconsole/v1\nspec: {}\nmetadata: {padding: [" + "ab," * 990_000 + "]}"
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(post, console, "policy/impact", body) for _ in range(8)]
        eventually(lambda: any(call.done() for call in calls))
        for path in ("healthz", "readyz"):
            assert console.http.get(f"{console.url}/{path}", timeout=10).ok
        assert console.status()
        assert not all(call.done() for call in calls)
        answers = [call.result() for call in calls]
    assert {answer.status_code for answer in answers} == {200, 429}
    assert all(answer.headers["Retry-After"] for answer in answers if not answer.ok)
    assert peak_megabytes(console) < MAX_MEMORY_MB


@pytest.mark.slow
def test_one_callers_stalled_uploads_leave_slots_for_others(console):
    start = (
        "POST /api/v1/explain HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n"
        f"Authorization: Bearer {console.viewer}\r\n\r\n"
    )
    with ExitStack() as stack:
        for _ in range(40):
            stack.enter_context(socket.create_connection(("127.0.0.1", console.port))).sendall(start.encode())
        time.sleep(0.5)
        for path in ("healthz", "readyz"):
            assert console.http.get(f"{console.url}/{path}", timeout=10).ok
        assert console.status()


@pytest.mark.slow
def test_stalled_uploads_of_strangers_leave_slots_for_others_and_are_cut_off(console):
    start = (
        f"POST {reverse('account_login')} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n"
        "Content-Type: application/x-www-form-urlencoded\r\n"
        f"Cookie: {settings.CSRF_COOKIE_NAME}={'a' * 32}\r\n\r\n"
    )
    with ExitStack() as stack:
        strangers = [
            stack.enter_context(socket.create_connection(("127.0.0.1", console.port), 60)) for _ in range(20)
        ]
        for stranger in strangers:
            stranger.sendall(start.encode())
        time.sleep(0.5)
        assert console.status()
        answers = [stack.enter_context(stranger.makefile("rb")).read() for stranger in strangers]
        assert {answer.split()[1] for answer in answers} == {b"408", b"429"}
        assert any(b"did not arrive within 5 seconds" in answer for answer in answers)
        assert "was not accepted" in console.http.post(console.url + reverse("account_login"), "a=b").text


def test_a_stranger_cannot_send_a_large_body(client, db):
    response = client.post(reverse("account_login"), {"login": "x" * 300_000})
    assert (response.status_code, "larger than 256 KiB" in response.text) == (413, True)


def test_a_full_line_refuses_and_a_stuck_one_fails_the_liveness_probe(client, db, monkeypatch):
    monkeypatch.setattr(concurrency, "MAX_WAIT_SECONDS", 0)
    with ExitStack() as stack:
        assert all(concurrency.all_requests.enter(stack) for _ in range(concurrency.MAX_RUNNING))
        response = client.get("/api/v1/status")
        assert (response.status_code, response["Retry-After"]) == (503, "5")
        assert client.get("/healthz").status_code == 200
        monkeypatch.setattr(concurrency, "STUCK_SECONDS", 0)
        assert client.get("/healthz").status_code == 503
    assert client.get("/healthz").status_code == 200


def test_a_caller_with_many_requests_does_not_keep_another_waiting():
    line, order = concurrency.WaitingLine(1, 10), []

    def work(caller):
        with ExitStack() as turn:
            assert line.enter(turn, caller)
            order.append(caller)

    with ThreadPoolExecutor(4) as pool, ExitStack() as first:
        line.enter(first, "busy")
        for waiting, caller in enumerate(["busy", "busy", "busy", "other"], 2):
            pool.submit(work, caller)
            eventually(lambda total=waiting: line.count("busy") + line.count("other") == total)
    assert order == ["other", "busy", "busy", "busy"]


def test_a_refusal_is_logged_without_a_traceback(client_as, caplog):
    caplog.handler.setFormatter(JsonFormatter())
    assert client_as("viewer").get(reverse("accounts:users")).status_code == 403
    assert '"status_code": 403' in caplog.text
    assert "traceback" not in caplog.text
