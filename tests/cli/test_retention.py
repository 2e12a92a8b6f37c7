"""YKCONSOLE_HISTORY_DAYS and YKCONSOLE_AUDIT_DAYS, from the variable to the rows that are left."""

from datetime import timedelta

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone

from tests.support.console import sample  # noqa: F401
from ykconsole.accounts.models import AuditEntry
from ykconsole.accounts.tasks import prune_records
from ykconsole.config import env_vars
from ykconsole.workloads.models import Application, DailyUsage, PodRecord, QueueSample, SchedulerQueue
from ykconsole.workloads.tasks import prune_history

NAMES = ("HISTORY_DAYS", "AUDIT_DAYS")


@pytest.mark.usefixtures("sample")
def test_zero_keeps_everything_but_fine_samples_and_so_does_the_largest_value(settings, monkeypatch):
    def left_after(days):
        for name in NAMES:
            monkeypatch.setenv(f"YKCONSOLE_{name}", days)
            setattr(settings, name, env_vars.get_int(name, 1))
        prune_history()
        prune_records()
        return [rows.count() for rows in history]

    ten_years_on = timezone.now() + timedelta(days=3650)
    SchedulerQueue.objects.all().delete()  # a queue that exists keeps its last sample
    fine = QueueSample.objects.filter(step=QueueSample.FINE)
    history = [
        Application.objects.filter(finished_at__isnull=False, live_pods=0),
        PodRecord.objects.all(),
        DailyUsage.objects.all(),
        QueueSample.objects.filter(step=QueueSample.COARSE),
        AuditEntry.objects.all(),
    ]
    before = [rows.count() for rows in history]
    assert all(before)
    assert fine.exists()
    monkeypatch.setattr(timezone, "now", lambda: ten_years_on)

    assert left_after("0") == before
    assert not fine.exists()
    assert left_after("99999") == before
    assert left_after("3000") == [0, 0, 0, 0, 0]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("days", ["-1", "100000", "1e9", "0.5", "never"])
def test_a_value_out_of_range_is_refused_with_the_range(monkeypatch, name, days):
    monkeypatch.setenv(f"YKCONSOLE_{name}", days)
    with pytest.raises(ImproperlyConfigured, match=f"{name} must be a whole number from 0 to 99999"):
        env_vars.get_int(name, 1)
