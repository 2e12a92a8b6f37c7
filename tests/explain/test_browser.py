"""The explain page in Chromium."""

from tests.cli.test_commands import run
from tests.support.browser import assert_accessible
from tests.support.console import sample  # noqa: F401


def test_the_input_is_downloaded_as_a_case_that_passes(page_as, sample):  # noqa: F811
    page = page_as("viewer")
    page.goto("/explain/")
    page.get_by_label("Groups").fill("analysts")
    page.get_by_label("Groups").press("Enter")
    page.locator("#result").wait_for()
    assert_accessible(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as test case").click()
    assert "groups:\n  - analysts" in download.value.path().read_text()
    run("test", download.value.path(), "--policy", "-", input=run("export").stdout)
