"""Commands on a machine that has no installation, such as a pipeline's."""

import re

import pytest

from tests.cli.test_commands import POD, POLICY, commands
from tests.support.processes import ROOT
from tests.support.product import Product

pytestmark = pytest.mark.slow

NEED_A_DATABASE = {
    "apply": ["apply", POLICY],
    "diff": ["diff", POLICY],
    "export": ["export"],
    "rollback": ["rollback", 1],
    "explain": ["explain", POD],
    "status": ["status"],
    "adopt": ["adopt", "--kubeconfig", "../kubeconfig"],
    "create": ["token", "create", "pipeline", "--role", "editor"],
    "reset-password": ["reset-password"],
    "backup": ["backup", "copy"],
    "django": ["django", "migrate"],
}
MAY_CREATE = {"up", "migrate", "restore", "console", "worker", "beat", "webhook"}
NEED_NONE = {"validate", "test", "unregister", "worker-health"}
KUBECONFIG = """
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: "https://127.0.0.1:PORT"}}]
users: [{name: test, user: {token: only-for-tests}}]
"""


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """No data folder is named. The home, working and temporary folder are one, so that any new file shows."""
    product = Product(tmp_path / "home", data_dir=None, secret_key=None, token="only-a-token")
    (tmp_path / "kubeconfig").write_text(KUBECONFIG.replace("PORT", str(product.port)))
    monkeypatch.setenv("HOME", str(product.folder))
    monkeypatch.setenv("TMPDIR", str(product.folder))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    product.data_dir = product.folder / ".local/share/ykconsole"
    return product


def test_every_command_is_accounted_for():
    assert {command.name for command in commands()} == NEED_A_DATABASE.keys() | MAY_CREATE | NEED_NONE


def test_no_command_installs_by_accident(machine):
    for words in NEED_A_DATABASE.values():
        result = machine.run(*words, status=1)
        assert result.stdout == ""
        assert f"no ykconsole database at {machine.data_dir}/ykconsole.sqlite3" in result.stderr
        assert all(way in result.stderr for way in ("--data-dir", "YKCONSOLE_DATABASE_URL", "REST API"))
    machine.run("worker-health", status=1)
    assert "No changes detected" in machine.run("django", "makemigrations", "--check").stdout
    assert list(machine.folder.iterdir()) == []


def test_the_images_data_folder_is_a_default_too(machine):
    variables = dict(re.findall(r"(\w+)=(/data)\b", (ROOT / "Dockerfile").read_text()))
    assert variables.keys() == {"HOME", "YKCONSOLE_DATA_DIR"}
    result = machine.run("apply", POLICY, data_dir=machine.folder, status=1)
    assert f"no ykconsole database at {machine.folder}/ykconsole.sqlite3" in result.stderr
    assert list(machine.folder.iterdir()) == []


def test_only_a_real_installation_counts(machine):
    machine.run("restore", "-", status=1)  # it leaves a database with no tables
    assert "--data-dir /" not in machine.run("apply", POLICY, status=1).stderr

    demo = machine.data_dir / "demo"
    assert "this is a new installation" in machine.run("export", "--data-dir", demo).stderr
    assert f"--data-dir {demo}" in machine.run("apply", POLICY, status=1).stderr

    machine.run("migrate")
    (machine.data_dir / "secret-key").unlink()  # as if the components got theirs from a variable
    result = machine.run("apply", POLICY)
    assert result.stdout == "Published revision 1.\n"
    assert "new installation" not in result.stderr
    assert not (machine.data_dir / "secret-key").exists()


def test_with_postgresql_a_command_leaves_no_key_or_folder(machine, postgres):
    result = machine.run("apply", POLICY, database_url=postgres.create_database())
    assert result.stdout == "Published revision 1.\n"
    assert "broker" not in result.stderr
    assert list(machine.folder.iterdir()) == []
