"""Tenants' workloads, for the real controller manager to make pods from."""

import secrets
from datetime import UTC, datetime, timedelta

from tests.support.kube import manifest, object_path, pod
from tests.support.processes import eventually

KINDS = ("Deployment", "StatefulSet", "Job", "CronJob")
CONTROLLERS = ("replicaset", *(kind.lower() for kind in KINDS))


def start_workload(cluster, kind, namespace):
    name = f"{kind.lower()}-{secrets.token_hex(4)}"
    labels = {"workload": name}
    restart = "Never" if kind.endswith("Job") else "Always"
    pod_spec = pod(namespace, limits={"memory": "100Mi"}, restartPolicy=restart)["spec"]
    spec = {"template": {"metadata": {"labels": labels}, "spec": pod_spec}}
    if kind == "CronJob":
        spec = {"schedule": "* * * * *", "suspend": True, "jobTemplate": {"spec": spec}}
    elif kind != "Job":
        spec["selector"] = {"matchLabels": labels}
    group = "batch/v1" if kind.endswith("Job") else "apps/v1"
    workload = cluster.create(manifest(group, kind, name, namespace, spec=spec), user="tenant-a")
    if kind == "CronJob":
        # With a run overdue, the controller does not wait for the next minute.
        last_run = f"{datetime.now(UTC) - timedelta(minutes=2):%Y-%m-%dT%H:%M:%SZ}"
        cluster.patch(f"{object_path(workload)}/status", {"status": {"lastScheduleTime": last_run}})
        cluster.patch(object_path(workload), {"spec": {"suspend": False}}, user="tenant-b")
    return workload


def _belonging_to(cluster, workload, api, plural, selector=""):
    name, namespace = (workload["metadata"][key] for key in ("name", "namespace"))
    path = f"{api}/namespaces/{namespace}/{plural}"
    return cluster.get(path, labelSelector=f"workload={name}{selector}")["items"]


def pods_of(cluster, workload, selector=""):
    return eventually(lambda: _belonging_to(cluster, workload, "/api/v1", "pods", selector))


def roll(cluster, deployment, version, user):
    """Change a Deployment's template. Returns how many ReplicaSets it then has, and the new pods."""
    pods_of(cluster, deployment)
    # No pod ever becomes ready here, so the old ones must go first.
    change = {
        "strategy": {"type": "Recreate", "rollingUpdate": None},
        "template": {"metadata": {"labels": {"version": str(version)}}},
    }
    generation = cluster.patch(object_path(deployment), {"spec": change}, user=user)["metadata"]["generation"]

    def settled():
        status = cluster.get(object_path(deployment))["status"]
        assert "collisionCount" not in status
        return status["observedGeneration"] >= generation and status.get("updatedReplicas") == 1

    eventually(settled)
    pods = pods_of(cluster, deployment, f",version={version}")
    return len(_belonging_to(cluster, deployment, "/apis/apps/v1", "replicasets")), pods
