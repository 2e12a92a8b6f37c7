"""Pods' whole lives, from creation to deletion: what the real worker spends on each, and what it keeps."""

import argparse
import heapq
import itertools
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.big_cluster import PODS_PER_APPLICATION, SPEC, BigCluster, Json
from benchmarks.figures import Figure, percentile
from benchmarks.load import cpu_seconds, family
from tests.support.processes import eventually
from tests.support.product import Product, policy
from tests.support.services import Postgres
from tests.workloads.stage import Stage
from tests.workloads.statuses import container, ended, now_text

RATES = {"PostgreSQL": 500, "SQLite": 200}  # pods a second
PODS = int(os.environ.get("BENCHMARK_CHURN_PODS", "45000"))
STEADY_APPLICATIONS = 2000
_STATES = {"New": 203, "Accepted": 204, "Running": 206, "Completing": 207, "Completed": 208}
_DELETED, _COMPLETED = 8, 36  # seconds into a life


def run(options: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    sys.setswitchinterval(0.0002)  # the generator must not delay the answers of the stand-in servers
    for database in os.environ.get("BENCHMARK_DATABASES", ",".join(RATES)).split(","):
        with ExitStack() as stack:
            postgres = stack.enter_context(Postgres()) if database == "PostgreSQL" else None
            churn = Churn(folder / database, BigCluster(options.seed, STEADY_APPLICATIONS), postgres, stack)
            for figure in churn.measure(RATES[database]):
                name = f"{database}, {RATES[database]} pods a second: {figure.name}"
                yield Figure(name, figure.value, figure.unit, figure.at_most, figure.at_least)


class Lives:
    """Plays each application as the real API server and scheduler report one, event for event."""

    def __init__(self, stage: Stage, cluster: BigCluster) -> None:
        self.stage, self.cluster = stage, cluster
        self.unseen: dict[tuple[str, str], float] = {}  # when each application started or succeeded

    def _event(self, kind: int, name: str, detail: int, reference: str = "", asked: Any = None) -> None:
        resources = {"resources": {key: {"value": value} for key, value in asked.items()}} if asked else {}
        event = {"type": kind, "objectID": name, "eventChangeDetail": detail, "referenceID": reference}
        self.stage.events.append(event | {"timestampNano": time.time_ns(), "resource": resources})

    def _enter(self, app: Json, state: str) -> None:
        app["applicationState"] = state
        if state != "New":
            app["stateLog"].append({"time": time.time_ns(), "applicationState": state})
        self.stage.list_active(app)
        self._event(2, app["applicationID"], _STATES[state])

    def _put(self, pods: list[Json], part: str, values: Callable[[int], Json]) -> None:
        for index, pod in enumerate(pods):
            pod[part] = pod[part] | values(index)
            self.stage.put("pods", pod)

    def life(self) -> Iterator[float]:
        """Yield the age at which each next step is due."""
        app, pods = self.cluster.application(time.time())
        app_id, placed = app["applicationID"], dict(app)
        nodes = [pod["spec"].pop("nodeName") for pod in pods]
        self._put(pods, "status", lambda _: {"phase": "Pending", "conditions": []})
        app |= {"stateLog": [], "allocations": [], "usedResource": {}}
        self._enter(app, "New")
        self._event(4, app["queueName"], 405, app_id)
        yield 1
        app |= {key: placed[key] for key in ("allocations", "usedResource")}
        self._enter(app, "Accepted")
        self._enter(app, "Running")
        self._allocation_events(placed, (2, 201), (3, 300), (2, 200), (5, 603))
        scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": now_text()}
        for pod in pods:
            pod["status"]["conditions"] = [scheduled]
        self._put(pods, "spec", lambda index: {"nodeName": nodes[index]})
        self.unseen[app_id, "Running"] = time.perf_counter()
        yield 2
        running = [container(state={"running": {"startedAt": now_text()}})]
        self._put(pods, "status", lambda _: {"phase": "Running", "containerStatuses": running})
        yield 6
        self._put(pods, "status", lambda _: ended())
        app |= {"allocations": [], "usedResource": {}}
        self._enter(app, "Completing")
        self._allocation_events(placed, (2, 500), (2, 100), (3, 300), (5, 603))
        self.unseen[app_id, "succeeded"] = time.perf_counter()
        yield _DELETED
        self._put(
            pods, "metadata", lambda _: {"deletionTimestamp": now_text(), "deletionGracePeriodSeconds": 0}
        )
        for pod in pods:
            self.stage.remove("pods", pod["metadata"]["uid"])
        yield _COMPLETED
        self._enter(app, "Completed")
        del self.stage.active[app_id]
        self._event(4, app["queueName"], 405, app_id)
        self._event(2, app_id, 0)

    def _allocation_events(self, app: Json, *kinds: tuple[int, int]) -> None:
        for item, (kind, detail) in itertools.product(app["allocations"], kinds):
            self._event(kind, app["applicationID"], detail, item["allocationKey"], item["resource"])

    def play(self, count: int, seconds: float) -> None:
        began = time.perf_counter()
        starts = (began + number * seconds / count for number in range(count))
        due = [(start, start, self.life()) for start in starts]
        while due:
            at, start, life = heapq.heappop(due)
            if (wait := at - time.perf_counter()) > 0:
                time.sleep(wait + 0.01)
            if (age := next(life, None)) is not None:
                heapq.heappush(due, (start + age, start, life))


class Churn:
    def __init__(
        self, folder: Path, cluster: BigCluster, postgres: Postgres | None, stack: ExitStack
    ) -> None:
        folder.mkdir()
        self.cluster, self.postgres, self.stack = cluster, postgres, stack
        self.stage = stack.enter_context(Stage(folder))
        self.url = postgres and postgres.create_database()
        self.product = stack.enter_context(
            Product(folder, database_url=self.url, scheduler_url=self.stage.url)
        )

    def _start(self) -> None:
        self.cluster.fill(self.stage)
        self.product.run("migrate")
        self.product.run("apply", "-", input=policy(**SPEC))
        file = self.product.data_dir / "ykconsole.sqlite3"
        connection = (
            psycopg.connect(self.url, autocommit=True)
            if self.url
            else sqlite3.connect(file, isolation_level=None)
        )
        self.database: Any = self.stack.enter_context(closing(connection))
        # Pods older than every policy would be spared the costly check for missed admission.
        self.database.execute("UPDATE policy_revision SET created_at = '2020-01-01 00:00:00'")
        self.worker = self.product.start("worker", "--lane=observation", kubeconfig=self.stage.kubeconfig)
        eventually(lambda: self._count("application") == STEADY_APPLICATIONS, timeout=120, interval=0.5)

    def _count(self, table: str, condition: str = "true") -> int:
        return int(
            self.database.execute(f"SELECT count(*) FROM workloads_{table} WHERE {condition}").fetchone()[0]
        )

    def _pids(self) -> list[int]:
        return [
            pid for process in (self.worker, self.postgres) if process for pid in family(process.child.pid)
        ]

    def _bytes(self, *tables: str) -> int:
        names = ", ".join(f"'workloads_{table}'" for table in tables)
        query = (
            f"SELECT sum(pg_total_relation_size(name::regclass)) FROM unnest(ARRAY[{names}]) name"
            if self.postgres
            else f"SELECT sum(pgsize) FROM dbstat JOIN sqlite_schema USING (name) WHERE tbl_name IN ({names})"
        )
        return int(self.database.execute(query).fetchone()[0])

    def measure(self, rate: int) -> Iterator[Figure]:
        self._start()
        # The worker and the database share one core. This process, which plays the cluster, has the others.
        cores = sorted(os.sched_getaffinity(0))
        for pid in self._pids():
            for thread in Path(f"/proc/{pid}/task").iterdir():
                os.sched_setaffinity(int(thread.name), cores[-1:])
        os.sched_setaffinity(0, cores[:-1] or cores)
        self.stack.callback(os.sched_setaffinity, 0, cores)

        lives, count = Lives(self.stage, self.cluster), PODS // PODS_PER_APPLICATION
        pods, applications_before = count * PODS_PER_APPLICATION, self._bytes("application")
        began, cpu = time.perf_counter(), sum(map(cpu_seconds, self._pids()))
        (player := threading.Thread(target=lives.play, args=(count, PODS / rate))).start()
        delays: list[float] = []
        while player.is_alive() or lives.unseen:
            time.sleep(0.1)
            delays += self._newly_visible(lives.unseen)
        played = time.perf_counter() - began - _COMPLETED
        eventually(
            lambda: self._count("application", "state = 'Completed'") == count, timeout=300, interval=0.5
        )
        cpu = sum(map(cpu_seconds, self._pids())) - cpu
        assert self._count("podrecord", "outcome = 'succeeded' AND queue <> ''") == pods
        assert self._count("application", "outcome = 'succeeded'") == count

        yield Figure("rate played", pods / played, "pods/s", at_least=0.98 * rate)
        yield Figure("until a start or an outcome is visible, p99", percentile(delays, 99), "s", 3)
        yield Figure("CPU for a pod's life, worker and database", 1000 * cpu / pods, "ms", 1000 / rate)
        yield Figure(
            "kept for a pod, with indexes", self._bytes("podrecord", "sharedcolumns") / pods, "bytes", 500
        )
        yield Figure(
            "kept for an application", (self._bytes("application") - applications_before) / count, "bytes"
        )

    def _newly_visible(self, unseen: dict[tuple[str, str], float]) -> Iterator[float]:
        """Look at a sample of the applications, so that looking costs the database little."""
        for key in [key for key in list(unseen) if not key[0].endswith(("0", "1"))]:
            del unseen[key]
        if ids := ", ".join(f"'{app_id}'" for app_id, _ in list(unseen)):
            query = "SELECT app_id, started_at, outcome FROM workloads_application WHERE latest AND app_id IN"
            for app_id, started_at, outcome in self.database.execute(f"{query} ({ids})").fetchall():
                for step in ("Running" if started_at else "", outcome):
                    if at := unseen.pop((app_id, step), None):
                        yield time.perf_counter() - at
