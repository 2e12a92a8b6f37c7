from datetime import UTC, datetime

import pytest
from django.utils import timezone

from tests.delivery.conftest import cluster, environment  # noqa: F401
from ykconsole.policy import published


class Clock:
    now = datetime(2031, 3, 3, 12, tzinfo=UTC)  # a Monday

    def set(self, hour, day=3, second=0):
        self.now = datetime(2031, 3, day, hour, 0, second, tzinfo=UTC)


@pytest.fixture
def clock(monkeypatch):
    # These tell revisions apart by number and time, and with this clock every test has the same ones.
    published._outline.cache_clear()
    published._teams.cache_clear()
    clock = Clock()
    monkeypatch.setattr(timezone, "now", lambda: clock.now)
    return clock
