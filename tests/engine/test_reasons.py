"""Why a pod is pending, on cases that the real scheduler cannot be made to show."""

import msgspec
from msgspec.structs import replace

from tests.engine.forecast.clusters import Cluster, job, node
from tests.engine.replaying import ROUTING, scheduling, stored
from tests.engine.sightings import History, Numbers, app, at, held, pod
from ykconsole.engine.applications import core
from ykconsole.engine.applications.reasons import reason_of_pod
from ykconsole.engine.forecast.cluster import ClusterView, LiveApplication, Node
from ykconsole.engine.forecast.pending import PendingReasons
from ykconsole.engine.k8s.scheduling import Constraints, write_constraints


def test_each_pod_gets_the_reason_of_its_own_request():
    parent = core.CoreQueue(
        path="root.team", max_resource={"vcore": 4000}, allocated_resource={"vcore": 3500}
    )
    history = History(
        Numbers([parent]), nodes=[Node("a", {"vcore": 8000, "memory": 2**30}), Node("b", {"memory": 2**33})]
    )
    asks = (held("a", "", vcore=1000), held("b", "", vcore=100, memory=2**32), held("c", "", vcore=1000))
    pods = [pod("a"), pod("b", 1), pod("c", 2), pod("d", 3, gates="quota")]
    record = history.look(10, app((1, "Accepted"), requests=asks), pods)
    reasons = [reason_of_pod(each, "yunikorn", record.state, record.reasons) for each in pods]
    assert [r.cause for r in reasons] == [
        "queue-max",
        "no-node-large-enough",
        "queue-max",
        "scheduling-gates",
    ]
    assert record.reason == "queue-max"
    assert reasons[0].message == (
        "Queue root.team is at its maximum: the pod asks for 1 CPU with 3.5 of 4 in use, so it is 0.5 short."
    )
    assert "4Gi memory and 0.1 CPU together" in reasons[1].message


def test_limits_are_read_in_the_wrapped_form_of_older_releases():
    share = {"queuePath": "root", "resourceUsage": {"Resources": {"vcore": 900}}}
    usage = msgspec.convert(
        {"queues": share | {"maxResources": {"Resources": {"vcore": 1000}}}}, core.CoreUsage
    )
    waiting = app((1, "Accepted"), requests=(held("a", "", vcore=200),))
    (reason,) = History(Numbers(usage=usage)).look(5, waiting, [pod()]).reasons
    assert (reason.cause, reason.used, reason.limit) == ("user-limit", 900, 1000)


def test_a_quota_in_the_log_is_not_believed_once_there_is_room():
    ask = core.Allocation(uid="a", allocation_log=(core.Attempt(message="Not enough queue quota"),))
    assert History().look(5, app((1, "Accepted"), requests=(ask,)), [pod()]).reason == "unknown"


def test_a_full_matching_node_is_named_and_the_log_about_other_nodes_is_not_believed():
    cluster = Cluster(scheduling("a"), [node("gpu-1", 4, {"pool": "gpu"}), node("plain")])
    cluster.fill(1, "holder", "root.a", 3)
    log = (core.Attempt(message="node(s) didn't match Pod's node affinity/selector"),)
    ask = core.Allocation(uid="a", resource={"vcore": 2000}, allocation_log=log)
    waiting = pod(constraints=write_constraints(Constraints((("pool", "gpu"),))))
    (reason,) = (
        History(**vars(cluster.view)).look(5, app((1, "Accepted"), requests=(ask,)), [waiting]).reasons
    )
    assert reason.message == (
        "It can use 1 node (gpu-1), which is full: the pod asks for 2 CPU, and at most 1 is free. "
        "Held by holder (3)."
    )
    assert reason.without_names().message.endswith("is free. 3 CPU is held by 1 application.")


def full_queue(applications, asked=1000, **cluster):
    leaf = core.CoreQueue(
        path="root.team.leaf", max_resource={"vcore": 2000}, allocated_resource={"vcore": 2000}
    )
    waiting = app((1, "Accepted"), submitted=9, requests=(held("a", "", vcore=asked),))
    return (
        History(Numbers([leaf]), applications=applications, **cluster).look(20, waiting, [pod()]).reasons[0]
    )


def driver(app_id, pending=1000):
    used = {"vcore": 1000, "pods": 1}
    return LiveApplication(
        app_id, "root.team.leaf", "", used=used, pending={"vcore": pending}, submitted_at=at(0)
    )


def test_drivers_that_all_wait_for_their_executors_are_a_deadlock():
    assert full_queue([driver("one"), driver("two")]).cause == "deadlock"
    replica = replace(stored(job("two", "root.a"), ROUTING), owner="Job/two")
    assert full_queue([driver("one"), driver("two")], pods=[replica]).cause == "queue-max"


def test_a_full_queue_names_its_holders_and_who_is_ahead():
    reason = full_queue([driver("one"), driver("two", pending=0)])
    assert reason.message.endswith("Held by one (1), two (1). Waiting ahead of it: one.")
    assert reason.unnamed.endswith("2 CPU is held by 2 applications. Waiting ahead of it: 1 application.")
    assert "the room (2 applications) runs" in full_queue([driver("one"), driver("two")]).unnamed
    assert (reason.permanent, full_queue([], asked=3000).permanent) == (False, True)


def test_every_pod_gets_a_reason_however_many_kinds_there_are():
    pods = [pod(f"p{n}", n) for n in range(30)]
    asks = tuple(held(each.uid, "", vcore=5000 + n) for n, each in enumerate(pods))
    record = History(nodes=[node("one", 4)]).look(40, app((1, "Accepted"), requests=asks), pods)
    causes = {reason_of_pod(each, "yunikorn", record.state, record.reasons).cause for each in pods}
    assert (causes, len(record.reasons)) == ({"no-node-large-enough"}, 11)


def test_past_the_tenth_reason_a_pod_that_can_never_fit_is_not_told_to_wait():
    leaf = core.CoreQueue(
        path="root.team.leaf", max_resource={"vcore": 4000}, allocated_resource={"vcore": 3000}
    )
    pods = [pod(f"p{n}", n) for n in range(13)]
    asks = tuple(held(each.uid, "", vcore=2000 + n if n < 12 else 9000) for n, each in enumerate(pods))
    record = History(Numbers([leaf])).look(40, app((1, "Accepted"), requests=asks), pods)
    shared, large = (reason_of_pod(each, "yunikorn", record.state, record.reasons) for each in pods[-2:])
    assert (shared.permanent, shared.message[:11]) == (False, "One example")
    assert (large.permanent, large.asked) == (True, 9000)


def test_drivers_whose_executors_fit_the_room_that_is_left_are_no_deadlock():
    leaf = core.CoreQueue(
        path="root.team.leaf", max_resource={"vcore": 4000}, allocated_resource={"vcore": 1000}
    )
    waiting = app((1, "Accepted"), submitted=9, requests=(held("a", "", vcore=4000),))
    reasons = [
        History(Numbers([leaf]), applications=[driver("one", executor)]).look(20, waiting, [pod()]).reasons[0]
        for executor in (3000, 3500)
    ]
    assert [(each.cause, "deadlock" in each.message) for each in reasons] == [
        ("queue-max", False),
        ("queue-max", True),
    ]


def test_at_maxapplications_only_those_that_have_not_started_are_ahead():
    leaf = core.CoreQueue(path="root.team.leaf", max_running_apps=1, running_apps=1)
    queued = replace(driver("queued"), used={}, core_state="Accepted")
    waiting = app((1, "Accepted"), submitted=9, requests=(held("a", "", vcore=1000),))
    (reason,) = (
        History(Numbers([leaf]), applications=[driver("one"), queued]).look(20, waiting, [pod()]).reasons
    )
    assert reason.cause == "max-applications"
    assert reason.message.endswith("Held by one. Waiting ahead of it: queued.")
    assert reason.unnamed.endswith("are running. Waiting ahead of it: 1 application.")


def test_a_pod_that_nothing_holds_back_is_told_of_a_stall():
    history, cluster = History(), ClusterView(nodes=[node("one")])
    history.reasons = PendingReasons(Numbers(), cluster, lambda: "the agent is too large")
    waiting = app((1, "Accepted"), requests=(held("a", "", vcore=1000),))
    assert history.look(5, waiting, [pod()]).reasons[0].message.endswith("cause: the agent is too large.")
