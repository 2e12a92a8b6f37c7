"""The worker's tasks against a generated feed, with faults injected."""

import socket
import threading
import time
from contextlib import suppress
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from benchmarks.big_cluster import BigCluster
from tests.support.processes import free_port
from tests.workloads.hostile import hostile_pods
from ykconsole.clients import yunikorn
from ykconsole.clients.yunikorn import SchedulerClient, SchedulerError
from ykconsole.workloads import mirror
from ykconsole.workloads.bypasses import queues_above_max
from ykconsole.workloads.cluster_view import MirroredCluster
from ykconsole.workloads.models import Application, Pod, Source
from ykconsole.workloads.observe import scheduler as following
from ykconsole.workloads.observe.run import observe
from ykconsole.workloads.observe.usage import follow_queues

pytestmark = pytest.mark.django_db


@pytest.fixture
def cluster(stage):
    generated = BigCluster(1, 40)
    generated.fill(stage)
    return generated


@pytest.fixture
def look(stage, cluster):
    clients = stage.clients()

    def run(**later):
        stage.calls.clear()
        observe(*clients, seconds=0, clock=lambda: timezone.now() + timedelta(**later))

    run()
    return run


def states():
    return dict(Application.objects.values_list("app_id", "state"))


def test_only_what_changed_is_read_again(stage, cluster, look):
    changes = dict(cluster.change(stage) for _ in range(6))
    look()
    assert changes.items() <= states().items()
    assert {call for call in stage.calls if call.startswith("application")} == {
        f"application/{n}" for n, state in changes.items() if state == "Running"
    }
    assert "/api/v1/pods" not in stage.calls


def test_a_quiet_run_reads_no_application_and_no_pod(stage, look):
    look(seconds=10)  # each reason is worked out once more, now that the other applications are known
    with CaptureQueriesContext(connection) as queries:
        look(seconds=20)
    assert {call for call in stage.calls if not call.startswith("watch")} == {"/ws/v1/events/batch"}
    of_pods = [
        query["sql"] for query in queries if "workloads_pod" in query["sql"] or "INSERT" in query["sql"]
    ]
    assert len(of_pods) == 1
    assert 'WHERE "workloads_pod"."gone_at" <' in of_pods[0]  # for deleted pods that are still to be archived


def test_a_long_feed_is_read_in_pages(stage, cluster, look, monkeypatch):
    monkeypatch.setattr(following, "EVENTS_PER_CALL", 4)
    changes = dict(cluster.change(stage) for _ in range(5))
    look()
    assert changes.items() <= states().items()
    assert "applications/active" not in stage.calls
    assert Source.objects.get(name="scheduler").cursor == f"first {len(stage.events)}"


@pytest.mark.parametrize("loss", ["wrapped buffer", "restart", "expired watch", "lost cursors"])
def test_a_lost_position_means_a_full_read(stage, cluster, look, loss):
    changes = dict(cluster.change(stage) for _ in range(6))
    deleted = next(iter(stage.objects["pods"]))
    stage.remove("pods", deleted)
    if loss == "wrapped buffer":
        stage.lowest = len(stage.events) - 1
    elif loss == "restart":
        stage.instance, stage.events = "second", []
    elif loss == "expired watch":
        stage.expire_watches()
        look()
    else:
        Source.objects.all().delete()
    look()
    assert stage.calls["applications/active"] == 1
    assert changes.items() <= states().items()
    assert Application.objects.count() == len(stage.active)
    assert set(Pod.objects.filter(gone_at=None).values_list("uid", flat=True)) == stage.objects["pods"].keys()


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        ("/ws/", (503, b"")),
        ("/ws/", (200, b"<html>Sign in</html>")),
        ("/ws/", (200, b"[" * 100_000)),
        ("/ws/", (200, b"{}")),
        ("/application/", (404, b"404 page not found")),
        ("/application/", (404, b'{"message": "Partition not found"}')),
        ("/application/", (200, b'{"applicationID": "a", "applicationSt')),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_bad_reply_makes_the_data_stale_and_loses_nothing(stage, cluster, look, api_as, path, reply):
    before, last_read = states(), Source.objects.get(name="scheduler").fresh_at
    changes = dict(cluster.change(stage) for _ in range(4))
    stage.fault = lambda asked: path in asked and reply
    look()
    look(minutes=10)
    source = Source.objects.get(name="scheduler")
    assert (source.stale, source.fresh_at) == (True, last_read)
    assert before.items() <= states().items()
    assert all(app["staleSince"] for app in api_as("viewer").get("/api/v1/applications").json()["results"])

    stage.fault = None
    look()
    assert changes.items() <= states().items()
    assert not Source.objects.get(name="scheduler").stale


def test_pods_and_namespaces_are_mirrored_with_no_scheduler_url(stage, cluster):
    environment, kube, _ = stage.clients()
    observe(environment, kube, None, seconds=0)
    assert (Pod.objects.count(), Application.objects.count()) == (120, 0)
    assert mirror.namespaces()["tenant-0"].labels == {"tier": "service"}
    assert "scheduler" not in mirror.sources()


def test_with_no_cluster_the_absence_of_pods_is_not_drift(stage, cluster):
    environment, _, scheduler = stage.clients()
    for minutes in (0, 5):
        stage.instance += "+"
        observe(environment, None, scheduler, 0, lambda m=minutes: timezone.now() + timedelta(minutes=m))
    assert set(Application.objects.values_list("state", "reason", "out_of_sync", "due_at")) == {
        ("Running", "", False, None),
        ("Queued", "queue-max", False, None),
    }


def test_no_pod_can_stop_the_mirror_or_leave_a_secret_in_it(stage, cluster, look):
    app, pods = cluster.application(time.time())
    for pod in hostile_pods(pods[0]):
        stage.put("pods", pod)
    stage.list_active(app | {"applicationID": "a/b"})
    look()
    assert Pod.objects.filter(name__startswith="hostile").count() == len(hostile_pods(pods[0]))
    assert states()["a/b"] == "Running"
    assert "hunter2" not in repr(list(Pod.objects.values()))


def test_records_that_a_wrapped_buffer_appends_are_dropped(stage):
    records = b",".join([b'{"objectID": "a"}'] * 5)
    reply = b'{"InstanceUUID": "x", "LowestID": 0, "HighestID": 11, "EventRecords": [%s]}' % records
    stage.fault = lambda _: (200, reply)
    assert [len(SchedulerClient(stage.url).events(start, 3).records) for start in (0, 10, 12)] == [3, 2, 0]


def test_an_oversized_reply_is_refused(stage, monkeypatch):
    monkeypatch.setattr(yunikorn, "MAX_REPLY_BYTES", 2**20)
    stage.fault = lambda _: (200, b" " * 2**21)
    with pytest.raises(SchedulerError, match="over 1 MiB"):
        SchedulerClient(stage.url).queues()


@pytest.mark.parametrize("behaviour", ["closed", "silent", "trickling"])
def test_every_call_to_the_scheduler_ends(behaviour):
    def trickle():
        with suppress(OSError), server.accept()[0] as peer:
            peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n")
            while not done.wait(0.02):
                peer.send(b" ")

    done, port = threading.Event(), free_port()
    with socket.socket() as server:
        server.bind(("127.0.0.1", port))
        if behaviour != "closed":
            server.listen()
        if behaviour == "trickling":
            threading.Thread(target=trickle, daemon=True).start()
        with pytest.raises(SchedulerError, match=r"refused|timed out|took over"):
            SchedulerClient(f"http://127.0.0.1:{port}", timeout=0.3).config()
        done.set()


def test_a_queue_above_its_maximum_keeps_its_cause_across_a_restart(stage):
    def causes(used, maximum):
        amounts = {"allocatedResource": {"vcore": used, "pods": 9}, "maxResource": {"vcore": maximum}}
        stage.queues = amounts | {"queuename": "root", "children": [amounts | {"queuename": "root.a"}]}
        follow_queues(SchedulerClient(stage.url), timezone.now())
        return {path: found.cause for path, found in queues_above_max().items()}

    assert causes(9, 8) == {"root.a": "unknown"}
    assert causes(8, 8) == {}
    # The scheduler restarts with a lower maximum, and finds its pods one by one.
    assert causes(1, 4) == {}
    assert causes(8, 4) == {"root.a": "lowered"}


def test_a_list_shows_a_preset_node_and_a_resize_does_not_hide_it(stage, cluster, look):
    _, (preset, labelled, *_) = cluster.application(time.time())
    for item, fields in (
        (preset, {"f:spec": {"f:nodeName": {}}}),
        (labelled, {"f:metadata": {"f:nodeName": {}}}),
    ):
        item["metadata"]["managedFields"] = [{"fieldsV1": fields}]
        stage.put("pods", item)
    Source.objects.all().delete()
    look()
    Pod.objects.update(override="batch")
    preset["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "64"}}
    stage.put("pods", preset)
    look()
    assert list(Pod.objects.filter(escape="preset-node").values_list("uid", "cpu")) == [
        (preset["metadata"]["uid"], 64000)
    ]


def test_after_an_upgrade_the_new_columns_are_filled_in_before_they_are_believed(look):
    Pod.objects.update(extra="lost")
    Source.objects.filter(name__in=["pods", "nodes"]).update(lacks_columns=True)
    assert MirroredCluster().nodes is None
    look()
    assert (bool(MirroredCluster().nodes), set(Pod.objects.values_list("extra", flat=True))) == (True, {""})
