"""The commands that a pipeline runs: policy tests, and commands through a console."""

import random
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import yaml

from benchmarks.bench_policy import SHAPES, make_policy
from benchmarks.figures import Figure, median_ms
from tests.support.product import Product

CASES = 1000


def run(options: Namespace, folder: Path) -> Iterator[Figure]:
    chance = random.Random(options.seed)
    for queues in 500, 5_000:
        with Product(folder / str(queues)) as product:
            write_files(product.folder, queues, chance)
            test = partial(
                product.run, "test", "tests.yaml", "--policy", "policy.yaml", "--junit", "junit.xml"
            )
            name = f"`test`: {CASES:,} cases, each with its own Deployment's file; {queues:,} queues"
            yield Figure(name, median_ms(test), "ms", at_most=2000)
            product.start("console")
            product.run("apply", "policy.yaml")
            for where, settings in (
                ("--server", {"server": product.url, "token": product.token}),
                ("database", {}),
            ):
                for words in ["status"], ["diff", "policy.yaml"]:
                    time = median_ms(partial(product.run, *words, **settings))
                    yield Figure(f"`{words[0]}`, {where}; {queues:,} queues", time, "ms")


def write_files(folder: Path, queues: int, chance: random.Random) -> None:
    """Write a policy, and cases that ask for different leaf queues, from different namespaces."""
    document = yaml.load(make_policy(queues, SHAPES["balanced"], chance), yaml.CSafeLoader)
    document["spec"]["routing"] = {"enabled": True}
    partition = document["spec"]["scheduler"]["partitions"][0]
    partition["placementrules"].append({"name": "provided"})
    cases = []
    for number in range(CASES):
        path, queue = "root", partition["queues"][0]
        while "queues" in queue:
            queue = chance.choice(queue["queues"])
            path += f".{queue['name']}"
        team, memory = queue["submitacl"].strip(), f"{chance.randrange(100, 4000)}Mi"
        container = {"name": "main", "image": "app", "resources": {"limits": {"cpu": 1, "memory": memory}}}
        template = {"metadata": {"labels": {"queue": path}}, "spec": {"containers": [container]}}
        objects = [
            {"kind": "Namespace", "metadata": {"name": f"n{number}", "labels": {"team": team}}},
            {
                "kind": "Deployment",
                "metadata": {"name": "web"},
                "spec": {"replicas": 3, "template": template},
            },
        ]
        (folder / f"{number}.yaml").write_text(yaml.dump_all(objects, Dumper=yaml.CSafeDumper))
        expect = {"outcome": "runs", "queue": path, "limits": {"memory": memory}}
        cases.append({"name": f"case {number}", "file": f"{number}.yaml", "groups": [team], "expect": expect})
    tests = {"apiVersion": "ykconsole/v1", "kind": "PolicyTest", "cases": cases}
    for name, content in ("policy", document), ("tests", tests):
        (folder / f"{name}.yaml").write_text(yaml.dump(content, Dumper=yaml.CSafeDumper))
