"""The manual's shell examples for the API, run as they are written against a running product."""

import json
import os
import re
import shlex
import subprocess

import pytest
import yaml

from tests.support.processes import ROOT, program
from tests.support.product import COMMAND, Product, policy


@pytest.fixture(scope="module")
def product(tmp_path_factory):
    for name in ("curl", "jq"):
        program(name)
    with Product(tmp_path_factory.mktemp("recipes")) as product:
        product.start()
        yield product


def token_of(product, role):
    return product.call("POST", "tokens", {"name": role, "role": role})["secret"]


def follow(product, page, containing, *words, token="", status=0, **variables):
    """Run the page's one example that has this text, and return what it printed."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    (script,) = (
        block.replace("http://127.0.0.1:8000", product.url) for block in blocks if containing in block
    )
    variables |= {"CONSOLE": product.url, "TOKEN": token, "no_proxy": "*"}
    result = subprocess.run(
        ["sh", "-ec", f'ykconsole() {{ {shlex.join(COMMAND)} "$@"; }}\n{script}', "sh", *words],
        capture_output=True,
        text=True,
        cwd=product.folder,
        env=product.environment() | variables,
        timeout=180,
        check=False,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stderr if status else result.stdout


def run_job(product, name, secrets, status=0):
    """Run a job of the manual's workflow as GitHub would, with no data folder. `gh` records its comment."""
    [text] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/pipelines.md").read_text(), re.DOTALL)
    workflow, failure = yaml.safe_load(text), 0
    context = {f"secrets.{key}": value for key, value in secrets.items()}
    context |= {"vars.YKCONSOLE_SERVER": product.url, "vars.YKCONSOLE_PACKAGE": "ykconsole.whl"}
    context |= {"github.token": "none", "github.event.number": "7"}
    programs = (
        f'ykconsole() {{ {shlex.join(COMMAND)} "$@"; }}\npipx() {{ :; }}\ngh() {{ cp "$5" "posted-$3"; }}'
    )
    for step in workflow["jobs"][name]["steps"]:
        if "run" not in step or (failure and step.get("if") != "always()"):
            continue
        variables = {"PATH": os.defpath, "HOME": str(product.folder / "runner"), "GITHUB_SHA": "abc123"}
        for key, value in (workflow["env"] | step.get("env", {})).items():
            variables[key] = context[value.strip("${} ")]
        command = ["bash", "-ec", f"{programs}\n{step['run']}"]
        code = subprocess.run(command, cwd=product.folder, env=variables, timeout=180, check=False).returncode
        failure = failure or code
    assert failure == status
    assert not (product.folder / "runner").exists()


def test_the_workflow_previews_publishes_waits_and_can_be_run_again(product):
    wanted = policy(overrides=[{"name": "half", "memoryRequestToLimitPercent": 50}])
    (product.folder / "policy.yaml").write_text(json.dumps(wanted, indent=1))
    pod = {"kind": "Pod", "spec": {"containers": [{"name": "a", "resources": {"limits": {"memory": "2Gi"}}}]}}
    case = {"name": "half", "workload": pod, "expect": {"requests": {"memory": "1Gi"}}}
    tests = {"apiVersion": "ykconsole/v1", "kind": "PolicyTest", "cases": [case]}
    (product.folder / "tests.yaml").write_text(json.dumps(tests))
    before, posted = product.call("GET", "revisions")["results"], product.folder / "posted-7"
    viewer = {"YKCONSOLE_VIEWER_TOKEN": token_of(product, "viewer")}
    editor = {"YKCONSOLE_EDITOR_TOKEN": token_of(product, "editor")}

    run_job(product, "preview", {"YKCONSOLE_VIEWER_TOKEN": ""}, status=2)  # as from a fork
    assert "No verdict" in posted.read_text()
    run_job(product, "preview", viewer, status=4)  # with no cluster, nothing can be checked
    assert "the verdict is unknown" in posted.read_text()
    assert product.call("GET", "revisions")["results"] == before

    for _ in range(2):
        run_job(product, "publish", editor)
        newest, *older = product.call("GET", "revisions")["results"]
        assert (newest["message"], older) == ("Commit abc123", before)
    assert (product.call("GET", "policy"), product.status()["state"]) == (wanted, "loaded")
    run_job(product, "preview", viewer)
    assert "no changes" in posted.read_text()


def test_the_example_raises_a_quota(product):
    root = {"name": "root", "queues": [{"name": "analytics"}]}
    product.publish(wait=False, scheduler={"partitions": [{"name": "default", "queues": [root]}]})
    follow(product, "editing.md", "root.analytics", token=token_of(product, "editor"))
    (root,) = product.call("GET", "policy")["spec"]["scheduler"]["partitions"][0]["queues"]
    assert root["queues"][0]["resources"] == {"max": {"vcore": "200"}}


def test_a_token_from_the_command_is_accepted(product):
    caller = json.loads(follow(product, "accounts.md", "whoami"))
    assert caller == {"name": "token:pipeline", "role": "editor"}
