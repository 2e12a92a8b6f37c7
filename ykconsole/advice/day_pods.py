"""The pods that ran on a day, from the mirror and from the records of deleted pods."""

import functools
import math
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import msgspec
from django.db.models import Q

from ykconsole.engine.admission.gangs import is_gang
from ykconsole.engine.admission.overrides.record import read_record
from ykconsole.engine.admission.vpa import is_sized_by_vpa
from ykconsole.engine.advice.profiles import STEP_SECONDS, STEPS_PER_DAY
from ykconsole.engine.advice.summaries import Group, PodDay, Shape, shape_of
from ykconsole.engine.k8s.objects import Spec
from ykconsole.workloads.models import Pod, PodRecord, SharedColumns

_OWN = ("namespace", "queue", "override", "name", "started_at", "ended_at")
_SIZES = ("spec", "submitted", "cpu", "memory", "original_cpu", "original_memory", "oversized")


def start_of(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def pods_of(day: date) -> Iterator[PodDay]:
    """Yield the pods that had a node for at least one whole step."""
    start, read_shape = start_of(day), functools.lru_cache(maxsize=10_000)(_read_shape)
    for own, sizes, annotations in _rows(start):
        namespace, queue, override, name, started_at, ended_at = own
        spec, submitted, cpu, memory, original_cpu, original_memory, oversized = sizes
        first = max(0, math.ceil((started_at - start).total_seconds() / STEP_SECONDS))
        last = int((ended_at - start).total_seconds() // STEP_SECONDS) if ended_at else STEPS_PER_DAY
        last = min(last, STEPS_PER_DAY)
        if first < last and not oversized and (shape := read_shape(spec, submitted, is_gang(annotations))):
            record = read_record(annotations) if shape.kind == "gang" else None
            left_alone = is_sized_by_vpa(annotations) or (record and record.gang_left_alone)
            group = Group(namespace, queue, override, "skipped" if left_alone else shape.kind)
            yield PodDay(group, name, first, last, shape, (cpu, memory), (original_cpu, original_memory))


def _rows(start: datetime) -> Iterator[tuple[Any, Any, dict[str, str]]]:
    # A placeholder reserves for a member, and uses nothing.
    ran = Q(started_at__lt=start + timedelta(days=1), placeholder=False) & ~Q(ended_at__lte=start)
    seen = set()
    for uid, annotations, *row in (
        Pod.objects.filter(ran).values_list("uid", "annotations", *_OWN, *_SIZES).iterator()
    ):
        seen.add(uid)
        yield row[: len(_OWN)], row[len(_OWN) :], annotations

    @functools.lru_cache(maxsize=10_000)
    def shared(key: int) -> dict[str, Any]:
        return SharedColumns.objects.filter(hash=key).values_list("columns", flat=True).first() or {}

    records = PodRecord.objects.filter(ran, gone_at__gt=start)
    for uid, sizes_id, origin_id, *own in records.values_list("uid", "sizes", "origin", *_OWN).iterator():
        # A pod may have become a record since the mirror was read.
        if uid not in seen and (sizes := shared(sizes_id)):
            yield own, [sizes[name] for name in _SIZES], shared(origin_id).get("annotations", {})


def _read_shape(spec: str, submitted: str, in_gang: bool) -> Shape | None:
    try:
        present, original = (msgspec.json.decode(text, type=Spec) for text in (spec, submitted or spec))
        return shape_of(present, original, in_gang)
    except ValueError:  # a quantity is out of range
        return None
