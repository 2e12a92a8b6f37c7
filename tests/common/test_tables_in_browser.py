"""How tables behave in Chromium when they are wide."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import NARROW
from tests.support.console import report_replica
from ykconsole.workloads.models import Application, Namespace, Pod

LONG = "x0" * 100


@pytest.mark.parametrize("path", ["/applications/", "/applications/{pk}/", "/delivery/"])
def test_a_refresh_keeps_the_sideways_scroll(sample_data, page_as, path):
    report_replica()
    page = page_as("viewer")
    page.set_viewport_size(NARROW)
    page.goto(path.format(pk=Application.objects.get(app_id="storefront").pk))
    table = page.locator(".table-responsive").first
    table.evaluate("table => { table.scrollLeft = 40; table.dataset.old = 'yes' }")
    expect(page.locator("[data-old]")).to_have_count(0)
    assert table.evaluate("table => table.scrollLeft") == 40


def test_one_long_id_pushes_no_column_off_the_screen(sample_data, page_as):
    page, paths = page_as("viewer"), ("/applications/", "/pods/", "/namespaces/")
    page.set_viewport_size({"width": 1280, "height": 800})

    def overflow():
        return page.locator(".table-responsive").evaluate("table => table.scrollWidth - table.clientWidth")

    usual = {path: page.goto(path) and overflow() for path in paths}
    Application.objects.filter(app_id="report-forecast").update(app_id=LONG)
    Pod.objects.filter(app_id="report-forecast").update(app_id=LONG, name=LONG)
    Namespace.objects.create(key=LONG[:63], name=LONG[:63])
    for path in paths:
        page.goto(path)
        expect(page.locator("#results")).to_contain_text(LONG[:63])
        assert overflow() <= usual[path], path
        page.get_by_label("Search").fill("x0x0")
        expect(page.locator("#results tbody tr")).to_have_count(1)
        assert overflow() == 0, path
