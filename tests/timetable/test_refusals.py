"""A switch is loaded only on evidence, and is undone if the scheduler does not load it."""

import pytest

from tests.delivery import stand_in
from tests.delivery.cluster import ADMIN, CONFIGS, publish
from tests.delivery.test_refusals import run_for, step
from tests.timetable.plans import loan, make, tree
from tests.timetable.test_end_to_end import later
from ykconsole.changes import adjustments
from ykconsole.clients.yunikorn import SchedulerClient
from ykconsole.delivery import drift
from ykconsole.timetable.models import Switch


@pytest.fixture
def running(cluster):
    running = stand_in.StandIn(cluster)
    running.is_old, cluster.scheduler = False, SchedulerClient(running.url)
    publish(scheduler=tree())
    assert step(cluster).state == "loaded"
    yield running
    running.close()


def test_a_switch_that_the_scheduler_has_not_seen_is_neither_loaded_nor_refused(cluster, running):
    running.is_watching = False
    make(loan(until=later(3600)))
    found = run_for(cluster, 8)
    assert (found.state, found.stuck, Switch.objects.get().queues_loaded_at) == ("written", False, None)
    running.is_watching = True
    assert step(cluster).state == "loaded"
    assert Switch.objects.get().queues_loaded_at


def test_a_switch_that_fails_to_load_is_put_back(cluster, running, monkeypatch):
    good = cluster.read(CONFIGS)["data"]
    monkeypatch.setattr(stand_in, "BAD_ACL", "777")
    made = make(loan("777m", until=later(3600)))
    assert run_for(cluster, 20).refused
    assert (cluster.read(CONFIGS)["data"]["queues.yaml"], drift.drifts()) == (good["queues.yaml"], [])
    adjustments.end(made.pk, ADMIN)
    assert (step(cluster).state, cluster.read(CONFIGS)["data"]) == ("loaded", good)
