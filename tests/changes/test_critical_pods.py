"""Turning routing on: the offer to blacklist namespaces with critical pods, and the warning in pipelines."""

import re

import pytest
from django.utils import timezone

from tests.support.console import ADMIN, policy, report_replica
from tests.support.drafts import draft_of, set_draft
from tests.support.kube import object_path, pod
from tests.workloads.stage import environment_for
from ykconsole.changes import publishing
from ykconsole.changes.impact import describe_impact
from ykconsole.clients.kubernetes import KubernetesClient
from ykconsole.engine.admission.compiled_policy import ENABLE_YUNIKORN
from ykconsole.workloads.models import Source
from ykconsole.workloads.observe.run import observe

NODE, CLUSTER = (
    {"priorityClassName": "system-node-critical"},
    {"priorityClassName": "system-cluster-critical"},
)
SPEC = {"routing": {"enabled": True}, "namespacePatterns": [{"pattern": "^listed$"}]}
FILE = {"apiVersion": "ykconsole/v1", "kind": "Policy", "spec": SPEC}
OFFER = "/review/blacklist-critical/"


@pytest.fixture(scope="module")
def cluster(kube):
    for name in ("calico-system", "calico-system-2", "storage", "listed", "openshift-dns", "harmless"):
        kube.namespace(name)
    kube.namespace("opted-in", annotations={ENABLE_YUNIKORN: "true"})
    for namespace in ("calico-system", "listed", "openshift-dns", "opted-in", "yunikorn"):
        kube.create(pod(namespace, "agent", **NODE))
    kube.create(pod("calico-system", "typha", **CLUSTER))
    kube.create(pod("storage", "driver", **CLUSTER))

    kube.create(pod("harmless", "ordinary", nodeSelector={"class": "system-node-critical"}))
    kube.create(pod("harmless", "fargate", schedulerName="fargate-scheduler", **NODE))
    ended = kube.create(pod("harmless", "ended", **NODE))
    kube.patch(f"{object_path(ended)}/status", {"status": {"phase": "Succeeded"}})
    static = pod("harmless", "static", annotations={"kubernetes.io/config.mirror": "1"}, nodeName="a", **NODE)
    static["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "Node", "name": "a", "uid": "1", "controller": True}
    ]
    kube.create(static)
    return kube


@pytest.fixture
def observed(db, cluster, tmp_path):
    environment = environment_for(tmp_path, cluster.kubeconfig)
    observe(environment, KubernetesClient(environment), None, seconds=1)


def offered(page):
    return re.findall(r'name="namespace" value="(.+?)" checked', page.text)


def named(text):
    return re.findall(r"the namespace (\S+) has", str(text))


def test_one_button_blacklists_exactly_the_namespaces_that_were_shown(observed, client_as):
    editor = client_as("editor")
    set_draft(policy(**SPEC), "editor")
    # During a migration, routing begins later, when YuniKorn's own registration is deleted.
    report_replica(routing_yields_to="yunikorn-admission-controller-mutations")
    page = editor.get("/review/")
    assert offered(page) == ["calico-system", "storage"]
    assert all(words in page.text for words in ("2 critical pods (agent and 1 more)", "the annotation wins"))
    assert "Could not check" not in page.text
    viewed = client_as("viewer").get(f"/review/{draft_of('editor').query}").text
    assert ("calico-system" in viewed, OFFER in viewed and "Blacklist these" in viewed) == (True, False)

    for _ in range(2):
        editor.post(OFFER, {"namespace": ["calico-system", "harmless", "opted-in", ".*"]})
    added, listed = draft_of("editor").policy.namespace_patterns
    assert (added.pattern, added.list, listed.pattern) == ("^calico-system$", "bypass", "^listed$")
    assert "critical pods" in added.description
    assert offered(editor.get("/review/")) == ["storage"]


def test_pipelines_are_warned_when_routing_is_turned_on_and_only_then(observed, api_as, client_as):
    api, expected = api_as("editor"), ["calico-system", "opted-in", "storage"]
    preview = api.post("/api/v1/policy/impact", FILE, format="json").json()["warnings"]
    assert named(preview) == named(describe_impact(policy(**SPEC))) == expected
    assert "add the pattern ^calico-system$" in preview[0]["message"]
    assert api.put("/api/v1/policy", FILE, format="json").json()["warnings"] == preview
    assert draft_of("editor").findings == []

    assert publishing.apply(policy(routing={"enabled": True}), ADMIN).warnings == []
    assert publishing.apply(policy(), ADMIN).warnings == []
    page = client_as("editor").get("/revisions/1/rollback/")
    assert ("calico-system" in page.text, offered(page)) == (True, [])
    assert named(publishing.rollback(1, ADMIN).warnings) == expected


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "the cluster has not been observed"),
        ({"error": "refused"}, "the cluster has not been observed"),
        ({"error": "refused", "fresh_at": timezone.now()}, "pods and namespaces is stale"),
    ],
)
def test_a_cluster_that_is_not_observed_is_not_called_safe(client_as, source, cause):
    if source:
        Source.objects.create(name=Source.PODS, **source)
    set_draft(policy(**SPEC), "admin", "viewer")
    assert cause in client_as("viewer").get("/review/").text
    assert cause in describe_impact(policy(**SPEC))
    (warning,) = publishing.publish(ADMIN, "", draft_of("admin").digest).warnings
    assert warning.message.startswith("could not check")
    assert warning.message.endswith(cause)
