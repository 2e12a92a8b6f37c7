"""A console and a worker on a PostgreSQL that hangs, is slow, or refuses to write."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.production.outages import frozen, in_time, overriding, probe, sign_in, wait_until_written
from tests.support.accounts import PASSWORD
from tests.support.processes import eventually
from tests.support.product import Product, policy
from ykconsole.config.backends.postgresql import liveness


@pytest.fixture(scope="module")
def product(postgres, tmp_path_factory):
    with Product(tmp_path_factory.mktemp("product"), database_url=postgres.create_database()) as product:
        product.start("console")
        product.worker = product.start("worker", "--lane", "delivery")
        product.publish(wait=False, **overriding(1))
        product.call("POST", "users", {"username": "tenant-a", "role": "viewer", "password": PASSWORD})
        wait_until_written(product)
        yield product


@pytest.fixture
def database(product):
    with psycopg.connect(product.settings["database_url"], autocommit=True) as connection:
        yield connection


def put_policy(product, percent):
    return product.request("PUT", "policy", policy(**overriding(percent)))


def wait_for_blocked_sessions(database, count):
    query = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    eventually(lambda: database.execute(query).fetchone()[0] >= count)


def test_a_hung_server_is_named_in_time_and_needs_no_restart(product, postgres, database):
    def call_from_30_clients():
        with ThreadPoolExecutor(30) as clients:
            return list(clients.map(lambda _: product.request("GET", "status"), range(30)))

    assert {response.status_code for response in call_from_30_clients()} == {200}  # fills the pool
    impatient = product.settings["database_url"] + "?connect_timeout=3"
    with ThreadPoolExecutor() as pool, database.transaction():
        database.execute("LOCK TABLE policy_changecontrol")
        # These two are in the middle of a transaction when the server stops.
        command = pool.submit(product.run, "rollback", 1, status=1, database_url=impatient)
        wait_for_blocked_sessions(database, 1)
        write = pool.submit(put_policy, product, 2)
        wait_for_blocked_sessions(database, 2)
        with frozen(postgres):
            readiness = pool.submit(probe, product, "/readyz")
            responses = [*in_time(call_from_30_clients), in_time(write.result)]
            assert {(each.status_code, "not answering" in each.text) for each in responses} == {(503, True)}
            assert readiness.result() == (503, "the database is not answering")
            assert probe(product, "/healthz") == (200, "ok")
            assert "the server did not answer" in in_time(command.result).stderr
            eventually(lambda: "deliver failed: the server did not answer" in product.worker.output())
    eventually(lambda: probe(product, "/readyz") == (200, "ok"))
    assert put_policy(product, 3).ok
    assert wait_until_written(product)["revision"] == 2
    eventually(lambda: product.status()["worker"]["healthy"])
    assert "passed its deadline" not in product.worker.output()


def test_a_long_wait_is_not_cut_even_if_the_server_takes_no_more_connections(product, postgres, database):
    with ThreadPoolExecutor() as pool, psycopg.connect(postgres.url(), autocommit=True) as admin:
        with database.transaction():
            database.execute("LOCK TABLE policy_changecontrol")
            write = pool.submit(put_policy, product, 4)
            wait_for_blocked_sessions(database, 1)
            time.sleep(3)
            admin.execute(f"ALTER DATABASE {database.info.dbname} ALLOW_CONNECTIONS false")
            time.sleep(3)
            admin.execute(f"ALTER DATABASE {database.info.dbname} ALLOW_CONNECTIONS true")
            assert not write.done()
        assert write.result().ok


def test_a_pooler_in_front_of_a_hung_server_does_not_count_as_an_answer(monkeypatch):
    monkeypatch.setattr(liveness, "_last_check", liveness._Check())
    with socket.create_server(("127.0.0.1", 0)) as pooler, ThreadPoolExecutor() as pool:
        address = f"host=127.0.0.1 port={pooler.getsockname()[1]} sslmode=disable gssencmode=disable"
        problem = pool.submit(liveness.server_problem, f"{address} connect_timeout=2")
        with pooler.accept()[0] as client:
            client.recv(1000)
            client.sendall(b"R\0\0\0\x08\0\0\0\0" + b"Z\0\0\0\x05I")  # authenticated, and ready for a query
            assert b"SELECT 1" in client.recv(1000)
            assert in_time(problem.result) == "the server did not answer within 2 s"


def test_on_a_full_disk_reading_works_and_writing_names_the_cause(product, database):
    database.execute("UPDATE accounts_token SET last_used_at = NULL")
    database.execute(
        "CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'"
    )
    try:
        for table in ("accounts_token", "accounts_cache", "policy_revision"):
            database.execute(
                f"CREATE TRIGGER t BEFORE INSERT OR UPDATE ON {table} EXECUTE FUNCTION no_space()"
            )
        assert product.call("GET", "tokens")["results"][0]["lastUsedAt"] is None
        for response in put_policy(product, 5), sign_in(product.url, "tenant-a")[1]:
            assert (response.status_code, "disk is full" in response.text) == (503, True)
    finally:
        database.execute("DROP FUNCTION no_space CASCADE")
    assert product.call("GET", "tokens")["results"][0]["lastUsedAt"]


def test_on_a_read_only_server_reading_works_and_writing_names_the_cause(product, database):
    def set_read_only(value):
        database.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        database.execute("SELECT pg_reload_conf()")

    database.execute("UPDATE accounts_token SET last_used_at = NULL")
    set_read_only("on")
    try:
        eventually(
            lambda: probe(product, "/readyz") == (200, "ready only for reading: the database is read-only")
        )
        assert product.status()["revision"]
        response = put_policy(product, 6)
        assert (response.status_code, "the database is read-only" in response.text) == (503, True)
    finally:
        set_read_only("off")
    eventually(lambda: put_policy(product, 6).ok)
