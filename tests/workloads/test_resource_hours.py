"""Usage over time and the usage report."""

import csv
import io
from datetime import timedelta

import pytest

from tests.workloads.statuses import ended
from tests.workloads.timeline import GPU
from ykconsole.workloads import charts, usage
from ykconsole.workloads.models import Application, DailyUsage, Pod, PodRecord, Source
from ykconsole.workloads.observe import retention
from ykconsole.workloads.usage_report import usage_report


def hours(timeline, by="queue", days=(0, 1), **options):
    first, last = (timeline.began.date() + timedelta(days=day) for day in days)
    report = usage_report(by, first, last, **options)
    assert sum(day.hours.get(GPU, 0) for day in report.days) == pytest.approx(
        sum(row.hours.get(GPU, 0) for row in report.rows)
    )
    return {row.name: row.hours for row in report.rows}


def started(timeline, app="job", queue="root.lab", **options):
    pod = timeline.bind(timeline.pod(app, **options))
    timeline.report(app, queue, holds=[pod])
    timeline.look()
    return pod


def test_a_pod_counts_once_while_it_runs_after_it_ends_and_after_it_is_deleted(timeline):
    pod = started(timeline)
    timeline.watch(hours=2)
    assert hours(timeline) == {"root.lab": {"vcore": 4, GPU: 2}}
    timeline.watch(hours=3)
    timeline.end(pod)
    for step in (lambda: None, lambda: timeline.watch(hours=9), lambda: timeline.delete(pod)):
        step()
        timeline.look()
        assert hours(timeline) == {"root.lab": {"vcore": 10, GPU: 5}}
        assert hours(timeline, "user", days=(0, 0)) == {"editor": {"vcore": 6, GPU: 3}}
        assert hours(timeline, "namespace", days=(1, 3)) == {"lab": {"vcore": 4, GPU: 2}}
    assert (Pod.objects.count(), PodRecord.objects.count()) == (0, 1)

    # After a crash, the watch may repeat everything.
    Source.objects.filter(name="pods").update(cursor="1")
    timeline.look()
    assert (hours(timeline)["root.lab"][GPU], Pod.objects.count()) == (5, 0)


def test_overhead_is_added_and_a_clock_that_is_ahead_adds_nothing(timeline):
    pod = started(timeline, overhead={"cpu": "250m"})
    timeline.watch(hours=1)
    assert hours(timeline)["root.lab"]["vcore"] == 2.25
    pod["status"] |= ended(at=timeline.now + timedelta(days=9000))
    timeline.delete(pod)
    timeline.look()
    assert (hours(timeline)["root.lab"]["vcore"], DailyUsage.objects.count()) == (2.25, 6)


def test_thousands_of_resource_names_are_not_sampled(timeline):
    for round_ in range(5):
        asked = {f"a.example.com/{round_}-{number}": 1 for number in range(2000)} | {GPU: 1}
        timeline.stage.queues = {"queuename": "root", "maxResource": {GPU: 8}, "pendingResource": asked}
        timeline.stage.events.append({"type": 4})
        timeline.look()
    (point,) = usage.history("root", "6h").points
    assert (len(point.peak_pending), point.peak_pending[GPU]) == (3, 1)


def test_a_resize_splits_the_hours_and_the_wait_counts_once(timeline):
    pod = timeline.pod()
    timeline.watch(seconds=90)
    timeline.report(holds=[timeline.bind(pod)])
    timeline.look()
    timeline.watch(hours=1)
    pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "6"
    timeline.stage.put("pods", pod)
    timeline.look()
    timeline.watch(minutes=30)
    for _ in range(2):
        (row,) = usage_report("queue", timeline.now.date(), timeline.now.date()).rows
        assert (row.hours, row.waits) == ({"vcore": 5, GPU: 1.5}, usage.Waits(1, 90, 90))
        timeline.delete(pod)
        timeline.look()


def test_a_pod_that_came_and_went_in_an_outage_counts_by_its_own_times(timeline):
    pod = timeline.bind(timeline.pod())
    timeline.report(holds=[pod])
    timeline.wait(minutes=30)
    timeline.end(pod)
    timeline.wait(minutes=10)
    timeline.delete(pod)
    timeline.wait(hours=1)
    timeline.queue()
    assert hours(timeline)["root.lab"][GPU] == 0.5
    assert [gap.from_pods for gap in usage.history("root", "6h").gaps] == [False, False]
    timeline.watch(seconds=10)
    timeline.look()
    for span in "6h", "7d":
        history = usage.history("root.lab", span)
        assert (history.hours[GPU], [gap.from_pods for gap in history.gaps]) == (
            pytest.approx(0.5),
            [False, True],
        )


def test_a_pod_that_was_deleted_unseen_counts_until_it_was_last_seen_and_leaves_a_gap(timeline):
    pod = started(timeline)
    timeline.watch(hours=1)
    timeline.wait(hours=1)
    assert hours(timeline)["root.lab"][GPU] == 1
    timeline.delete(pod)
    Source.objects.update(cursor="")
    timeline.look()
    assert hours(timeline)["root.lab"][GPU] == 1
    assert PodRecord.objects.get().outcome == Application.objects.get().outcome == "unknown"
    (gap,) = usage_report("queue", timeline.now.date(), timeline.now.date()).gaps[1:]
    assert gap.end - gap.start == timedelta(hours=1)


def test_queues_are_selected_with_those_below_and_added_up_by_depth(timeline):
    for app, queue in ("a", "root.ml.a"), ("b", "root.ml.b"), ("c", "root.mlx"):
        started(timeline, app, queue)
    timeline.watch(hours=1)
    assert set(hours(timeline, name="root.ML")) == {"root.ml.a", "root.ml.b"}
    assert {name: row[GPU] for name, row in hours(timeline, depth=1).items()} == {"root.ml": 2, "root.mlx": 1}


def test_a_short_burst_and_its_demand_are_integrated(timeline):
    timeline.queue(pending=6)
    timeline.watch(minutes=7)
    timeline.queue(used=6)
    timeline.watch(seconds=282)
    timeline.queue()
    timeline.watch(minutes=1)
    for span in "6h", "30d":
        history = usage.history("root.lab", span)
        assert history.hours == {GPU: pytest.approx(0.47, rel=1e-4)}
        waited = sum(
            p.mean_pending.get(GPU, 0) * (until - p.at).total_seconds() for p, until in history.intervals()
        )
        assert waited == pytest.approx(6 * 7 * 60, rel=1e-4)
        assert max(point.peak.get(GPU, 0) for point in history.points) == 6


def test_a_chart_is_scaled_to_what_is_pending(timeline):
    timeline.queue(used=2, pending=30)
    timeline.watch(minutes=10)
    assert charts.draw_queue(usage.history("root.lab", "6h"), GPU).amounts == ["32", "16", "0"]


def test_an_outage_is_not_drawn_as_use(timeline):
    timeline.queue(used=4)
    timeline.watch(hours=1)
    timeline.wait(hours=2)
    timeline.queue(used=4)
    timeline.watch(hours=1)
    assert usage.history("root.lab", "6h").hours[GPU] == pytest.approx(8)


def test_a_steady_queue_keeps_its_only_sample_and_an_idle_one_stays_listed(timeline, api_as):
    timeline.queue(used=4)
    timeline.watch(days=40)
    timeline.queue(used=1)
    retention.prune(timeline.now, 30)
    assert usage.history("root.lab", "24h").hours[GPU] == pytest.approx(96)
    timeline.queue(present=False)
    listed = api_as("viewer").get("/api/v1/usage/queues").json()["results"]
    assert [(queue["path"], bool(queue["removedAt"])) for queue in listed] == [
        ("root", False),
        ("root.lab", True),
    ]
    timeline.queue(used=1)
    assert not api_as("viewer").get("/api/v1/usage/queues").json()["results"][1]["removedAt"]


def test_the_median_lies_between_the_middle_waits(timeline):
    timeline.queue(used=1)
    for number, seconds in enumerate((2.5, 2.5, 403.6, 409.5)):
        started(timeline, f"job-{number}")
        Application.objects.filter(app_id=f"job-{number}").update(wait_seconds=seconds)
    assert usage.history("root.lab", "6h").median_wait_seconds == pytest.approx(203.05)


def test_the_page_the_csv_and_the_api_agree(timeline, client_as, api_as):
    pod = started(timeline, queue="root.=cmd")
    timeline.watch(hours=2)
    timeline.delete(pod)
    timeline.look()
    assert DailyUsage.objects.exists()
    (row,) = api_as("viewer").get("/api/v1/usage/report?by=namespace").json()["results"]
    assert (row["name"], row["hours"]) == ("lab", {"vcore": 4, GPU: 2})
    client = client_as("viewer")
    assert f"{GPU} hours" in client.get("/usage/report/").text
    text = b"".join(client.get("/usage/report/?format=csv").streaming_content).decode()
    (line,) = csv.DictReader(io.StringIO(text))
    assert (line["Queue"], line["CPU core-hours"], line[f"{GPU} hours"]) == ("root.=cmd", "4.0", "2.0")


@pytest.mark.parametrize(
    "query",
    [
        "from=2026-02-30",
        "from=2026-03-02&to=2026-03-01",
        "by=node",
        "from=0001-01-01",
        "to=9999-12-31",
        "to=0001-01-01",
    ],
)
def test_impossible_dates_are_refused(db, client_as, api_as, query):
    assert api_as("viewer").get(f"/api/v1/usage/report?{query}").status_code == 400
    assert client_as("viewer").get(f"/usage/report/?{query}").status_code == 400
