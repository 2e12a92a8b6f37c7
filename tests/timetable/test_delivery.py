"""Switches, as the worker writes them to a real API server."""

import pytest

from tests.delivery.cluster import ADMIN, CONFIGS, POLICY, as_text, publish, publish_draft
from tests.support.drafts import draft_of
from tests.timetable.plans import etl_cores, exemption, loan, make, nightly, pause, tree
from ykconsole.accounts.models import AuditEntry
from ykconsole.backup import preparing
from ykconsole.delivery import drift, writing
from ykconsole.delivery.adoption import adopt_cluster
from ykconsole.delivery.models import Delivery
from ykconsole.engine.policy.document import digest
from ykconsole.engine.queues.text import parse_queues
from ykconsole.timetable.models import Adjustment, Switch

pytestmark = pytest.mark.usefixtures("clock")


def delivered_cores(cluster):
    assert {target.state for target in cluster.deliver().values()} == {"written"}
    return etl_cores(parse_queues(cluster.read(CONFIGS)["data"]["queues.yaml"]))


def test_a_loan_outlasts_an_apply_and_leaves_no_trace(cluster, clock):
    publish(scheduler=tree())
    cluster.deliver()
    before = [cluster.read(name)["data"] for name in (CONFIGS, POLICY)]
    make(loan(until="2031-03-03T13:00:00Z"))
    assert cluster.targets()["queues"].state == "saved"
    assert delivered_cores(cluster) == 10
    clock.set(13)
    assert delivered_cores(cluster) == 4
    assert [cluster.read(name)["data"] for name in (CONFIGS, POLICY)] == before

    make(loan())
    publish(scheduler=tree(etl=5))
    assert delivered_cores(cluster) == 10
    clock.set(9, day=20)  # after a long outage
    assert delivered_cores(cluster) == 5
    actions = list(AuditEntry.objects.values_list("action", flat=True))
    assert (actions.count("adjustment.expire"), actions.count("drift.detect")) == (2, 0)


def test_a_worker_with_a_slow_clock_does_not_undo_a_switch(cluster, clock):
    publish(scheduler=tree(), schedules=[nightly()])
    found = []
    for hour in 21, 22, 21, 22, 21:
        clock.set(hour, second=59 * (hour == 21))
        found.append(delivered_cores(cluster))
    assert (found, Switch.objects.count()) == ([4, 8, 8, 8, 8], 2)


def test_a_switch_that_was_written_but_not_recorded_is_not_drift(cluster, clock):
    publish(scheduler=tree(), schedules=[nightly()])
    cluster.deliver()
    recorded = Delivery.objects.first().switch
    clock.set(23)
    cluster.deliver()
    Delivery.objects.update(switch=recorded)
    clock.set(7, day=4)
    assert delivered_cores(cluster) == 4


def test_a_restore_finds_no_drift_wherever_the_schedules_were(cluster, clock):
    publish(scheduler=tree(), schedules=[nightly()])
    clock.set(23)
    cluster.deliver()
    backed_up = Delivery.objects.first().switch
    clock.set(7, day=4)
    cluster.deliver()
    Switch.objects.filter(pk__gt=backed_up).delete()
    Delivery.objects.update(switch=backed_up)
    preparing._discard_outdated_state()
    clock.set(23, day=4)
    assert delivered_cores(cluster) == 8


def test_a_settled_worker_still_sees_switches_and_outside_edits(
    cluster, clock, django_assert_max_num_queries
):
    publish(scheduler=tree(), schedules=[nightly()])
    settled = writing.Settled()

    def run():
        return writing.deliver(cluster.environment, cluster.client, None, settled)

    assert [run(), run()] == [True, False]
    with django_assert_max_num_queries(2):
        run()
    clock.set(22)
    assert [run(), run()] == [True, False]
    cluster.put(CONFIGS, {"queues.yaml": as_text(tree())})  # as Argo CD would
    assert run()
    assert cluster.drift("queues").can_adopt


def test_adopting_drift_keeps_the_edit_and_leaves_out_the_adjustments(cluster, clock):
    publish(scheduler=tree())
    make(loan())
    make(pause())
    cluster.deliver()
    cluster.put(CONFIGS, {"queues.yaml": cluster.read(CONFIGS)["data"]["queues.yaml"].replace("web", "shop")})
    drift.adopt("queues", cluster.drift("queues").seen, ADMIN)
    adopted = publish_draft().revision.policy.scheduler
    assert adopted == parse_queues(as_text(tree()).replace("web", "shop"))
    assert delivered_cores(cluster) == 10
    adopt_cluster(cluster.environment, ADMIN, True)
    assert not draft_of("admin").unpublished


def test_adjustments_that_a_restored_database_lacks_are_drift_and_are_not_adopted(cluster):
    revision = publish(scheduler=tree(), overrides=[{"name": "all", "cpuRequestToLimitPercent": 50}])
    make(loan())
    make(exemption("a"))
    cluster.deliver()
    Switch.objects.all().delete()
    Adjustment.objects.all().delete()
    Delivery.objects.update(switch=0)
    found = cluster.drift("policy")
    assert "as after a restore" in found.reason
    drift.adopt("policy", found.seen, ADMIN)
    assert digest(draft_of("admin").policy) == revision.digest


def test_drift_that_holds_up_a_switch_is_shown(cluster, clock, api_as, client_as):
    publish(scheduler=tree())
    make(loan(until="2031-03-03T13:00:00Z"))
    cluster.deliver()
    cluster.put(CONFIGS, {"queues.yaml": as_text(tree(etl=9))})
    clock.set(14)
    api, waits = api_as("editor"), "no schedule or adjustment starts or ends there"
    assert waits in cluster.deliver()["queues"].cause
    assert waits in client_as("viewer").get("/timetable/").text
    impact = api.post("/api/v1/adjustments/impact", loan()).json()
    assert (impact["verdict"], "drifted" in impact["unchecked"][0]) == ("unknown", True)
    assert waits in api.post("/api/v1/adjustments", pause()).json()["warnings"][0]
