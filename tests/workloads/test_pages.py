"""Pages, API, CSV and metrics, on the sample data."""

import csv
import io
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from benchmarks.big_cluster import BigCluster
from ykconsole.demo.cluster import sample_policy
from ykconsole.demo.mirror import seed_mirror
from ykconsole.demo.tasks import refresh_sources
from ykconsole.engine.applications.reasons import rejection
from ykconsole.engine.policy.validation import check_policy
from ykconsole.workloads import metrics
from ykconsole.workloads.models import Application, Pod, SchedulerQueue, Source
from ykconsole.workloads.observe.run import observe
from ykconsole.workloads.observe.usage import follow_queues

LISTS = [
    "/applications/",
    "/applications/pending/",
    "/pods/",
    "/usage/",
    "/usage/overrides/",
    "/usage/queue/",
]
API_LISTS = ["applications", "pods", "pending", "usage/queues", "usage/overrides", "usage/history", "sources"]


@pytest.fixture(scope="module")
def _seeded(django_db_setup, django_db_blocker):
    """Seeding takes a second, so the rows are made once and put back for each test."""
    from django.apps import apps
    from django.db import transaction

    with django_db_blocker.unblock(), transaction.atomic():
        seed_mirror()
        rows = {model: list(model.objects.all()) for model in apps.get_app_config("workloads").get_models()}
        transaction.set_rollback(True)
    return rows


@pytest.fixture
def sample(_seeded, db, settings):
    settings.DEMO = True
    for model, rows in _seeded.items():
        model.objects.bulk_create(rows)
    refresh_sources()


@pytest.fixture
def get(api_as):
    client = api_as("viewer")

    def results(path, **query):
        answer = client.get(f"/api/v1/{path}", query)
        assert answer.status_code == 200, answer.content
        return answer.json().get("results", answer.json())

    return results


def table(response):
    return list(csv.DictReader(io.StringIO(response.getvalue().decode("utf-8-sig"))))


def test_the_sample_is_valid_repeatable_and_never_stale(db, get):
    def rows():
        return list(
            Application.objects.order_by("app_id", "submitted_at").values_list(
                "app_id", "timeline", "reasons"
            )
        )

    assert not list(check_policy(sample_policy()))
    long_ago = timezone.now() - timedelta(days=9)
    seed_mirror(long_ago)
    first = rows()
    seed_mirror(long_ago)
    assert rows() == first
    history = get("usage/history", queue="root.analytics.etl")
    assert len(history["points"]) > 50
    assert history["waits"]["count"] == sum(history["waitBands"]) > 5
    refresh_sources()
    assert not any(source["stale"] for source in get("sources"))


def test_applications_are_found_by_id_pod_or_namespace_and_filtered(sample, get):
    def found(**query):
        return {app["applicationId"] for app in get("applications", **query)}

    assert (
        found(q="INVENT")
        == found(q="spark-inventory-1")
        == found(q="etl/spark-inventory-0")
        == {"spark-inventory"}
    )
    assert found(q="notebooks") == {"notebook-a", "notebook-a-2", "notebook-b", "tune-ranker"}
    assert found(show="out-of-sync") == {"suggest", "orphan"}
    assert found(show="spanning") == found(show="spanning", namespace="sandbox") == {"spark-clickstream"}
    assert found(queue="root.ml", reason="user-limit") == {"notebook-a-2"}
    assert found(queue="root.m") == found(q="%") == set()


def test_pods_that_got_around_their_queue_are_found_and_marked(sample, get, client_as):
    (joined,) = get("pods", show="joined")
    assert [pod["joined"] for pod in get("pods", q="spark-clickstream")] == [True, False, False, False, False]
    assert "Another namespace's application" in client_as("viewer").get(f"/pods/{joined['uid']}/").text
    (preset,) = get("pods", show="bypassed", queue="root")
    assert (preset["name"], bool(preset["bypassedAt"]), joined["bypassedAt"]) == ("debug-shell-0", True, None)
    assert get("pods", show="bypassed", queue="root.ml") == get("usage/queues", show="above-max") == []

    SchedulerQueue.objects.filter(path__in=["root.sandbox", "root.ml"]).update(above_max=True)
    causes = {queue["path"]: queue["aboveMax"] for queue in get("usage/queues", show="above-max")}
    assert causes == {"root.ml": "unknown", "root.sandbox": "bypassed"}
    assert "List them" in client_as("viewer").get("/usage/queue/?path=root.sandbox").text


def test_each_run_of_an_id_has_its_own_timeline_and_pods(sample, get):
    runs = get("applications", applicationId="nightly-backup")
    assert [(run["latest"], round(run["waitSeconds"] / 60)) for run in runs] == [
        (True, 1),
        (False, 2),
        (False, 3),
    ]
    for run in runs:
        assert [pod["createdAt"] for pod in get(f"applications/{run['id']}/pods")] == [run["submittedAt"]]
        assert get(f"applications/{run['id']}")["timeline"][-1]["at"] == run["finishedAt"]


def test_a_pending_pod_has_one_reason_with_numbers_and_its_original_resources(sample, get):
    pod = get("pending", q="inventory")[0]
    numbers = {key: pod["reason"][key] for key in ("cause", "queue", "asked", "used", "limit")}
    assert numbers == {
        "cause": "queue-max",
        "queue": "root.analytics.etl",
        "asked": 3000,
        "used": 14500,
        "limit": 16000,
    }
    main = pod["containers"][-1]
    assert (main["submitted"]["cpuRequest"], main["now"]["cpuRequest"]) == ("6", "3")
    assert all(pod["reason"] for pod in get("pending"))


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("applications?state=Sleeping", 400),
        ("applications?sate=Running", 400),
        ("applications/999999999999999999999999", 404),
        ("usage/history?span=1y", 400),
        ("usage/history?queue=root.absent", 404),
    ],
)
def test_bad_requests_are_refused(db, api_as, path, status):
    assert api_as("viewer").get(f"/api/v1/{path}").status_code == status


def test_markup_and_formulas_stay_text(sample, client_as):
    text, client = "=1+<script>alert(1)</script>", client_as("viewer")
    Application.objects.filter(app_id="load-test").update(
        app_id=text, user=text, queue=text, core_state=text, reasons=(rejection(text),)
    )
    Pod.objects.filter(app_id="load-test").update(
        app_id=text, owner=text, user=text, override=text, live=True
    )
    Source.objects.update(error=text)
    SchedulerQueue.objects.filter(path="root.sandbox").update(path=text)
    app, pod = Application.objects.get(app_id=text), Pod.objects.get(app_id=text)
    for url in (
        *LISTS[:5],
        app.get_absolute_url(),
        pod.get_absolute_url(),
        f"/usage/queue/?path={text.replace('+', '%2B')}",
    ):
        page = client.get(url, {"q": "load"} if url == "/pods/" else None).content.decode()
        assert "&lt;script&gt;" in page, url
        assert "<script>alert" not in page, url
    for url in LISTS[:5]:
        cells = [cell for row in table(client.get(url, {"format": "csv"})) for cell in row.values()]
        assert f"'{text}" in cells, url
        assert not any(cell.startswith("=") for cell in cells), url


def test_csv_has_every_matching_row_with_plain_numbers(sample, client_as):
    client = client_as("viewer")
    assert len(table(client.get("/applications/?format=csv"))) == Application.objects.count() > 100
    (pod,) = table(client.get("/pods/?format=csv&q=spark-inventory-0"))
    assert (pod["Original CPU request"], pod["CPU request"], pod["Owner"]) == (
        "6000",
        "3000",
        "SparkApplication/spark-inventory",
    )
    assert table(client.get("/usage/queue/?path=root.analytics.etl&format=csv"))[-1]["vcore used"] == "14500"


def test_no_query_count_grows_with_the_rows(db, stage, client_as, api_as):
    page, api, cluster = client_as("viewer"), api_as("viewer"), BigCluster(2, 200)

    def counts():
        observe(*stage.clients(), seconds=0)
        follow_queues(stage.clients()[2], timezone.now())
        app = Application.objects.first()
        urls = [(page, url) for url in (*LISTS, app.get_absolute_url())] + [
            (api, f"/api/v1/{p}") for p in API_LISTS
        ]
        found = []
        for client, url in urls:
            client.get(url)
            with CaptureQueriesContext(connection) as queries:
                assert client.get(url).status_code == 200, url
            found.append(len(queries))
        return found

    app, pods = cluster.application(timezone.now().timestamp(), waits=True)
    stage.list_active(app)
    stage.put("pods", pods[0])
    few = counts()
    cluster.fill(stage)
    Source.objects.all().delete()
    assert counts() == few


def test_metrics_have_fixed_labels_and_a_cap_on_queues(sample, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_QUEUES", 5)
    monkeypatch.setattr(metrics, "MAX_TROUBLED_QUEUES", 0)
    found = {(s.name, *s.labels.values()): s.value for family in metrics.collect() for s in family.samples}
    assert found["ykconsole_applications_waiting", "queue-max"] == 1
    assert found["ykconsole_applications_out_of_sync", "leaked"] == 1
    assert found["ykconsole_applications", "Vanished"] == 0
    assert found["ykconsole_pods_escaped", "missed"] == 3
    assert found["ykconsole_pods_escaped", "preset-node"] == found[("ykconsole_pods_joined",)] == 1
    assert found["ykconsole_queues_above_max", "bypassed"] == 0
    assert found["ykconsole_queue_max_cpu_cores", "root.ml"] == 96
    batch = Pod.objects.filter(override="batch", live=True)
    assert (
        found["ykconsole_override_freed_cpu_cores", "batch"]
        == sum(p.original_cpu - p.cpu for p in batch) / 1000
    )
    queues = {
        label for name, *labels in found for label in labels if name == "ykconsole_queue_used_cpu_cores"
    }
    assert queues == {"root", "root.ml", "root.web", "root.sandbox", "root.web.shop"}
