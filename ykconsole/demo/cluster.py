"""The sample cluster: its namespaces, nodes and policy."""

from typing import Any

from msgspec.structs import replace

from ykconsole.engine.k8s.scheduling import CORDON
from ykconsole.engine.policy.document import (
    NamespacePatternSpec,
    NamespaceSelector,
    OverrideSpec,
    Policy,
    Routing,
)
from ykconsole.engine.queues.application import PARENT_QUEUE
from ykconsole.engine.queues.model import Limit, PartitionConfig, QueueConfig, QueueResources, SchedulerConfig
from ykconsole.engine.queues.presets import NAMESPACE_RULE, PARENT_QUEUE_RULE

GPU = "nvidia.com/gpu"
NODE_SIZE = {"cpu": "16", "memory": "60Gi", "pods": "110"}
# name: pool. The GPU nodes have no taint, so other pods can take their CPU and strand their GPUs.
NODES = {
    **{f"node-{number:02}": "general" for number in range(1, 6)},
    **{f"node-{number:02}": "spot" for number in range(6, 8)},
    **{f"gpu-{number:02}": "gpu" for number in range(1, 6)},
}
CORDONED_NODE = "node-05"

# name: (tier, parent queue)
NAMESPACES = {
    "etl": ("batch", "analytics"),
    "reports": ("batch", "analytics"),
    "training": ("batch", "ml"),
    "notebooks": ("interactive", "ml"),
    "shop": ("service", "web"),
    "search": ("service", "web"),
    "sandbox": ("interactive", ""),
    "cert-manager": ("", ""),
    "kube-system": ("", ""),
}
LIMIT_RANGES: dict[str, list[dict[str, Any]]] = {
    "reports": [{"type": "Container", "min": {"cpu": "300m"}, "max": {"cpu": "8", "memory": "16Gi"}}],
    "notebooks": [{"type": "Container", "maxLimitRequestRatio": {"cpu": "8"}}],
    "sandbox": [
        {
            "type": "Container",
            "default": {"cpu": "1", "memory": "1Gi"},
            "defaultRequest": {"cpu": "500m", "memory": "512Mi"},
        }
    ],
}
QUOTAS = {
    "etl": {"requests.cpu": "24", "requests.memory": "128Gi"},
    "shop": {"requests.cpu": "32", "requests.memory": "64Gi"},
}
# Only a namespace that a department lists gets into it. Any other has a queue of its own, below the root.
PLACEMENT_RULES = (replace(PARENT_QUEUE_RULE, create=False), NAMESPACE_RULE)


def _queue(name: str, guaranteed: int, maximum: int, *children: QueueConfig, **settings: Any) -> QueueConfig:
    """Return a queue whose guarantee and maximum are given in cores, with 4Gi of memory for each core."""
    low, high = ({"vcore": str(cores), "memory": f"{4 * cores}Gi"} for cores in (guaranteed, maximum))
    resources = QueueResources(guaranteed=low, max=high)
    return QueueConfig(name=name, parent=bool(children), resources=resources, queues=children, **settings)


def sample_policy() -> Policy:
    per_user = Limit(limit="Each user", users=("*",), maxresources={"vcore": "2", "memory": "16Gi"})
    root = QueueConfig(
        name="root",
        parent=True,
        submitacl="*",
        queues=(
            _queue("analytics", 24, 48, _queue("etl", 12, 16), _queue("reports", 4, 16, maxapplications=3)),
            _queue("ml", 48, 96, _queue("training", 32, 64), _queue("notebooks", 4, 16, limits=(per_user,))),
            _queue("web", 40, 64, _queue("shop", 20, 32), _queue("search", 12, 24)),
            _queue("sandbox", 2, 8),
        ),
    )
    return Policy(
        routing=Routing(enabled=True),
        namespace_patterns=(
            NamespacePatternSpec(pattern="^cert-manager$", description="Must start before anything else can"),
        ),
        overrides=(
            OverrideSpec(
                name="batch",
                description="Batch jobs rarely use their limits",
                priority=10,
                namespace_selector=NamespaceSelector(match_labels={"tier": "batch"}),
                memory_request_to_limit_percent=75,
                cpu_request_to_limit_percent=50,
            ),
            OverrideSpec(
                name="interactive",
                description="Notebooks sit idle most of the day",
                priority=20,
                namespace_selector=NamespaceSelector(match_labels={"tier": "interactive"}),
                memory_request_to_limit_percent=50,
                cpu_request_to_limit_percent=25,
                skip_guaranteed=True,
            ),
            OverrideSpec(
                name="services-trial",
                description="See what trimming CPU requests would free",
                priority=30,
                mode="audit",
                namespace_selector=NamespaceSelector(match_labels={"tier": "service"}),
                cpu_request_to_request_percent=70,
            ),
        ),
        scheduler=SchedulerConfig(
            partitions=(PartitionConfig(name="default", placementrules=PLACEMENT_RULES, queues=(root,)),)
        ),
    )


def node_size(name: str) -> dict[str, str]:
    return NODE_SIZE | ({GPU: "4"} if NODES[name] == "gpu" else {})


def node_object(name: str) -> dict[str, Any]:
    labels = {
        "kubernetes.io/hostname": name,
        "karpenter.sh/nodepool": NODES[name],
        "topology.kubernetes.io/zone": f"zone-{'ab'[int(name[-1]) % 2]}",
    }
    cordon = {"unschedulable": True, "taints": [{"key": CORDON.key, "effect": CORDON.effect}]}
    return {
        "metadata": {"name": name, "labels": labels},
        "spec": cordon if name == CORDONED_NODE else {},
        "status": {"allocatable": node_size(name)},
    }


def namespace_metadata(name: str) -> dict[str, Any]:
    tier, parent = NAMESPACES[name]
    return {
        "name": name,
        "labels": {"kubernetes.io/metadata.name": name} | ({"tier": tier} if tier else {}),
        "annotations": {PARENT_QUEUE: f"root.{parent}"} if parent else {},
    }
