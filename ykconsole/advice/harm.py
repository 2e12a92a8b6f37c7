"""What each override frees, beside how its pods fared under its present settings and before them.

A pod keeps the sizes that it was created with. So it counts on one side only, for its whole life.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
from django.db.models import Count, Q, Sum, Value
from django.db.models.functions import Coalesce, Greatest
from django.utils import timezone
from msgspec import Struct
from msgspec.structs import replace

from ykconsole.advice.advisor import reach_of
from ykconsole.advice.evidence import read_rows
from ykconsole.advice.models import KEPT_DAYS
from ykconsole.common.fields import Epoch
from ykconsole.engine.advice.advising import GroupDay, whole_days
from ykconsole.engine.applications.outcomes import EVICTED
from ykconsole.engine.k8s.selectors import Selector
from ykconsole.engine.policy.document import OverrideSpec
from ykconsole.policy.models import Revision
from ykconsole.policy.published import published_policy
from ykconsole.workloads.models import FREEING, Gap, Pod, PodRecord, Source

WINDOW = timedelta(days=7)
MIN_POD_DAYS = 1
MAX_REVISIONS_READ = 100


class Side(Struct, rename="camel"):
    """The rates are for 1,000 pod-days, and null below one pod-day.

    `throttledPercent` is the share of CPU periods in which a container was held back. It needs Prometheus.
    """

    pod_days: float
    oom_kills: int
    evictions: int
    oom_kill_rate: float | None
    eviction_rate: float | None
    throttled_percent: float | None


class Harm(Struct, rename="camel"):
    """`revision` gave the override its settings. What is freed, in millicores and bytes, is of live pods."""

    name: str
    revision: int
    since: datetime
    pods: int
    freed_cpu: int
    freed_memory: int
    before: Side
    after: Side


class _Fates(NamedTuple):
    """How the pods of one override and revision fared."""

    override: str
    revision: int
    seconds: float
    kills: int
    evictions: int


class HarmList:
    """The enforced overrides. Each is worked out only when it is read, so a page costs what it shows."""

    def __init__(self) -> None:
        self._now = timezone.now()
        self._reach = reach_of(published_policy(), None)
        self.overrides = [
            override for override in self._reach.overrides.values() if override.mode == "enforce"
        ]

    def __len__(self) -> int:
        return len(self.overrides)

    def __iter__(self) -> Iterator[Harm]:
        return map(self._harm_of, self.overrides)

    def __getitem__(self, part: slice) -> list[Harm]:
        return list(map(self._harm_of, self.overrides[part]))

    @cached_property
    def _revisions(self) -> dict[str, tuple[int, datetime]]:
        """The revision since which each override has been as it is."""
        found: dict[str, tuple[int, datetime]] = {}
        unchanged = set(map(_effect_key, self.overrides))
        for revision in Revision.objects.all()[:MAX_REVISIONS_READ]:
            unchanged &= set(map(_effect_key, revision.policy.overrides))
            if not unchanged:
                break
            found |= {name: (revision.number, revision.created_at) for name, _ in unchanged}
        return found

    @cached_property
    def _watched_since(self) -> float:
        first = Gap.objects.filter(source=Source.PODS, start=None).first()
        return first.end.timestamp() if first else 0.0

    def _harm_of(self, override: OverrideSpec) -> Harm:
        (number, since), name = self._revisions[override.name], override.name
        namespaces, recently = self._reach.namespaces(override), max(since, self._now - WINDOW)
        own = Q(override=name)
        earlier = own
        if override.pod_selector == Selector():
            # A deleted pod is kept only if it was YuniKorn's or overridden, so the live ones must match that.
            earlier = Q(namespace__in=namespaces) & ~Q(override="", app_id="")
            earlier &= ~Q(override__in=self._reach.ahead_of(override))
        earlier &= Q(created_at__lt=since) & (Q(revision=None) | ~(own & Q(revision__gte=number)))

        stored = read_rows(namespaces, KEPT_DAYS).values()
        rows = self._reach.evidence(override, (row for each in stored for row in each))
        rows_before = (row for row in rows if (since - WINDOW).date() <= row.day < since.date())
        rows_after = (row for row in rows if row.group.override == name and row.day > recently.date())
        live = Pod.objects.filter(FREEING, own).aggregate(
            pods=Count("*"),
            freed_cpu=Sum("freed_cpu", default=0),
            freed_memory=Sum("freed_memory", default=0),
        )
        return Harm(
            name=name,
            revision=number,
            since=since,
            **{key: int(value) for key, value in live.items()},
            before=_side(self._fates(earlier, since - WINDOW), rows_before),
            after=_side([each for each in self._recent_fates[name] if each.revision >= number], rows_after),
        )

    @cached_property
    def _recent_fates(self) -> dict[str, list[_Fates]]:
        """By override. One scan serves them all."""
        found = defaultdict(list)
        for each in self._fates(~Q(override="") & Q(revision__isnull=False), self._now - WINDOW):
            found[each.override].append(each)
        return found

    def _fates(self, pods: Q, alive_after: datetime) -> list[_Fates]:
        pods &= Q(started_at__isnull=False, placeholder=False) & ~Q(ended_at__lte=alive_after)
        # Kills from before the worker first ran are not known, so that time does not count either.
        start = Greatest(Epoch("started_at"), Value(self._watched_since))
        life = Greatest(Coalesce(Epoch("ended_at"), Value(self._now.timestamp())) - start, Value(0.0))
        columns = {
            "seconds": Sum(life),
            "kills": Sum("oom_kills", default=0),
            "evictions": Count("uid", filter=Q(end_reason=EVICTED)),
        }
        tables: Any = Pod.objects.filter(pods), PodRecord.objects.filter(pods, gone_at__gt=alive_after)
        return [
            _Fates(**row)
            for table in tables
            for row in table.order_by().values("override", "revision").annotate(**columns)
        ]


def _side(fates: list[_Fates], rows: Iterable[GroupDay]) -> Side:
    days = sum(each.seconds for each in fates) / 86400
    kills, evictions = sum(each.kills for each in fates), sum(each.evictions for each in fates)
    summaries = [summary for day in whole_days(rows) for summary in day]
    periods, throttled = sum(s.periods for s in summaries), sum(s.throttled_periods for s in summaries)
    return Side(
        round(days, 1),
        kills,
        evictions,
        round(1000 * kills / days, 1) if days >= MIN_POD_DAYS else None,
        round(1000 * evictions / days, 1) if days >= MIN_POD_DAYS else None,
        round(100 * throttled / periods, 1) if periods else None,
    )


def _effect_key(override: OverrideSpec) -> tuple[str, bytes]:
    effect = replace(override, description="", priority=0)
    return override.name, msgspec.json.encode(effect, order="deterministic")
