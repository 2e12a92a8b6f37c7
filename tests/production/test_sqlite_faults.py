"""A console and a worker on SQLite, with a disk that is full or a database that stays locked."""

import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain

import pytest
from django.urls import reverse

from tests.production.outages import SmallDisk, in_time, overriding, probe, sign_in, wait_until_written
from tests.support.accounts import PASSWORD
from tests.support.processes import eventually
from tests.support.product import COMMAND, Product, policy
from ykconsole.clients.files import write_private
from ykconsole.common import navigation

FULL = "the database's disk is full"
LOCKED = "another process keeps the database locked"

# The program, with a wait for the lock that a test can afford.
IMPATIENT = """
from ykconsole.config import env_vars
database = env_vars.database
def impatient(folder):
    settings = database(folder)
    settings["OPTIONS"]["timeout"] = 4
    return settings
env_vars.database = impatient
if __name__ == "__main__":
    from ykconsole.cli.main import main
    main()
"""


@pytest.fixture
def disk(tmp_path):
    with SmallDisk(tmp_path / "disk") as disk:
        yield disk


def put_policy(product, percent):
    return product.request("PUT", "policy", policy(**overriding(percent)))


def test_on_a_full_disk_reading_works_and_writing_names_the_cause(tmp_path, disk):
    with Product(tmp_path, command=[*disk.entering, *COMMAND], data_dir=disk.folder) as product:
        console = product.start("console")
        worker = product.start("worker", "--lane", "delivery")
        product.publish(wait=False, **overriding(1))
        product.call("POST", "users", {"username": "admin", "role": "admin", "password": PASSWORD})
        browser, _ = sign_in(product.url, "admin")
        # A token's first use is a write.
        product.token = product.call("POST", "tokens", {"name": "unused", "role": "admin"})["secret"]
        eventually(lambda: (disk.root / "policy.json").exists())

        disk.fill()
        eventually(lambda: "worker.check_broker failed" in worker.output())
        # SQLite's log may have room left in its file.
        eventually(lambda: disk.fill() or sign_in(product.url, "admin")[1].status_code == 503, interval=0)
        assert probe(product, "/readyz") == (200, f"ready only for reading: {FULL}")
        for path in ("status", "policy", "draft", "draft/impact", "revisions", "applications", "audit"):
            product.call("GET", path)
        for entry in chain(*navigation.SECTIONS.values()):
            if entry.role != "lead":  # an admin is sent on to their own review page
                answer = browser.get(product.url + reverse(entry.route), allow_redirects=False)
                assert answer.status_code == 200
        assert 'collector="delivery"} 1' in probe(product, "/metrics")[1]
        for response in put_policy(product, 2), sign_in(product.url, "admin")[1]:
            assert (response.status_code, "disk is full" in response.text) == (503, True)
        # So large that SQLite runs out of space in the middle of the transaction, and not at its end.
        queues = [{"name": f"queue-{n}", "properties": {"note": "x" * 1000}} for n in range(1500)]
        large = policy(
            scheduler={"partitions": [{"name": "default", "queues": [{"name": "root", "queues": queues}]}]}
        )
        assert FULL in product.request("PUT", "policy", large).json()["detail"]
        assert "disk is full" in product.run("apply", "-", input=large, status=1).stderr
        eventually(lambda: not list(disk.root.rglob("*.staged")))

        disk.free()
        assert probe(product, "/readyz") == (200, "ok")
        assert put_policy(product, 3).ok
        assert wait_until_written(product)["revision"] == 2
        eventually(lambda: product.status()["worker"]["healthy"])

        # With no connection left, even reading needs a new file.
        assert (console.stop(), worker.stop()) == (0, 0)
        product.run("export")
        disk.fill()
        console.ready = lambda: probe(product, "/healthz") == (200, "ok")
        console.start()
        assert probe(product, "/readyz") == (503, FULL)
        assert FULL in product.request("GET", "status").json()["detail"]
        disk.free()
        assert probe(product, "/readyz") == (200, "ok")


def test_a_file_that_does_not_fit_leaves_the_old_one_and_nothing_else(disk):
    write_private(disk.root / "file", b"old")
    disk.fill()
    with pytest.raises(OSError, match="No space left"):
        write_private(disk.root / "file", b"new")
    assert sorted(path.name for path in disk.root.iterdir()) == ["file", "filler"]
    assert (disk.root / "file").read_bytes() == b"old"


def test_a_database_that_stays_locked_can_be_read_and_writers_do_not_pile_up(tmp_path):
    (program := tmp_path / "impatient.py").write_text(IMPATIENT)
    with Product(tmp_path, command=[sys.executable, program]) as product:
        product.start("console")
        assert product.token
        with closing(sqlite3.connect(product.data_dir / "ykconsole.sqlite3")) as other:
            other.execute("BEGIN IMMEDIATE")
            assert product.call("GET", "tokens")["results"][0]["lastUsedAt"] is None
            with ThreadPoolExecutor(8) as pool:  # without the short wait, each would take 4 s
                responses = in_time(lambda: list(pool.map(put_policy, [product] * 12, range(1, 13))))
            assert {(each.status_code, LOCKED in each.text) for each in responses} == {(503, True)}
            assert probe(product, "/readyz") == (200, f"ready only for reading: {LOCKED}")
            other.rollback()
            assert probe(product, "/readyz") == (200, "ok")

            other.execute("BEGIN IMMEDIATE")
            with ThreadPoolExecutor() as pool:
                write = pool.submit(put_policy, product, 1)
                with pytest.raises(TimeoutError):  # writers are patient again
                    write.result(timeout=1.5)
                other.rollback()
                assert write.result().ok
