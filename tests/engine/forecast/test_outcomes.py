"""Explain's stages, one at a time."""

import json

import pytest

from tests.engine.forecast.clusters import Cluster, job, node, queue
from tests.engine.replaying import overriding, scheduling
from tests.engine.reviewing import review, scope
from tests.support.kube import manifest, pod
from ykconsole.engine.admission.gangs import gang_warnings
from ykconsole.engine.forecast.cluster import ClusterView, PriorityClass, Reservation
from ykconsole.engine.k8s.objects import TASK_GROUPS, USER_INFO, YUNIKORN, LimitRangeItem, NamespaceInfo
from ykconsole.engine.k8s.quotas import Quota
from ykconsole.engine.k8s.scheduling import UNCONSTRAINED, Taint

OPEN = scheduling("a", queue("small", 2))
GPU = {"nvidia.com/gpu": "1"}


def deployment(item, replicas, kind="Deployment"):
    template = {"metadata": {"labels": item["metadata"].get("labels")}, "spec": item["spec"]}
    return manifest("apps/v1", kind, "web", "team", spec={"replicas": replicas, "template": template})


def affinity(*expressions):
    terms = {"nodeSelectorTerms": [{"matchExpressions": list(expressions)}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}


@pytest.mark.parametrize(
    ("spec", "cause", "words"),
    [
        (
            {"nodeSelector": {"pool": "none"}},
            "node-constraints",
            "No node matches its nodeSelector (pool=none)",
        ),
        ({"nodeSelector": {"pool": "shut"}}, "nodes-cordoned", "1 node (shut), which is cordoned"),
        (
            {"nodeSelector": {"pool": "gpu"}},
            "node-constraints",
            "does not tolerate the taint gpu=yes:NoSchedule",
        ),
        ({"nodeSelector": {"pool": "gpu"}, "tolerations": [{"key": "gpu", "value": "yes"}]}, "", ""),
        ({"nodeSelector": {"pool": "shut"}, "tolerations": [{"operator": "Exists"}]}, "", ""),
        (
            {"nodeSelector": {"pool": "cpu"}, "limits": GPU},
            "node-constraints",
            "excludes the 1 node (gpu) with",
        ),
        ({"affinity": affinity({"key": "rank", "operator": "Gt", "values": ["2"]})}, "", ""),
        (
            {"affinity": affinity({"key": "rank", "operator": "Lt", "values": ["3"]})},
            "node-constraints",
            "affinity",
        ),
        ({"limits": {"cpu": "4001m"}}, "node-constraints", "does not tolerate"),
        ({"limits": {"cpu": "17"}}, "no-node-large-enough", "the largest has 16"),
    ],
)
def test_the_node_stage_names_the_real_obstacle(spec, cause, words):
    nodes = [
        node("cpu", 4, {"pool": "cpu", "rank": "3"}),
        node("gpu", 16, {"pool": "gpu"}, 8, taints=(Taint("gpu", "yes", "NoSchedule"),)),
        node("shut", 2, {"pool": "shut"}, schedulable=False),
    ]
    (part,) = Cluster(OPEN, nodes).explain(pod("team", None, {"queue": "root.a"}, **spec)).parts
    assert (part.outcome, part.cause, part.unchecked) == ("never" if cause else "runs", cause, [])
    assert words in part.reason


def test_replicas_fill_the_nodes_and_the_rest_wait():
    cluster = Cluster(OPEN, [node("one", 4), node("two", 4)]).fill(1, "holder", "root.a", 3)
    (part,) = cluster.explain(deployment(job("web", "root.a", 2), 3)).parts
    assert (part.outcome, part.running, part.cause) == ("waits", 2, "no-free-node")
    assert "Held by holder (3)" in part.reason


def test_a_daemon_set_needs_room_on_every_node():
    cluster = Cluster(OPEN, [node("one", 4), node("two", 4, schedulable=False)]).fill(
        1, "holder", "root.a", 3
    )
    (part,) = cluster.explain(deployment(job("agent", "root.a", 2), None, "DaemonSet")).parts
    assert (part.replicas, part.running, part.outcome) == (2, 1, "waits")


def test_a_node_that_is_kept_for_a_waiting_pod_has_no_room():
    cluster = Cluster(OPEN, [node("one", 4)])
    cluster.view.reservations = [Reservation("big", 1, UNCONSTRAINED, {"vcore": 4000})]
    assert cluster.explain(job("late", "root.a")).parts[0].cause == "nodes-reserved"


def test_a_pod_that_joins_an_application_gets_its_queue_and_user():
    cluster = Cluster(OPEN).fill(2, "shared", "root.small")
    (part,) = cluster.explain(job("shared", "root.a"), user="tenant-b").parts
    assert (part.queue, part.user, part.outcome) == ("root.small", "tenant-a", "waits")


def test_a_live_dynamic_queue_can_be_named_and_keeps_its_quota():
    def templated(cores, create):
        parent = {"name": "teams", "parent": True, "childtemplate": {"resources": {"max": {"vcore": cores}}}}
        return scheduling(parent, rules=[{"name": "provided", "create": create}])

    live = Cluster(templated("2", True)).fill(1, "first", "root.teams.x").view
    cluster = Cluster(templated("8", False))
    cluster.view = live
    found = cluster.explain(job("second", "root.teams.x", 4))
    assert (found.queue, found.outcome) == ("root.teams.x", "never")
    assert "keeps that until it is empty and is created again, with max 8 vcore" in found.steps[-1].message


@pytest.mark.parametrize(("unique", "running"), [(False, 5), (True, 2)])
def test_with_unique_ids_each_replica_is_an_application(unique, running):
    spec = scheduling(queue("a", maxapplications=2))
    cluster = Cluster(spec | {"routing": {"enabled": True, "generateUniqueAppId": unique}})
    assert cluster.explain(deployment(job("", "root.a"), 5)).parts[0].running == running


def test_an_application_counts_against_only_its_first_limited_group():
    limits = [
        {"groups": [name], "maxresources": {"vcore": cores}} for name, cores in (("x", "4"), ("y", "1"))
    ]
    cluster = Cluster(scheduling(queue("a", limits=limits)))
    outcomes = [
        cluster.explain(job("", "root.a", 2), groups=groups).outcome for groups in (["y", "x"], ["y"], [])
    ]
    assert outcomes == ["runs", "never", "runs"]


def test_a_quota_counts_every_replica_and_the_queue_is_still_given():
    cluster = Cluster(OPEN)
    cluster.view.quotas = [Quota("team", "compute", {"pods": "10", "cpu": "4"}, {"cpu": "1"})]
    found = cluster.explain(deployment(job("web", "root.a"), 4))
    assert (found.outcome, found.allowed, found.queue, found.parts[0].running) == (
        "refused",
        False,
        "root.a",
        3,
    )
    assert "refuses 1 of 4 pods: 4 pods need 4 of cpu" in found.refusal


@pytest.mark.parametrize(
    ("items", "words"),
    [
        ([pod("absent")], "there is no namespace absent"),
        ([pod("team", priorityClassName="absent")], "there is no PriorityClass absent"),
        ([pod("team", requests=GPU)], "must have a limit of nvidia.com/gpu"),
        ([pod("team", limits={"gpu": "1"})], "gpu, which is not a resource"),
        ([pod("team"), manifest("v1", "ResourceQuota", "q", spec={"hard": {"pods": 0}})], "has 0 of 0 free"),
        (
            [
                pod("team"),
                manifest("v1", "LimitRange", "l", spec={"limits": [{"type": "Pod", "max": {"cpu": 1}}]}),
            ],
            "maximum for cpu is 1, and the pod has no limit",
        ),
    ],
)
def test_what_the_api_server_refuses_is_refused(items, words):
    found = Cluster(OPEN).explain(*items)
    assert (found.outcome, words in found.refusal) == ("refused", True)


def test_the_default_priority_class_is_set_before_the_webhook_sees_the_pod():
    cluster = Cluster(OPEN)
    cluster.view.priority_classes = {"usual": PriorityClass("usual", True, True)}
    stored = cluster.explain(job("", "root.a")).pod
    assert stored["spec"]["priorityClassName"] == "usual"
    assert stored["metadata"]["annotations"][YUNIKORN + "allow-preemption"] == "false"


def test_what_is_not_known_or_modelled_is_listed():
    cluster = Cluster(OPEN)
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    assert cluster.explain(job("", "root.a", volumes=volumes)).unchecked == ["volumes"]
    cluster.view = ClusterView()
    assert [text.split()[1] for text in cluster.explain(job("", "root.a")).unchecked] == [
        "namespace",
        "which",
        "the",
    ]


def test_an_exported_pod_is_a_new_copy_by_its_owner():
    cluster = Cluster(scheduling("a", acl=" team"))
    item = job("", "root.a", nodeName="gone")
    item["metadata"] |= {"uid": "1", "annotations": {USER_INFO: '{"user":"owner","groups":["team"]}'}}
    found = cluster.explain(item, user="")
    assert (found.outcome, found.parts[0].user, found.warnings) == ("runs", "owner", [])
    assert cluster.explain(item, user="other").outcome == "refused"


@pytest.mark.parametrize(
    ("members", "cores", "style", "outcome"),
    [(4, 1, "Soft", "runs"), (5, 1, "Soft", "waits"), (1, 5, "Soft", "waits"), (1, 5, "Hard", "never")],
)
def test_a_gang_runs_only_once_all_its_placeholders_fit(members, cores, style, outcome):
    annotations = {
        TASK_GROUPS: json.dumps([{"name": "w", "minMember": members, "minResource": {"cpu": cores}}]),
        YUNIKORN + "task-group-name": "w",
        YUNIKORN + "schedulingPolicyParameters": f"gangSchedulingStyle={style}",
    }
    found = Cluster(OPEN, [node("one", 4)]).explain(job("gang", "root.a", annotations=annotations))
    assert (found.outcome, found.warnings) == (outcome, [found.reason] * (outcome == "never"))


@pytest.mark.parametrize(("default", "warnings"), [("1Gi", 0), ("512Mi", 1)])
def test_a_placeholder_gets_a_limit_ranges_default_too(default, warnings):
    groups = json.dumps([{"name": "w", "minMember": 1, "minResource": {"cpu": "1"}}])
    annotations = {TASK_GROUPS: groups, YUNIKORN + "task-group-name": "w"}
    ranges = (LimitRangeItem(type="Container", default_request={"memory": default}),)
    namespace = NamespaceInfo(name="team", limit_ranges=ranges)
    assert len(list(gang_warnings(annotations, {"vcore": 1000, "memory": 2**30}, namespace))) == warnings


@pytest.mark.parametrize(("percent", "warnings"), [(50, 0), (75, 1)])
def test_the_webhook_warns_by_the_size_after_the_override(percent, warnings):
    namespace_policy, item = (
        scope(overriding({"cpuRequestToLimitPercent": percent}, **OPEN), "team"),
        job("", "root.small", 4),
    )
    for each in (item, deployment(item, 1)):
        assert len(review(each, namespace_policy)[0].warnings) == warnings
