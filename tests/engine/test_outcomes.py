"""How pods, jobs and applications ended."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.workloads.statuses import container, ended, termination
from ykconsole.engine.applications.core import CoreEvent
from ykconsole.engine.applications.outcomes import PodLife, ending_of, jobs_of, outcome_of_jobs
from ykconsole.engine.applications.preemptions import read_preemptions
from ykconsole.engine.applications.resource_time import Level, split
from ykconsole.engine.k8s.limit_ranger import defaulted_values
from ykconsole.engine.k8s.status import PodStatus

BEGAN = datetime(2026, 5, 1, tzinfo=UTC)


def at(seconds):
    return None if seconds is None else BEGAN + timedelta(seconds=seconds)


def crashed_at(seconds):
    states = container(state=termination(143), lastState=termination(1, at=at(seconds)))
    return {"phase": "Failed", "containerStatuses": [states]}


def disrupted(reason):
    return {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]}


@pytest.mark.parametrize(
    ("status", "deleted_first", "expected"),
    [
        (ended(), False, ("succeeded", "", 0)),
        (ended(), True, ("cancelled", "", 0)),
        (ended(143), True, ("cancelled", "", 143)),
        ({"phase": "Running"}, False, ("cancelled", "", None)),
        (crashed_at(590), True, ("failed", "", 1)),
        (crashed_at(20), True, ("cancelled", "", 143)),
        (ended(137, "OOMKilled"), False, ("failed", "OOMKilled", 137)),
        (ended(2) | {"reason": "DeadlineExceeded"}, False, ("failed", "DeadlineExceeded", 2)),
        ({"phase": "Failed", "reason": "Evicted"}, False, ("failed", "Evicted", None)),
        (ended() | disrupted("EvictionByEvictionAPI"), True, ("failed", "Evicted", 0)),
        (ended() | disrupted("EvictionByEvictionAPI"), False, ("succeeded", "", 0)),
        (ended(143) | disrupted("PreemptionByScheduler"), True, ("preempted", "PreemptionByScheduler", 143)),
        (
            ended() | {"initContainerStatuses": [container(state=termination(143))]},
            False,
            ("succeeded", "", 0),
        ),
        (
            {"phase": "Failed", "initContainerStatuses": [container(state=termination(7))]},
            False,
            ("failed", "", 7),
        ),
    ],
)
def test_a_pod_ends_as_its_status_says(status, deleted_first, expected):
    assert (
        msgspec.structs.astuple(ending_of(msgspec.convert(status, PodStatus), deleted_first, at(600)))
        == expected
    )


def test_a_time_from_before_the_pod_is_not_its_end():
    lost = msgspec.convert(ended(128, "StartError", datetime.fromtimestamp(0, UTC)), PodStatus)
    assert lost.finished_at(BEGAN) is None
    assert msgspec.convert(ended(at=at(9)), PodStatus).finished_at(BEGAN) == at(9)


def life(outcome, created=0, end=10, owner="Job/a", name=None, ran=True):
    started = at(created + 1) if ran else None
    return PodLife(
        name or f"p{created}", "ns", owner, "node" * ran, at(created), started, at(end), outcome, "", None, 0
    )


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        ([life("failed"), life("succeeded", 20, 30)], "succeeded"),
        ([life("failed"), life("succeeded", 0, 30)], "failed"),
        ([life("failed", 0, 20), life("succeeded", 5, 30)], "failed"),
        ([life("succeeded"), life("failed", 20, 30)], "failed"),
        ([life("preempted", 0, 40), life("succeeded", 12, 50)], "succeeded"),
        ([life("preempted"), life("cancelled", 12, 50, ran=False)], "preempted"),
        ([life("preempted"), life("cancelled", 12, 50)], "cancelled"),
        ([life("preempted"), life("failed", 12, 50)], "failed"),
        ([life("failed"), life("cancelled")], "failed"),
        ([life("succeeded"), life("cancelled", 11, 12)], "cancelled"),
        ([life("succeeded"), life("unknown")], "unknown"),
        ([life("succeeded", owner="MPIJob/a"), life("cancelled", owner="MPIJob/a")], "succeeded"),
        ([life("succeeded"), life("cancelled", owner="RayCluster/a")], "succeeded"),
        ([life("succeeded"), life("cancelled", owner="Job/b")], "cancelled"),
        ([life("succeeded", owner="", name="driver"), life("failed", owner="Pod/driver")], "succeeded"),
        ([life("failed", owner="", name="driver"), life("succeeded", 20, 30, "Pod/driver")], "failed"),
        ([life("cancelled", owner="Pod/a-driver-outside")], "unknown"),
        ([life("failed", name="a-0-bcdfg"), life("succeeded", 20, 30, name="a-1-xz245")], "failed"),
        ([life("failed", name="a-0-bcdfg"), life("succeeded", 20, 30, name="a-0-xz245")], "succeeded"),
        (
            [life("failed", name="train-123456789"), life("succeeded", 20, 30, name="exit-987654321")],
            "failed",
        ),
        ([], "unknown"),
    ],
)
def test_an_application_has_the_outcome_that_its_owner_would_give_it(pods, expected):
    assert outcome_of_jobs(jobs_of(pods))[0] == outcome_of_jobs(jobs_of(pods[::-1]))[0] == expected


def test_each_job_has_its_own_wait_and_none_ends_while_a_pod_is_live():
    jobs = jobs_of(
        [life("succeeded"), life("", 100, None, "Job/b", ran=False), life("failed", 50, 60, "Job/b")]
    )
    assert [(job.name, job.outcome, job.wait_seconds, job.live_pods) for job in jobs] == [
        ("Job/b", None, 1, 1),
        ("Job/a", "succeeded", 1, 0),
    ]


def test_an_application_id_cannot_pass_for_a_queue_in_a_preemption():
    message = "Preempted by u-2 from application x in root.other\nor in root.mine"
    (found,) = read_preemptions([CoreEvent(type=1, object_id="u-1", reference_id="victim", message=message)])
    assert (found.taker_app_id, found.taker_queue) == ("x in root.other\nor", "root.mine")


def test_the_values_that_a_limit_range_set_are_found():
    text = "LimitRanger plugin set: cpu, memory request for container a; cpu limit for init container b"
    assert defaulted_values(text) == {
        ("a", "cpu", "request"),
        ("a", "memory", "request"),
        ("b", "cpu", "limit"),
    }


@given(st.lists(st.tuples(st.integers(1, 8), st.integers(0, 2000), st.integers(0, 900)), max_size=12))
def test_the_steps_of_a_level_add_up_to_its_parts(parts):
    level = Level()
    for amount, start, length in parts:
        level.add({"gpu": amount}, start, start + length)
    steps, last = level.steps(300), 0
    for start in range(0, 3000, 300):
        exact = sum(amount * dict(split(s, s + length, 300)).get(start, 0) for amount, s, length in parts)
        mean = steps[start].mean.get("gpu", 0) if start in steps else last
        last = steps[start].last.get("gpu", 0) if start in steps else last
        assert 300 * mean == pytest.approx(exact, abs=0.1)
