"""Which parts of the mirror are stale or set aside, and since when."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Count, Min
from django.utils import timezone
from msgspec import Struct

from ykconsole.common import html
from ykconsole.workloads import mirror
from ykconsole.workloads.models import HistorySize, ItemKind, SetAsideItem, Source

ITEMS_SHOWN = 5


class StaleSource(Struct, rename="camel"):
    """A part of the mirror that is no longer being kept up to date. `fresh_at` is null if it never was."""

    name: str
    fresh_at: datetime | None
    error: str


class SetAsideEntry(Struct):
    kind: ItemKind
    name: str
    cause: str
    since: datetime

    @classmethod
    def of(cls, row: SetAsideItem) -> "SetAsideEntry":
        return cls(ItemKind(row.kind), row.name, row.cause, row.since)

    def __str__(self) -> str:
        return f"{self.kind.label} {self.name}: {self.cause}"


class SetAsideSummary(Struct):
    """What the worker could not handle. With `more`, `counts` is only a lower bound."""

    counts: dict[str, int]  # by kind
    more: bool
    oldest: list[SetAsideEntry]

    @property
    def title(self) -> str:
        count = sum(self.counts.values())
        return f"{'At least ' if self.more else ''}{html.format_count(count, 'item')} set aside"


def set_aside_summary() -> SetAsideSummary | None:
    """Return what is set aside, or None if nothing is."""
    rows = SetAsideItem.objects.all()
    kinds = list(rows.order_by("kind").values_list("kind").annotate(Count("pk"), Min("key")))
    if not kinds:
        return None
    more = any(first_key == SetAsideItem.UNLISTED for _, _, first_key in kinds)
    counts = {kind: count for kind, count, _ in kinds}
    return SetAsideSummary(counts, more, [SetAsideEntry.of(row) for row in rows[:ITEMS_SHOWN]])


class Freshness(Struct, rename="camel"):
    """Without `connected` there is no mirror, and so nothing to replay."""

    connected: bool
    stale: list[StaleSource]
    set_aside: SetAsideSummary | None = None

    def stale_since(self, *names: str) -> datetime | None:
        """Return the earliest time at which a stale source was last current, or None.

        If `names` are given, only those sources count.
        """
        sources = [source for source in self.stale if not names or source.name in names]
        return min((source.fresh_at for source in sources if source.fresh_at), default=None)

    @property
    def warnings(self) -> list[str]:
        incomplete = (
            [f"The cluster's data is incomplete: {self.set_aside.title.lower()}"] if self.set_aside else []
        )
        if not self.stale:
            return incomplete
        moment = self.stale_since()
        since = f"since {html.format_timestamp(moment)}" if moment else "and has never been read"
        return [
            f"The cluster's data ({', '.join(source.name for source in self.stale)}) is stale {since}",
            *incomplete,
        ]


def freshness() -> Freshness:
    """Return the mirror's freshness. With a cluster, pods that were never read count as stale."""
    sources = mirror.sources()
    if settings.ENVIRONMENT.has_cluster:
        sources.setdefault(Source.PODS, Source(name=Source.PODS))
    return freshness_of(sources)


def freshness_of(sources: Mapping[str, Source]) -> Freshness:
    stale = [StaleSource(s.name, s.fresh_at, s.error) for s in sources.values() if s.stale]
    return Freshness(Source.PODS in sources, stale, set_aside_summary())


def shortened_history() -> datetime | None:
    """Return the time before which the storage budget has dropped detail that would otherwise be kept."""
    dropped_before = HistorySize.objects.values_list("dropped_before", flat=True).first()
    days = settings.HISTORY_DAYS
    return (
        dropped_before
        if dropped_before and (not days or timezone.now() - dropped_before < timedelta(days))
        else None
    )


def history_start() -> datetime:
    """Return the time before which detail may have been dropped."""
    by_age = timezone.now() - timedelta(settings.HISTORY_DAYS or 99_999)
    return shortened_history() or by_age
