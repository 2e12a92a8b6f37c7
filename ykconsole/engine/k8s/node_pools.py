"""The pool that a node belongs to, from the labels that each platform sets."""

from collections.abc import Mapping

POOL_LABELS = (
    "karpenter.sh/nodepool",
    "karpenter.sh/provisioner-name",
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "hypershift.openshift.io/nodePool",
)
_ROLE_PREFIX = "node-role.kubernetes.io/"


def pool_of(labels: Mapping[str, str]) -> str:
    """Return the node's pool, or else its roles, by which OpenShift pools its nodes. It may have neither."""
    for key in POOL_LABELS:
        if pool := labels.get(key):
            return pool
    roles = sorted(key.removeprefix(_ROLE_PREFIX) for key in labels if key.startswith(_ROLE_PREFIX))
    # A node with a special role usually keeps the role worker too.
    return ",".join([role for role in roles if role != "worker"] or roles)
