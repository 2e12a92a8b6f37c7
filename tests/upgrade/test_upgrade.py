"""What 64b298e wrote is still there after an upgrade.

The product is reached only through its commands, its API and the cluster, so that moving code never calls for
a change here.
"""

import gzip
import json
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import pytest
import yaml

from tests.support.processes import eventually
from tests.support.product import Product
from tests.upgrade import visitor
from tests.upgrade.databases import PostgreSQL, SQLite
from tests.upgrade.visitor import CONFIGMAPS, PASSWORD

RELEASE = Path(__file__).parent / "64b298e"
# Sessions and sign-in counters expire, and Django keeps the other two in step with the models.
DISPOSABLE_TABLES = {"django_session", "accounts_cache", "django_content_type", "auth_permission"}
# The shared draft became a change. The API's recorded answers show that every value and id of it is kept.
MOVED_TABLES = {
    "policy_draft",
    "policy_partition",
    "policy_queue",
    "policy_placementrule",
    "delivery_clearance",
}
# If these change, a user's new pods leave the application that their running pods are in.
APPLICATION_IDS = {
    "retired-7": "yunikorn-retired-7-autogen-2e7105465873c880",
    "reports": "yunikorn-reports-autogen-7251f21831a32bae",
    "dev-tools": "yunikorn-dev-tools-autogen-f49ce9221a067f82",
}
PUBLISH_THE_DRAFT = """
INSERT INTO policy_revision (number, document, digest, author, message, created_at)
SELECT 6, policy, digest, edited_by, '', edited_at FROM policy_draft
"""
MIGRATE_TO = """
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
MigrationExecutor(connection).migrate({targets})
"""


def released(name):
    content = (RELEASE / name).read_bytes()
    if name.endswith(".yaml"):
        return yaml.safe_load(content)
    return json.loads(gzip.decompress(content) if name.endswith(".gz") else content)


def differences(recorded, answer, path=""):
    """Where the answer lacks something that was recorded. It may have further keys."""
    if isinstance(recorded, dict) and isinstance(answer, dict):
        for key, value in recorded.items():
            if key in answer:
                yield from differences(value, answer[key], f"{path}.{key}")
            else:
                yield f"{path}.{key} is missing"
    elif isinstance(recorded, list) and isinstance(answer, list) and len(recorded) == len(answer):
        for index, pair in enumerate(zip(recorded, answer, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif answer != (pytest.approx(recorded) if isinstance(recorded, float) else recorded):
        yield f"{path} was {recorded!r:.300}, and is {answer!r:.300}"


def assert_contains(answer, recorded):
    assert list(differences(recorded, answer)) == []


class Upgraded(Product):
    """An installation on the released database, after `ykconsole migrate`."""

    def __init__(self, folder, database, kube=None, **settings):
        super().__init__(folder, kube, database_url=database.url, **settings)
        self.recorded = released(f"{database.name}.json.gz")
        self.token = self.recorded["tokens"]["service"]
        database.restore(RELEASE)
        self.rows_before = database.rows()
        self.run("migrate")
        self.rows_after = database.rows()


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def new_database(request):
    """Makes an empty database for the installation in a folder."""
    if request.param == "sqlite":
        return SQLite
    server = request.getfixturevalue("postgres")
    with psycopg.connect(server.url(), autocommit=True) as connection:
        # Otherwise the server takes seconds to stop, flushing every database that was made.
        connection.execute("ALTER SYSTEM SET fsync = off")
        connection.execute("SELECT pg_reload_conf()")
    return lambda _: PostgreSQL(server)


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory, new_database):
    """It has no worker, which would prune the history as it ages."""
    folder = tmp_path_factory.mktemp("upgraded")
    with (
        visitor.identity_provider() as provider,
        Upgraded(folder, new_database(folder), **provider) as product,
    ):
        product.start("console")
        # Asked first, since signing in changes the users and the audit log.
        product.answers = {path: product.request("GET", path) for path in product.recorded["api"]}
        yield product


@pytest.fixture(scope="module")
def cluster(kube):
    visitor.create_namespaces(kube)
    return kube


def restore_configmap(kube, name):
    configmap = released(name)
    for key in ("uid", "resourceVersion", "creationTimestamp"):
        del configmap["metadata"][key]
    kube.request("DELETE", CONFIGMAPS[configmap["metadata"]["name"]])
    return kube.create(configmap)


def assert_admits_as_released(kube, form):
    """The one difference is the generated application id, which now belongs to one user and queue."""
    recorded = released("admission.json")[form]["pods"]
    for namespace, admitted in recorded.items():
        for key, value in admitted["labels"].items():
            assert value == f"yunikorn-{namespace}-autogen"
            admitted["labels"][key] = APPLICATION_IDS[namespace]
    # The API server takes a moment to notice a registration.
    eventually(lambda: assert_contains(visitor.admitted_pods(kube), recorded) is None, timeout=30)


def test_migrating_keeps_every_row(upgraded):
    assert upgraded.rows_before["policy_revision"]
    lost = [
        (table, row)
        for table, rows in upgraded.rows_before.items()
        for row in rows
        if table not in DISPOSABLE_TABLES | MOVED_TABLES
        and not any(row.items() <= kept.items() for kept in upgraded.rows_after.get(table, []))
    ]
    assert lost == []


def test_the_api_answers_all_that_it_did(upgraded):
    assert {path: answer.text for path, answer in upgraded.answers.items() if not answer.ok} == {}
    answers = {path: answer.json() for path, answer in upgraded.answers.items()}
    # A migration may add entries of its own, which come first.
    del answers["audit"]["results"][: -len(upgraded.recorded["api"]["audit"]["results"])]
    # The released replicas never showed that the API server reaches them, so a new one must do that first.
    newest = answers["status/revisions"]["results"][0]
    assert newest["state"] == "written"
    newest["state"] = "loaded"
    assert_contains(answers, upgraded.recorded["api"])


@pytest.mark.parametrize(
    ("name", "options"),
    [("policy.yaml", []), ("policy.yaml", ["--draft"]), ("revision-1.yaml", ["--revision=1"])],
)
def test_export_prints_the_same_policy(upgraded, name, options):
    assert yaml.safe_load(upgraded.run("export", *options).stdout) == released(name)


def test_the_released_draft_is_one_open_change_of_its_last_editor(upgraded):
    [change] = upgraded.call("GET", "changes")["results"]
    assert_contains(change, {"author": "token:service", "editors": ["token:service"], "current": True})
    [stored], [adoption] = upgraded.rows_after["policy_change"], upgraded.rows_before["delivery_clearance"]
    assert json.loads(stored["adopted"]) == {adoption["target"]: adoption["meaning"]}
    assert upgraded.rows_after["delivery_clearance"] == []
    assert yaml.safe_load(upgraded.run("export", f"--change={change['id']}").stdout) == released("draft.yaml")

    editor = visitor.sign_in(upgraded, "editor")
    own, shared = (
        editor.get(f"{upgraded.url}/api/v1/draft{query}").json() for query in ("", f"?change={change['id']}")
    )
    assert not own["unpublished"]
    assert_contains(shared, upgraded.recorded["api"]["draft"])
    assert "1 open change" in editor.get(f"{upgraded.url}/review/banner/").text
    assert upgraded.call("GET", "revisions/4")["rollbackTo"] == 2


def test_a_draft_with_no_edits_leaves_no_change_and_its_rows_keep_their_ids(tmp_path, new_database):
    database = new_database(tmp_path)
    database.restore(RELEASE)
    with closing(database.connect()) as connection:
        connection.execute(PUBLISH_THE_DRAFT)
        connection.commit()
    recorded = released(f"{database.name}.json.gz")
    with Product(tmp_path, database_url=database.url) as product:
        product.token = recorded["tokens"]["service"]
        product.run("migrate")
        product.start("console")
        assert product.call("GET", "changes")["results"] == []
        for path in "overrides", "namespace-patterns", "partitions", "queues", "placement-rules":
            assert_contains(product.call("GET", path), recorded["api"][path])


def test_passwords_sign_in_unless_the_user_was_deactivated(upgraded):
    for name in ("admin", "editor", "viewer"):
        caller = visitor.whoami(upgraded, visitor.sign_in(upgraded, name))
        assert_contains(caller, {"name": name, "role": name})
    assert visitor.whoami(upgraded, visitor.sign_in(upgraded, "former")) == 401


def test_single_sign_on_leads_to_the_linked_user(upgraded):
    caller = visitor.whoami(upgraded, visitor.sign_on(upgraded, "renamed"))
    assert_contains(caller, {"name": "operator", "role": "editor"})


def test_live_tokens_keep_their_roles_and_the_others_are_refused(upgraded):
    tokens = upgraded.recorded["tokens"]
    callers = {name: visitor.whoami(upgraded, token=secret) for name, secret in tokens.items()}
    live = {role: {"role": role} for role in ("admin", "editor", "viewer")} | {"service": {"role": "admin"}}
    assert_contains(callers, live | {"expired": 401, "revoked": 401, "former": 403})


def test_applying_the_released_file_and_configmap_would_change_nothing(upgraded):
    files = [RELEASE / name for name in ("policy.yaml", "ykconsole-policy.json")]
    for file in files:
        assert upgraded.run("diff", "--exit-code", file).returncode == 0


def test_the_released_configmaps_stay_as_they_are_until_the_next_publish(tmp_path, new_database, cluster):
    restored = {name: restore_configmap(cluster, f"{name}.json") for name in CONFIGMAPS}
    newest, started = released("admission.json")["plain"], datetime.now(UTC)

    def delivered(revision):
        """The status, once this worker has checked both targets: the database has the old one's findings."""
        status = product.status()
        assert status["revision"] == revision
        assert all(datetime.fromisoformat(target["checkedAt"]) > started for target in status["targets"])
        states = {target["name"]: target["state"] for target in status["targets"]}
        assert states == {"policy": "loaded", "queues": "written"}, status  # no scheduler runs
        return status

    with Upgraded(tmp_path, new_database(tmp_path), cluster) as product:
        product.start("worker", "--lane=delivery")
        product.start("webhook", replica_name="upgraded")
        product.start("console")
        status = eventually(lambda: delivered(newest["revision"]), interval=0.2)
        replica = {"name": "upgraded", "revision": newest["revision"], "digest": newest["digest"]}
        assert_contains(status["replicas"], [replica])
        assert product.call("GET", "drift")["results"] == []
        assert {name: cluster.get(path) for name, path in CONFIGMAPS.items()} == restored
        assert_admits_as_released(cluster, "plain")

        # Each of these takes the next value of a sequence.
        for path, body in {
            "users": {"username": "newcomer", "role": "viewer", "password": PASSWORD},
            "tokens": {"name": "new", "role": "viewer", "service": True},
            "overrides": {"name": "new", "priority": 1, "memoryRequestToLimitPercent": 25},
            "namespace-patterns": {"pattern": "^new$"},
            "queues": {
                "name": "new",
                "parentId": product.call("GET", "queues?path=root")["results"][0]["id"],
            },
            "placement-rules": {"name": "user", "position": 0},
        }.items():
            created = product.call("POST", path, body)
            assert created["id"] > max(row["id"] for row in product.recorded["api"][path]["results"])
        product.call("POST", "revisions", {"digest": product.call("GET", "draft")["digest"]})
        eventually(lambda: delivered(newest["revision"] + 1), interval=0.2)
        assert visitor.admitted_pods(cluster)["reports"]["resources"]["requests"]["memory"] == "256Mi"
        written = cluster.get(CONFIGMAPS["yunikorn-configs"])["data"]
        [root] = yaml.safe_load(written["queues.yaml"])["partitions"][0]["queues"]
        assert {"analytics", "lab", "new"} <= {queue["name"] for queue in root["queues"]}


def test_the_webhook_enforces_the_released_compressed_configmap(tmp_path, cluster):
    assert "policy.json.gz" in restore_configmap(cluster, "ykconsole-policy-compressed.json")["binaryData"]
    with Product(tmp_path, cluster) as product:
        product.start("webhook")
        assert_admits_as_released(cluster, "compressed")


def test_the_released_migrations_still_create_the_released_schema(tmp_path, new_database):
    frozen, fresh = new_database(tmp_path / "frozen"), new_database(tmp_path / "fresh")
    frozen.restore(RELEASE)
    applied = sorted(frozen.rows()["django_migrations"], key=lambda row: row["id"])
    script = MIGRATE_TO.format(targets=[(row["app"], row["name"]) for row in applied])
    with Product(tmp_path / "fresh", database_url=fresh.url) as product:
        product.run("django", "shell", "--no-imports", "--command", script)
    assert fresh.schema() == frozen.schema()
