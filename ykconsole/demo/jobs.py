"""The sample applications: one of each kind that the pages can show, and a week of ordinary ones."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ykconsole.demo.cluster import GPU, NODES
from ykconsole.engine.k8s.objects import YUNIKORN

DAY = 24 * 60
_GPU_NODES = tuple(name for name, pool in NODES.items() if pool == "gpu")
_CPU_NODES = tuple(name for name in NODES if name not in _GPU_NODES)


@dataclass(frozen=True)
class Job:
    """The description of one sample application, from which its pods and history are generated."""

    app_id: str
    namespace: str
    user: str
    age: float  # minutes since it was submitted
    cpu: str = "2"
    memory: str = "4Gi"
    gpus: int = 0
    running: int = 1
    nodes: tuple[str, ...] = ()  # of its pods in turn, unless they go to any node without GPUs
    waiting: int = 0
    wait: float = 0.1  # minutes until it ran
    lasted: float = 0  # minutes that it ran, if it has ended
    outcome: str = "Completed"
    exit_code: int = 0
    preempted_by: str = ""  # the id of a current job
    owner: str = "Job"
    guaranteed: bool = False
    admitted: bool = True
    listed: bool = True  # whether the scheduler reports it
    leaks: bool = False  # whether the scheduler still holds resources for a deleted pod
    second_namespace: str = ""  # a namespace from which one more pod has joined
    attempt: str = ""  # what the core logged against its requests
    annotations: dict[str, str] = field(default_factory=dict)
    spec: dict[str, Any] = field(default_factory=dict)

    @property
    def gang(self) -> bool:
        return GANG.keys() <= self.annotations.keys()

    @property
    def limits(self) -> dict[str, str]:
        return {"cpu": self.cpu, "memory": self.memory} | ({GPU: str(self.gpus)} if self.gpus else {})

    def node_of(self, index: int) -> str:
        nodes = self.nodes or _CPU_NODES
        start = 0 if self.nodes else len(self.app_id)
        return nodes[(start + index) % len(nodes)]


GANG = {YUNIKORN + "task-group-name": "workers"}
_NO_GPU_NODE = "node(s) didn't match Pod's node affinity/selector"

CURRENT = (
    Job("storefront", "shop", "deployer", 6 * DAY, "2", "3Gi", running=10, owner="ReplicaSet"),
    Job("checkout", "shop", "deployer", 3 * DAY, "1", "2Gi", running=6, owner="ReplicaSet", guaranteed=True),
    Job("indexer", "search", "deployer", 5 * DAY, "4", "12Gi", running=4, owner="StatefulSet",
        nodes=("gpu-04", "gpu-04", "node-01", "node-02")),
    Job("suggest", "search", "deployer", 200, "1", "2Gi", running=3, owner="ReplicaSet", leaks=True),
    Job("spark-orders-daily", "etl", "pipeline", 48, "4", "10Gi", running=5, owner="SparkApplication"),
    Job("spark-clickstream", "etl", "pipeline", 31, "2", "4Gi", running=4, wait=2,
        second_namespace="sandbox"),
    Job("spark-inventory", "etl", "pipeline", 22, "6", "8Gi", running=0, waiting=2, owner="SparkApplication"),
    Job("report-finance", "reports", "analyst-a", 40, "500m", "2Gi", running=2),
    Job("report-churn", "reports", "analyst-b", 26, "4", "8Gi", wait=3),
    Job("report-funnel", "reports", "analyst-a", 19, "2", "8Gi", running=2),
    Job("report-forecast", "reports", "analyst-b", 12, running=0, waiting=1),
    Job("train-ranker", "training", "ml-engineer", 310, "8", "32Gi", running=5, wait=6, annotations=GANG,
        gpus=2, nodes=_GPU_NODES),
    Job("train-vision", "training", "ml-engineer", 9, "8", "24Gi", running=3, waiting=2, annotations=GANG,
        gpus=2, nodes=_GPU_NODES),
    Job("train-embeddings", "training", "ml-engineer", 95, "8", "84Gi", running=0, waiting=1),
    Job("notebook-a", "notebooks", "analyst-a", 420, "6", "16Gi", owner="StatefulSet",
        gpus=1, nodes=("gpu-05",)),
    Job("notebook-a-2", "notebooks", "analyst-a", 14, "4", "8Gi", running=0, waiting=1, owner="StatefulSet"),
    Job("notebook-b", "notebooks", "analyst-b", 130, "2", "8Gi", owner="StatefulSet", guaranteed=True),
    Job("debug-shell", "sandbox", "tenant-a", 75, "1", "1Gi", owner="", spec={"nodeName": "node-03"}),
    Job("gpu-trial", "sandbox", "tenant-a", 55, running=0, waiting=1, attempt=_NO_GPU_NODE),
    Job("restore", "sandbox", "tenant-b", 33, running=0, waiting=1, listed=False,
        spec={"schedulingGates": [{"name": "example.com/approval"}]}),
    Job("migrate-db", "sandbox", "tenant-b", 17, running=0, waiting=1,
        spec={"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "db-copy"}}]}),
    Job("orphan", "sandbox", "tenant-a", 28, "500m", "512Mi", listed=False),
    Job("export", "reports", "pipeline", 180, "2", "4Gi", running=3, admitted=False),
    Job("coredns", "kube-system", "", 7 * DAY, "200m", "170Mi", running=2, owner="ReplicaSet"),
    Job("cert-manager", "cert-manager", "", 7 * DAY, "100m", "128Mi", owner="ReplicaSet"),
    Job("train-speech", "training", "ml-engineer", 150, "8", "32Gi", lasted=15, outcome="Failed",
        annotations=GANG, gpus=2),
    Job("tune-ranker", "notebooks", "analyst-b", 420, "4", "16Gi", running=2, lasted=115, exit_code=143,
        gpus=2, nodes=_GPU_NODES, preempted_by="train-ranker"),
    Job("spark-backfill", "etl", "pipeline", 85, "4", "8Gi", lasted=24, exit_code=137),
    Job("report-export", "reports", "analyst-a", 52, lasted=2, exit_code=1),
    Job("load-test", "sandbox", "1st-line", 64, lasted=0.01, wait=0, outcome="Rejected"),
)  # fmt: skip


def finished() -> Iterator[Job]:
    rng = random.Random(1)
    kinds = (
        ("spark-sessions", "etl", "pipeline", 4),
        ("spark-billing", "etl", "pipeline", 7),
        ("report-weekly", "reports", "analyst-a", 2),
        ("train-tuning", "training", "ml-engineer", 12),
        ("scratch", "sandbox", "tenant-b", 0.2),
    )
    for _ in range(80):
        name, namespace, user, usual_wait = rng.choice(kinds)
        yield Job(
            f"{name}-{rng.getrandbits(20):05x}",
            namespace,
            user,
            age=120 + 7 * DAY * rng.random() ** 2,
            gpus=int(namespace == "training"),
            nodes=_GPU_NODES if namespace == "training" else (),
            running=rng.randint(1, 3),
            wait=min(45, rng.expovariate(1 / usual_wait)),
            lasted=rng.uniform(3, 60),
        )
    # One id, used again each night.
    for days in (3, 2, 1):
        yield Job("nightly-backup", "etl", "pipeline", days * DAY - 200, lasted=25, wait=days)
