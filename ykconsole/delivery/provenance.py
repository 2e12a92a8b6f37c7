"""Decides whether a target holds what the worker left there, or drift.

A write stores the content and the revision's number together. So the number shows a write that a worker
did not live to record, and the record shows an edit that put an older number back.
"""

from functools import lru_cache

from django.db.models import Max

from ykconsole.delivery import putting_back, refusals
from ykconsole.delivery.models import POLICY, QUEUES, Delivery
from ykconsole.delivery.targets import ObservedState, queues_hash
from ykconsole.policy.models import Revision
from ykconsole.timetable.in_force import InForce
from ykconsole.timetable.models import Switch


def wanted_hash_of(target: str, wanted: InForce) -> str:
    """Return the semantic hash of what the target should hold, or ""."""
    if wanted.switch and target == QUEUES:
        return wanted.switch.queues_hash
    return hash_for(target, wanted.digest)


def hash_for(target: str, digest: str) -> str:
    """Return the semantic hash of what the revision with this digest has for the target, or ""."""
    return digest if target == POLICY else _queues_hash_of(digest)


@lru_cache(maxsize=4096)
def _queues_hash_of(digest: str) -> str:
    return queues_hash(Revision.objects.filter(digest=digest)[0].policy)


def drift_reason(target: str, observed: ObservedState, newest: InForce | None, wanted_hash: str) -> str:
    """Return why the target's content must not be overwritten, or an empty string if it may be."""
    if observed.semantic_hash in ("", wanted_hash) or (target == QUEUES and not wanted_hash):
        return ""
    was_put_back = target == QUEUES and putting_back.was_put_back(observed)
    if observed.unreadable and not was_put_back:
        return f"What it holds cannot be read: {observed.unreadable}."
    if observed.revision > (newest.number if newest else 0):
        return (
            f"It is marked as revision {observed.revision}, which this database does not have. "
            "The database is new, or was restored from a backup."
        )
    last_written = _last_written(target, observed)
    if was_put_back or _is_as_left(target, observed, last_written):
        return ""
    if not (earlier := _revision_with(target, observed.semantic_hash)):
        if observed.temporary:
            return (
                "It was changed outside ykconsole, or holds an adjustment that this database does not have, "
                "as after a restore."
            )
        if observed.marker:
            return "It was changed outside ykconsole, or was published from another database."
        return "It holds queues that were never imported."
    # YuniKorn's defaults show through once our key is deleted. Writing that key again overwrites nothing.
    if not last_written or (target == QUEUES and not observed.is_ours):
        return ""
    return (
        f"It was changed outside ykconsole, to what revision {earlier} has. "
        "If nobody did that by hand, another tool also writes it, such as Argo CD or Helm."
    )


def _last_written(target: str, observed: ObservedState) -> int:
    written = Delivery.objects.filter(target=target, written_at__isnull=False)
    return max(written.aggregate(last=Max("revision_id"))["last"] or 0, observed.revision)


def _is_as_left(target: str, observed: ObservedState, last_written: int) -> bool:
    digest = Revision.objects.filter(number=last_written).values_list("digest", flat=True).first()
    if digest is None:
        return False
    deliveries = Delivery.objects.filter(revision=last_written, target=target)
    last_switch = deliveries.values_list("switch", flat=True).first() or 0
    if observed.semantic_hash == (written_hash := hash_for(target, digest)) and not last_switch:
        return True
    # A worker may have written a later switch, and not lived to record that.
    content = {"digest" if target == POLICY else "queues_hash": observed.semantic_hash}
    if Switch.objects.filter(revision=last_written, pk__gte=last_switch, **content).exists():
        return True
    # A restore forgets which text was put back, but not that the scheduler refused its successor.
    loaded = last_loaded_queues() if target == QUEUES and refusals.is_refused(written_hash) else None
    return loaded is not None and loaded.semantic_hash == observed.semantic_hash


def last_loaded_queues() -> Delivery | None:
    return Delivery.objects.filter(target=QUEUES, loaded_at__isnull=False).order_by("revision_id").last()


def _revision_with(target: str, semantic_hash: str) -> int | None:
    """Return the number of a revision that has this content for the target, preferring a recent one."""
    revisions = Revision.objects.order_by("-number")
    if target == POLICY:
        return revisions.filter(digest=semantic_hash).values_list("number", flat=True).first()
    indexed = Delivery.objects.filter(target=QUEUES)
    if found := indexed.filter(semantic_hash=semantic_hash).order_by("revision_id").last():
        return found.revision_id
    # Check revisions that were superseded before a worker saw them, or were published with no cluster.
    unindexed = revisions.exclude(number__in=indexed.exclude(semantic_hash="").values("revision"))
    digests = unindexed.values_list("number", "digest")
    return next((number for number, digest in digests if _queues_hash_of(digest) == semantic_hash), None)
