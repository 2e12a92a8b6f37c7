"""Puts back the last queue document that the scheduler loaded, if it refuses one that the worker wrote.

Each step is stored before the ConfigMap is written, so any worker can continue after a restart.
"""

import logging
from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from ykconsole.clients.yunikorn import SchedulerClient, SchedulerError
from ykconsole.delivery import refusals
from ykconsole.delivery.load_status import is_refused
from ykconsole.delivery.models import QUEUES, Delivery, LoadReport, QueueAttempt, QueueCopy, Target, storable
from ykconsole.delivery.targets import MARKER, ObservedState, QueueDocument
from ykconsole.engine.queues.text import checksum
from ykconsole.timetable.in_force import InForce

log = logging.getLogger(__name__)

# For this long, the scheduler must report that it has seen the update and still has its old queues.
PUT_BACK_TIME = timedelta(seconds=15)
# The copy of the document that the scheduler last reported is kept in addition to these.
RECENT_COPIES = 6


def prepare(
    revision: InForce,
    semantic_hash: str,
    observed: ObservedState,
    document: QueueDocument,
    is_put_back: bool,
) -> None:
    """Store what is needed to undo the write of the revision's queues, or to know them as put back."""
    text = document.text_for(revision)
    with transaction.atomic():
        # In order of checksum, so that two workers cannot deadlock.
        for kept in sorted({storable(observed.content), text}, key=checksum):
            fields = {"key": document.key, "text": kept, "kept_at": timezone.now()}
            QueueCopy.objects.update_or_create(checksum=checksum(kept), defaults=fields)
        if is_put_back:
            QueueCopy.objects.filter(pk=checksum(text)).update(is_put_back=True)
        QueueAttempt.objects.update_or_create(pk=semantic_hash, defaults={"checksum": checksum(text)})
    recent = list(QueueCopy.objects.order_by("-kept_at").values_list("pk", flat=True)[:RECENT_COPIES])
    reported = LoadReport.objects.filter(name=QUEUES).values("checksum")
    QueueCopy.objects.exclude(pk__in=recent).exclude(pk__in=reported).delete()


def put_back(observed: ObservedState, newest: InForce, scheduler: SchedulerClient) -> bool:
    """Undo the worker's write if the scheduler has refused it, and return whether it did.

    Raises ResourceConflict if the ConfigMap changed after it was observed.
    """
    # The checksum shows that nobody has edited the text since the worker wrote it.
    attempt = QueueAttempt.objects.filter(pk=observed.semantic_hash, checksum=observed.checksum)
    if not observed.document or not attempt.exists() or not (kept := _checksum_kept_instead(observed)):
        return False
    # A copy from another key means that the policy group has changed, and the scheduler needs a restart.
    copy = QueueCopy.objects.filter(checksum=kept, key=observed.document.key).first()
    if copy is None:
        return False
    refusal = ""
    # If the scheduler has stopped answering, its last report stands. It may be unable to start on this text.
    with suppress(SchedulerError):
        # The stored report can be old, for example after the worker was down.
        config = scheduler.config()
        if (config.checksum, config.extra.get(MARKER)) != (kept, observed.marker):
            return False
        # The text may have been written while validation could not be asked.
        refusal = refusals.ask(scheduler, observed.content)
    with transaction.atomic():
        QueueCopy.objects.filter(pk=kept).update(is_put_back=True)
        attempt.update(refusal=refusal, failed_in=None if refusal else newest.number)
        deliveries = Delivery.objects.filter(revision=newest.number, target=QUEUES, loaded_at=None)
        deliveries.update(written_at=None)
    observed.document.write(copy.text, observed.marker)
    # If the refused text appears again, another writer has put it there.
    attempt.update(checksum="")
    log.error("The scheduler did not load revision %s, so its last queues were put back", observed.marker)
    return True


def _checksum_kept_instead(observed: ObservedState) -> str:
    """Return the checksum that the scheduler kept when it refused the observed text, or an empty string."""
    targets = Target.objects.defer("content")
    target = targets.filter(name=QUEUES, checksum=observed.checksum, marker=observed.marker).first()
    report = LoadReport.objects.filter(name=QUEUES).first()
    # A scheduler that went down after it refused the text gets no further time.
    if not (target and report and is_refused(target, report, timedelta() if report.error else PUT_BACK_TIME)):
        return ""
    if "." in observed.marker:  # it names one switch, so it cannot be left from an earlier write
        return report.checksum
    # If this revision was loaded once, its marker may be left from that time, and proves nothing.
    loaded = Delivery.objects.filter(revision=observed.revision, target=QUEUES, loaded_at__isnull=False)
    return "" if loaded.exists() else report.checksum


def was_put_back(observed: ObservedState) -> bool:
    return QueueCopy.objects.filter(checksum=observed.checksum, is_put_back=True).exists()


def forget_put_back() -> None:
    """Call this once the text that was put back is replaced. If it appears again, that is drift."""
    QueueCopy.objects.filter(is_put_back=True).update(is_put_back=False)


def forget_if_loaded(observed: ObservedState) -> None:
    """Forget earlier refusals of the observed queues, and what was put back, once the scheduler has them."""
    attempt = QueueAttempt.objects.filter(pk=observed.semantic_hash)
    if attempt.exists() and LoadReport.objects.filter(name=QUEUES, checksum=observed.checksum).exists():
        forget_put_back()
        attempt.delete()
