"""The history's age and its storage budget."""

from datetime import timedelta

import pytest
from django.utils import timezone

from tests.support.console import sample  # noqa: F401
from ykconsole.accounts.models import AuditEntry
from ykconsole.policy.models import Revision
from ykconsole.workloads.freshness import shortened_history
from ykconsole.workloads.models import (
    Application,
    DailyUsage,
    HistorySize,
    Pod,
    PodRecord,
    QueueSample,
    SharedColumns,
)
from ykconsole.workloads.observe import retention
from ykconsole.workloads.pod_list import PodList

pytestmark = pytest.mark.usefixtures("sample")


def test_old_history_is_pruned_in_bounded_steps(monkeypatch):
    later, records = timezone.now() + timedelta(days=31), PodRecord.objects.count()
    kept = Application.objects.exclude(finished_at=None).first()
    Application.objects.filter(pk=kept.pk).update(live_pods=1)
    with monkeypatch.context() as patch:
        patch.setattr(retention, "BATCH", 3)
        patch.setattr(retention, "MAX_BATCHES", 2)
        retention.prune(later, 30)
    assert len(list(PodList.of_all())) == Pod.objects.count() + records - 6
    retention.prune(later, 30)
    assert list(Application.objects.exclude(finished_at=None)) == [kept]
    assert (PodRecord.objects.count(), SharedColumns.objects.count()) == (0, 0)


def test_daily_totals_are_kept_for_two_years():
    before = DailyUsage.objects.count()
    retention.prune(timezone.now() + timedelta(days=700), 30)
    assert DailyUsage.objects.count() == before > 0
    retention.prune(timezone.now() + timedelta(days=740), 30)
    assert not DailyUsage.objects.exists()


def test_the_budget_drops_the_oldest_detail_and_says_so(client_as):
    def untouchable():
        live = Application.objects.filter(finished_at=None)
        return [
            rows.count()
            for rows in (Revision.objects, AuditEntry.objects, DailyUsage.objects, Pod.objects, live)
        ]

    now, client = timezone.now(), client_as("viewer")
    retention.prune(now, 30, 2**30)
    size, before, records = HistorySize.objects.get().bytes, untouchable(), list(PodRecord.objects.all())
    assert not shortened_history()

    retention.prune(now, 30, size // 2)
    cutoff = shortened_history()
    assert (
        set(PodRecord.objects.all()) == {each for each in records if each.gone_at >= cutoff} != set(records)
    )
    assert len(list(PodList.of_all())) == Pod.objects.count() + PodRecord.objects.count()
    assert QueueSample.objects.filter(at__gt=cutoff).exists()
    retention.prune(now, 30, 2**30)
    assert 0.4 * size < HistorySize.objects.get().bytes < 0.55 * size
    assert "reached its storage budget" in client.get("/applications/").text

    retention.prune(now, 30, 1)
    assert (untouchable(), PodRecord.objects.count()) == (before, 0)


def test_rows_that_must_stay_neither_hide_an_excess_nor_move_the_cutoff_back():
    now, cutoffs = timezone.now(), []
    for budget in 1, 1, 1, 20_000:
        retention.prune(now, 30, budget)
        cutoffs.append(shortened_history())
        assert HistorySize.objects.get().bytes > 1000  # each queue's last samples
    assert cutoffs == sorted(cutoffs)
