"""Asks the running scheduler whether it accepts a queue document, before the worker writes it.

A document that the scheduler refuses does no harm while it runs, but stops it from starting again.
"""

import logging
from datetime import timedelta

from django.utils import timezone
from django.utils.text import Truncator

from ykconsole.clients.yunikorn import SchedulerClient, SchedulerError
from ykconsole.delivery.models import QUEUES, Delivery, LoadReport, QueueAttempt, storable
from ykconsole.delivery.targets import QueueDocument
from ykconsole.timetable.in_force import InForce

log = logging.getLogger(__name__)

# An upgraded scheduler may accept what it refused before. Each refusal also adds an error to its log.
ASK_AGAIN_INTERVAL = timedelta(seconds=15)
# How long new queues wait for a scheduler that may be restarting. They cannot wait for ever, because they
# may be the fix that it needs to start.
RESTART_TIME = timedelta(seconds=30)
MAX_REFUSAL_LENGTH = 1000

NOT_LOADED = "the scheduler saw these queues and did not load them (its log says why)"


def objection_to(
    revision: InForce, semantic_hash: str, document: QueueDocument, scheduler: SchedulerClient | None
) -> str:
    """Return why the revision's queues must not be written, or an empty string if they may be.

    Raises SchedulerError while they should wait for the scheduler to answer.
    """
    attempt = QueueAttempt.objects.filter(pk=semantic_hash).first() or QueueAttempt(pk=semantic_hash)
    if scheduler and _is_due(attempt, revision):
        attempt.revision = revision.number
        try:
            refusal = ask(scheduler, document.text_for(revision))
        except SchedulerError as error:
            # An earlier refusal stands: a scheduler that is restarting would not start with these queues.
            if not attempt.is_refused:
                _wait_for_restart(revision, semantic_hash, error)
                log.warning("The scheduler cannot check revision %s: %s", revision.number, error)
        else:
            if refusal and refusal != attempt.refusal:
                log.error("The scheduler refuses the queues of revision %s: %s", revision.number, refusal)
            attempt.refusal, attempt.failed_in = refusal, None
        attempt.asked_at = timezone.now()
        fields = {name: getattr(attempt, name) for name in ("revision", "asked_at", "refusal", "failed_in")}
        QueueAttempt.objects.update_or_create(pk=semantic_hash, defaults=fields)
    if attempt.refusal:
        return f"the scheduler refuses these queues. It says: {attempt.refusal.rstrip('.')}"
    return NOT_LOADED if attempt.failed_in else ""


def is_refused(semantic_hash: str) -> bool:
    return any(attempt.is_refused for attempt in QueueAttempt.objects.filter(pk=semantic_hash))


def ask(scheduler: SchedulerClient, text: str) -> str:
    """Return the scheduler's reason to refuse the text, on one short line, or an empty string."""
    refusal = " ".join(storable(scheduler.validate_queues(text)).split())
    return Truncator(refusal).chars(MAX_REFUSAL_LENGTH)


def _is_due(attempt: QueueAttempt, revision: InForce) -> bool:
    if attempt.failed_in == revision.number:
        return False  # validation would pass again, and so start a loop of writing and putting back
    if not attempt.is_refused or attempt.revision != revision.number or not attempt.asked_at:
        return True
    return timezone.now() - attempt.asked_at >= ASK_AGAIN_INTERVAL


def _wait_for_restart(revision: InForce, semantic_hash: str, error: SchedulerError) -> None:
    """Raise if the scheduler has only just stopped answering, and has never loaded these queues."""
    report = LoadReport.objects.filter(name=QUEUES).first()
    if not report or not report.checked_at:
        return
    loaded = Delivery.objects.filter(target=QUEUES, semantic_hash=semantic_hash, loaded_at__isnull=False)
    if timezone.now() - min(report.checked_at, revision.since) < RESTART_TIME and not loaded.exists():
        raise SchedulerError(
            f"waiting up to {RESTART_TIME.seconds} s for the scheduler to check them: {error}"
        )
