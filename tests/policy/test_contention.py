"""Writers that really overlap: two console processes on one PostgreSQL."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.support.product import Product, policy

WRITERS = 8


@pytest.fixture(scope="module")
def consoles(postgres, redis, tmp_path_factory):
    shared = {"database_url": postgres.create_database(), "redis_url": redis.url}
    folder = tmp_path_factory.mktemp("consoles")
    with Product(folder / "a", **shared) as first, Product(folder / "b", **shared) as second:
        first.start("console")
        second.start("console")
        yield first, second


def at_once(consoles, method, path, body_of, **headers):
    """The status of each writer's request, sorted."""
    gate = threading.Barrier(WRITERS)
    headers["Authorization"] = f"Bearer {consoles[0].token}"

    def send(number):
        with requests.Session() as http:
            http.trust_env = False
            gate.wait()
            url = f"{consoles[number % 2].url}/api/v1/{path}"
            return http.request(method, url, json=body_of(number), headers=headers, timeout=120).status_code

    with ThreadPoolExecutor(WRITERS) as pool:
        return sorted(pool.map(send, range(WRITERS)))


def one_override(number):
    return policy(overrides=[{"name": f"o{number}"}])


def test_simultaneous_applies_get_consecutive_numbers_and_leave_the_draft_on_the_last(consoles):
    assert at_once(consoles, "PUT", "policy?discard_draft=true", one_override) == [200] * WRITERS
    numbers = [revision["number"] for revision in consoles[0].call("GET", "revisions")["results"]]
    assert numbers == list(range(len(numbers), 0, -1))
    assert len(numbers) >= WRITERS
    (row,) = consoles[1].call("GET", "overrides")["results"]
    assert consoles[0].call("GET", "policy")["spec"]["overrides"] == [{"name": row["name"]}]


def test_only_one_of_those_who_read_the_same_version_may_write(consoles):
    etag = {"If-Match": consoles[0].request("GET", "policy").headers["ETag"]}
    statuses = at_once(consoles, "PUT", "policy?discard_draft=true", lambda n: one_override(n + 100), **etag)
    assert statuses == [200] + [412] * (WRITERS - 1)

    path = f"overrides/{consoles[0].call('GET', 'overrides')['results'][0]['id']}"
    etag = {"If-Match": consoles[0].request("GET", path).headers["ETag"]}
    assert at_once(consoles, "PATCH", path, lambda n: {"priority": n}, **etag) == [200] + [412] * (
        WRITERS - 1
    )


def test_edits_that_are_each_valid_cannot_together_promise_too_much(consoles):
    def guaranteed(name, cores):
        return {"name": name, "parent": True, "resources": {"guaranteed": {"vcore": cores}}}

    consoles[0].call("PUT", "draft", {"partitions": [{"name": "default", "queues": [guaranteed("team", 3)]}]})
    (team,) = consoles[0].call("GET", "queues", name="team")["results"]
    statuses = at_once(
        consoles, "POST", "queues", lambda n: guaranteed(f"q{n}", 1) | {"parentId": team["id"]}
    )
    assert statuses == [201] * 3 + [400] * (WRITERS - 3)

    reviewed = {"digest": consoles[0].call("GET", "draft")["digest"]}
    assert at_once(consoles, "POST", "revisions", lambda _: reviewed) == [200] * (WRITERS - 1) + [201]
    consoles[1].call("PATCH", f"queues/{team['id']}", {"name": "renamed"})
    assert len(consoles[0].call("GET", "queues", q="root.renamed.")["results"]) == 3
