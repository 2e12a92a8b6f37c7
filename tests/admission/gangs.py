"""Seeded gangs as Spark's and Ray's operators write them, and seeded overrides for them."""

from tests.support.kube import manifest
from tests.support.processes import ROOT
from ykconsole.engine.forecast.operators.expand import expand
from ykconsole.engine.k8s.objects import YUNIKORN

RECORDING = ROOT / "tests/cases/gangs.json.gz"


def random_override(rng):
    settings = {
        "memoryRequestToLimitPercent": rng.randint(1, 100),
        "cpuRequestToLimitPercent": rng.randint(1, 100),
        "cpuRequestToRequestPercent": rng.randint(1, 100),
        "limitCPUToMemoryPercent": rng.randint(1, 300),
    }
    chosen = rng.sample(sorted(settings), rng.randint(2, 4))
    return {"name": "main", "gangs": True} | {key: settings[key] for key in chosen}


def _spark(rng, name):
    def role():
        memory = rng.choice([f"{rng.randint(500, 3000)}m", f"{rng.randint(1, 3)}g"])
        request = {"coreRequest": f"{rng.randint(100, 1000)}m"} if rng.random() < 0.5 else {}
        limit = {"coreLimit": "3"} if rng.random() < 0.5 else {}
        return {"cores": rng.randint(1, 2), "memory": memory, **request, **limit}

    spec = {
        "type": rng.choice(["Scala", "Python"]),
        "mode": "cluster",
        "image": "spark",
        "batchScheduler": "yunikorn",
        "driver": role(),
        "executor": role() | {"instances": rng.randint(1, 3)},
    }
    return manifest("sparkoperator.k8s.io/v1beta2", "SparkApplication", name, spec=spec)


def _ray(rng, name):
    def container(name):
        cpu, memory, unit = rng.randint(3, 1500), rng.randint(3, 2000), rng.choice(["Mi", "M"])
        resources = {"requests": {"cpu": f"{cpu}m", "memory": f"{memory}{unit}"}}
        if headroom := rng.randint(0, 3):
            resources["limits"] = {"cpu": f"{headroom * cpu}m", "memory": f"{headroom * memory}{unit}"}
        return {"name": name, "image": "ray", "resources": resources}

    def template():
        # KubeRay adds an init container of 200m and 256Mi to workers, and leaves it out of the task group.
        main = {"name": "ray", "image": "ray", "resources": {"limits": {"cpu": "250m", "memory": "300Mi"}}}
        return {"spec": {"containers": [main, *(container(f"side-{n}") for n in range(rng.randint(1, 3)))]}}

    workers = [
        {"groupName": f"group-{n}", "replicas": count, "minReplicas": count, "template": template()}
        for n, count in enumerate(rng.choices([1, 2], k=rng.randint(1, 2)))
    ]
    labels = {"ray.io/gang-scheduling-enabled": "true", YUNIKORN + "app-id": name}
    spec = {"headGroupSpec": {"template": template()}, "workerGroupSpecs": workers}
    return manifest("ray.io/v1", "RayCluster", name, labels=labels, spec=spec)


def random_gang(rng, operator, name):
    """Return the pods in the order of their creation. `name` is the namespace and the application id."""
    children = expand({"spark": _spark, "ray": _ray}[operator](rng, name), name).children
    pods = []
    for child in children:
        metadata = child.item["metadata"]
        labels = metadata["labels"] | {YUNIKORN + "app-id": name, "queue": "root.gangs"}
        for _ in range(child.copies):
            item = manifest("v1", "Pod", f"pod-{len(pods)}", name, labels, metadata["annotations"])
            pods.append(item | {"spec": child.item["spec"]})
    return pods
