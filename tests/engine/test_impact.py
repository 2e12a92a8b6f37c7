"""The replay alone: pods go through admission under one policy, and are then resized under another."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.replaying import HALF, LIMITS, RATIOS, ROUTING, impact_of, overriding, stored
from tests.support.kube import pod
from ykconsole.engine.admission.overrides.selection import NO_CHOICE
from ykconsole.engine.forecast.impact.report import Demand
from ykconsole.engine.forecast.impact.sizing import resize
from ykconsole.engine.k8s.objects import LimitRangeItem, NamespaceInfo, Spec
from ykconsole.engine.k8s.quotas import Quota
from ykconsole.engine.k8s.resources import pod_totals, qos_class

GI = 1 << 30


def test_a_new_ratio_starts_from_what_was_submitted():
    pods = [stored(pod("team", limits=LIMITS), overriding(HALF)) for _ in range(3)]
    impact = impact_of(overriding(HALF), overriding({"cpuRequestToRequestPercent": 25}), pods)
    assert (impact.total.now.cpu, impact.total.before.cpu, impact.total.after.cpu) == (3000, 3000, 1500)
    assert [change.name for change in impact.resized] == sorted(each.name for each in pods)
    assert impact_of(overriding(HALF), {}, pods).total.after == Demand(3, 6000, 12 * GI)


def test_pods_older_than_the_published_policy_are_not_blamed_on_the_draft():
    impact = impact_of(
        overriding(HALF),
        overriding(HALF | {"description": "New words"}),
        [stored(pod("team", limits=LIMITS))],
    )
    assert (impact.total.now.cpu, impact.total.before.cpu, impact.total.after.cpu) == (2000, 1000, 1000)
    assert not impact.resized


def test_guaranteed_pods_become_burstable_unless_the_override_skips_them():
    pods = [stored(pod("team", limits=LIMITS))]
    [change] = impact_of({}, overriding(RATIOS), pods).qos
    assert (change.before.qos, change.after.qos, change.override) == ("Guaranteed", "Burstable", "o0")
    assert not impact_of({}, overriding(RATIOS | {"skipGuaranteed": True}), pods).resized


def test_a_sidecar_counts_once_and_runs_beside_later_init_containers():
    def container(name, memory, **more):
        return {"name": name, "resources": {"requests": {"memory": memory}}, **more}

    starting = [container("proxy", "1Gi", restartPolicy="Always"), container("setup", "4Gi")]
    item = pod("team", containers=[container("main", "2Gi")], initContainers=starting)
    total = impact_of({}, overriding(RATIOS), [stored(item)]).total
    assert (total.now.memory, total.before.memory, total.after.memory) == (5 * GI,) * 3


def test_smaller_containers_free_nothing_under_pod_level_requests():
    item = pod("team", limits={"cpu": "1"}, resources={"requests": {"cpu": "1"}, "limits": {"cpu": "1"}})
    total = impact_of({}, overriding(HALF), [stored(item)]).total
    assert (total.resized, total.cpu_change) == (1, 0)


@pytest.mark.parametrize(
    ("annotation", "owner", "resized"),
    [
        ("yunikorn.apache.org/task-group-name", "", ["plain"]),
        ("yunikorn.apache.org/task-groups", "", ["marked", "plain"]),
        ("kubernetes.io/config.mirror", "Node/a", ["plain"]),
        ("kubernetes.io/config.mirror", "", ["marked", "plain"]),
    ],
)
def test_only_real_gangs_and_static_pods_keep_their_size(annotation, owner, resized):
    pods = [
        stored(pod("team", "marked", annotations={annotation: "x"}, limits=LIMITS), owner=owner),
        stored(pod("team", "plain", limits=LIMITS)),
    ]
    assert [change.name for change in impact_of({}, overriding(HALF), pods).resized] == resized


def test_pod_selectors_see_a_pods_own_labels_and_not_ours():
    pods = [
        stored(pod("team", role, {"role": role}, limits=LIMITS), ROUTING) for role in ("driver", "executor")
    ]
    unlabelled = [{"key": "applicationId", "operator": "DoesNotExist"}]
    selector = {"matchLabels": {"role": "driver"}, "matchExpressions": unlabelled}
    impact = impact_of(ROUTING, overriding(HALF | {"podSelector": selector}, **ROUTING), pods)
    assert [change.name for change in impact.resized] == ["driver"]


def test_a_clamp_is_listed_with_its_reason():
    home = NamespaceInfo(name="team", limit_ranges=(LimitRangeItem(type="Container", max={"cpu": "3"}),))
    sizes = {"large": "4Gi", "small": "1Gi"}
    pods = [
        stored(pod("team", name, limits={"cpu": "1", "memory": size}), home=home)
        for name, size in sizes.items()
    ]
    impact = impact_of({}, overriding(RATIOS), pods, home)
    impact.explain_clamps(impact.clamps)
    [clamp] = impact.clamps
    assert (clamp.name, clamp.after.cpu_limit) == ("large", 3000)
    assert "main: Clamped to the LimitRange maximum, 3" in clamp.reasons
    assert not impact_of(overriding(RATIOS), overriding(RATIOS, **ROUTING), pods, home).clamps


def test_an_audit_override_changes_nothing_and_says_what_it_would():
    impact = impact_of(
        {}, overriding(HALF | {"mode": "audit"}), [stored(pod("team", limits=LIMITS)) for _ in range(2)]
    )
    [audit] = impact.audits
    assert (impact.total.cpu_change, audit.cpu_change, len(impact.audited)) == (0, -2000, 2)


def test_one_absurd_pod_spoils_nothing_else():
    absurd = stored(pod("team", "absurd", limits=LIMITS))
    absurd.submitted = absurd.submitted.replace("4Gi", "1e200")
    quota = Quota("team", "compute", {"limits.cpu": "5", "limits.memory": "1e200"}, {"limits.cpu": "4"})
    impact = impact_of(
        {}, overriding(RATIOS), [absurd, stored(pod("team", "plain", limits=LIMITS))], quotas=[quota]
    )
    assert [change.name for change in impact.resized] == ["plain"]
    assert (impact.total.after.pods, len(impact.quotas)) == (2, 1)


AMOUNTS = st.fixed_dictionaries(
    {},
    optional={"cpu": st.sampled_from(["0", "250m", "2"]), "memory": st.sampled_from(["0", "1500m", "1Gi"])},
)
# The API server gives a container that has only a limit an equal request.
RESOURCES = st.builds(
    lambda limits, requests: {"limits": limits, "requests": limits | requests}, AMOUNTS, AMOUNTS
)
CONTAINERS = st.fixed_dictionaries({"resources": RESOURCES}, optional={"restartPolicy": st.just("Always")})


@settings(max_examples=150)
@given(st.lists(CONTAINERS, min_size=1, max_size=3), st.lists(CONTAINERS, max_size=3))
def test_the_quick_footprint_agrees_with_the_totals_of_the_whole_pod(containers, starting):
    spec = msgspec.convert({"containers": containers, "initContainers": starting}, Spec)
    found, sides = (
        resize(msgspec.json.encode(spec).decode(), None, NO_CHOICE).after,
        (pod_totals(spec), pod_totals(spec, "limits")),
    )
    amounts = [side.get(name, 0) for side in sides for name in ("cpu", "memory")]
    assert [found.cpu, found.memory, found.cpu_limit, found.memory_limit, found.qos] == [
        *amounts,
        qos_class(spec),
    ]
