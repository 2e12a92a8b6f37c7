"""The published policy. Before the first publish it is revision 0, which is empty and is never saved."""

import functools
import itertools
from datetime import datetime

from django.http import Http404

from ykconsole.engine.policy.document import Policy, digest
from ykconsole.engine.policy.outline import Outline
from ykconsole.policy.models import Revision

EMPTY_DIGEST = digest(Policy())


def _revision_zero() -> Revision:
    return Revision(number=0, document=Policy(), digest=EMPTY_DIGEST)


def newest_revision() -> Revision | None:
    """Return the newest saved revision, or None if nothing has been published."""
    return Revision.objects.first()


def published_revision() -> Revision:
    return newest_revision() or _revision_zero()


def published_policy() -> Policy:
    return published_revision().policy


def published_digest() -> str:
    return published_revision().digest


def saved_revision_or_404(number: int | str) -> Revision:
    if revision := Revision.objects.filter(number=number).first():
        return revision
    raise Http404(f"there is no revision {number}")


def revision_or_404(number: int) -> Revision:
    """Return the revision to compare with, which may be revision 0."""
    return saved_revision_or_404(number) if number else _revision_zero()


def outline_of(revision: Revision) -> Outline:
    return _outline(revision, revision.created_at)


@functools.lru_cache(maxsize=3)
def _outline(revision: Revision, _created_at: datetime | None) -> Outline:
    """The time is part of the cache key, because a restored database reuses revision numbers."""
    return Outline.with_ids(revision.policy, revision.ids or itertools.count(1))
