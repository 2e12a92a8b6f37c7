"""Pools, and which GPUs count as stranded."""

import pytest

from ykconsole.engine.forecast.cluster import Node
from ykconsole.engine.forecast.node_loads import WaitingPods, node_loads
from ykconsole.engine.k8s.node_pools import pool_of
from ykconsole.engine.k8s.scheduling import UNCONSTRAINED, Constraints

GPU, GI, ROLE = "nvidia.com/gpu", 1 << 30, "node-role.kubernetes.io/"


def amounts(cores, gibibytes, gpus=0):
    return {"vcore": 1000 * cores, "memory": gibibytes * GI} | ({GPU: gpus} if gpus else {})


def stranded(gpu_pods=None, other_pods=None, waiting=(), pool="a", schedulable=True):
    """Return the stranded GPUs of an idle node in the pool `a`, and of one with these pods in `pool`."""
    size = amounts(16, 64, 4)
    nodes = [
        Node("idle", size, True, {"agentpool": "a"}),
        Node("busy", size, schedulable, {"agentpool": pool}),
    ]
    requested = {name: (gpu_pods or {}).get(name, 0) + (other_pods or {}).get(name, 0) for name in size}
    loads = node_loads(nodes, {"busy": requested}, [("busy", gpu_pods)] if gpu_pods else [], waiting)
    return [load.stranded.get(GPU, 0) for load in loads]


@pytest.mark.parametrize(
    ("other_pods", "count"),
    [(amounts(0, 0), 0), (amounts(7, 0), 2), (amounts(12, 0), 3), (amounts(0, 40), 1)],
)
def test_gpus_are_stranded_as_far_as_cpu_or_memory_falls_short(other_pods, count):
    assert stranded(amounts(4, 8, 1), other_pods) == [0, count]


def test_pods_that_ask_too_much_strand_gpus_only_in_their_own_pool():
    assert stranded(amounts(8, 8, 1)) == [2, 2]
    assert stranded(amounts(8, 8, 1), pool="b") == [0, 2]


def test_waiting_pods_count_if_they_select_the_pool_and_could_fit():
    def with_waiting(asked, constraints=UNCONSTRAINED):
        return stranded(other_pods=amounts(14, 0), waiting=[WaitingPods(3, asked, constraints)])

    assert with_waiting(amounts(4, 8, 2)) == [0, 3]
    assert with_waiting(amounts(400, 8, 2)) == [0, 0]
    assert with_waiting(amounts(4, 8, 2), Constraints(node_selector=(("agentpool", "b"),))) == [0, 0]


def test_with_no_gpu_pod_only_a_full_node_strands_them_and_a_cordoned_one_never():
    assert stranded(other_pods=amounts(15, 0)) == [0, 0]
    assert stranded(other_pods=amounts(17, 0)) == [0, 4]
    assert stranded(other_pods=amounts(17, 0), schedulable=False) == [0, 0]


def test_pods_that_ask_for_nothing_but_a_gpu_can_use_a_full_node():
    assert stranded(amounts(0, 0, 1), amounts(16, 64)) == [0, 0]


@pytest.mark.parametrize(
    ("labels", "pool"),
    [
        ({"cloud.google.com/gke-nodepool": "a100"}, "a100"),
        ({"kubernetes.azure.com/agentpool": "managed", "karpenter.sh/nodepool": "spot"}, "spot"),
        ({"eks.amazonaws.com/nodegroup": "gpu", ROLE + "worker": ""}, "gpu"),
        ({ROLE + "worker": ""}, "worker"),
        ({ROLE + "worker": "", ROLE + "infra": ""}, "infra"),
        ({"kubernetes.io/os": "linux"}, ""),
    ],
)
def test_a_pool_comes_from_the_platforms_labels(labels, pool):
    assert pool_of(labels) == pool
