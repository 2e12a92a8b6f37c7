"""Following a large cluster: the real worker and console on PostgreSQL, against a generated feed."""

import argparse
import os
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.big_cluster import PODS_PER_APPLICATION, SPEC, BigCluster
from benchmarks.figures import Figure, median_ms, page_getter, percentile
from benchmarks.load import cpu_seconds, family, memory_mb
from tests.support.kube import ControlPlane
from tests.support.processes import eventually
from tests.support.product import Product, policy
from tests.support.services import Postgres
from tests.workloads.stage import Handler, Stage

SIZES = [int(size) for size in os.environ.get("BENCHMARK_APPLICATIONS", "5000,50000").split(",")]
CHANGES_PER_SECOND, CHURN_SECONDS, IDLE_SECONDS = 200, 15, 10
POLICY = "/api/v1/namespaces/ykconsole/configmaps/ykconsole-policy"


class Forwarding(Handler):
    """Leaves ConfigMaps and Leases, which delivery uses, to a real API server."""

    def do_GET(self) -> None:
        return self.do_PATCH() if re.search("/(configmaps|leases)", self.path) else super().do_GET()

    def do_PATCH(self) -> None:
        kube, body = self.server.kube, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {"Authorization": f"Bearer {kube.token}", "Content-Type": self.headers["Content-Type"]}
        answer = kube.http.request(
            self.command,
            kube.url + self.path,
            data=body,
            headers=headers,
            verify=str(kube.ca_file),
            timeout=30,
        )
        self.reply(answer.status_code, answer.content)

    do_POST = do_PUT = do_PATCH


def run(options: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    with ControlPlane(folder) as kube, Postgres() as postgres:
        idle = []
        for size in SIZES:
            kube.request("DELETE", POLICY)
            for figure in Setup(folder / str(size), kube, postgres, BigCluster(options.seed, size)).measure():
                name = f"{size:,} applications, {size * PODS_PER_APPLICATION:,} pods: {figure.name}"
                idle += [figure.value] if figure.name.startswith("idle") else []
                yield Figure(name, figure.value, figure.unit, figure.at_most)
        if len(idle) > 1:
            yield Figure("Idle cost at the largest size against the smallest", idle[-1] / idle[0], "x", 1.25)


class Setup:
    def __init__(self, folder: Path, kube: ControlPlane, postgres: Postgres, cluster: BigCluster) -> None:
        self.kube, self.postgres, self.cluster, url = kube, postgres, cluster, postgres.create_database()
        folder.mkdir()
        self.stage = Stage(folder)
        self.stage.RequestHandlerClass, self.stage.kube = Forwarding, kube
        self.product = Product(folder, database_url=url, scheduler_url=self.stage.url)
        self.database = psycopg.connect(url, autocommit=True)
        self.publishes = 0

    def measure(self) -> Iterator[Figure]:
        with self.stage, self.product, self.database:
            self.cluster.fill(self.stage)
            self.product.start("console")
            self.product.publish(wait=False, **SPEC)
            # Pods older than every policy would be spared the costly check for missed admission.
            self.database.execute("UPDATE policy_revision SET created_at = now() - interval '2 days'")
            self.worker = self.product.start("worker", kubeconfig=self.stage.kubeconfig)
            yield from self.full_reads()
            yield from self.idle()
            yield from self.churn()
            yield from self.pages()

    def _one(self, query: str, *values: Any) -> Any:
        row = self.database.execute(query, values).fetchone()
        return row and row[0]

    def _cpu(self, *processes: Any) -> float:
        return sum(cpu_seconds(pid) for process in processes for pid in family(process.child.pid))

    def _until_read(self, instance: str) -> None:
        query = "SELECT cursor FROM workloads_source WHERE name = 'scheduler'"
        eventually(lambda: (self._one(query) or "").startswith(instance), timeout=600, interval=0.2)

    def full_reads(self) -> Iterator[Figure]:
        eventually(lambda: self.stage.calls["/api/v1/namespaces"])
        began, cpu = time.perf_counter(), self._cpu(self.worker, self.postgres)
        eventually(lambda: self.stage.calls["/api/v1/pods"] > 3 and self.kube.request("GET", POLICY).ok)
        publish = self._publish()
        self._until_read("first")
        yield Figure("first full read", time.perf_counter() - began, "s", 60)
        yield Figure("its CPU time, worker and PostgreSQL", self._cpu(self.worker, self.postgres) - cpu, "s")
        yield Figure("a publish during it, until written", publish, "ms", 1000)
        assert self._one("SELECT count(*) FROM workloads_application") == self.cluster.size
        assert self._one("SELECT count(*) FROM workloads_pod") == self.cluster.size * PODS_PER_APPLICATION
        assert self._one("SELECT count(*) FROM workloads_pod WHERE escape <> ''") == 0

        self.stage.instance, began = "second", time.perf_counter()
        self._until_read("second")
        yield Figure("full read after a scheduler restart", time.perf_counter() - began, "s", 60)
        peak = max(memory_mb(pid, "VmHWM") for pid in family(self.worker.child.pid))
        yield Figure("peak memory of the observing process", peak, "MB", 500)

    def idle(self) -> Iterator[Figure]:
        def settled() -> bool:
            vacuums = self._one(
                "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'autovacuum worker'"
            )
            fresh = "SELECT fresh_at > now() - interval '6 s' FROM workloads_source WHERE name = 'pods'"
            due = self._one("SELECT count(*) FROM workloads_application WHERE due_at <= now()")
            return self._one(fresh) and not due and not vacuums

        self.database.execute(
            "VACUUM ANALYZE"
        )  # as autovacuum would within a minute, perhaps mid-measurement
        eventually(settled, timeout=300, interval=0.5)
        before = self._cpu(self.worker, self.postgres)
        time.sleep(IDLE_SECONDS)
        used = self._cpu(self.worker, self.postgres) - before
        yield Figure("idle CPU, worker and PostgreSQL", 1000 * used / IDLE_SECONDS, "ms/s", 30)

    def churn(self) -> Iterator[Figure]:
        """Each change starts an application with its pods, or ends the pods of one."""
        unseen: dict[str, tuple[str, float]] = {}
        delays, publishes = [], []

        def change_steadily() -> None:
            began = time.perf_counter()
            for number in range(CHANGES_PER_SECOND * CHURN_SECONDS):
                time.sleep(max(0, began + number / CHANGES_PER_SECOND - time.perf_counter()))
                app_id, state = self.cluster.change(self.stage)
                unseen[app_id] = state, time.perf_counter()

        def publish_steadily() -> None:
            while threads[0].is_alive():
                time.sleep(1.5)
                publishes.append(self._publish())

        threads = [threading.Thread(target=job) for job in (change_steadily, publish_steadily)]
        for thread in threads:
            thread.start()
        query = "SELECT app_id, state, live_pods FROM workloads_application WHERE latest AND app_id = ANY(%s)"

        def all_seen() -> bool:
            over = not threads[0].is_alive()
            for app_id, state, pods in self.database.execute(query, [list(unseen)], prepare=False):
                if state == unseen[app_id][0] and pods == (PODS_PER_APPLICATION if state == "Running" else 0):
                    delays.append(time.perf_counter() - unseen.pop(app_id)[1])
            return over and not unseen

        eventually(all_seen, timeout=300, interval=0.1)
        threads[1].join()
        yield Figure(f"at {CHANGES_PER_SECOND} changes/s, until visible, p95", percentile(delays, 95), "s", 3)
        yield Figure("a publish meanwhile, until written, slowest", max(publishes), "ms", 1000)

    def _publish(self) -> float:
        def version() -> str:
            return self.kube.get(POLICY)["metadata"]["resourceVersion"]

        self.publishes += 1
        before, began = version(), time.perf_counter()
        self.product.call(
            "PUT", "policy", policy(**SPEC, namespacePatterns=[{"pattern": f"^x{self.publishes}$"}])
        )
        eventually(lambda: version() != before, interval=0.02)
        return 1000 * (time.perf_counter() - began)

    def pages(self) -> Iterator[Figure]:
        getter = page_getter(self.product)
        app_id = self.cluster.running[-1]
        pk = self._one("SELECT id FROM workloads_application WHERE app_id = %s", app_id)
        namespace = self.cluster.namespaces[-1]
        for path in (
            "/applications/",
            "/applications/?show=waiting&sort=-wait_seconds",
            f"/applications/?q={app_id[4:12]}",
            f"/applications/?q={app_id}-1",
            f"/applications/?q={namespace}",
            f"/applications/{pk}/",
            f"/applications/pending/?q={namespace}",
            "/pods/",
            f"/pods/?q={app_id[:9]}",
            "/pods/?show=overridden",
            "/usage/",
            "/usage/queue/?path=root",
            "/usage/overrides/",
            "/api/v1/applications",
            f"/api/v1/applications?q={namespace}",
            f"/api/v1/applications/{pk}",
            "/api/v1/pods",
            "/api/v1/pending",
            "/api/v1/usage/queues",
        ):
            yield Figure(f"`{path}`", median_ms(getter(path), 7), "ms", 200)
        yield Figure("`/metrics`", median_ms(getter("/metrics")), "ms")
        yield Figure("all applications as CSV", median_ms(getter("/applications/?format=csv"), 1), "ms")
