"""Adds what pods held, and how long they waited, to the daily totals."""

from collections import defaultdict
from datetime import UTC, date, datetime
from functools import cache

from ykconsole.engine.applications.admission_audit import Escape
from ykconsole.engine.applications.resource_time import DAY, split
from ykconsole.engine.forecast.cluster import requests_of
from ykconsole.engine.queues.amounts import VCORE
from ykconsole.workloads.mirror import total_allocatable
from ykconsole.workloads.models import GROUPINGS, DailyUsage, DailyWaits
from ykconsole.workloads.observe.pod_rows import PodRow
from ykconsole.workloads.observe.upsert import ADD, KEEP_LARGER, batched, upsert


class DailyTotals:
    """Collects pods. Save them in the transaction that stops the mirror from counting the same time."""

    def __init__(self) -> None:
        self._usage: dict[tuple[str, str, int, str], float] = defaultdict(float)
        self._waits: dict[tuple[str, str, int], list[float]] = defaultdict(list)
        self._offered = cache(total_allocatable)

    def __bool__(self) -> bool:
        return bool(self._usage or self._waits)

    def add(self, pod: PodRow, until: datetime) -> None:
        if not (pod.started_at and pod.app_id) or pod.oversized:
            return
        names = list(zip(GROUPINGS, (pod.queue, pod.namespace, pod.app_user or pod.user), strict=True))
        requests = requests_of(pod.cpu, pod.memory, pod.extra)
        held = [each for each in requests.items() if each[1] and each[0] != "pods"]
        if pod.escape == Escape.PRESET_NODE and pod.extra:
            # No node need have what such a pod asks for, and each name would add rows for two years.
            held = [each for each in held if each[0] in (VCORE, "memory") or each[0] in self._offered()]
        started = pod.started_at.timestamp()
        since = pod.charged_until.timestamp() if pod.charged_until else started
        for day, seconds in split(since, until.timestamp(), DAY):
            for resource, amount in held:
                for by, name in names:
                    self._usage[by, name, day, resource] += amount * seconds
        if not pod.charged_until and not pod.placeholder:
            for by, name in names:
                self._waits[by, name, int(started // DAY * DAY)].append(started - pod.created_at.timestamp())

    def save(self) -> None:
        usage = (
            {"by": by, "name": name, "day": _date(day), "resource": resource, "seconds": seconds}
            for (by, name, day, resource), seconds in self._usage.items()
        )
        for rows in batched(usage, 5000):
            upsert(DailyUsage, rows, ["by", "day", "name", "resource"], {"seconds": ADD})
        waits = [
            {"by": by, "name": name, "day": _date(day)}
            | {"count": len(each), "total_seconds": sum(each), "longest_seconds": max(each)}
            for (by, name, day), each in self._waits.items()
        ]
        merge = {"count": ADD, "total_seconds": ADD, "longest_seconds": KEEP_LARGER}
        upsert(DailyWaits, waits, ["by", "day", "name"], merge)


def _date(seconds: int) -> date:
    return datetime.fromtimestamp(seconds, UTC).date()
