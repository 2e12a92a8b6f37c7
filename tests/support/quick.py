"""`--quick`: the tests for the edit loop. They start no outside program and no whole installation.

A test is left out by its folder, by a fixture that it uses, or by the `slow` marker. One that slips through
fails, with the advice to mark it.
"""

from pathlib import Path

import pytest

SLOW_FOLDERS = {Path(__file__).parents[1] / name for name in ("jobs", "production", "upgrade")}
SLOW_FIXTURES = {"chromium", "kube", "postgres", "product", "prometheus", "redis"}

_running = False


def refuse(what):
    """Fail the test if this is a quick run."""
    if _running:
        pytest.fail(f"A quick run does not start {what}. Mark this test with @pytest.mark.slow.")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out slow tests and outside programs")


def pytest_configure(config):
    global _running
    _running = config.getoption("--quick")


def pytest_ignore_collect(collection_path):
    return (_running and collection_path in SLOW_FOLDERS) or None


def _is_slow(item):
    return (
        item.get_closest_marker("slow")
        or SLOW_FIXTURES.intersection(item.fixturenames)
        or SLOW_FOLDERS.intersection(item.path.parents)
    )


@pytest.hookimpl(trylast=True)  # after the hooks that add the marker
def pytest_collection_modifyitems(config, items):
    if _running:
        config.hook.pytest_deselected(items=[item for item in items if _is_slow(item)])
        items[:] = [item for item in items if not _is_slow(item)]
