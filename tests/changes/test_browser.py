from playwright.sync_api import expect

from tests.support.browser import assert_accessible
from tests.support.console import seed_sample
from ykconsole.common import concurrency


def test_the_pages_are_accessible_and_fit_a_phone(page_as, settings):
    page = page_as("editor")
    page.goto("/")
    expect(page.get_by_text("Get started")).to_be_visible()
    assert_accessible(page)

    seed_sample(settings)
    for url in "/review/", "/revisions/2/rollback/":
        page.goto(url)
        page.get_by_text("As a YAML diff").click()
        expect(page.locator("pre.diff")).to_be_visible()
        expect(page.locator("#impact")).to_contain_text("CPU requests")
        assert_accessible(page)
    for url in (
        "/",
        "/review/impact/clamps/",
        "/revisions/",
        "/revisions/4/",
        "/namespaces/",
        "/namespaces/reports/",
    ):
        page.goto(url)
        assert_accessible(page)
    page.get_by_role("link", name="Explain a pod here").click()
    page.get_by_role("button", name="Explain").click()
    expect(page.get_by_role("region", name="Outcome")).to_contain_text("root.analytics.reports")
    assert_accessible(page)


def test_the_impact_loads_by_itself_once_the_console_is_less_busy(page_as, settings, monkeypatch):
    seed_sample(settings)
    page = page_as("editor")
    monkeypatch.setattr(concurrency, "RETRY_AFTER_SECONDS", 1)
    with monkeypatch.context() as busy:
        busy.setattr(concurrency, "MAX_COSTLY_FOR_ONE_CALLER", 0)
        page.goto("/review/")
        expect(page.get_by_text("Try again in a moment")).to_be_visible()
    expect(page.locator("#impact")).to_contain_text("CPU requests")
    expect(page.get_by_text("Try again in a moment")).to_be_hidden()
