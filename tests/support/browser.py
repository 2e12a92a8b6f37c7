"""Chromium, watched: a script error, a policy violation or a request to another host fails the test."""

from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.accounts import PASSWORD
from tests.support.processes import program

WIDE, NARROW = {"width": 1360, "height": 860}, {"width": 390, "height": 800}
PATIENCE_MS = 90_000  # ends a hang; it is not a speed test


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    executable = program("chromium")
    with sync_playwright() as playwright:
        # Chromium's own background traffic must not leave this machine either.
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=executable, args=[only_loopback])


@pytest.fixture
def open_page(chromium):
    """`open_page(url)` is a new page, with cookies of its own, for the console at that URL."""
    contexts, faults = [], []

    def note_message(message):
        # A 4xx answer is often what the test is after; a missing static file never is.
        refused = "status of 4" in message.text and "/static/" not in message.location["url"]
        refused |= "Response Status Error Code 4" in message.text  # the same, told by htmx
        superseded = message.text.startswith(("htmx:sendAbort", "htmx:afterRequest"))  # by newer typing
        if message.type == "error" and not refused and not superseded:
            faults.append(f"{message.text} at {message.location['url']}")

    def open_at(url, other_hosts=()):
        allowed = {urlsplit(address).netloc for address in (url, *other_hosts)} | {""}
        contexts.append(context := chromium.new_context(base_url=url, viewport=WIDE, reduced_motion="reduce"))
        context.set_default_timeout(PATIENCE_MS)
        context.on("console", note_message)
        context.on("weberror", lambda error: faults.append(str(error.error)))
        context.on("request", lambda sent: urlsplit(sent.url).netloc in allowed or faults.append(sent.url))
        return context.new_page()

    yield open_at
    found = list(faults)
    for context in contexts:
        context.close()
    assert not found


@pytest.fixture
def page_as(live_server, open_page, client_as):
    """`page_as("editor")` is a page on a console in this process, signed in with that role."""

    def signed_in(role):
        page = open_page(live_server.url)
        cookies = client_as(role).cookies.values()
        page.context.add_cookies([{"name": c.key, "value": c.value, "url": live_server.url} for c in cookies])
        return page

    return signed_in


def sign_in(page, username="admin", password=PASSWORD):
    page.goto("/sign-in/")
    page.get_by_label("Username").fill(username)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url(lambda url: "/sign-in/" not in url)


def _looks(page):
    for name, scheme, size in ("dark", "dark", WIDE), ("narrow", "light", NARROW), ("light", "light", WIDE):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        page.locator(f"html[data-bs-theme={scheme}]").wait_for(state="attached")
        yield name


def assert_accessible(page):
    """axe-core finds nothing serious in either theme, and a phone needs no sideways scrolling."""
    from axe_playwright_python.sync_playwright import Axe

    for look in _looks(page):
        if look == "narrow":
            assert page.evaluate("document.documentElement.scrollWidth") <= NARROW["width"], page.url
            continue
        only = {"runOnly": ["color-contrast"]} if look == "dark" else {}
        violations = Axe().run(page, options={"resultTypes": ["violations"], **only}).response["violations"]
        serious = [
            (violation["id"], node["html"], node["failureSummary"])
            for violation in violations
            if violation["impact"] in ("serious", "critical")
            for node in violation["nodes"][:3]
        ]
        assert not serious, f"{page.url}, {look}: {serious}"


def screenshots(page, stem):
    """Write <stem>-light.png, -dark.png and -narrow.png."""
    for look in _looks(page):
        page.screenshot(path=Path(f"{stem}-{look}.png"), full_page=True)
