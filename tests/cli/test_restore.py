"""`ykconsole restore`, into SQLite and into PostgreSQL."""

import gzip
import signal
import stat
import subprocess
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import psycopg
import pytest
import yaml
from django.db import models
from django.db.utils import ConnectionHandler
from django.test.utils import isolate_apps
from environ import Env

from tests.cli.backups import (
    MB,
    MEMORY_CAP,
    database_of,
    dump,
    execute,
    finish,
    grow,
    released_backup,
    running,
    staging_folders,
    with_setup,
)
from tests.support.processes import eventually
from tests.support.product import Product, policy
from tests.upgrade import visitor
from tests.upgrade.databases import PostgreSQL, SQLite
from tests.upgrade.test_upgrade import assert_contains, differences, released
from ykconsole.backup import files
from ykconsole.backup.postgresql import replace_rows

pytestmark = pytest.mark.slow

RECORDED = released("sqlite.json.gz")


@pytest.fixture(scope="module")
def server(postgres):
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute("ALTER SYSTEM SET fsync = off")
        connection.execute("ALTER SYSTEM SET timezone = 'Asia/Tokyo'")  # SQLite's times name no zone
        connection.execute("SELECT pg_reload_conf()")
    return postgres


@pytest.fixture(params=["sqlite", "postgresql"])
def product(request, tmp_path):
    """An installation with no tables yet."""
    is_sqlite = request.param == "sqlite"
    database = SQLite(tmp_path) if is_sqlite else PostgreSQL(request.getfixturevalue("server"))
    with Product(tmp_path, database_url=database.url) as product:
        product.database = database
        yield product


only_sqlite = pytest.mark.parametrize("product", ["sqlite"], indirect=True)
only_postgresql = pytest.mark.parametrize("product", ["postgresql"], indirect=True)


@pytest.fixture
def backup(tmp_path):
    return released_backup(tmp_path)


def test_a_backup_of_the_released_version_comes_back_whole(product, backup):
    before = backup.read_bytes()
    assert "with revision 5" in product.run("restore", backup).stdout
    assert backup.read_bytes() == before
    assert not staging_folders(product.data_dir)
    if product.database.name == "sqlite":
        assert stat.S_IMODE(database_of(product).stat().st_mode) == 0o600
    rows = product.database.rows()
    assert rows["django_session"] == rows["delivery_target"] == rows["delivery_report"] == []
    assert {source["cursor"] for source in rows["workloads_source"]} == {""}
    [change] = rows["policy_change"]
    assert (rows["delivery_clearance"], "queues" in change["adopted"]) == ([], True), "the draft keeps it"

    product.start("console")
    product.token = RECORDED["tokens"]["service"]
    answers = {path: product.call("GET", path) for path in RECORDED["api"]}
    assert_contains(
        answers["audit"]["results"].pop(0), {"action": "database.restore", "actor": "command line"}
    )
    assert list(differences(RECORDED["api"], answers)) == [
        ".status/revisions.results[0].state was 'loaded', and is 'saved'"  # until a worker has looked
    ]
    assert yaml.safe_load(product.run("export", "--change", change["id"]).stdout) == released("draft.yaml")
    assert_contains(visitor.whoami(product, visitor.sign_in(product, "editor")), {"role": "editor"})
    assert visitor.whoami(product, token=RECORDED["tokens"]["revoked"]) == 401

    # The newest token and 520 patterns were deleted, and their ids must not come back.
    assert product.call("POST", "tokens", {"name": "new", "role": "viewer", "service": True})["id"] == 8
    assert product.call("POST", "namespace-patterns", {"pattern": "^new$"})["id"] > 523, "no id is used again"
    product.call("POST", "revisions", {"digest": product.call("GET", "draft")["digest"]})
    assert product.status()["revision"] == 6


def test_a_running_installation_goes_back_only_on_request_and_overwrites_no_newer_policy(product, backup):
    product.start("console")
    product.start("worker", "--lane=delivery")
    eventually(lambda: product.database.rows()["delivery_target"])
    product.run("restore", backup)  # what the worker has stored is not worth a question
    product.token = RECORDED["tokens"]["service"]
    product.call("PUT", "policy", policy(routing={"enabled": False}), discard_draft="true")
    assert product.wait_for("written", "policy")["revision"] == 6
    delivered = (product.data_dir / "policy.json").read_bytes()

    refusal = product.run("restore", backup, status=1).stderr
    assert "already has revisions, users, tokens, audit log entries" in refusal
    assert product.status()["revision"] == 6

    # An admin once allowed this very content to be overwritten.
    digest = product.call("GET", "revisions/6")["digest"]
    execute(backup, "INSERT OR REPLACE INTO delivery_clearance VALUES ('policy', ?, 5, 0)", digest)
    with backup.open("rb") as file, running(product, "restore", "-", "--replace", stdin=file) as restore:
        finish(restore)
    assert product.wait_for("drift", "policy")["revision"] == 5
    assert (product.data_dir / "policy.json").read_bytes() == delivered


@only_sqlite
def test_bad_input_changes_nothing(product, backup, tmp_path):
    def altered(*statements):
        (file := tmp_path / uuid.uuid4().hex).write_bytes(good)
        for statement in statements:
            execute(file, statement)
        return file.read_bytes()

    good = backup.read_bytes()
    product.run("apply", "-", input=policy())
    before = dump(database_of(product))
    for message, content in [
        ("is empty", b""),
        ("unpack it first", gzip.compress(good)),
        (f"has {len(good) - 1:,} of {len(good):,} bytes", good[:-1]),
        ("is longer than", good.replace(b"\n", b"\r\n")),
        ("is damaged", good[: len(good) // 2].ljust(len(good), b"\0")),
        ("not a ykconsole database", altered("DROP TABLE policy_revision")),
        ("no such table: workloads_node", altered("DROP TABLE workloads_node")),
        (
            "newer version of ykconsole (it has the migration policy.9999_later)",
            altered("INSERT INTO django_migrations VALUES (NULL, 'policy', '9999_later', datetime())"),
        ),
    ]:
        backup.write_bytes(content)
        assert message in product.run("restore", backup, "--replace", status=1).stderr
    backup.write_bytes(good)
    backup.with_name(f"{backup.name}-wal").write_bytes(b"commits")
    assert "newest changes are in" in product.run("restore", backup, "--replace", status=1).stderr
    assert dump(database_of(product)) == before
    assert not staging_folders(product.data_dir)


@only_sqlite
def test_a_full_disk_or_a_kill_changes_nothing(product, backup):
    product.run("apply", "-", input=policy())
    before, log = dump(database_of(product)), product.data_dir / "ykconsole.sqlite3-wal"
    # Bring it up to this version, so that no migration makes the copy grow.
    product.run("restore", backup, data_dir=product.folder / "other")
    product.run("backup", backup, data_dir=product.folder / "other")
    grow(backup, 12 * MB)
    content = backup.read_bytes()

    with running(product, "restore", backup, "--replace", file_size=MB) as restore:
        assert "cannot be copied" in finish(restore, 1)
    # The copy fits. The write-ahead log is a little larger, and does not.
    with running(product, "restore", backup, "--replace", file_size=len(content) + 20_000) as restore:
        assert "cannot use the database" in finish(restore, 1)
    with running(product, "restore", "-", "--replace") as restore:
        restore.stdin.write(content[:28] + b"\xff" * 4 + content[32:100])  # it declares 17 TB
        assert "of free space" in finish(restore, 1)
    with running(product, "restore", "-", "--replace") as restore:
        restore.stdin.write(content[: 2 * MB])
        restore.send_signal(signal.SIGTERM)
        finish(restore, 1)
    assert not staging_folders(product.data_dir)

    kill_in_the_last_step = """
import os, sys
def trace(frame, *_):
    if frame.f_code.co_name == "raise_if_locked":
        os.kill(os.getpid(), 9)
from ykconsole.backup import files
files.require_space = lambda *_: sys.settrace(trace)
"""
    with_setup(product, kill_in_the_last_step)
    product.run("restore", backup, "--replace", status=-9)
    assert log.stat().st_size > MB
    assert dump(database_of(product)) == before


@only_sqlite
def test_a_newer_or_damaged_database_is_replaced_unless_sqlite_cannot_open_it(product, backup):
    database = database_of(product)
    database.write_text("not a database, but long enough to look like one" * 9)
    assert "to another folder" in product.run("restore", backup, "--replace", status=1).stderr

    database.write_bytes(backup.read_bytes())
    execute(database, "INSERT INTO django_migrations VALUES (NULL, 'policy', '9999_later', datetime())")
    [(page,)] = execute(database, "SELECT rootpage FROM sqlite_master WHERE name = 'accounts_user'")
    with database.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))
    product.run("restore", backup, "--replace")
    assert execute(database, "PRAGMA integrity_check") == [("ok",)]
    assert execute(database, "SELECT * FROM django_migrations WHERE name = '9999_later'") == []


@only_sqlite
def test_the_logs_disk_space_comes_back_when_an_older_reader_ends(product, backup):
    product.run("migrate")
    grow(backup, 12 * MB)
    database, log = database_of(product), product.data_dir / "ykconsole.sqlite3-wal"
    with files.connect(database) as reader:
        reader.executescript("BEGIN; SELECT * FROM policy_revision")
        with running(product, "restore", backup) as restore:
            eventually(lambda: execute(database, "SELECT 1 FROM policy_revision"))
            with pytest.raises(subprocess.TimeoutExpired):
                restore.wait(1)
            assert log.stat().st_size > 10 * MB
            reader.execute("COMMIT")
            finish(restore)
        assert log.stat().st_size == 0


def test_a_restore_waits_for_the_workers_run_so_that_no_newer_cursor_is_kept(product, backup, tmp_path):
    product.run("migrate")
    run_of_the_worker = """
import time
from pathlib import Path
from ykconsole.worker.locks import try_lock
from ykconsole.workloads.models import Source
with try_lock("workloads.follow"):
    print("following", flush=True)
    while True:
        with try_lock("migrate") as is_free:  # the first lock that a restore takes
            if not is_free:
                break
        time.sleep(0.05)
    time.sleep(1.5)
    Source(name="pods", cursor="newer than the backup").save()
"""
    with running(product, "django", "shell", "--no-imports", "--command", run_of_the_worker) as worker:
        assert worker.stdout.readline() == b"following\n"
        product.run("restore", backup)
        finish(worker)
    assert {source["cursor"] for source in product.database.rows()["workloads_source"]} == {""}


@only_postgresql
def test_postgresql_takes_all_or_nothing(product, backup):
    def state():
        with product.database.connect() as connection:
            sequences = connection.execute("SELECT sequencename, last_value FROM pg_sequences").fetchall()
        return product.database.rows(), sorted(sequences)

    product.run("apply", "-", input=policy())
    before, good = state(), backup.read_bytes()
    too_long_for_an_index = "hex(randomblob(3000))"
    for value in (too_long_for_an_index, "'a' || char(0)"):
        backup.write_bytes(good)
        [(row,)] = execute(backup, "SELECT id FROM workloads_queuesample LIMIT 1 OFFSET 2")
        execute(backup, f"UPDATE workloads_queuesample SET queue = {value} WHERE id = ?", row)
        refusal = product.run("restore", backup, "--replace", status=1).stderr
        assert f"row of workloads_queuesample with the rowid {row}:" in refusal
    backup.write_bytes(good)
    execute(backup, "UPDATE accounts_token SET user_id = 99")  # found only at the commit
    assert "accounts_token" in product.run("restore", backup, "--replace", status=1).stderr
    assert state() == before

    with product.database.connect() as connection:
        connection.execute("INSERT INTO django_migrations VALUES (999, 'policy', '9999_later', now())")
    assert "a new, empty database" in product.run("restore", backup, "--replace", status=1).stderr


@isolate_apps("ykconsole.policy")
def test_kinds_of_column_that_no_model_has_yet_reach_postgresql(server, tmp_path, django_db_blocker):
    values = {
        models.DurationField: timedelta(days=2, microseconds=7),
        models.UUIDField: uuid.UUID(int=7),
        models.BinaryField: b"\0\\x\xff",
        models.DateField: date(2027, 1, 31),
        models.DateTimeField: datetime(2027, 1, 31, 23, 59, 59, 7, UTC),
        models.FloatField: 0.1 + 0.2,
        models.BooleanField: False,
        models.TextField: "\\N\t\\.\r\n“🦄”",
        models.JSONField: {"a": [None, "\\"]},
    }
    fields = {kind.__name__.lower(): kind(null=True) for kind in values}
    row = dict(zip(fields, values.values(), strict=True)) | {"price": Decimal("12.34")}
    fields["price"] = models.DecimalField(max_digits=6, decimal_places=2, null=True)
    model = type("Later", (models.Model,), fields | {"__module__": "ykconsole.policy.models"})
    file, url = tmp_path / "source", server.create_database()
    source, destination = (
        ConnectionHandler({"default": Env.db_url_config(each)})["default"]
        for each in (f"sqlite:///{file}", url)
    )
    with django_db_blocker.unblock():
        for connection in (source, destination):
            with connection.schema_editor(atomic=False) as editor:
                editor.create_model(model)
        insert = models.sql.InsertQuery(model)
        insert.insert_values(list(fields.values()), [model(**row), model()])
        insert.get_compiler(connection=source).execute_sql()
        source.close()
        with files.connect(file) as copy:
            replace_rows(copy, destination, [model])
        destination.close()
    with psycopg.connect(url) as connection:
        stored = connection.execute(f"SELECT {', '.join(row)} FROM policy_later ORDER BY id").fetchall()
    assert stored == [tuple(row.values()), (None,) * len(row)]


def test_a_database_three_times_the_cap_on_memory_streams_into_both(server, backup, tmp_path):
    source, sqlite = Product(tmp_path / "source"), Product(tmp_path / "sqlite")
    postgresql = Product(tmp_path / "postgresql", database_url=server.create_database())
    source.data_dir.mkdir()
    backup.rename(database := database_of(source))
    execute(database, "PRAGMA journal_mode = DELETE")  # quicker to fill
    grow(database, 3 * MEMORY_CAP)
    execute(database, "PRAGMA journal_mode = WAL")
    total = "SELECT count(*), sum(length(detail)) FROM accounts_auditentry WHERE actor = 'filler'"
    try:
        for target in (sqlite, postgresql):
            with (
                running(source, "backup", "-", memory=MEMORY_CAP) as sender,
                running(target, "restore", "-", memory=MEMORY_CAP, stdin=sender.stdout) as receiver,
            ):
                finish(receiver)
                finish(sender)
        with psycopg.connect(postgresql.settings["database_url"]) as connection:
            copied = connection.execute(total).fetchall()
        assert copied == execute(database_of(sqlite), total) == execute(database, total)
    finally:  # pytest keeps its folders
        database.unlink()
        database_of(sqlite).unlink(missing_ok=True)
