"""What is recorded of a pod, and what is left once it is deleted."""

import json
from datetime import timedelta

import msgspec
import pytest

from tests.workloads.statuses import container, now_text, termination
from ykconsole.dashboard.health import stuck_applications
from ykconsole.engine.policy.document import Policy
from ykconsole.policy.models import Revision
from ykconsole.workloads import history_metrics, reports
from ykconsole.workloads.cluster_view import MirroredCluster
from ykconsole.workloads.models import Application, Pod, PodRecord, Preemption, Source

RECORD = '{"revision":1,"override":"half","original":{"main":{"cpuRequest":"2","cpuLimit":"2"}}}'
HALF = {
    "name": "half",
    "namespaceSelector": {"matchLabels": {"tier": "batch"}},
    "cpuRequestToLimitPercent": 50,
}


@pytest.fixture
def api(api_as):
    return lambda path: api_as("viewer").get(f"/api/v1/{path}").json()


@pytest.fixture
def overridden(timeline):
    """Makes a pod that the override has halved, in an installation that does not route."""
    document = msgspec.convert({"overrides": [HALF]}, Policy)
    Revision.objects.create(number=1, document=document, digest="1", author="admin")
    timeline.namespace("lab", {"tier": "batch"})
    timeline.look()
    timeline.watch(minutes=1)

    def make(request="1", annotations=None):
        resources = {"requests": {"cpu": request}, "limits": {"cpu": "2"}}
        return timeline.pod(
            annotations={"ykconsole/override": RECORD} if annotations is None else annotations,
            schedulerName="default-scheduler",
            containers=[{"name": "main", "resources": resources}],
        )

    return make


def cpu_requests(pod):
    return [
        pod["containers"][0][step].get("cpuRequest") for step in ("submitted", "defaulted", "admitted", "now")
    ]


def test_an_overridden_pod_of_another_scheduler_keeps_its_record(timeline, overridden, api, client_as):
    pod = overridden()
    timeline.look()
    (live,) = api("pods")["results"]
    timeline.delete(pod)
    timeline.look()
    (gone,) = api("pods?override=half&show=ended")["results"]
    assert not Pod.objects.exists()
    assert {key for key in live if live[key] != gone[key]} == {
        "live",
        "goneAt",
        "endedAt",
        "outcome",
        "reason",
    }
    assert "override: 1" in client_as("viewer").get(f"/pods/{gone['uid']}/").text


@pytest.mark.parametrize("seen", ["before", "by the watch", "only after"])
def test_a_resize_loses_neither_earlier_size_and_frees_nothing(timeline, overridden, api, seen):
    pod = overridden()
    if seen == "before":
        timeline.look()
    pod["metadata"]["generation"] = 2
    pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "100m"
    timeline.stage.put("pods", pod)
    if seen == "only after":
        Source.objects.update(cursor="")
    timeline.look()
    (found,) = api("pods")["results"]
    assert (found["escape"], cpu_requests(found)) == ("resized", ["2", "2", "1", "100m"])
    assert reports.freed().cpu == (0 if seen == "only after" else 1000)


def test_a_limit_ranges_default_is_not_shown_as_submitted(timeline, overridden, api):
    note = "LimitRanger plugin set: cpu request for container main; cpu limit for container main"
    pod = overridden(annotations={"ykconsole/override": RECORD, "kubernetes.io/limit-ranger": note})
    for _ in range(2):
        timeline.look()
        assert cpu_requests(api("pods")["results"][0]) == [None, "2", "1", "1"]
        if Pod.objects.exists():
            timeline.delete(pod)


@pytest.mark.parametrize(
    ("before", "after", "escape"),
    [
        ({"tier": "batch"}, {"tier": "batch", "owner": "x"}, "missed"),
        ({}, {"tier": "batch"}, ""),
        ({"tier": "batch"}, {}, ""),
    ],
)
def test_only_a_label_that_matters_excuses_a_missed_pod(timeline, overridden, before, after, escape):
    timeline.namespace("lab", before)
    timeline.look()
    timeline.wait(minutes=1)
    overridden("2", annotations={})
    timeline.wait(minutes=1)
    timeline.namespace("lab", after, managedFields=[{"time": now_text(timeline.now)}])
    timeline.wait(minutes=1)
    timeline.look()
    assert Pod.objects.get().escape == escape


def test_an_application_that_holds_nothing_is_queued_and_its_wait_is_its_pods(timeline):
    first = timeline.bind(timeline.pod())
    timeline.report(holds=[first])
    timeline.look()
    timeline.watch(hours=1)
    second = timeline.pod(name="second")
    timeline.report(holds=[first], asks=[second])
    timeline.look()
    assert (Application.objects.get().state, stuck_applications().count()) == ("Running", 0)
    timeline.end(first)
    timeline.report(asks=[second])
    timeline.look()
    timeline.watch(minutes=11)
    assert (Application.objects.get().state, stuck_applications().count()) == ("Queued", 1)
    timeline.report(holds=[timeline.bind(second)])
    timeline.look()
    run = Application.objects.get()
    assert [step.state for step in run.timeline] == ["Submitted", "Queued", "Running", "Queued", "Running"]
    assert (run.state_since, run.waiting_since) == (timeline.now, None)


def test_each_oom_kill_of_a_restarting_container_counts_once(timeline):
    pod = timeline.bind(timeline.pod())
    for _ in range(3):
        timeline.watch(minutes=1)
        killed = termination(137, "OOMKilled", timeline.now)
        for states in {"state": killed}, {"state": {}, "lastState": killed}:
            pod["status"]["containerStatuses"] = [container(**states)]
            timeline.stage.put("pods", pod)
    timeline.look()
    assert (Pod.objects.get().oom_kills, Pod.objects.get().outcome) == (3, "")
    found = {sample.name: sample for family in history_metrics.collect() for sample in family.samples}
    assert found["ykconsole_oom_kills_last_hour"][1:3] == ({"namespace": "lab"}, 1)


@pytest.mark.parametrize("first", ["event", "deletion"])
def test_a_victim_that_exits_cleanly_is_preempted_whichever_is_seen_first(timeline, first):
    pod = timeline.bind(timeline.pod())
    timeline.report(holds=[pod])
    timeline.look()
    timeline.watch(seconds=5)
    event = {"type": 1, "objectID": pod["metadata"]["uid"], "referenceID": "job"}
    event |= {"message": "Preempted by x from application other in root.b", "timestampNano": 1}
    steps = [lambda: timeline.stage.events.append(event), lambda: (timeline.end(pod), timeline.delete(pod))]
    for step in steps if first == "event" else steps[::-1]:
        step()
        timeline.look()
    assert PodRecord.objects.get().outcome == Application.objects.get().outcome == "preempted"
    assert Preemption.objects.values_list("name", "queue", "revision").get() == ("job", "root.lab", None)


def test_live_and_deleted_pods_page_and_sort_as_one_list(timeline, api, client_as):
    names = [f"pod-{letter}" for letter in "dbfaec"]
    for number, name in enumerate(names):
        pod = timeline.pod(name=name)
        timeline.watch(seconds=1)
        if number % 2:
            timeline.delete(pod)
    timeline.look()
    assert PodRecord.objects.count() == Pod.objects.count() == 3
    pages = [api(f"pods?limit=2&offset={offset}")["results"] for offset in (0, 2, 4)]
    assert [pod["name"] for page in pages for pod in page] == names[::-1]
    text = b"".join(client_as("viewer").get("/pods/?sort=name&format=csv").streaming_content).decode()
    assert [line.split(",")[0] for line in text.splitlines()[1:]] == [
        f'"lab/{name}"' for name in sorted(names)
    ]
    assert len(api("pods?show=live")["results"]) == len(api("pods?outcome=cancelled")["results"]) == 3


def test_a_deleted_pods_application_is_replayed_for_a_day_and_its_labels_are_not_kept(timeline):
    pod = timeline.pod(annotations={"yunikorn.apache.org/queue": "root.lab"})
    pod["metadata"]["labels"] |= {f"label-{number}": "x" * 60 for number in range(500)}
    timeline.delete(pod)
    timeline.look()
    assert "label-" not in repr(vars(PodRecord.objects.get().as_pod()))
    for later, expected in (timedelta(), 1), (timedelta(hours=25), 0):
        timeline.now += later
        with MirroredCluster() as cluster:
            assert sum("root.lab" in each.annotations for each in cluster.pods_in(None)) == expected
            assert len(cluster.namespaces_using([], ["root.lab"])) == expected


def test_an_id_that_is_reused_while_the_watch_expires_has_two_runs_and_both_outcomes(timeline):
    first = timeline.bind(timeline.pod())
    timeline.report(holds=[first])
    timeline.look()
    timeline.wait(minutes=1)
    timeline.end(first)
    run = json.loads(timeline.stage.active.pop("job"))
    run["stateLog"].append({"time": int(timeline.now.timestamp()) * 10**9, "applicationState": "Completed"})
    timeline.stage.completed.append(run | {"applicationState": "Completed", "allocations": []})
    timeline.wait(minutes=10)
    timeline.report(holds=[timeline.bind(timeline.pod(name="second"))])
    timeline.stage.expire_watches()
    Source.objects.filter(name="scheduler").update(cursor="")
    for _ in range(2):
        timeline.look()
    runs = Application.objects.order_by("submitted_at").values_list("state", "outcome", "submitted_at")
    assert list(runs) == [("Completed", "succeeded", timeline.began), ("Running", "", timeline.now)]


def test_a_grace_period_of_millennia_is_an_ordinary_deletion(timeline):
    pod = timeline.bind(timeline.pod())
    pod["metadata"] |= {"deletionTimestamp": now_text(timeline.now), "deletionGracePeriodSeconds": 9 * 10**12}
    timeline.end(pod, 143)
    timeline.look()
    assert Pod.objects.get().outcome == "cancelled"
