"""The queue form and the tree, for resources besides CPU and memory."""

import pytest
from django.utils.html import strip_tags

from tests.policy.conftest import ADMIN, errors, opened, queue, submit, tree
from ykconsole.policy import draft
from ykconsole.workloads.models import Node

GPU = "nvidia.com/gpu"
BOUNDED = {"name": "a", "resources": {"max": {GPU: "4"}}}


def add_gpu_nodes():
    size = {"vcore": 8000, "pods": 110, GPU: 4, "hugepages-1Gi": 0, "attachable-volumes-aws-ebs": 25}
    Node.objects.bulk_create(Node(key=name, name=name, allocatable=size) for name in "ab")


@pytest.fixture
def url(db):
    draft.replace_draft(tree(BOUNDED), ADMIN)
    return f"/queues/{queue('root.a').pk}/"


def test_the_form_has_fields_for_what_the_nodes_have(client, url):
    add_gpu_nodes()
    page = client.get(url)
    assert [name for name in page.context["form"].fields if name.startswith("max:")] == [f"max:{GPU}"]
    assert "The nodes have 8" in page.text
    assert f"Max {GPU}" in client.get(f"{url}limits/add/").text
    assert "whole number" in errors(submit(client, url, **{f"max:{GPU}": "0.5"}))[f"max:{GPU}"][0]
    submit(client, url, **{f"guaranteed:{GPU}": "2", "max_other": "example.com/fpga=1"})
    resources = {"guaranteed": {GPU: "2"}, "max": {GPU: "4", "example.com/fpga": "1"}}
    assert draft.read_draft() == tree({"name": "a", "resources": resources})


def test_a_bound_survives_a_pool_that_comes_or_goes_while_the_form_is_open(client, url):
    for change in add_gpu_nodes, Node.objects.all().delete:
        values = opened(client, url)
        change()
        assert client.post(url, values).status_code == 302
        assert draft.read_draft() == tree(BOUNDED)


def test_the_tree_shows_a_max_that_comes_from_above(client):
    child = {"name": "b", "resources": {"guaranteed": {GPU: "1"}}}
    draft.replace_draft(tree(BOUNDED | {"queues": [child]}), ADMIN)
    assert f"{GPU} 1 / 4" in strip_tags(client.get("/queues/").text)
