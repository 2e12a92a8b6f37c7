"""A team's group on pods, the checks of `spec.teams`, and the index of placement rules."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.engine.reviewing import ROUTING, container, policy, review, scope
from ykconsole.engine.k8s.objects import USER_INFO
from ykconsole.engine.policy.document import Policy, to_data
from ykconsole.engine.problems import Invalid
from ykconsole.engine.queues.application import ApplicationRequest
from ykconsole.engine.queues.model import (
    Filter,
    PartitionConfig,
    PlacementRuleConfig,
    QueueConfig,
    SchedulerConfig,
)
from ykconsole.engine.queues.placement import Placer

OPERATOR = "system:serviceaccount:spark:operator"
CONTROLLER = "system:serviceaccount:kube-system:job-controller"
ML, OPS = (
    {"name": name, "queue": f"root.{name}", "namespaces": [p]}
    for name, p in (("ml", "^ml-"), ("ops", "^ml-ops-"))
)
SPEC = ROUTING | {"teams": [ML, OPS], "identity": {"operators": [f"^{OPERATOR}$"]}}


def stamp(*groups, user="someone"):
    return {USER_INFO: json.dumps({"user": user, "groups": groups})}


@pytest.mark.parametrize(
    ("namespace", "own"), [("ml-a", ["team-ml"]), ("ml-ops-a", ["team-ops"]), ("web", [])]
)
@pytest.mark.parametrize(
    ("user", "groups", "annotations"),
    [
        ("tenant", ("staff",), {}),
        ("tenant", ("team-ops", "team-ml"), {}),
        ("tenant", ("staff",), stamp("team-ops")),
        ("team-ops", (), {}),
        (OPERATOR, (), {}),
        (CONTROLLER, (), {}),
        (CONTROLLER, (), stamp("team-ops", "team-ml")),
    ],
)
def test_a_pod_has_the_group_of_its_namespaces_team_and_of_no_other(
    namespace, own, user, groups, annotations
):
    pod = {"kind": "Pod", "metadata": {"annotations": annotations}, "spec": {"containers": [container()]}}
    _, stored = review(pod, scope(SPEC, namespace), user, groups)
    identity = json.loads(stored["metadata"]["annotations"][USER_INFO])
    assert [group for group in identity["groups"] if group.startswith("team-")] == own
    assert review(stored, scope(SPEC, namespace), user, groups)[1] == stored


def test_a_policy_without_teams_is_written_as_before():
    assert to_data(Policy())["spec"] == {}


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"name": "ml"}, "already named ml"),
        ({"name": "Ops"}, "lower-case"),
        ({"queue": "root"}, "below root"),
        ({"queue": "root.ml.ops"}, "within the queue of the team ml"),
        ({"namespaces": ["^ml-"]}, "already belongs to the team ml"),
        ({"namespaces": ["^("]}, "not a valid RE2"),
    ],
)
def test_a_bad_team_is_refused(other, message):
    with pytest.raises(Invalid, match=message):
        policy({"teams": [ML, OPS | other]})


NAMES = st.lists(st.sampled_from(["a", "b", "c", "^[ab]$"]), max_size=2).map(tuple)


@given(
    st.lists(st.builds(Filter, type=st.sampled_from(["", "allow", "deny"]), users=NAMES, groups=NAMES)),
    st.sampled_from("abd"),
    NAMES,
)
def test_the_index_skips_only_rules_that_would_not_match(filters, user, groups):
    rules = tuple(
        PlacementRuleConfig(name="fixed", value=f"q{n}", create=True, filter=f) for n, f in enumerate(filters)
    )
    root = QueueConfig(name="root", submitacl="*")
    placer = Placer(SchedulerConfig(partitions=(PartitionConfig(placementrules=rules, queues=(root,)),)))
    request = ApplicationRequest("web", user, groups)
    assert placer.place(request) == placer.place(request, steps=[])
