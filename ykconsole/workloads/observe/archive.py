"""Moves deleted pods from the mirror into compact records and the daily totals."""

import functools
import hashlib
import time
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import Q, QuerySet

from ykconsole.common.fields import CompactTimeField, UidField
from ykconsole.engine.admission.gangs import TASK_GROUP_NAME
from ykconsole.engine.admission.static_pods import STATIC_POD_ANNOTATION
from ykconsole.engine.admission.vpa import VPA_ANNOTATIONS
from ykconsole.engine.applications.events import storable_name
from ykconsole.engine.applications.outcomes import last_known_outcome
from ykconsole.engine.k8s.limit_ranger import LIMIT_RANGER_ANNOTATION
from ykconsole.engine.k8s.objects import QUEUE, TASK_GROUPS, USER_INFO, USERNAME, Spec
from ykconsole.engine.queues.application import GANG_PARAMETERS
from ykconsole.worker.periodic import stopping
from ykconsole.workloads.models import RECORD_COLUMNS, Application, Pod, PodRecord, SharedColumns
from ykconsole.workloads.observe.daily_totals import DailyTotals
from ykconsole.workloads.observe.pod_rows import PodRow
from ykconsole.workloads.observe.upsert import BATCH, batched, upsert

# A pod's hours count for its queue, so it waits in the mirror until the scheduler has said which that is.
QUEUE_WAIT, QUEUE_WAIT_IN_OUTAGE = timedelta(minutes=1), timedelta(hours=6)
BACKLOG_SECONDS = 1.0

# The impact of a change places recent applications again, and reads only these.
_PLACEMENT_LABELS = (QUEUE, "queue", USERNAME)
_PLACEMENT_ANNOTATIONS = (USER_INFO, QUEUE, TASK_GROUPS, GANG_PARAMETERS, STATIC_POD_ANNOTATION)
# Advice must know which pods an override would have skipped.
_SKIP_ANNOTATIONS = (TASK_GROUP_NAME, *VPA_ANNOTATIONS)
MAX_ANNOTATION_LENGTH = 4096
_SIZE_COLUMNS = ("cpu", "memory", "original_cpu", "original_memory", "extra", "oversized")
_encode = msgspec.json.Encoder().encode
_PACKED_FIELDS = [field for field in PodRecord._meta.fields if isinstance(field, UidField | CompactTimeField)]
_uid = PodRecord._meta.pk.get_prep_value


def archive(uids: Collection[str], now: datetime, waits_for_queue: bool) -> None:
    """Archive these deleted pods. Call it only when their events cannot be read again."""
    ready = ~Q(queue="") | Q(started_at=None) | Q(app_id="") if waits_for_queue else Q()
    for batch in batched(uids):
        _move(Pod.objects.filter(ready, uid__in=batch, gone_at__isnull=False), now)


def archive_backlog(now: datetime, scheduler_is_down: bool) -> None:
    """Archive, for a limited time, the pods that had to wait and those that an earlier version left."""
    cutoff = now - (QUEUE_WAIT_IN_OUTAGE if scheduler_is_down else QUEUE_WAIT)
    overdue, deadline = Pod.objects.filter(gone_at__lt=cutoff), time.monotonic() + BACKLOG_SECONDS
    while _move(overdue.order_by("gone_at")[:BATCH], now) == BATCH:
        if stopping.is_set() or time.monotonic() > deadline:
            return


def _move(pods: QuerySet[Pod], now: datetime) -> int:
    rows = [PodRow(*row) for row in pods.values_list(*PodRow.__struct_fields__)]
    if not rows:
        return 0
    kept = [row for row in rows if row.app_id or row.escape or row.override]  # no page shows the others
    # After a crash, a watch may repeat the events of a pod that has been archived.
    known = set(PodRecord.objects.filter(uid__in=[row.uid for row in kept]).values_list("uid", flat=True))
    records, shared, totals = [], dict[int, Any](), DailyTotals()
    latest = Application.objects.filter(latest=True, app_id__in={row.app_id for row in kept if not row.queue})
    queues = dict(latest.values_list("app_id", "queue"))
    for row in kept:
        row.queue = storable_name(row.queue or queues.get(row.app_id, ""))
        if _uid(row.uid) not in known:
            row.ended_at = row.ended_at or row.gone_at or now
            row.outcome = row.outcome or last_known_outcome(row.phase)
            totals.add(row, row.ended_at)
            records.append(
                {name: getattr(row, name) for name in RECORD_COLUMNS}
                | {field.name: field.get_prep_value(getattr(row, field.name)) for field in _PACKED_FIELDS}
                | {"sizes_id": _share(shared, _sizes(row)), "origin_id": _share(shared, _origin(row))}
            )
    current = SharedColumns.objects.filter(hash__in=shared, used_at__gte=now - SharedColumns.USE_INTERVAL)
    outdated = shared.keys() - set(current.values_list("hash", flat=True))
    with transaction.atomic():
        upsert(
            SharedColumns,
            [{"hash": key, "columns": shared[key], "used_at": now} for key in outdated],
            ["hash"],
        )
        upsert(PodRecord, records, ["uid"])
        totals.save()
        Pod.objects.filter(uid__in=[row.uid for row in rows]).delete()
    return len(rows)


def _share(shared: dict[int, Any], columns: dict[str, Any]) -> int:
    key = int.from_bytes(hashlib.blake2b(_encode(columns), digest_size=8).digest(), signed=True)
    shared[key] = columns
    return key


def _sizes(row: PodRow) -> dict[str, Any]:
    specs = {name: _split_spec(getattr(row, name))[0] for name in ("spec", "submitted", "admitted")}
    annotations = _only(row.annotations, (LIMIT_RANGER_ANNOTATION,))
    return {**specs, **{name: getattr(row, name) for name in _SIZE_COLUMNS}, "annotations": annotations}


def _origin(row: PodRow) -> dict[str, Any]:
    return {
        "user": row.user,
        "scheduler_name": row.scheduler_name,
        "labels": _only(row.labels, _PLACEMENT_LABELS),
        "annotations": _only(row.annotations, _PLACEMENT_ANNOTATIONS + _SKIP_ANNOTATIONS),
        "spec": _split_spec(row.spec)[1],
    }


def _only(texts: dict[str, str], keys: tuple[str, ...]) -> dict[str, str]:
    return {key: texts[key] for key in keys if key in texts and len(texts[key]) <= MAX_ANNOTATION_LENGTH}


@functools.lru_cache(maxsize=4096)
def _split_spec(text: str) -> tuple[str, str]:
    """Return a spec's sizes, and what placement reads of it."""
    if not text:
        return "", ""
    spec = msgspec.json.decode(text, type=Spec)
    sizes = Spec(containers=spec.containers, init_containers=spec.init_containers, resources=spec.resources)
    placement = Spec(
        scheduler_name=spec.scheduler_name,
        service_account_name=spec.service_account_name,
        image_pull_secrets=spec.image_pull_secrets,
    )
    return _encode(sizes).decode(), _encode(placement).decode()
