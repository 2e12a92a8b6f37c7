"""Lists, the usage report and pruning on a month of history: PostgreSQL, filled directly with copied rows."""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.figures import Figure, median_ms, page_getter
from tests.support.product import Product
from tests.support.services import Postgres

RECORDS = int(os.environ.get("BENCHMARK_RECORDS", "6000000"))
LIVE_PODS, NAMESPACES, USERS = RECORDS // 40, 1000, 500
SETUP = "import ykconsole.config.wsgi\n"
SEED = SETUP + "from ykconsole.demo.mirror import seed_mirror; seed_mirror()"
PRUNE = (
    SETUP
    + """
import sys, time
from django.utils import timezone
from ykconsole.workloads.models import HistorySize
from ykconsole.workloads.observe.retention import prune
began = time.perf_counter()
prune(timezone.now(), 30, int(sys.argv[1]))
print(time.perf_counter() - began, HistorySize.objects.get().bytes)
"""
)

# In these, `run` numbers the application, which has three pods, and `at` is when it was submitted.
_APP_ID = "'spark-' || left(md5(run::text), 12)"
_NAMESPACE = f"'tenant-' || run % {NAMESPACES}"
_QUEUE = f"'root.team-' || run % 20 || '.tenant-' || run % {NAMESPACES}"
_USER = f"'user-' || run % {USERS}"
_OUTCOME = "CASE WHEN run % 25 = 0 THEN 'failed' ELSE 'succeeded' END"
_POD = {
    "uid": "md5(n::text)::uuid",
    "name": f"{_APP_ID} || '-' || n % 3",
    "app_id": _APP_ID,
    "owner": f"'Job/' || {_APP_ID}",
    "namespace": _NAMESPACE,
    "queue": _QUEUE,
    "node": "'node-' || n % 3000",
    "created_at": "at",
    "started_at": "at + interval '5 s'",
}
_FINISHED = "at + interval '10 min'"


def _copy(database: Any, table: str, sample: str, numbers: str, run: str, age: str, **columns: str) -> None:
    """Insert a copy of the row that `sample` selects for each number `n`, with these columns replaced."""
    names = [each.name for each in database.execute(f"SELECT * FROM workloads_{table} LIMIT 0").description]
    values = {name: columns.get(name, f'sample."{name}"') for name in names if name != "id"}
    indexes = database.execute(
        "SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index "
        "WHERE indrelid = %s::regclass AND NOT indisunique",
        [f"workloads_{table}"],
    ).fetchall()
    for name, _ in indexes:
        database.execute(f"DROP INDEX {name}")
    quoted = ", ".join(f'"{name}"' for name in values)
    database.execute(
        f"INSERT INTO workloads_{table} ({quoted}) SELECT {', '.join(values.values())} "
        f"FROM (SELECT * FROM workloads_{table} WHERE {sample} LIMIT 1) sample, "
        f"generate_series({numbers}) n, LATERAL (SELECT {run} AS run) a, "
        f"LATERAL (SELECT date_trunc('second', now() - {age}) AS at) b"
    )
    for _, definition in indexes:
        database.execute(definition)


def fill(database: Any) -> None:
    runs, live_runs = RECORDS // 3, LIVE_PODS // 3
    database.execute("SET maintenance_work_mem = '1GB'; SET synchronous_commit = off")
    past = f"interval '11 min' - interval '30 days' * (1 - run::float / {runs})"
    times = {name: _POD.get(name, _FINISHED) for name in ("created_at", "started_at", "ended_at", "gone_at")}
    ended = {name: f"1e6 * date_part('epoch', {at})" for name, at in times.items()} | {"outcome": _OUTCOME}
    _copy(database, "podrecord", "true", f"0, {RECORDS - 1}", "n / 3", past, **_POD | ended)
    run = {"app_id": _APP_ID, "submitted_at": "at", "queue": _QUEUE, "namespace": _NAMESPACE, "user": _USER}
    run |= {"namespaces": f"'[\"' || {_NAMESPACE} || '\"]'", "latest": "true", "wait_seconds": "n % 977"}
    finished = {"finished_at": _FINISHED, "outcome": _OUTCOME}
    _copy(database, "application", "outcome = 'succeeded'", f"0, {runs - 1}", "n", past, **run, **finished)
    recent = "interval '1 min' * (1 + run % 3000)"
    _copy(database, "application", "app_id = 'storefront'", f"{runs}, {runs + live_runs}", "n", recent, **run)
    numbers = f"{RECORDS}, {RECORDS + LIVE_PODS}"
    _copy(database, "pod", "name = 'storefront-0'", numbers, "n / 3", recent, **_POD, app_user=_USER)
    for by, name, count in (
        ("queue", _QUEUE, NAMESPACES),
        ("namespace", _NAMESPACE, NAMESPACES),
        ("user", _USER, USERS),
    ):
        rows = f"FROM generate_series(730, 0, -1) age, generate_series(0, {count - 1}) run"
        keys = f"'{by}', current_date - age, {name}, {_NAMESPACE}"
        database.execute(
            f"INSERT INTO workloads_dailyusage (by, day, name, namespace, resource, seconds) "
            f"SELECT {keys}, kind, 1e9 {rows}, unnest(ARRAY['vcore', 'memory']) kind ORDER BY age DESC"
        )
        database.execute(
            "INSERT INTO workloads_dailywaits "
            "(by, day, name, namespace, count, total_seconds, longest_seconds) "
            f"SELECT {keys}, 200, 1000, 60 {rows} ORDER BY age DESC"
        )
    database.execute("VACUUM ANALYZE")


def run(options: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    with Postgres() as postgres, Product(folder, database_url=(url := postgres.create_database())) as product:
        product.start("console")
        subprocess.run([sys.executable, "-c", SEED], env=product.environment(), check=True)
        with psycopg.connect(url, autocommit=True) as database:
            fill(database)
            for figure in measure(product, database):
                name = f"{RECORDS:,} deleted and {LIVE_PODS:,} live pods: {figure.name}"
                yield Figure(name, figure.value, figure.unit, figure.at_most)


def measure(product: Product, database: Any) -> Iterator[Figure]:
    query = "SELECT id, app_id FROM workloads_application WHERE namespace = 'tenant-7' ORDER BY id LIMIT 1"
    pk, app_id = database.execute(query).fetchone()
    today = datetime.now(UTC).date()
    getter = page_getter(product)
    for path in (
        "/",
        "/applications/",
        "/applications/?outcome=failed",
        "/applications/?show=waiting&sort=-wait_seconds",
        "/applications/?queue=root.team-3",
        "/applications/?sort=-wait_seconds",
        f"/applications/?q={app_id}",
        "/applications/?q=tenant-7",
        "/applications/?q=nothing",
        f"/applications/{pk}/",
        "/pods/",
        "/pods/?page=100",
        "/pods/?sort=name",
        "/pods/?outcome=failed",
        "/pods/?show=live",
        "/pods/?namespace=tenant-7",
        "/pods/?queue=root.team-3",
        f"/pods/?q={app_id}",
        "/usage/",
        "/usage/queue/?path=root&span=30d",
        "/usage/report/",
        "/api/v1/applications",
        "/api/v1/pods",
        "/api/v1/usage/report?by=user",
        f"/api/v1/usage/report?from={today - timedelta(days=62)}&to={today - timedelta(days=32)}",
    ):
        yield Figure(f"`{path}`", median_ms(getter(path)), "ms", 200)
    for path in (f"/api/v1/usage/report?from={today - timedelta(days=730)}", "/metrics"):
        yield Figure(f"`{path}`", median_ms(getter(path), 3), "ms")

    def prune(budget: int) -> list[float]:
        database.execute("DELETE FROM workloads_historysize")
        command = [sys.executable, "-c", PRUNE, str(budget)]
        done = subprocess.run(command, env=product.environment(), check=True, capture_output=True)
        return list(map(float, done.stdout.split()))

    seconds, counted = prune(0)
    yield Figure("measuring the history", seconds, "s", 60)
    tables = "ARRAY['workloads_podrecord', 'workloads_application']"
    (on_disk,) = database.execute(
        f"SELECT sum(pg_total_relation_size(t::regclass)) FROM unnest({tables}) t"
    ).fetchone()
    yield Figure("its size as the budget counts it, against the size on disk", counted / float(on_disk), "x")
    yield Figure("dropping a fiftieth of it for the budget", prune(int(0.98 * counted))[0], "s", 60)
