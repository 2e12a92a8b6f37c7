"""The short commands, run in this process."""

import json
import os
import subprocess
import sys
from unittest import mock

import click
import pytest
import yaml
from click.testing import CliRunner

from tests.support.processes import ROOT
from tests.support.product import policy
from ykconsole.cli.main import main
from ykconsole.cli.options import variable_of
from ykconsole.policy.models import Change

EXAMPLES = ROOT / "examples"
POLICY, QUEUES, POD = (EXAMPLES / f"{name}.yaml" for name in ("policy", "queues", "pod"))
CRO = EXAMPLES / "cluster-resource-override.yaml"
ROUTING = policy(routing={"enabled": True})


def run(*words, input=None, status=0, **variables):
    with mock.patch.dict(os.environ, variables):
        text = json.dumps(input) if isinstance(input, dict) else input
        result = CliRunner().invoke(main, list(map(str, words)), input=text, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def exported(*words):
    return yaml.safe_load(run("export", *words).stdout)["spec"]


def commands(group=main):
    for command in group.commands.values():
        yield from commands(command) if isinstance(command, click.Group) else [command]


def test_every_option_has_its_variable_and_every_command_is_in_the_manual():
    manual = (ROOT / "docs/commands.md").read_text()
    for command in commands():
        assert f"{command.name}" in manual
        for option in command.params:
            if isinstance(option, click.Option):
                name = max(option.opts, key=len)
                assert option.envvar == variable_of(name)
                assert name in manual or name.replace("--", "--no-") in manual


@pytest.mark.parametrize(
    "words",
    [
        ["validate", POLICY, QUEUES],
        ["explain", POD, "--policy", POLICY],
        ["test", EXAMPLES / "tests.yaml", "--policy", POLICY, "--policy", QUEUES],
    ],
)
def test_offline_commands_load_nothing_heavy_and_write_nothing(words, tmp_path):
    variables = {"HOME": str(tmp_path), "YKCONSOLE_DATABASE_URL": "nonsense"}
    command = [sys.executable, "-X", "importtime", ROOT / "manage.py", *words]
    result = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "yaml" in imported
    assert not imported & {"django", "celery", "kubernetes", "urllib3", "cryptography"}
    assert not list(tmp_path.iterdir())


def test_validate_names_every_error_with_its_place():
    text = (
        "apiVersion: ykconsole/v1\nkind: Policy\nspec:\n  routng: {}\n  namespacePatterns: [{pattern: '('}]\n"
    )
    result = run("validate", "-", input=text, status=1)
    assert result.stdout == ""
    assert "standard input:4: spec.routng" in result.stderr
    assert "standard input:5: spec.namespacePatterns[0].pattern" in result.stderr


def test_validate_passes_with_warnings_on_standard_error():
    result = run("validate", "-", input=QUEUES.read_text().replace("vcore", "cpu"))
    assert (result.stdout, result.stderr[:9]) == ("Valid.\n", "Warning: ")


def test_explain_offline():
    found = json.loads(
        run("explain", POD, "--policy", POLICY, "--policy", QUEUES, "--user", "a", "-o", "json").stdout
    )
    assert found["allowed"]
    assert found["queue"].endswith(".reports")
    assert found["pod"]["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "1", "memory": "2Gi"}
    assert {"override", "placement"} <= {step["stage"] for step in found["steps"]}
    text = run("explain", "-", input=POD.read_text(), YKCONSOLE_POLICY=str(POLICY)).stdout
    assert "+  schedulerName: yunikorn" in text
    assert "Allowed, in no queue\nNot checked: " in text
    assert "[main] cpuRequestToLimitPercent" in text
    assert text.endswith("Outcome: runs\n")


def test_explain_does_not_take_the_pods_namespace_for_our_own():
    words = ["explain", "-", "--policy", POLICY, "-o", "json"]
    pod = {"kind": "Pod", "spec": {"containers": [{"name": "main"}]}}
    assert json.loads(run(*words, "-n", "tenant", input=pod).stdout)["namespace"] == "tenant"
    assert "--pod-namespace" in run(*words, "--namespace", "tenant", input=pod, status=2).stderr


def test_explain_with_the_published_policy_and_the_draft(db):
    def scheduler(*words):
        return json.loads(run("explain", POD, "-o", "json", *words).stdout)["pod"]["spec"]["schedulerName"]

    run("apply", "-", "--draft", input=ROUTING)
    assert (scheduler(), scheduler("--draft")) == ("default-scheduler", "yunikorn")


def test_apply_export_and_rollback(db):
    assert run("apply", POLICY).stdout == "Published revision 1.\n"
    first = exported()
    assert run("apply", "-", input=run("export").stdout).stdout == "Unchanged: this is revision 1.\n"
    run("apply", CRO, QUEUES, "-m", "Bring in the rest")
    assert "cluster" in [override["name"] for override in exported()["overrides"]]
    assert exported()["scheduler"]["partitions"]
    assert run("rollback", 1).stdout == "Published revision 3.\n"
    assert exported() == first != exported("--revision", 2)
    assert "there is no revision 9" in run("rollback", 9, status=1).stderr


def test_unpublished_edits_are_not_lost_by_accident(db):
    run("apply", "-", input=policy())
    run("apply", QUEUES, "--draft")
    run("apply", CRO, "--draft")
    assert (exported(), set(exported("--draft"))) == ({}, {"overrides", "scheduler"})
    assert "--discard-draft" in run("apply", "-", "--draft", input=ROUTING, status=1).stderr
    run("apply", "-", input=ROUTING)
    assert set(exported("--draft")) == {"routing", "overrides", "scheduler"}
    run("apply", "-", input=ROUTING, YKCONSOLE_DISCARD_DRAFT="true")
    assert exported() == exported("--draft") == ROUTING["spec"]


def test_diff_shows_the_change_and_its_impact_and_changes_nothing(db):
    run("apply", "-", input=policy())
    result = run("diff", "-", input=ROUTING)
    assert "+    enabled: true" in result.stdout
    assert "Impact" in result.stdout
    run("diff", "-", "--exit-code", input=ROUTING, status=3)
    assert run("diff", "-", "--exit-code", input=policy()).stdout == ""
    assert exported() == exported("--draft") == {}


def test_wait_and_status_say_that_no_worker_runs(db):
    assert "No worker" in run("apply", POLICY, "--wait", "--timeout", 0, status=1).stderr
    assert run("status").stdout.splitlines()[0].split() == ["Revision", "1,", "saved"]
    assert json.loads(run("status", "-o", "json").stdout)["worker"]["healthy"] is False
    assert "finished no task" in run("worker-health", YKCONSOLE_DATA_DIR=str(EXAMPLES), status=1).stderr


def test_token_create_prints_only_a_token_with_that_role(db, client):
    [token] = run("token", "create", "pipeline", "--role", "viewer").stdout.splitlines()
    headers = {"Authorization": f"Bearer {token}"}
    assert client.get("/api/v1/status", headers=headers).status_code == 200
    assert client.post("/api/v1/drift", headers=headers).status_code == 403


def test_reset_password(db, client):
    old, new = (run("reset-password").stdout.strip() for _ in range(2))
    assert not client.login(username="admin", password=old)
    assert client.login(username="admin", password=new)


def test_djangos_own_commands_are_within_reach_and_no_migration_is_missing(transactional_db):
    assert "up to date" in run("migrate").stdout
    assert "No changes detected" in run("django", "makemigrations", "--check", "--dry-run").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["validate", "absent.yaml"], "absent.yaml"),
        (["validate", "-", "-"], "only once"),
        (["apply", POLICY, "--draft", "--wait"], "nothing to --wait for"),
        (["unregister"], "--kubeconfig or --in-cluster"),
        (["adopt", "--kubeconfig", "absent"], "absent is not a file"),
        (["up", "--kubeconfig", POLICY, "--in-cluster"], "not both"),
        (["up", "--demo", "--kubeconfig", POLICY], "--demo has no cluster"),
        (["up", "--port", "70000"], "--port"),
        (["up", "--port", "9089"], "must differ"),
        (["worker", "--scheduler-url", "yunikorn:9080"], "scheme, host and port"),
        (["webhook", "--namespace", "a/b"], "not the name of a namespace"),
    ],
)
def test_a_wrong_use_is_one_message(words, message):
    assert message in run(*words, status=2).stderr.splitlines()[-1]


def test_wrong_settings_are_one_message():
    assert "not a kubeconfig" in run("unregister", "--kubeconfig", POD, status=1).stderr
    blacklist = {"ADMISSION_CONTROLLER_NAMESPACE_BLACKLIST": "("}
    assert next(iter(blacklist)) in run("explain", POD, "--policy", POLICY, status=1, **blacklist).stderr


def test_a_missing_revision_and_a_bad_lifetime_are_named_plainly(db):
    assert "there is no revision 9" in run("export", "--revision", 9, status=1).stderr
    assert (
        "must be from 1 to"
        in run("token", "create", "t", "--role=viewer", "--days=99999999", status=1).stderr
    )


def test_a_draft_takes_the_message_as_its_title_and_refuses_the_terms_of_publishing(db):
    for command in ("apply", POLICY), ("rollback", 1):
        for option in "--allow-disruption", "--override-reason=x":
            assert "has no effect with --draft" in run(*command, "--draft", option, status=2).stderr
    run("apply", POLICY, "--draft", "-m", "Batch overrides")
    assert Change.objects.get().title == "Batch overrides"
