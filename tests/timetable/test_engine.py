"""Windows, the effective policy and the checks of combinations, with no database."""

import itertools
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.console import policy
from tests.timetable.plans import cores, etl_cores, loan, nightly, pause, tree
from ykconsole.engine.policy import combinations, edits, published
from ykconsole.engine.policy.document import ScheduleSpec, digest
from ykconsole.engine.policy.effective import (
    Adjustment,
    effective,
    temporary_part,
    with_effects,
    without_temporary,
)
from ykconsole.engine.policy.files import apply_files, to_yaml
from ykconsole.engine.policy.merge import merge
from ykconsole.engine.policy.outline import Outline
from ykconsole.engine.policy.validation import check_policy
from ykconsole.engine.policy.windows import is_open, next_edge, window_on, zone_names

NOON = datetime(2031, 3, 3, 12, tzinfo=UTC)
TIMES = st.builds(
    "{:02}:{:02}".format, st.sampled_from([0, 1, 2, 3, 4, 22, 23]), st.sampled_from([0, 15, 30])
)


def schedule(**fields):
    return msgspec.convert(nightly(**fields), ScheduleSpec)


def adjustment(body):
    return msgspec.convert({"id": 1, "kind": "loan", "author": "ada", **body}, Adjustment)


def errors(**spec):
    return [str(problem) for problem in check_policy(policy(**spec)) if problem.severity == "error"]


def days_of_change(zone):
    days = [date(2026, 1, 1) + timedelta(days=offset) for offset in range(366)]
    offsets = [datetime(day.year, day.month, day.day, 12, tzinfo=ZoneInfo(zone)).utcoffset() for day in days]
    return [
        day for day, pair in zip(days[1:], itertools.pairwise(offsets), strict=True) if len(set(pair)) > 1
    ]


@settings(max_examples=200)
@given(st.sampled_from(sorted(zone_names())), TIMES, TIMES)
@example("Europe/Berlin", "02:00", "02:30")
@example("Europe/Berlin", "02:30", "03:00")
@example("America/New_York", "01:15", "01:30")
@example("Australia/Lord_Howe", "02:00", "02:15")
@example("America/Santiago", "23:30", "00:30")
@example("America/Havana", "00:00", "00:00")
def test_summer_time_neither_skips_nor_doubles_a_window(zone, start, end):
    spec = schedule(start=start, end=end, timeZone=zone)
    for changed in days_of_change(zone):
        spans = [window_on(spec, changed + timedelta(days=offset)) for offset in range(-2, 2)]
        assert all(span.start < span.end for span in spans)
        assert all(earlier.end <= later.start for earlier, later in itertools.pairwise(spans))
        # Follow the clock as the worker does: it sees each of these windows, and no other.
        seen, moment = [], spans[0].start
        while moment < spans[-1].end:
            seen += [moment] * is_open(spec, moment)
            moment = next_edge(spec, moment)
        assert seen == [span.start for span in spans]
        for span in spans:
            local, before = (
                each.astimezone(ZoneInfo(zone)) for each in (span.start, span.start - timedelta(seconds=1))
            )
            assert f"{local:%H:%M}" == start or local.utcoffset() > before.utcoffset()


def test_a_window_across_midnight_belongs_to_the_day_on_which_it_opens():
    friday = schedule(days=["fri"], timeZone="Asia/Tokyo")
    hours = [hour for hour in range(7 * 24) if is_open(friday, NOON.replace(hour=0) + timedelta(hours=hour))]
    assert hours == list(range(4 * 24 + 13, 4 * 24 + 21))


def test_a_loan_wins_over_a_schedule_until_it_ends():
    usual, lent = (
        policy(scheduler=tree(), schedules=[nightly()]),
        [adjustment(loan(until="2031-03-03T23:00:00Z"))],
    )
    found = [etl_cores(effective(usual, lent, NOON + timedelta(hours=h)).scheduler) for h in (0, 10, 11, 18)]
    assert found == [10, 10, 8, 4]


def test_a_policy_without_schedules_is_delivered_as_before():
    usual = policy(scheduler=tree())
    assert effective(usual, [], NOON) is usual
    encoded = published.encode(1, usual, temporary_part(usual, []))
    assert list(msgspec.json.decode(encoded)) == ["format", "revision", "digest", "policy"]
    assert b"schedules" not in encoded


def test_a_schedule_survives_export_and_import():
    usual = policy(scheduler=tree(), schedules=[nightly(days=["sat"], maxApplications=3)])
    assert digest(apply_files(policy(), [("policy.yaml", to_yaml(usual))]).policy) == digest(usual)


LIMITS = st.sampled_from(
    [
        [],
        [{"users": ["*"], "maxapplications": 3}],
        [{"users": ["ada"], "maxresources": {"pods": "2"}, "maxapplications": 2}],
        [{"groups": ["ops"], "maxresources": {"vcore": "1"}}],
        [
            {"users": ["bob"], "groups": ["ops"], "maxapplications": 1},
            {"users": ["*"], "maxresources": {"pods": "3"}},
        ],
    ]
)


@given(LIMITS, LIMITS, LIMITS, st.sets(st.sampled_from(["root.data", "root.data.etl"]), min_size=1))
def test_a_pause_keeps_queues_valid_and_can_be_taken_out_again(top, middle, leaf, paused):
    queues = tree()
    root = queues["partitions"][0]["queues"][0]
    root["limits"], root["queues"][0]["limits"], root["queues"][0]["queues"][0]["limits"] = top, middle, leaf
    if errors(scheduler=queues):
        return
    usual = policy(scheduler=queues, overrides=[{"name": "all", "cpuRequestToLimitPercent": 50}])
    exempt = {"kind": "exemption", "namespace": "a", "until": NOON, "reason": "r"}
    effects = [adjustment(body) for body in (*map(pause, paused), loan(), exempt)]
    delivered = with_effects(usual, effects)
    assert not [problem for problem in check_policy(delivered) if problem.severity == "error"]
    assert digest(without_temporary(delivered, temporary_part(usual, effects))) == digest(usual)


@pytest.mark.parametrize(
    ("schedules", "message"),
    [
        ([nightly(start="25:00")], "spec.schedules[0].from: '25:00' is not a time of day"),
        ([nightly(timeZone="../etc")], "timeZone: '../etc' is not a time zone"),
        ([nightly(queue="root.gone")], "queue: the policy has no queue 'root.gone'"),
        ([nightly("1.5")], "resources.max.vcore"),
        ([nightly(resources=None)], "sets nothing"),
        ([nightly(21)], "with schedule night in force, the queues would be invalid"),
        ([nightly(), nightly(9, "dawn", start="05:00", end="07:00")], "would have two values"),
        ([nightly(), nightly(5, "cut", "root.data", "05:00", "07:00")], "schedule night and schedule cut"),
        # They overlap only while Berlin is on summer time.
        ([nightly(), nightly(5, "cut", "root.data", "07:00", "09:00", timeZone="Europe/Berlin")], "invalid"),
    ],
)
def test_bad_schedules_are_named(schedules, message):
    [error] = errors(scheduler=tree(), schedules=schedules)
    assert message in error


def test_only_combinations_that_occur_must_be_valid():
    apart = [nightly(), nightly(5, "cut", "root.data", "06:00", "22:00")]
    together = [nightly(30), nightly(40, "parent", "root.data")]
    assert errors(scheduler=tree(), schedules=apart) == errors(scheduler=tree(), schedules=together) == []


def test_too_many_combinations_are_refused(monkeypatch):
    monkeypatch.setattr(combinations, "MAX_QUEUE_CHECKS", 5)
    assert "the limit is 5" in errors(scheduler=tree(), schedules=[nightly()])[0]


def test_a_schedule_follows_its_queue_through_a_rename_and_a_merge():
    def renamed(outline):
        key = outline.listed("queue")[1]
        part = outline.parts[key]
        return edits.put_queue(outline, key, replace(part.value, name="lake"), part.parent)

    base = Outline.with_ids(policy(scheduler=tree()), itertools.count(1))
    added = edits.put(base, ("schedule", 99), schedule())
    for outline in renamed(added), merge(base, added, renamed(base))[0], merge(base, renamed(base), added)[0]:
        assert outline.policy.schedules[0].queue == "root.lake.etl"

    edited = (schedule(end="05:00"), schedule(resources=cores(9)))
    merged, clashes = merge(added, *(edits.put(added, ("schedule", 99), each) for each in edited))
    assert (merged.policy.schedules, clashes) == ((schedule(end="05:00", count=9),), [])
