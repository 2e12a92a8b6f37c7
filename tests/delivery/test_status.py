"""Delivery to a file, as with no cluster, and what the replicas' reports and the worker's runs add up to."""

from datetime import timedelta

import pytest
from django.utils import timezone

from tests.delivery.cluster import publish, queues
from ykconsole.clients.replicas import Replica, write_replica
from ykconsole.delivery import status, tasks
from ykconsole.delivery.models import LoadReport, Target, TaskRun
from ykconsole.engine.policy import published
from ykconsole.policy.models import Revision


@pytest.fixture
def work(db, environment):
    """Runs each of the worker's delivery tasks once, and returns the status."""

    def run():
        tasks._recorded.clear()
        LoadReport.objects.update(checked_at=None)
        for task in (tasks.deliver, tasks.confirm_replicas, tasks.confirm_scheduler):
            task()
            tasks.record_run(task, None)
        return status.current()

    return run


@pytest.fixture
def report(environment):
    def write(name, revision=None, seconds_ago=0, ready=True, **fields):
        seen = timezone.now() - timedelta(seconds=seconds_ago)
        held = {"revision": revision.number, "digest": revision.digest} if revision else {}
        fields = {"started_at": seen, "seen_at": seen, "reached_at": seen} | held | fields
        replica = Replica(name=name, ready=ready, **fields)
        write_replica(environment, None, replica)

    return write


def has_loaded(number):
    return status.states_of(Revision.objects.all())[number].loaded_at is not None


def test_a_revision_is_loaded_once_every_ready_replica_has_it(work, report, environment):
    old, new = publish(), publish(scheduler=queues("a"))
    now = status.current()
    assert (now.state, now.cause) == ("saved", status.NO_WORKER)

    now = work()
    assert published.decode((environment.data_dir / "policy.json").read_bytes()).revision == 2
    assert (now.state, now.cause) == ("written", "No webhook replica is running.")
    report("a", new)
    report("b", old)
    report("starting", ready=False)
    report("dead", old, seconds_ago=300)
    now = work()
    assert (now.state, now.cause) == ("written", "Not yet loaded by webhook replica b.")
    assert not has_loaded(2)
    report("b", new)
    assert work().state == "loaded"
    assert (has_loaded(1), has_loaded(2)) == (False, True)


def test_a_replicas_complaint_is_the_cause(work, report):
    old, _ = publish(), publish(routing={"enabled": True})
    report("a", old, policy_error="it is from a newer version")
    assert work().cause == "Webhook replica a cannot use it: it is from a newer version."
    report("a", old, registration_error="403 forbidden")
    assert work().cause == "Webhook replica a cannot register: 403 forbidden."


@pytest.mark.parametrize(
    ("started", "reached", "error", "expected"),
    [
        (600, 5, "", ("loaded", "", False)),
        (5, None, "", ("written", "Waiting for the API server to call the webhook.", False)),
        (600, 60, "", ("written", "Waiting for the API server to call the webhook.", False)),
        (5, None, "Blocked.", ("written", "Blocked.", False)),
        (600, 5, "Blocked.", ("written", "Blocked.", False)),
        (600, None, "Blocked.", ("written", "Blocked.", True)),
        (600, 60, "Blocked.", ("written", "Blocked.", True)),
    ],
)
def test_loaded_needs_a_recent_call_and_is_stuck_after_a_while_without(
    work, report, started, reached, error, expected
):
    started_at, reached_at = (age and timezone.now() - timedelta(seconds=age) for age in (started, reached))
    report("a", publish(), started_at=started_at, reached_at=reached_at, reach_error=error)
    now = work()
    assert (now.state, now.cause, now.stuck) == expected
    assert has_loaded(1) == (now.state == "loaded")


def test_only_a_live_and_ready_replica_can_vouch_for_the_call(work, report):
    revision = publish()
    report("a", revision, reached_at=None, reach_error="Blocked.")
    report("draining", revision, ready=False)
    report("dead", revision, seconds_ago=300, reached_at=timezone.now())
    assert work().state == "written"
    report("b", revision)
    now = work()
    assert (now.state, now.replicas[0].faults) == ("loaded", ["Blocked."])


def test_with_no_cluster_no_call_is_needed(work, report):
    report("a", publish(), has_cluster=False, reached_at=None)
    assert work().state == "loaded"


def test_an_edited_file_is_drift(work, environment):
    publish(routing={"enabled": True})
    work()
    file = environment.data_dir / "policy.json"
    file.write_text(edited := file.read_text().replace("true", 'true,"generateUniqueAppId":true'))
    assert work().state == "drift"
    assert file.read_text() == edited


def test_when_the_worker_stops_everything_it_said_becomes_stale(work, report):
    report("a", publish())
    assert not work().stale
    earlier = timezone.now() - timedelta(minutes=1)
    Target.objects.update(checked_at=earlier)
    TaskRun.objects.update(ended_at=earlier)
    now = status.current()
    assert (now.state, now.stale, now.cause) == ("loaded", True, status.NO_WORKER)
    assert not now.worker.healthy


def test_a_failing_task_makes_the_worker_unhealthy_until_it_completes(work):
    assert work().worker.healthy
    tasks.record_run(tasks.confirm_scheduler, ValueError("no luck"))
    worker = status.worker_status()
    assert (worker.healthy, worker.delivering) == (False, True)
    assert [task.error for task in worker.tasks if task.error] == ["ValueError: no luck"]
    tasks.record_run(tasks.confirm_scheduler, None)
    assert status.worker_status().healthy


def test_status_names_the_registration_to_delete(work, report, api_as, client_as):
    name = "yunikorn-admission-controller-mutations"
    report("a", publish(), routing_yields_to=name)
    work()
    [other] = api_as("viewer").get("/api/v1/status").json()["standingDown"]
    assert other["command"] == f"kubectl delete mutatingwebhookconfiguration {name}"
    assert other["command"] in client_as("viewer").get("/delivery/").text


def test_the_api_lists_how_far_each_revision_got(work, report, api_as):
    report("a", publish())
    work()
    publish(routing={"enabled": True})
    listed = api_as("viewer").get("/api/v1/status/revisions").json()["results"]
    assert [(item["revision"], item["state"], bool(item["loadedAt"])) for item in listed] == [
        (2, "saved", False),
        (1, "loaded", True),
    ]


def test_metrics(work, report, client):
    report("a", publish())
    report("b", ready=False)
    work()
    assert {
        "ykconsole_published_revision 1.0",
        'ykconsole_delivery_state{state="loaded",target="policy"} 1.0',
        'ykconsole_delivery_state{state="drift",target="policy"} 0.0',
        'ykconsole_delivery_replicas{state="current"} 1.0',
        'ykconsole_delivery_replicas{state="unready"} 1.0',
        "ykconsole_worker_healthy 1.0",
    } <= set(client.get("/metrics", headers={"Host": "localhost"}).text.splitlines())


def test_the_page_asks_the_same_of_the_database_however_many_rows_it_shows(
    work, report, client_as, django_assert_max_num_queries
):
    client = client_as("viewer")
    report("a", publish())
    work()
    with django_assert_max_num_queries(20) as few:
        client.get("/delivery/")
    for number in range(8):
        report(f"replica-{number}", publish(scheduler=queues(f"q{number}")))
        work()
    with django_assert_max_num_queries(len(few)):
        assert "replica-7" in client.get("/delivery/").text
