"""State for tests of the console: the demo, policies and what a worker reports."""

import msgspec
import pytest
from django.utils import timezone

from tests.support.drafts import set_draft
from ykconsole.accounts.roles import Actor, Role
from ykconsole.clients.replicas import Replica
from ykconsole.delivery.models import POLICY, LoadReport, TaskRun
from ykconsole.demo import seeding
from ykconsole.engine.policy.document import Policy
from ykconsole.engine.policy.merge import merge
from ykconsole.policy.draft import open_draft
from ykconsole.policy.models import Change
from ykconsole.policy.published import outline_of, published_revision

ADMIN = Actor("admin", Role.ADMIN)


@pytest.fixture
def sample(db, settings):
    seed_sample(settings)


def seed_sample(settings):
    """The demo: four revisions and a small cluster. Each of the cast has a draft with all of its changes."""
    settings.DEMO = True
    seeding.seed()
    published = combined = outline_of(published_revision())
    for change in Change.objects.all():
        combined, _ = merge(published, open_draft(ADMIN, change.pk).outline, combined)
    set_draft(combined.policy, *Role.values)


def policy(**spec):
    return msgspec.convert(spec, Policy)


def report_replica(**facts):
    """Store what a running worker would, having heard from one replica."""
    now = timezone.now()
    times = dict.fromkeys(("started_at", "seen_at", "reached_at"), now)
    replica = Replica(**{"name": "one", "ready": True, **times, **facts})
    LoadReport(name=POLICY, replicas=msgspec.to_builtins([replica]), checked_at=now).save()
    TaskRun(name="delivery.deliver", lane="delivery", period_seconds=1, ended_at=now).save()
