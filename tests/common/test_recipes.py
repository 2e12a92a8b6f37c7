"""The manual's shell examples for the API, run as they are written against a running product."""

import json
import re
import shlex
import subprocess

import pytest

from tests.support.processes import ROOT, program
from tests.support.product import COMMAND, Product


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


def test_the_example_raises_a_quota(product):
    root = {"name": "root", "queues": [{"name": "analytics"}]}
    product.publish(wait=False, scheduler={"partitions": [{"name": "default", "queues": [root]}]})
    follow(product, "editing.md", "root.analytics", token=token_of(product, "editor"))
    (root,) = product.call("GET", "policy")["spec"]["scheduler"]["partitions"][0]["queues"]
    assert root["queues"][0]["resources"] == {"max": {"vcore": "200"}}


def test_a_token_from_the_command_is_accepted(product):
    caller = json.loads(follow(product, "accounts.md", "whoami"))
    assert caller == {"name": "token:pipeline", "role": "editor"}
