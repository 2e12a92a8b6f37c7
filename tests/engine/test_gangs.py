"""Overrides with `gangs`, and pods that a VerticalPodAutoscaler sizes."""

import copy
import json
import random

import msgspec
import pytest

from tests.admission.gangs import random_override
from tests.engine.replaying import impact_of, scheduling, stored
from tests.engine.reviewing import ROUTING, admitted, container, policy, reasons, resources, review, scope
from tests.support.kube import manifest, pod
from ykconsole.engine.admission.gangs import PLACEHOLDER_FLAGS, TASK_GROUP_NAME, larger_resource
from ykconsole.engine.admission.overrides.gang_resizer import for_gang
from ykconsole.engine.admission.overrides.record import RECORD_ANNOTATION, read_record
from ykconsole.engine.applications.admission_audit import audit_recorded_override, find_escape
from ykconsole.engine.forecast.impact.sizing import resize
from ykconsole.engine.k8s.defaulting import default_requests
from ykconsole.engine.k8s.objects import TASK_GROUPS, Spec
from ykconsole.engine.k8s.resources import pod_totals
from ykconsole.engine.k8s.validation import resource_refusal
from ykconsole.engine.policy.document import digest, to_data
from ykconsole.engine.queues.amounts import request_of
from ykconsole.engine.queues.task_groups import read_gang

SIZE = {"cpu": "2", "memory": "4Gi"}
OVERRIDE = {"name": "main", "gangs": True, "cpuRequestToLimitPercent": 25, "memoryRequestToLimitPercent": 50}
SHRUNK = {"cpu": "500m", "memory": "2Gi"}
BY_VPA = {"vpaUpdates": "Pod resources updated by web: container 0: cpu request"}


def resizing(**settings):
    return ROUTING | {"overrides": [OVERRIDE | settings]}


def member(first=False, annotations=None, **spec):
    marks = {TASK_GROUP_NAME: "work"} | (annotations or {})
    if first:
        marks[TASK_GROUPS] = json.dumps([{"name": "work", "minMember": 3, "minResource": SIZE}])
    return pod("team", None, {"applicationId": "job", "queue": "root.a"}, marks, SIZE, **spec)


def reserved(item):
    return json.loads(item["metadata"]["annotations"][TASK_GROUPS])[0]["minResource"]


def requests(item):
    return resources(item)["main"]["requests"]


def spec_of(item):
    return msgspec.convert(item["spec"], Spec)


def asked(item):
    return request_of(spec_of(item), item["spec"].get("overhead"))


def audit(item, in_scope):
    labels, annotations = (item["metadata"].get(key) or {} for key in ("labels", "annotations"))
    arguments = spec_of(item), labels, annotations
    if (record := read_record(annotations)) and record.override:
        return audit_recorded_override(record, *arguments, in_scope, False)
    return find_escape(*arguments, [in_scope])


def test_task_groups_and_members_shrink_together():
    in_scope = scope(resizing())
    first = admitted(member(first=True), in_scope)
    assert reserved(first) == requests(first) == requests(admitted(member(), in_scope)) == SHRUNK
    assert resources(first)["main"]["limits"] == SIZE
    assert not review(member(first=True), in_scope)[0].warnings
    assert 'Task group "work" reserves cpu 500m instead of 2' in reasons(member(True), in_scope).replace(
        "'", '"'
    )
    assert audit(first, in_scope).override == "main"


def test_a_policy_without_the_field_keeps_its_meaning_and_its_digest():
    settings = {key: value for key, value in OVERRIDE.items() if key != "gangs"}
    without, off = policy({"overrides": [settings]}), policy({"overrides": [settings | {"gangs": False}]})
    assert digest(without) == digest(off)
    assert to_data(off)["spec"] == {"overrides": [settings]}
    in_scope = scope(resizing(gangs=False))
    first = admitted(member(first=True), in_scope)
    assert reserved(first) == requests(first) == SIZE
    assert audit(first, in_scope) == "gang"


def test_the_rest_of_the_annotation_stays_as_go_reads_it():
    text = (
        '[{"name":"work","MINMEMBER":1,"MinResource":{"cpu":2,"a.io/gpu":1},"labels":{"a":"1"},"labels":{}}]'
    )
    result = admitted(member(annotations={TASK_GROUPS: text}), scope(resizing()))
    assert result["metadata"]["annotations"][TASK_GROUPS] == text.replace('"cpu":2', '"cpu":"500m"')


@pytest.mark.parametrize("flag", PLACEHOLDER_FLAGS)
def test_a_placeholder_is_not_shrunk_again(flag):
    in_scope = scope(resizing())
    placeholder = admitted(member(True, {flag: "true"}), in_scope)
    assert reserved(placeholder) == requests(placeholder) == SIZE
    assert audit(placeholder, in_scope) == ""


SELECTIVE = {"podSelector": {"matchLabels": {"queue": "root.a"}}}


@pytest.mark.parametrize(
    ("overrides", "limits", "why"),
    [
        ([OVERRIDE | SELECTIVE], [], "override main has a pod selector"),
        (
            [{"name": "few", "priority": 1, "podSelector": {"matchLabels": {"a": "b"}}}, OVERRIDE],
            [],
            "few has",
        ),
        ([OVERRIDE | {"skipGuaranteed": True}], [], "skipGuaranteed"),
        ([OVERRIDE], [{"type": "Container", "min": {"cpu": "100m"}}], "minimum for cpu"),
        ([OVERRIDE], [{"type": "Pod", "maxLimitRequestRatio": {"memory": "4"}}], "ratio for memory"),
    ],
)
def test_a_gang_that_cannot_be_assured_is_left_alone_and_told_why(overrides, limits, why):
    in_scope = scope(ROUTING | {"overrides": overrides}, limitRanges=limits)
    for item in member(first=True), member():
        result = admitted(item, in_scope)
        assert requests(result) == SIZE
        assert why in review(item, in_scope)[0].warnings[0]
        assert why in reasons(item, in_scope)
        assert why in read_record(result["metadata"]["annotations"]).gang_left_alone
        assert audit(result, in_scope) == "gang"
    assert reserved(admitted(member(first=True), in_scope)) == SIZE


@pytest.mark.parametrize(("gangs", "cpu"), [(True, "25m"), (False, "100m")])
def test_a_pod_that_another_webhook_makes_a_member_starts_again_from_what_was_submitted(gangs, cpu):
    in_scope = scope(resizing(gangs=gangs))
    item = admitted(pod("team", limits=SIZE, requests={"cpu": "100m"}), in_scope)
    item["metadata"]["annotations"][TASK_GROUP_NAME] = "work"
    assert requests(admitted(item, in_scope))["cpu"] == cpu


def test_a_template_is_not_resized_but_gets_its_pods_warnings():
    item = member(first=True)
    template = {"metadata": item["metadata"], "spec": item["spec"]}
    job = manifest("batch/v1", "Job", "job", "team", spec={"template": template})
    decision, result = review(job, scope(resizing()))
    assert (reserved(result["spec"]["template"]), decision.warnings) == (SIZE, [])
    assert "full size" in review(job, scope(resizing(skipGuaranteed=True)))[0].warnings[0]


def test_an_audit_override_leaves_the_task_groups_and_records_the_members_size():
    result = admitted(member(first=True), scope(resizing(mode="audit")))
    assert reserved(result) == requests(result) == SIZE
    assert read_record(result["metadata"]["annotations"]).audit["main"]["main"].cpu_request == "500m"


def test_a_member_makes_up_for_its_overhead_or_is_warned():
    in_scope = scope(resizing())
    assert requests(admitted(member(overhead={"cpu": "400m"}), in_scope))["cpu"] == "200m"
    assert reserved(admitted(member(first=True, overhead={"cpu": "400m"}), in_scope)) == SIZE
    assert "overhead" in review(member(overhead={"cpu": "1"}), in_scope)[0].warnings[0]


def random_member(rng):
    def sized(name, **fields):
        asks, limits = {}, {}
        for resource, units in ("cpu", ["m"]), ("memory", ["Mi", "M", "Ki", ""]):
            amount, unit = rng.choice([1, 3, rng.randint(1, 4000)]), rng.choice(units)
            if rng.random() < 0.8:
                asks[resource] = f"{amount}{unit}"
            if rng.random() < 0.6:
                limits[resource] = f"{amount * rng.randint(1, 4)}{unit}"
        return container(name, limits, asks, **fields)

    starting = [
        sized(f"init-{n}", **rng.choice([{}, {"restartPolicy": "Always"}])) for n in range(rng.randint(0, 3))
    ]
    spec = {"containers": [sized(f"main-{n}") for n in range(rng.randint(1, 4))], "initContainers": starting}
    default_requests(spec, [])
    if rng.random() < 0.2:
        totals = pod_totals(msgspec.convert(spec, Spec))
        texts = {
            "cpu": f"{totals.get('cpu', 0) + rng.randint(1, 9)}m",
            "memory": str(totals.get("memory", 0) + 1),
        }
        spec["resources"] = {"requests": texts}
    if rng.random() < 0.2:
        spec["overhead"] = {"cpu": f"{rng.randint(1, 250)}m", "memory": f"{rng.randint(1, 120)}Mi"}
    return pod("tenant", None, {"role": rng.choice("ab")}, {TASK_GROUP_NAME: "work"}, **spec)


def random_scope(rng):
    selective = {"podSelector": {"matchLabels": {"role": "a"}}}
    overrides = [random_override(rng) | rng.choice([{}] * 8 + [selective, {"skipGuaranteed": True}])]
    if rng.random() < 0.2:
        other = rng.choice([selective, selective | {"gangs": False}, {"mode": "audit"}])
        overrides.append(random_override(rng) | {"name": "other", "priority": rng.choice([1, 200])} | other)
    bound = rng.choice(
        [{"min": {"cpu": "1m"}}, {"maxLimitRequestRatio": {"memory": "4"}}, {"max": {"cpu": "40"}}]
    )
    limits = [{"type": rng.choice(["Container", "Pod"]), **bound}] if rng.random() < 0.3 else []
    return scope({"overrides": overrides}, limitRanges=limits)


def in_two_passes(item, in_scope, rng):
    """Admit the pod. Sometimes another webhook injects its last container between our two passes."""
    *own, injected = item["spec"]["containers"]
    if not own or rng.random() < 0.5:
        return admitted(item, in_scope)
    result = review(item | {"spec": item["spec"] | {"containers": own}}, in_scope)[1]
    result["spec"]["containers"].append(injected)
    return admitted(result, in_scope)


@pytest.mark.parametrize("seed", range(4))
def test_a_member_that_fitted_its_placeholder_still_fits(seed):
    rng, shrunk = random.Random(seed), 0
    for _ in range(100):
        in_scope, members = random_scope(rng), [random_member(rng) for _ in range(3)]
        # Each member fills its group exactly, which is the hardest case.
        groups = []
        for number, item in enumerate(members):
            size = {"cpu": f"{asked(item).get('vcore', 0)}m", "memory": asked(item).get("memory", 0)}
            groups.append({"name": f"group-{number}", "minMember": 1, "minResource": size})
            item["metadata"]["annotations"] = {TASK_GROUP_NAME: f"group-{number}"}
        for item in members[: rng.choice([1, 3])]:  # as Spark does it, or as Ray does
            item["metadata"]["annotations"][TASK_GROUPS] = json.dumps(groups)
        results = [in_two_passes(item, in_scope, rng) for item in members]
        gang = read_gang(results[0]["metadata"]["annotations"][TASK_GROUPS])
        shrunk += gang.total != read_gang(json.dumps(groups)).total
        limits = in_scope.namespace.limit_ranges
        for item, result, group in zip(members, results, gang.groups, strict=True):
            if larger_resource(asked(result), group):
                assert "overhead" in item["spec"]
                assert "overhead would fill" in review(item, in_scope)[0].warnings[0]
            assert resource_refusal(spec_of(item), limits) or not resource_refusal(spec_of(result), limits)
            assert resources(result) == resources(admitted(item, in_scope))
            assert audit(result, in_scope) not in (None, "missed")
            choice = for_gang(in_scope.choose_override(item["metadata"]["labels"]))
            forecast, totals = (
                resize(json.dumps(item["spec"]), None, choice).after,
                pod_totals(spec_of(result)),
            )
            assert (forecast.cpu, forecast.memory) == (totals.get("cpu", 0), totals.get("memory", 0))
    assert shrunk > 30


def in_flight(spec):
    placeholder = member(True, {PLACEHOLDER_FLAGS[0]: "true"})
    return [stored(member(first=True), spec, node="n"), stored(placeholder, spec, node="n")]


def test_the_impact_lists_a_gang_in_flight_and_says_whether_it_breaks():
    on, off = resizing(), resizing(gangs=False)
    impact = impact_of(off, on, in_flight(off))
    assert [(row.application, row.placeholders, row.breaks) for row in impact.gangs] == [("job", 1, False)]
    assert ([row.after.cpu for row in impact.resized], impact.broken_gangs) == ([500], 0)
    impact = impact_of(on, off, in_flight(on))
    assert (impact.verdict, impact.broken_gangs) == ("harmful", 1)
    assert "100% of their CPU instead of 25%" in impact.gangs[0].message
    assert not impact_of(on, off, in_flight(on)[:1]).gangs
    assert not impact_of(on, resizing(description="Other words"), in_flight(on)).gangs


def test_a_gang_that_fits_its_queue_only_when_resized_is_forecast_to_be_rejected_without():
    queues = scheduling({"name": "a", "resources": {"max": {"vcore": "3"}}})
    on, off = resizing() | queues, resizing(gangs=False) | queues
    assert not review(member(first=True), scope(on))[0].warnings
    assert "reject" in review(member(first=True), scope(off))[0].warnings[0]
    impact = impact_of(on, off, in_flight(on)[:1], placed={"job": "root.a"})
    assert [row.application for row in impact.rejections] == ["job"]


@pytest.mark.parametrize("marks", [BY_VPA, {"vpaObservedContainers": "main"}])
def test_a_pod_of_vpa_is_left_alone_and_listed(marks):
    item, in_scope = pod("team", annotations=marks, limits=SIZE), scope(resizing())
    result = admitted(item, in_scope)
    assert (requests(result), audit(result, in_scope)) == (SIZE, "vpa")
    assert "VerticalPodAutoscaler" in reasons(item, in_scope)
    impact = impact_of(ROUTING, resizing(), [stored(item, ROUTING)])
    assert ([row.override for row in impact.vpa], impact.resized) == (["main"], [])


def test_what_vpa_sets_after_our_first_pass_stays_even_if_it_looks_like_ours():
    in_scope = scope(resizing())
    sized = copy.deepcopy(admitted(member(first=True), in_scope))
    sized["metadata"]["annotations"] |= BY_VPA
    requests(sized)["memory"] = "3Gi"
    result = admitted(sized, in_scope)
    assert (requests(result), reserved(result)) == ({"cpu": "500m", "memory": "3Gi"}, SIZE)
    assert RECORD_ANNOTATION not in result["metadata"]["annotations"]
