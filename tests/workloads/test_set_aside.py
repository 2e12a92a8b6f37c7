"""A bad item is set aside and shown, while the worker goes on with the rest."""

import json
import time
import tracemalloc
from datetime import timedelta

import msgspec
import pytest
from django.db import OperationalError, connection
from django.utils import timezone

from benchmarks.big_cluster import SPEC, BigCluster
from tests.cli.test_commands import run
from tests.workloads.stage import encode
from ykconsole.changes import impact
from ykconsole.clients.scheduler_replies import read_applications
from ykconsole.engine.admission.overrides.record import RECORD_ANNOTATION
from ykconsole.engine.policy.document import Policy
from ykconsole.policy.models import Revision
from ykconsole.workloads import metrics, reports
from ykconsole.workloads.freshness import freshness, set_aside_summary
from ykconsole.workloads.models import Application, Namespace, Node, Pod, SchedulerQueue, SetAsideItem, Source
from ykconsole.workloads.observe import applications, revisions, triage
from ykconsole.workloads.observe.run import observe
from ykconsole.workloads.observe.usage import follow_queues

pytestmark = pytest.mark.django_db

POLICY = msgspec.convert(SPEC, Policy)


@pytest.fixture
def cluster(stage):
    generated = BigCluster(1, 12)
    generated.fill(stage)
    return generated


@pytest.fixture
def look(stage, cluster, monkeypatch):
    monkeypatch.setattr(triage, "RETRY_SECONDS", 60)
    clients = stage.clients()

    def run(**later):
        stage.calls.clear()
        observe(*clients, seconds=0, clock=lambda: timezone.now() + timedelta(**later))
        follow_queues(clients[2], timezone.now() + timedelta(**later))
        assert not Source.objects.exclude(error="").values_list("error", flat=True)

    run.scheduler = clients[2]
    run()
    return run


def set_aside():
    return {(item.kind, item.name): item.cause for item in SetAsideItem.objects.all()}


def state_of(app_id):
    return Application.objects.get(app_id=app_id, latest=True).state


def gauge(name):
    family = next(family for family in metrics.collect() if family.name == f"ykconsole_{name}")
    return {next(iter(sample.labels.values())): sample.value for sample in family.samples}


def announce(stage, app_id, detail=0):
    event = {"type": 2, "objectID": app_id, "eventChangeDetail": detail, "timestampNano": time.time_ns()}
    stage.events.append(event)


def submit(stage, cluster, change=lambda pod: None, waits=False):
    """Start an application whose first pod has been through `change`. Return it and that pod."""
    app, pods = cluster.application(time.time(), waits)
    pods = json.loads(encode(pods))
    change(pods[0])
    for pod in pods:
        stage.put("pods", pod)
    stage.list_active(app)
    announce(stage, app["applicationID"])
    return app, pods[0]


def name_of(pod):
    return "pod", "{namespace}/{name}".format(**pod["metadata"])


def publish(count):
    Revision.objects.bulk_create(Revision(number=n + 1, document=POLICY) for n in range(count))


def naming(revision):
    record = json.dumps({"revision": revision, "override": "batch"})
    return lambda pod: pod["metadata"]["annotations"].update({RECORD_ANNOTATION: record})


def malformed(pod):
    pod["spec"]["containers"] = 7


@pytest.mark.parametrize("read", ["watch", "list"])
def test_objects_that_cannot_be_decoded_fail_alone_until_mended_or_deleted(stage, cluster, look, read):
    app, pod = submit(stage, cluster, malformed)
    metadata = {"creationTimestamp": "2020-01-01T00:00:00Z"}
    namespace = {"metadata": metadata | {"uid": "1", "name": "odd", "labels": 7}}
    stage.put("namespaces", namespace)
    stage.put("namespaces", {"metadata": metadata | {"uid": "2", "name": "plain"}})
    node = json.loads(next(iter(stage.objects["nodes"].values())))
    stage.put("nodes", node | {"status": {"allocatable": []}})
    if read == "list":
        Source.objects.update(cursor="")
    look()
    assert set_aside().keys() == {name_of(pod), ("namespace", "odd"), ("node", "node-0")}
    assert "$.spec.containers" in set_aside()[name_of(pod)]
    assert Pod.objects.filter(app_id=app["applicationID"]).count() == 2
    assert Namespace.objects.filter(key="plain").exists()
    assert Node.objects.filter(key="node-0").exists()

    look(minutes=2)
    assert len(set_aside()) == 3
    assert not Application.objects.get(app_id=app["applicationID"]).out_of_sync

    stage.put("namespaces", {"metadata": namespace["metadata"] | {"labels": {}}})
    stage.remove("pods", pod["metadata"]["uid"])
    stage.remove("nodes", node["metadata"]["uid"])
    if read == "list":
        Source.objects.update(cursor="")
    look(minutes=2)
    assert set_aside() == {}
    assert Namespace.objects.filter(key="odd").exists()
    assert not Node.objects.exists()


def test_a_revision_that_cannot_be_loaded_stops_only_the_pod_that_names_it(stage, cluster, look):
    def store_first_revision(text):
        with connection.cursor() as cursor:
            cursor.execute("UPDATE policy_revision SET document = %s WHERE number = 1", [text])

    publish(2)
    store_first_revision('{"routing": 7}')
    with connection.cursor() as cursor:
        cursor.execute("UPDATE policy_revision SET created_at = '2020-01-01'")
    app, pod = submit(stage, cluster, naming(1))
    look()
    assert set_aside()[name_of(pod)].startswith("revision 1 cannot be loaded")
    assert (len(set_aside()), state_of(app["applicationID"])) == (1, "Running")

    store_first_revision(encode(POLICY).decode())
    look(minutes=2)
    assert set_aside() == {}
    assert Application.objects.get(app_id=app["applicationID"]).live_pods == 3
    assert "/api/v1/pods" not in stage.calls


def test_pods_that_name_many_old_revisions_wait_their_turn(stage, cluster, look, monkeypatch):
    publish(21)
    with connection.cursor() as cursor:
        cursor.execute("UPDATE policy_revision SET created_at = '2020-01-01'")
    for number in range(1, 21):
        submit(stage, cluster, naming(number))
    _, current = submit(stage, cluster, naming(21))
    monkeypatch.setattr(revisions, "COMPILE_SECONDS", 0)
    monkeypatch.setattr(revisions, "COMPILE_SHARE", 0)
    look()
    assert len(set_aside()) == 19
    assert name_of(current) not in set_aside()

    monkeypatch.setattr(revisions, "COMPILE_SECONDS", 60)
    monkeypatch.setattr(revisions, "MAX_COMPILED", 3)
    held, add = [], revisions.CompiledRevisions.add
    monkeypatch.setattr(
        revisions.CompiledRevisions, "add", lambda self, *a: (add(self, *a), held.append(len(self._compiled)))
    )
    look(minutes=2)
    assert (set_aside(), max(held)) == ({}, 3)


def test_the_record_is_bounded_and_what_it_cannot_list_is_retried_too(stage, cluster, look, monkeypatch):
    monkeypatch.setattr(triage, "MAX_LISTED", 2)
    pods = [submit(stage, cluster, malformed)[1] for _ in range(5)]
    look()
    assert (SetAsideItem.objects.count(), set_aside_summary().title) == (3, "At least 3 items set aside")

    for pod in pods[:4]:
        stage.remove("pods", pod["metadata"]["uid"])
    look()
    assert set_aside_summary().more
    assert gauge("items_set_aside")["pod"] == 1
    look(minutes=6)
    assert set_aside().keys() == {name_of(pods[4])}


def test_an_engine_error_stops_one_application_whose_end_is_not_lost(stage, cluster, look, monkeypatch):
    bad, advance = cluster.running[0], applications.advance
    monkeypatch.setattr(
        applications,
        "advance",
        lambda before, seen, *a: 1 / 0 if seen.app_id == bad else advance(before, seen, *a),
    )
    ending = {
        "applicationState": "Completed",
        "stateLog": [{"time": time.time_ns(), "applicationState": "Completed"}],
    }
    stage.completed.append(json.loads(stage.active.pop(bad)) | ending)
    announce(stage, bad, 208)
    good, _ = submit(stage, cluster)
    look()
    assert set_aside() == {("application", bad): "ZeroDivisionError: division by zero"}
    assert state_of(good["applicationID"]) == "Running"

    monkeypatch.setattr(applications, "advance", advance)
    look(minutes=2)
    assert (set_aside(), state_of(bad)) == ({}, "Completed")


@pytest.mark.parametrize("read", ["feed", "list"])
def test_a_malformed_application_fails_alone(stage, cluster, look, read):
    bad = cluster.running[0]
    stage.list_active(json.loads(stage.active[bad]) | {"user": 7})
    announce(stage, bad)
    good, _ = submit(stage, cluster)
    if read == "list":
        stage.instance = "second"
    look()
    assert "$.user" in set_aside()["application", bad]
    assert state_of(good["applicationID"]) == state_of(bad) == "Running"


def test_a_slow_application_fails_alone(stage, cluster, look):
    bad, look.scheduler.timeout = cluster.running[0], 1
    stage.fault = lambda path: time.sleep(1.5) if path.endswith(bad) else None
    announce(stage, bad)
    good, _ = submit(stage, cluster)
    look()
    assert "timed out" in set_aside()["application", bad]
    assert state_of(good["applicationID"]) == "Running"


@pytest.mark.slow
@pytest.mark.parametrize("read", ["feed", "list"])
def test_an_application_over_64_mib_fails_alone_in_bounded_memory(stage, cluster, look, api_as, read):
    bad = cluster.running[0]
    app = json.loads(small := stage.active[bad])
    labels = {f"kubernetes.io/label/{'k' * 253}/{n}": "v" * 63 for n in range(2000)}
    huge = encode(app | {"allocations": [app["allocations"][0] | {"allocationTags": labels}] * 101})
    assert len(huge) > 64 * 2**20
    for allocation in app["allocations"]:  # with no pod left, an absent application would vanish
        stage.remove("pods", allocation["allocationKey"])
    good, _ = submit(stage, cluster)
    announce(stage, bad)
    stage.active[bad] = huge
    twin = huge.replace(bad.encode(), b"twin", 1)
    listing = b"[" + b",".join([*stage.active.values(), twin]) + b"]"
    stage.fault = lambda path: path.endswith("/active") and (200, listing)
    look.scheduler.timeout = 60
    if read == "list":
        stage.instance = "second"

    tracemalloc.start()
    try:
        look()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 90 * 2**20
    names = [bad, "twin"] if read == "list" else [bad]
    assert set_aside() == {("application", name): "the reply is over 64 MiB" for name in names}
    assert state_of(good["applicationID"]) == "Running"
    rows = api_as("viewer").get("/api/v1/applications").json()["results"]
    assert [row["applicationId"] for row in rows if row["staleSince"]] == [bad]

    announce(stage, bad)
    look()
    assert f"application/{bad}" not in stage.calls
    look(minutes=2)
    look(minutes=4)
    assert (set_aside().keys(), state_of(bad)) == ({("application", bad)}, "Running")

    stage.active[bad] = small
    look(minutes=6)
    assert set_aside() == {}


@pytest.mark.parametrize("size", [1, 7, 19, 20, 64])
def test_a_list_is_split_wherever_its_chunks_end(size):
    lookalike = ',{"applicationID":"'
    users = {"a": "x" * 400, "b": lookalike, 'c"': "x" * 400, "d": lookalike * 30, "e": "", "f": "x" * 400}
    text = encode(
        [{"applicationID": id, "applicationState": "New", "user": user} for id, user in users.items()]
    )
    chunks = (text[start : start + size] for start in range(0, len(text), size))
    found = [(app.id, bool(app.unreadable)) for part in read_applications(chunks, 200) for app in part]
    assert found == [(id, len(user) > 200) for id, user in users.items()]
    with pytest.raises(msgspec.DecodeError):
        list(read_applications([text[:300], text[300:350]], 200))


@pytest.mark.parametrize("event", [{"timestampNano": -1}, {"message": "x" * 5 * 2**20}], ids=["bad", "large"])
def test_an_event_that_cannot_be_read_costs_one_full_read(stage, cluster, look, event):
    good, _ = submit(stage, cluster)
    stage.events.append(event)
    look()
    assert state_of(good["applicationID"]) == "Running"
    look()
    assert "applications/active" not in stage.calls


def test_malformed_and_deep_queues_fail_alone(stage, cluster, look):
    stage.queues["children"].append(
        {"queuename": "root.odd", "runningApps": "", "children": [{"queuename": "root.odd.a"}]}
    )
    look(minutes=6)
    assert set_aside().keys() == {("queue", "root.odd")}
    assert SchedulerQueue.objects.filter(path="root.odd.a").exists()

    opened = b"".join(b'{"queuename":"root%s","children":[' % (b".a" * depth) for depth in range(1200))
    stage.queues = opened + b"]}" * 1199 + b',{"queuename":"root.plain"}]}'
    waiting, _ = submit(stage, cluster, waits=True)
    look(minutes=12)
    assert set_aside().keys() == {("queue", "root" + ".a" * 100)}
    assert SchedulerQueue.objects.count() == 101
    assert state_of(waiting["applicationID"]) == "Queued"


def test_absurd_quantities_are_in_no_total(stage, cluster, look):
    def totals():
        total = impact.preview(POLICY).impact.total
        pending = gauge("queue_pending_cpu_cores")["root"]
        return reports.freed(), gauge("override_freed_cpu_cores"), total.now, total.after, pending

    def wait_for(amount):
        stage.queues["pendingResource"] = {"vcore": amount}
        look(minutes=6)

    namespace = json.loads(next(iter(stage.objects["namespaces"].values())))
    namespace["metadata"]["labels"] = {"tier": "batch"}
    stage.put("namespaces", namespace)
    publish(1)
    app, pod = submit(stage, cluster, waits=True)
    waiting = [json.loads(text)["pendingResource"].get("vcore", 0) for text in stage.active.values()]
    wait_for(sum(waiting))
    before = totals()

    original = {"revision": 1, "override": "batch", "original": {}}
    pod["metadata"] |= {"uid": "absurd", "name": "absurd"}
    pod["metadata"]["annotations"][RECORD_ANNOTATION] = json.dumps(original)
    pod["spec"]["containers"][0]["resources"] = {"limits": {"cpu": "8P"}, "requests": {"cpu": "4P"}}
    stage.put("pods", pod)
    request = app["requests"][0] | {"allocationKey": "absurd", "resource": {"vcore": 4 * 10**18}}
    stage.list_active(app | {"requests": [*app["requests"], request], "pendingResource": request["resource"]})
    announce(stage, app["applicationID"])
    wait_for(sum(waiting) + 4 * 10**18)
    # An override that the audit confirms is what puts a pod into the freed totals.
    Pod.objects.filter(uid="absurd").update(override="batch", original_cpu=2**62)
    assert totals() == before
    assert reports.reason_of(reports.waiting_pods().get(uid="absurd")).cause == "no-node-large-enough"
    look(minutes=12)
    assert "left out of all totals" in set_aside()[name_of(pod)]

    stage.remove("pods", "absurd")
    look(minutes=12)
    assert set_aside() == {}


def test_a_database_outage_sets_nothing_aside_and_loses_nothing(stage, cluster, look):
    def locked(execute, sql, *rest):
        if sql.startswith('INSERT INTO "workloads_pod"'):
            attempts.append(sql)
            raise OperationalError("database is locked")
        return execute(sql, *rest)

    attempts, (app, _) = [], submit(stage, cluster)
    Source.objects.update(cursor="")
    with connection.execute_wrapper(locked), pytest.raises(OperationalError):
        look()
    assert (len(attempts), set_aside()) == (1, {})
    look()
    assert Pod.objects.filter(app_id=app["applicationID"]).count() == 3


def test_nothing_reads_complete_while_an_item_is_set_aside(stage, cluster, look, client_as, api_as):
    name, viewer, api = "<b>\x1b[2J", client_as("viewer"), api_as("viewer")
    assert (freshness().set_aside, sum(gauge("items_set_aside").values())) == (None, 0)
    stage.list_active({"applicationID": name, "applicationState": 7})
    announce(stage, name)
    look()

    for path in ("/", "/applications/set-aside/"):
        assert "&lt;b&gt;" in (page := viewer.get(path).text)
        assert "malformed reply" in page
    for path in ("/", "/applications/", "/pods/", "/usage/", "/namespaces/"):
        assert "1 item set aside" in viewer.get(path).text
    assert "Nothing is stuck" not in viewer.get("/").text
    assert [(row["kind"], row["name"]) for row in api.get("/api/v1/set-aside").json()["results"]] == [
        ("application", name)
    ]
    assert api.get("/api/v1/draft/impact").json()["mirror"]["setAside"]["counts"] == {"application": 1}
    assert "incomplete: 1 item set aside" in impact.describe_impact(POLICY)
    assert r"application <b>\x1b[2J: malformed" in run("status").stdout
    assert gauge("items_set_aside")["application"] == 1
