"""The rule for percentages, and the summaries that it reads."""

import gzip
import random
from datetime import date

import msgspec
import pytest

from benchmarks.packing import judge, ours, read_trace, vpa
from benchmarks.synthetic_use import synthetic_jobs
from ykconsole.engine.advice import summaries
from ykconsole.engine.advice.advising import GroupDay, Reach, advise, with_trial
from ykconsole.engine.advice.shortfalls import find_shortfalls
from ykconsole.engine.advice.summaries import Group, PodDay, PodUse, Summariser, choose_pods, shape_of
from ykconsole.engine.forecast.impact.report import Footprint, PodChange
from ykconsole.engine.k8s.objects import Spec
from ykconsole.engine.k8s.selectors import Selector
from ykconsole.engine.policy.document import OverrideSpec, Policy

GIB = 1 << 30
NODE = {"cpu": 16_000, "memory": 64 * GIB}
LIMITED = {"name": "main", "resources": {"limits": {"cpu": "1", "memory": "1Gi"}, "requests": {"cpu": "1"}}}


def pod(name="a", containers=(LIMITED,), namespace="shop", override="", kind="plain", first=0, last=288):
    spec = msgspec.convert({"containers": containers}, Spec)
    group = Group(namespace, "root.a", override, kind)
    return PodDay(group, name, first, last, shape_of(spec, spec), (1000, GIB), (1000, GIB))


def steady(**shares):
    return PodUse(
        {
            name: {c: [size * share] * 288 for c, share in shares.items()}
            for name, size in (("cpu", 1000), ("memory", GIB))
        }
    )


def rows_of(uses, days=4):
    summariser = Summariser()
    for each, use in uses:
        summariser.add(each, use)
    return [
        GroupDay(date(2026, 1, 1 + day), *item)
        for day in range(days)
        for item in summariser.summaries().items()
    ]


def advice_for(rows, *overrides):
    reach = Reach(Policy(overrides=overrides), {"shop": [each.name for each in overrides]})
    return advise(reach.override_for("shop", ["shop"]), reach, rows, NODE)


@pytest.mark.parametrize("shape", ["steady", "noisy", "the same daily peak", "growth of 3% a day"])
def test_nodes_are_not_overloaded_with_less_headroom_than_vpa_leaves(shape):
    jobs = synthetic_jobs(shape, seed=7, jobs=40)
    advised, reference = judge(ours, "memory", jobs, 7), judge(vpa, "memory", jobs, 7)
    assert advised.overloaded <= 0.1
    assert advised.headroom < 0.7 * reference.headroom


@pytest.mark.parametrize(
    ("shares", "busy"),
    [([0.2, 0.3, 0.2, 0.3, 0.2, 0.3], 25), ([0.2, 0.21, 0.2, 0.21, 0.2, 0.4], 40)],
    ids=["by chance", "a step"],
)
def test_a_high_newest_day_counts_as_far_as_chance_does_not_explain_it(shares, busy):
    rows = [rows_of([(pod(), steady(main=share))], days=len(shares))[day] for day, share in enumerate(shares)]
    assert round(advice_for(rows).cpu.busy_percent) == busy


def test_a_pod_that_fills_its_node_gets_its_own_peak():
    bursts = [900 if step % 12 == 0 else 100 for step in range(288)]
    rows = rows_of([(pod(), PodUse({"cpu": {"main": bursts}, "memory": {"main": [1] * 288}}))])
    reach = Reach(Policy(), {"shop": []})
    small, large = (
        advise(OverrideSpec(name="a"), reach, rows, NODE | {"cpu": size}) for size in (1000, 64_000)
    )
    assert small.cpu.percent >= 90
    assert 17 < large.cpu.percent < 30


@pytest.mark.parametrize(
    "other",
    [
        (pod("no-limits", [{"name": "main"}]), steady(main=5)),
        (pod("gang", kind="gang"), steady(main=0.9)),
        (pod("pod-level", kind="skipped"), steady(main=0.9)),
        (pod("sidecar", [LIMITED, {"name": "proxy"}]), steady(main=0.25, proxy=3)),
        (pod("guaranteed", kind="guaranteed"), steady(main=0.9)),
        (pod("picked-by-label", override="special"), steady(main=0.9)),
        (
            pod(
                "overridden",
                [{"name": "main", "resources": LIMITED["resources"] | {"requests": {"cpu": "300m"}}}],
                override="all",
            ),
            steady(main=0.25),
        ),
    ],
    ids=lambda other: other[0].name,
)
def test_other_pods_do_not_distort_the_percentages(other):
    special = OverrideSpec(name="special", priority=1, pod_selector=Selector(match_labels={"a": "b"}))
    everything = OverrideSpec(name="all", skip_guaranteed=True)
    advice = advice_for(rows_of([(pod(), steady(main=0.25)), other]), special, everything)
    assert (advice.cpu.percent, advice.memory.percent) == (26, 26)


def test_what_is_freed_is_the_request_less_the_percentage_of_the_limit():
    assert advice_for(rows_of([(pod(), steady(main=0.25))] * 10)).cpu.freed == 10 * (1000 - 260)


def member(request="1", override=""):
    """It was submitted with a request of one core, and may use four."""
    present, submitted = (
        msgspec.convert(
            {
                "containers": [
                    {"name": "main", "resources": {"requests": {"cpu": cpu}, "limits": {"cpu": "4"}}}
                ]
            },
            Spec,
        )
        for cpu in (request, "1")
    )
    return msgspec.structs.replace(
        pod(override=override, kind="gang"), shape=shape_of(present, submitted, True)
    )


@pytest.mark.parametrize("each", [member(), member("800m", "all")])
def test_a_gang_is_advised_a_share_of_its_submitted_requests(each):
    rows = rows_of([(each, steady(main=0.6))])
    assert advice_for(rows).cpu.percent == 62
    assert (
        advice_for(rows, OverrideSpec(name="all", gangs=True, limit_cpu_to_memory_percent=50)).cpu.percent
        == 62
    )
    assert "does not resize gangs" in advice_for(rows, OverrideSpec(name="all")).reason

    def shortfalls(cpu, gang):
        before, after = (
            Footprint(n, 0, 4000, 0, "Burstable") for n in (each.shape.limited["cpu"].request, cpu)
        )
        change = PodChange("1", "shop", "a", "", "all", before, after, gang=gang)
        return [found.used for found in find_shortfalls([change], {"shop": rows})]

    assert (shortfalls(500, True), shortfalls(700, True), shortfalls(500, False)) == ([600], [], [])


def test_a_gang_that_uses_more_than_it_asks_for_is_at_risk():
    advice = advice_for(rows_of([(member(), steady(main=2))])).cpu
    assert (advice.percent, advice.risk, advice.risk_now) == (100, 1, 1)


def test_too_little_evidence_is_said_plainly():
    used = steady(main=0.25)
    assert advice_for(rows_of([(pod(), used)], days=2)).reason == "Too little evidence: 2 of 3 whole days."
    assert "under 12 hours" in advice_for(rows_of([(pod(last=3), used)])).reason
    assert "CPU or memory limits" in advice_for(rows_of([(pod(containers=[{"name": "main"}]), used)])).reason
    half_measured = advice_for(rows_of([(pod(), used), (pod("b"), PodUse())]))
    assert (half_measured.days, half_measured.cpu) == (0, None)


def test_a_reused_name_counts_only_within_each_life():
    (row,) = rows_of([(pod(last=100), steady(main=0.5)), (pod(first=100), steady(main=0.5))], days=1)
    assert row.summary.cpu.used == pytest.approx(500)


def test_a_sample_keeps_small_groups_whole_and_estimates_large_ones():
    rng = random.Random(1)
    pods = [pod(f"big-{n}", last=rng.randrange(1, 289)) for n in range(3000)]
    pods += [pod(f"small-{n}", namespace="small") for n in range(5)]
    shares = {each.name: rng.uniform(0.1, 0.5) for each in pods}
    true = sum(1000 * shares[each.name] * each.last / 288 for each in pods[:3000])
    chosen = choose_pods(pods, seed=1, budget=300)
    found = {
        row.group.namespace: row.summary
        for row in rows_of([(p, steady(main=shares[p.name])) for p in chosen], 1)
    }
    assert len(chosen) <= 300
    assert found["small"].cpu.requested == pytest.approx(5000)
    assert found["shop"].cpu.used == pytest.approx(true, rel=0.05)


def test_countless_queues_do_not_make_countless_summaries(monkeypatch):
    monkeypatch.setattr(summaries, "MAX_GROUPS", 10)
    pods = [pod(str(n)) for n in range(100)]
    for each in pods:
        each.group = each.group._replace(queue=each.name)
    chosen = choose_pods(pods, seed=1)
    assert (len(chosen), len({each.group for each in chosen})) == (100, 10)


@pytest.mark.parametrize("priorities", [(10, 20, 30), (0, 1, 2), (4, 5, 6)])
def test_a_trial_comes_just_before_its_override_and_keeps_the_order(priorities):
    overrides = tuple(OverrideSpec(name=name, priority=p) for name, p in zip("abc", priorities, strict=True))
    advice = advice_for(rows_of([(pod(), steady(main=0.25))]))
    policy, name = with_trial(Policy(overrides=overrides), overrides[1], advice)
    assert [(o.name, o.mode) for o in policy.overrides] == [
        ("a", "enforce"),
        (name, "audit"),
        ("b", "enforce"),
        ("c", "enforce"),
    ]
    numbers = [each.priority for each in policy.overrides]
    assert numbers == sorted(set(numbers))
    assert with_trial(policy, policy.overrides[2], advice) == (policy, name)


TRACE = "job,step,cpu,memory\né,0,1.5,200\né,1,NaN,\né,1727,3,4\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("trace.csv.gz", gzip.compress(TRACE.encode(), mtime=0)),
        ("spreadsheet.csv", (TRACE.upper() + ",,,\n").replace("\n", "\r\n").encode("utf-8-sig")),
        ("spaces.csv", TRACE.replace(",", ", ").encode()),
    ],
    ids=["gzip", "a spreadsheet", "spaces"],
)
def test_a_trace_is_read_as_people_save_it(tmp_path, name, content):
    (path := tmp_path / name).write_bytes(content)
    trace = read_trace(path)
    assert [job[:2] + job[-1:] for job in trace["cpu"] + trace["memory"]] == [[1.5, None, 3], [100, None, 4]]
    path.write_bytes(gzip.compress(content)[:-9])
    with pytest.raises(SystemExit, match="cannot be read as UTF-8"):
        read_trace(path)
