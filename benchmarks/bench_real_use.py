"""A day's summary for a large cluster: the worker's code, PostgreSQL and a real Prometheus.

The pods that the worker measures have CPU and memory every 5 minutes, and throttling every hour. The others,
which no query reads, have only the start of their CPU and memory series, so that they fill the index.
"""

import argparse
import json
import random
import subprocess
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

import psycopg

from benchmarks.figures import Figure, median_ms, page_getter
from tests.support.product import Product
from tests.support.prometheus import CPU, MEMORY, PERIODS, THROTTLED, Prometheus, counter, gauge
from tests.support.services import Postgres

PODS, NAMESPACES = 150_000, 10_000
SEED = """
from ykconsole.demo.seeding import seed
seed()
"""
ADD_PODS = f"""
INSERT INTO workloads_pod SELECT copy.* FROM workloads_pod sample, generate_series(0, {PODS - 1}) n,
LATERAL jsonb_populate_record(sample, jsonb_build_object(
    'uid', md5(n::text), 'name', 'pod-' || n, 'namespace', 'team-' || n % {NAMESPACES}, 'override', 'batch',
    'created_at', now() - interval '3 days', 'started_at', now() - interval '3 days'
)) copy WHERE sample.name = 'storefront-0';
DELETE FROM workloads_pod WHERE namespace NOT LIKE 'team-%';
DELETE FROM workloads_podrecord;
DELETE FROM advice_groupsummary;
INSERT INTO workloads_namespace SELECT copy.* FROM workloads_namespace sample,
generate_series(0, {NAMESPACES - 1}) n,
LATERAL jsonb_populate_record(sample, jsonb_build_object('key', 'team-' || n, 'name', 'team-' || n)) copy
WHERE sample.key = 'etl'
"""
LIST_MEASURED = """
from ykconsole.advice.day_pods import pods_of
from ykconsole.engine.advice.summaries import choose_pods
chosen = choose_pods(pods_of(day), day.toordinal())
print(json.dumps({pod.name: pod.shape.limited["memory"].containers[0] for pod in chosen}))
"""
SUMMARISE = """
from ykconsole.advice import collecting, tasks
began = time.perf_counter()
read = collecting.collect(tasks.connect, day, datetime.datetime.now(datetime.UTC))
assert read.state == "whole", read.cause
print(json.dumps([time.perf_counter() - began, read.pods, read.measured_pods]))
"""
COPY_DAYS = """
INSERT INTO advice_groupsummary (day, namespace, queue, override, kind, summary)
SELECT day - age, namespace, queue, override, kind, summary
FROM advice_groupsummary, generate_series(1, 13) age
"""
KEEP_A_TENTH = """
DELETE FROM workloads_pod WHERE namespace !~ '0$';
DELETE FROM workloads_namespace WHERE key !~ '0$';
DELETE FROM advice_groupsummary WHERE namespace !~ '0$';
UPDATE advice_day SET read_at = now()
"""
PAGES = ("/usage/advice/", "/usage/advice/?by=override", "/usage/real/", "/usage/harm/")


def run(options: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    day = datetime.now(UTC).date() - timedelta(days=1)
    with Postgres() as postgres, Product(folder, database_url=(url := postgres.create_database())) as product:

        def in_product(code, **settings):
            start = f"import datetime, json, time, ykconsole.config.wsgi\nday = {day!r}\n"
            command, environment = [sys.executable, "-c", start + code], product.environment(**settings)
            return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout

        product.start("console")
        in_product(SEED)
        with psycopg.connect(url, autocommit=True) as database:
            database.execute(ADD_PODS)
            database.execute("VACUUM ANALYZE")
            start = int(datetime.combine(day, time(), UTC).timestamp())
            lines = _series(json.loads(in_product(LIST_MEASURED)), start, random.Random(options.seed))
            with Prometheus(folder, lines) as prometheus:
                seconds, pods, measured = json.loads(in_product(SUMMARISE, prometheus_url=prometheus.url))
            yield Figure(f"A day's summary of {pods:,} pods, {measured:,} of them measured", seconds, "s", 60)
            size = database.execute("SELECT avg(length(summary)) FROM advice_groupsummary").fetchone()[0]
            yield Figure("One group's summary of one day", float(size), "bytes")
            database.execute(COPY_DAYS)
            database.execute("ANALYZE")
            getter = page_getter(product)
            yield from _pages(product, getter, NAMESPACES)
            database.execute(KEEP_A_TENTH)
            database.execute("VACUUM ANALYZE")
            yield from _pages(product, getter, NAMESPACES // 10)


def _pages(product, getter, namespaces):
    size = f"{namespaces:,} namespaces, 14 days"
    for path in PAGES:
        yield Figure(f"{size}: `{path}`, first", median_ms(getter(path), 1), "ms")
        yield Figure(f"{size}: `{path}`, again", median_ms(getter(path), 3), "ms")
    # Every pod shrinks, but none below its use, so every namespace's summaries are read.
    document = product.call("GET", "policy")
    batch = next(each for each in document["spec"]["overrides"] if each["name"] == "batch")
    batch["memoryRequestToLimitPercent"] -= 1
    answer = {}
    took = median_ms(lambda: answer.update(product.call("POST", "policy/impact", document)), 3)
    assert answer["counts"]["resized"] == PODS * namespaces // NAMESPACES
    assert "but they use" not in json.dumps(answer["warnings"])
    yield Figure(f"{size}: the impact on every pod, with the check of real use", took / 1000, "s", 5)


def _series(measured, start, rng):
    for number in range(PODS):
        name = f"pod-{number}"
        labels = {
            "namespace": f"team-{number % NAMESPACES}",
            "pod": name,
            "container": measured.get(name, "main"),
        }
        steps = range(288 if name in measured else 1)
        yield counter(CPU, labels, start, [rng.randrange(1, 64) / 64 for _ in steps])
        yield gauge(MEMORY, labels, start, [rng.randrange(1 << 28, 1 << 29) for _ in steps])
        for metric, rate in ((PERIODS, 10), (THROTTLED, 1)) if name in measured else ():
            yield counter(metric, labels, start, [rate] * 24, interval=3600)
