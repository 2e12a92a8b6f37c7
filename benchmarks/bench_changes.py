"""Editing and publishing among 50 open changes, with 5,000 queues, through to a real API server."""

import random
import time
from argparse import Namespace
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from benchmarks.bench_delivery import generate, with_percent
from benchmarks.figures import Figure, median_ms, percentile
from tests.support.kube import ControlPlane, pod
from tests.support.processes import eventually
from tests.support.product import Product
from tests.support.services import Postgres, Redis

OPEN_CHANGES, PUBLISHES = 50, 20


def run(options: Namespace, folder: Path) -> Iterator[Figure]:
    chance = random.Random(options.seed)
    with Postgres() as postgres, Redis(folder) as redis:
        services = {"database_url": postgres.create_database(), "redis_url": redis.url}
        for name, settings in ("SQLite", {}), ("PostgreSQL", services):
            (cluster := folder / f"{name}-cluster").mkdir()
            with ControlPlane(cluster) as kube, Product(folder / name, kube, **settings) as product:
                product.start()
                yield from figures(product, f"5,000 queues, {OPEN_CHANGES} open changes, {name}", chance)


def figures(product: Product, setup: str, chance: random.Random) -> Iterator[Figure]:
    call, numbers = product.call, count(1)
    probe = pod(product.kube.namespace(), limits={"memory": "100Mi"})

    def wait_until_enforced(percent: int) -> None:
        def enforced() -> bool:
            created = product.kube.create(probe, dryRun="All")
            return bool(created["spec"]["containers"][0]["resources"]["requests"]["memory"] == f"{percent}Mi")

        eventually(enforced, interval=0.01)

    def edit_queue(change: int) -> Any:
        return call("PATCH", f"queues/{queues[change]}", {"maxapplications": next(numbers)}, change=change)

    def open_change() -> int:
        change: int = call("POST", "changes", {"title": f"Change {next(numbers)}"})["id"]
        queues[change] = leaves.pop()
        edit_queue(change)
        return change

    product.publish(wait=False, **with_percent(generate(chance, 10), 99))
    wait_until_enforced(99)
    override = call("GET", "overrides", name="all")["results"][0]["id"]
    leaves, queues = (
        [queue["id"] for queue in call("GET", "queues", name="team-7")["results"]],
        dict[int, int](),
    )
    changes = [open_change() for _ in range(OPEN_CHANGES)]
    yield Figure(f"Change a queue; {setup}", median_ms(lambda: edit_queue(changes[0]), 15), "ms", 200)

    publishes, writes, merged_edits = [], [], []
    for percent in range(1, PUBLISHES + 1):
        # Each change is behind the newest revision, so that publishing it has to merge.
        change = changes[percent]
        call("PATCH", f"overrides/{override}", {"memoryRequestToLimitPercent": percent}, change=change)
        other = open_change()
        call("POST", "revisions", {"digest": call("GET", f"changes/{other}")["digest"]}, change=other)
        reviewed = call("GET", f"changes/{change}")["digest"]
        product.wait_for("written", "queues")
        time.sleep(chance.uniform(0.1, 0.6))  # out of step with the worker's ticks
        started = time.perf_counter()
        call("POST", "revisions", {"digest": reviewed}, change=change)
        wait_until_enforced(percent)
        publishes.append((time.perf_counter() - started) * 1000)
        product.wait_for("written", "queues")
        writes.append((time.perf_counter() - started) * 1000)
        merged_edits.append(median_ms(lambda percent=percent: edit_queue(changes[-percent]), 1))
        open_change()
    assert len(call("GET", "changes")["results"]) == OPEN_CHANGES
    yield Figure(f"The same, first merging newer revisions; {setup}", percentile(merged_edits, 50), "ms", 200)
    yield Figure(f"Merge, publish and enforce, median; {setup}", percentile(publishes, 50), "ms")
    yield Figure(f"Merge, publish and enforce, p95; {setup}", percentile(publishes, 95), "ms", 1000)
    yield Figure(f"The same until the queues are written, p95; {setup}", percentile(writes, 95), "ms")
    yield Figure(f"List the changes; {setup}", median_ms(lambda: call("GET", "changes")), "ms", 200)
