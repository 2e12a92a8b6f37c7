"""Impact, explain, review, history and the dashboard: the console on PostgreSQL, over a generated cluster."""

import argparse
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import psycopg
import yaml

from benchmarks.bench_workloads import SIZES
from benchmarks.big_cluster import PODS_PER_APPLICATION, SPEC, TEAMS, BigCluster
from benchmarks.figures import Figure, median_ms
from benchmarks.load import memory_mb
from tests.support.processes import ROOT, eventually
from tests.support.product import Product, policy
from tests.support.services import Postgres
from tests.workloads.stage import Stage
from ykconsole.engine.k8s.quantity import whole
from ykconsole.explain.forms import EXAMPLE

# At the large size: 10,000 namespaces, 5,000 queues, 1,000 patterns and 200 overrides.
PER_NAMESPACE, PER_QUEUE, PER_PATTERN, PER_OVERRIDE = 5, 10, 50, 250
REVISIONS = 6
POD = yaml.safe_load(EXAMPLE)
# As if an autoscaler had sized each pod for itself, so that no answer can be used twice.
MAKE_EVERY_POD_DIFFERENT = """
    UPDATE workloads_pod SET submitted = '', spec = regexp_replace(
        spec, '"memory":"[0-9]+[MG]i"', '"memory":"' || 300000 + abs(hashtext(uid)) % 9000000 || 'Ki"', 'g'
    )
"""


def _team(spec: dict[str, Any]) -> Any:
    return spec["scheduler"]["partitions"][0]["queues"][0]["queues"][7]["queues"]


_ONE_NAMESPACE = {"name": "one", "priority": 999, "namespaceSelector": {"pattern": "^tenant-77$"}}
NARROW_CHANGES: dict[str, Callable[[dict[str, Any]], None]] = {
    "adds an override for one namespace": lambda spec: spec["overrides"].append(_ONE_NAMESPACE),
    "blacklists one namespace": lambda spec: spec["namespacePatterns"].append({"pattern": "^tenant-77$"}),
    "lowers one queue's max": lambda spec: _team(spec)[3].update(resources={"max": {"vcore": "2"}}),
    "adds one queue": lambda spec: _team(spec).append({"name": "brand-new"}),
}


def run(options: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    with Postgres() as postgres:
        for size in SIZES:
            url = postgres.create_database()
            with Product(folder / str(size), database_url=url) as product:
                console = product.start("console")
                fill(product, url, options.seed, size)
                for figure in measure(product, url, console):
                    name = f"{size * PODS_PER_APPLICATION:,} pods: {figure.name}"
                    yield Figure(name, figure.value, figure.unit, figure.at_most)


def fill(product: Product, url: str, seed: int, size: int) -> None:
    cluster, chance = BigCluster(seed, size), random.Random(seed)
    cluster.namespaces = [f"tenant-{n}" for n in range(size // PER_NAMESPACE)]
    cluster._used = {name: Counter() for name in cluster.namespaces}
    product.publish(wait=False, **SPEC)
    with Stage(product.folder) as stage, psycopg.connect(url, autocommit=True) as database:
        database.execute("UPDATE policy_revision SET created_at = now() - interval '2 days'")
        cluster.fill(stage)
        worker = product.start("worker", kubeconfig=stage.kubeconfig, scheduler_url=stage.url)
        read = "SELECT count(fresh_at) = 2 FROM workloads_source WHERE name IN ('scheduler', 'queues')"
        eventually(lambda: database.execute(read).fetchall()[0][0], timeout=1200, interval=0.5)
        worker.stop()
        assert database.execute("SELECT count(*) FROM workloads_application").fetchall() == [(size,)]
        database.execute("VACUUM ANALYZE")
    spec = large_policy(chance, size)
    for number in range(REVISIONS):
        spec["namespacePatterns"][0] = {"pattern": f"^revision-{number}$"}
        product.publish(wait=False, **spec)
    product.call("PUT", "draft", policy(**large_policy(chance, size)))


def large_policy(chance: random.Random, size: int) -> dict[str, Any]:
    """Each call draws every ratio and quota anew, so the draft changes nearly every pod."""
    overrides = [
        {
            "name": f"override-{n}",
            "priority": n,
            "mode": "audit" if n % 20 == 1 else "enforce",
            "namespaceSelector": {"pattern": f"{n % 100:02}$" if size > 10_000 else f"{n % 10}$"},
            "podSelector": {"matchLabels": {"role": "driver"}} if n % 20 == 2 else {},
            "memoryRequestToLimitPercent": chance.randint(40, 95),
            "cpuRequestToLimitPercent": chance.randint(10, 80),
        }
        for n in range(size // PER_OVERRIDE)
    ]
    teams = [
        {
            "name": f"team-{team}",
            "queues": [
                {"name": f"tenant-{n}", "resources": {"max": {"vcore": chance.randint(10, 200)}}}
                for n in range(team, size // PER_QUEUE, TEAMS)
            ],
        }
        for team in range(TEAMS)
    ]
    parent = {"name": "tag", "value": "namespace.parentqueue"}
    rules = [{"name": "provided"}, {"name": "tag", "value": "namespace", "create": True, "parent": parent}]
    root = {"name": "root", "submitacl": "*", "queues": teams}
    return {
        "routing": {"enabled": True},
        "overrides": overrides,
        "namespacePatterns": [{"pattern": f"^vendor-{n}-[a-z]+$"} for n in range(size // PER_PATTERN)],
        "scheduler": {"partitions": [{"name": "default", "placementrules": rules, "queues": [root]}]},
    }


def measure(product: Product, url: str, console: Any) -> Iterator[Figure]:
    def page(path: str, **form: str) -> Callable[[], str]:
        def load() -> str:
            token = {"csrfmiddlewaretoken": product.http.cookies.get("ykconsole_csrf")}
            answer = product.http.request(
                "POST" if form else "GET", product.url + path, data=form and form | token
            )
            assert answer.status_code == 200, f"{path}: {answer.status_code}"
            return answer.text

        return load

    password = re.findall(r"\S+", product.run("reset-password").stdout)[-1]
    page("/sign-in/")()
    page("/sign-in/", login="admin", password=password)()
    drafted = product.call("GET", "draft")
    newest, change = drafted["base"], drafted["change"]
    page(f"/changes/{change}/take-over/", confirm="yes")()

    yield Figure(
        "impact of changing every override and quota", median_ms(page("/review/impact/"), 3) / 1000, "s", 5
    )
    summary: dict[str, Any] = {}
    took = median_ms(lambda: summary.update(product.call("GET", "draft/impact", change=change)), 3)
    yield Figure("the same through the API", took / 1000, "s", 5)
    assert summary["counts"]["resized"] > summary["total"]["now"]["pods"] / 10
    yield Figure("impact of a rollback", median_ms(page("/revisions/1/impact/"), 1) / 1000, "s", 5)
    for path in ("resized/?", "resized/?sort=-after.cpu&", "resized/?q=tenant-77&", "namespaces/?"):
        load = page(f"/review/impact/{path}replay={summary['replay']}")
        yield Figure(f"its list `{path[:-1]}`", median_ms(load), "ms", 200)

    explain = {"manifest": EXAMPLE, "namespace": "tenant-77", "user": "user-1"}
    for name, load in {
        "dashboard": page("/"),
        "namespaces": page("/namespaces/"),
        "namespaces, last page": page("/namespaces/?page=9999"),
        "one namespace": page("/namespaces/tenant-77/"),
        "namespaces that a pattern matches": page("/pattern-matches/?pattern=7$"),
        "explain, published": page("/explain/", **explain, policy="published"),
        "explain, draft": page("/explain/", **explain, policy="draft"),
        "explain through the API": lambda: product.call("POST", "explain", POD, namespace="tenant-77"),
        "review": page("/review/"),
        "revisions": page("/revisions/"),
        "one revision": page(f"/revisions/{newest}/"),
        "a revision against the first": page(f"/revisions/{newest}/?against=1"),
        "rollback": page("/revisions/1/rollback/"),
    }.items():
        yield Figure(name, median_ms(load, 7), "ms", 200)
    yield Figure("the draft as a YAML diff, fetched when opened", median_ms(page("/review/diff/"), 1), "ms")
    one_change = product.call("GET", "policy")
    one_change["spec"]["overrides"][0]["cpuRequestToLimitPercent"] = 5
    took = median_ms(lambda: product.call("POST", "policy/impact", one_change), 3)
    yield Figure("impact of a posted file that changes one override", took / 1000, "s", 5)
    for name, change in NARROW_CHANGES.items():
        document = product.call("GET", "policy")
        change(document["spec"])
        took = median_ms(partial(product.call, "POST", "policy/impact", document), 5)
        yield Figure(f"impact of a posted file that {name}", took / 1000, "s", 1)

    everything = drafted["policy"]
    everything["spec"]["scheduler"]["partitions"][0]["placementrules"].pop(0)
    took = median_ms(lambda: product.call("POST", "policy/impact", everything), 3)
    yield Figure(
        "impact of a file that changes every override, every quota and the rules", took / 1000, "s", 5
    )

    with psycopg.connect(url, autocommit=True) as database:
        database.execute(MAKE_EVERY_POD_DIFFERENT)
        database.execute("VACUUM ANALYZE workloads_pod")
    yield Figure(
        "impact when no two pods are the same size", median_ms(page("/review/impact/"), 1) / 1000, "s", 5
    )
    children = Path(f"/proc/{console.child.pid}/task").glob("*/children")
    family = [console.child.pid, *(int(pid) for path in children for pid in path.read_text().split())]
    chart = yaml.safe_load((ROOT / "charts/ykconsole/values.yaml").read_text())
    limit = whole(chart["console"]["resources"]["limits"]["memory"]) // 10**6
    # The chart's limit covers all of the console's processes together.
    peak = sum(memory_mb(pid, "VmHWM") for pid in family)
    yield Figure("peak memory of the console, against the chart's limit", peak, "MB", limit)
