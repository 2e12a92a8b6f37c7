"""Importing, publishing, editing and browsing the policy, through a console process on SQLite."""

import random
import re
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from benchmarks.figures import Figure, median_ms
from tests.support.accounts import PASSWORD
from tests.support.product import Product, policy
from ykconsole.engine.queues.validation import MAX_LEVELS

# The children of each parent, until the tree has its size.
SHAPES = {"balanced": 17, "flat": 10**6, "deep": 1}


def run(options: Namespace, folder: Path) -> Iterator[Figure]:
    chance = random.Random(options.seed)
    for queues in 500, 5_000:
        with Product(folder / str(queues)) as product:
            product.start("console")
            yield from Measurement(product, queues, chance).figures()


def make_queues(size: int, width: int, chance: random.Random) -> list[dict[str, Any]]:
    """Breadth first. A chain that reaches the deepest level allowed starts again at the top."""
    root: dict[str, Any] = {"name": "root", "queues": []}
    parents = [(root, 1)]
    for number in range(size - 1):
        parent, level = parents[number // width]
        if level == MAX_LEVELS:
            parent, level = root, 1
        cores = 1000 - 20 * level - chance.randrange(20)
        queue = {
            "name": f"q{number}-{chance.randrange(16**4):x}",
            "submitacl": f" team-{chance.randrange(500)}",
            "resources": {"max": {"vcore": str(cores), "memory": f"{4 * cores}Gi"}},
            "properties": {"priority.offset": str(chance.randrange(100))},
        }
        parent.setdefault("queues", []).append(queue)
        parents.append((queue, level + 1))
    for queue, _ in parents:
        if "queues" not in queue:
            queue["resources"]["guaranteed"] = {"vcore": f"{chance.randrange(1, 100)}m", "memory": "64Mi"}
    return [root]


def make_policy(queues: int, width: int, chance: random.Random) -> bytes:
    overrides = [
        {
            "name": f"override-{number}",
            "priority": number,
            "namespaceSelector": {"matchLabels": {"team": f"team-{chance.randrange(500)}"}},
            "memoryRequestToLimitPercent": chance.randrange(1, 100),
        }
        for number in range(queues // 25)
    ]
    patterns = [{"pattern": f"^t{number}-{chance.randrange(10**6)}-.*$"} for number in range(queues // 5)]
    rules = [
        {"name": "provided", "filter": {"groups": [f"team-{number}"]}} for number in range(queues // 100)
    ]
    partition = {"name": "default", "placementrules": rules, "queues": make_queues(queues, width, chance)}
    document = policy(overrides=overrides, namespacePatterns=patterns, scheduler={"partitions": [partition]})
    return yaml.dump(document, Dumper=yaml.CSafeDumper).encode()


class Measurement:
    def __init__(self, product: Product, queues: int, chance: random.Random) -> None:
        self.product, self.queues, self.chance = product, queues, chance
        self.size = f"{queues:,} queues, {queues // 5:,} patterns, {queues // 25} overrides"
        product.call("POST", "users", {"username": "admin", "role": "admin", "password": PASSWORD})
        self.submit("/sign-in/", login="admin", password=PASSWORD)

    def get(self, path: str) -> str:
        response = self.product.http.get(self.product.url + path, timeout=120, allow_redirects=False)
        assert response.status_code == 200, path
        return response.text

    def submit(self, path: str, **typed: object) -> None:
        hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]+)"', self.get(path)))
        response = self.product.http.post(self.product.url + path, hidden | typed, allow_redirects=False)
        assert response.is_redirect, response.text

    def put(self, path: str, content: bytes) -> None:
        headers = {"Authorization": f"Bearer {self.product.token}", "Content-Type": "application/yaml"}
        response = self.product.http.put(f"{self.product.url}/api/v1/{path}", content, headers=headers)
        assert response.ok, response.text

    def last_queue(self) -> Any:
        return self.product.call("GET", "queues", offset=self.queues - 1)["results"][0]

    def timed(self, name: str, job: Any, at_most: float | None = None, repeats: int = 5) -> Figure:
        return Figure(f"{name}; {self.size}", median_ms(job, repeats), "ms", at_most=at_most)

    def figures(self) -> Iterator[Figure]:
        for shape, width in reversed(SHAPES.items()):
            apply = partial(self.put, "policy", make_policy(self.queues, width, self.chance))
            yield self.timed(f"Import and publish a new {shape} tree", apply, 3000, 1)
            last = self.last_queue()
            for what, query in (
                ("", ""),
                (" at its last queue", f"?show={last['id']}"),
                (", searched", "?q=1"),
            ):
                yield self.timed(f"The {shape} tree's page{what}", partial(self.get, f"/queues/{query}"), 300)
        yield self.timed("Apply the same file again", apply, 3000, 3)
        yield from self.edits()
        yield from self.reads()

    def edits(self) -> Iterator[Figure]:
        call, numbers = self.product.call, count(1)

        def publish() -> None:
            call("POST", "revisions", {"digest": call("GET", "draft")["digest"]})

        def add_pattern() -> None:
            self.submit("/patterns/add/", pattern=f"^new-{next(numbers)}$", list="bypass")

        def change_queue() -> None:
            call("PATCH", f"queues/{queue}", {"maxapplications": next(numbers)})

        text = make_policy(self.queues, SHAPES["balanced"], self.chance)
        yield self.timed("Import on the page", partial(self.submit, "/import/", text=text), 3000, 1)
        yield self.timed("Discard the draft", partial(self.submit, "/discard/"), repeats=1)
        queue = self.last_queue()["id"]
        yield self.timed("Change a queue through the API", change_queue)
        yield self.timed("Review and publish the draft through the API", publish, 3000, 1)
        yield self.timed("Roll back", partial(call, "POST", "revisions", {"rollbackTo": 3}), 3000, 1)
        yield self.timed("Add a pattern on its page", add_pattern)

    def reads(self) -> Iterator[Figure]:
        last = self.last_queue()
        pages = ["overrides", "patterns", "settings", "rules", "queues/partitions", "import"]
        lists = [
            "overrides",
            "namespace-patterns",
            "queues",
            "placement-rules",
            "revisions",
            "draft",
            "policy",
        ]
        paths = {f"`{path}`": path for path in [*map("/{}/".format, pages), *map("/api/v1/{}".format, lists)]}
        paths |= {
            "A queue's form": f"/queues/{last['id']}/",
            "Unfold a queue": f"/queues/lines/?parent={last['parentId']}",
            "Ask before deleting a branch": f"/queues/{last['parentId']}/delete/",
        }
        for name, path in paths.items():
            yield self.timed(name, partial(self.get, path), 200)
        for path in "/export/", "/api/v1/revisions/4/diff":
            yield self.timed(f"`{path}`", partial(self.get, path), repeats=3)
