"""Taking over what a real API server already holds, in one step."""

import pytest
from msgspec.structs import replace

from tests.cli.test_commands import run
from tests.delivery.cluster import (
    CONFIGS,
    DEFAULTS,
    POLICY,
    as_text,
    leaves,
    publish,
    publish_draft,
    queues,
)
from tests.support.drafts import draft_of
from tests.support.kube import manifest, object_path
from tests.support.processes import eventually
from ykconsole.accounts.models import AuditEntry
from ykconsole.delivery import status
from ykconsole.delivery.adoption import CRO_PATH
from ykconsole.policy import draft
from ykconsole.policy.published import newest_revision


def define(kube, group, kind, scope):
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": scope,
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    kube.submit(
        manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec)
    )


@pytest.fixture
def override_resource(kube):
    group = "operator.autoscaling.openshift.io"
    define(kube, group, "ClusterResourceOverride", "Cluster")
    settings = {"podResourceOverride": {"spec": {"memoryRequestToLimitPercent": 50}}}
    eventually(
        lambda: kube.create(manifest(f"{group}/v1", "ClusterResourceOverride", "cluster", spec=settings))
    )
    yield
    kube.delete(f"/apis/{group}/v1/clusterresourceoverrides/cluster")


def test_one_step_adopts_a_cluster(cluster, override_resource, api_as):
    bypass = "admissionController.filtering.bypassNamespaces"
    cluster.put(DEFAULTS, {"queues.yaml": as_text(queues("theirs")), bypass: "^shadowed$"})
    cluster.put(CONFIGS, {bypass: "^infra$,^ci-", "log.level": "DEBUG"})
    assert api_as("editor").post("/api/v1/adopt").status_code == 403
    answer = api_as("admin").post("/api/v1/adopt").json()
    assert len(answer["adopted"]) == 3, answer

    adopted = draft_of("admin").policy
    assert leaves(adopted.scheduler) == ["theirs"]
    assert [entry.pattern for entry in adopted.namespace_patterns] == ["^ci-", "^infra$"]
    assert [(o.name, o.memory_request_to_limit_percent) for o in adopted.overrides] == [("cluster", 50)]
    assert newest_revision() is cluster.read(POLICY) is None

    draft.import_files(draft_of("admin"), [("queues.yaml", as_text(queues("theirs", "more")))])
    publish_draft()
    assert (cluster.deliver()["queues"].state, cluster.live_queues()) == ("written", ["theirs", "more"])


def test_queues_that_we_would_refuse_are_adopted_to_be_mended(cluster, api_as):
    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("a", submitacl="alice  dev"))})
    problems = api_as("admin").post("/api/v1/adopt").json()["problems"]
    assert [problem["path"].rpartition(".")[2] for problem in problems] == ["submitacl"]
    assert leaves(draft_of("admin").policy.scheduler) == ["a"]


BYPASS, BYPASS_AUTH = (
    "admissionController.filtering.bypassNamespaces",
    "admissionController.accessControl.bypassAuth",
)


@pytest.mark.parametrize(
    ("key", "value", "source"),
    [
        ("admissionController.filtering.bypasNamespaces", "^a$", None),
        ("admissionController.filtering.processNamespaces", "^a$,(", None),
        (BYPASS_AUTH, "yes\0", None),
        ("queues.yaml", "partitions: {{", "ConfigMap yunikorn/yunikorn-configs (queues.yaml)"),
    ],
)
def test_one_bad_key_is_named_and_the_rest_is_adopted(cluster, api_as, key, value, source):
    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("a")), BYPASS: "^infra$", key: value})
    [problem] = api_as("admin").post("/api/v1/adopt").json()["problems"]
    assert (problem["source"], problem["message"][:11]) == (source or key, "is left out")
    adopted = draft_of("admin").policy
    assert [entry.pattern for entry in adopted.namespace_patterns] == ["^infra$"]
    assert adopted.scheduler is None if source else leaves(adopted.scheduler) == ["a"]


def test_a_broken_cluster_resource_override_is_left_out(cluster, kube, override_resource, api_as):
    settings = {"podResourceOverride": {"spec": {"memoryRequestToLimitPercent": 500}}}
    kube.patch(CRO_PATH, {"spec": settings})
    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("a"))})
    [problem] = api_as("admin").post("/api/v1/adopt").json()["problems"]
    assert "memoryRequestToLimitPercent" in problem["message"]
    assert (draft_of("admin").policy.overrides, leaves(draft_of("admin").policy.scheduler)) == ((), ["a"])


def notices(cluster):
    cluster.deliver()
    return status.current().notices


@pytest.mark.parametrize("way_out", ["adopt", "undo", "remove"])
def test_a_later_edit_of_an_admission_key_is_reported_until_it_is_dealt_with(
    cluster, api_as, client_as, way_out
):
    admin = api_as("admin")
    cluster.put(CONFIGS, {BYPASS: "^infra$"})
    admin.post("/api/v1/adopt")
    cluster.put(CONFIGS, {BYPASS: "^infra$,^ci-"})  # before the worker has ever looked
    admin.post("/api/v1/revisions", {"digest": admin.get("/api/v1/draft").json()["digest"]})
    [notice] = notices(cluster)
    assert notices(cluster) == [notice]
    for text in run("status").stdout, *(client_as("viewer").get(path).text for path in ("/", "/delivery/")):
        assert BYPASS in text
    [entry] = AuditEntry.objects.filter(action="setting.ignore")
    assert entry.detail == f"{BYPASS}: ^infra$ → ^infra$,^ci-"
    assert status.current().state == "written"

    if way_out == "adopt":
        admin.post("/api/v1/adopt")
        assert notices(cluster) == [notice]
        admin.post("/api/v1/revisions", {"digest": admin.get("/api/v1/draft").json()["digest"]})
    else:
        cluster.put(CONFIGS, {BYPASS: "^infra$" if way_out == "undo" else None})
    assert notices(cluster) == []
    publish(namespacePatterns=[{"pattern": "^other$"}])
    assert notices(cluster) == [], "the policy may move on from the keys"


def test_a_new_key_is_reported_even_if_the_cluster_was_never_adopted(cluster):
    cluster.put(DEFAULTS, {BYPASS: "^old$"})
    publish()
    assert notices(cluster) == []
    cluster.put(DEFAULTS, {BYPASS_AUTH: "true", "admissionController.typo": "x", "log.level": "DEBUG"})
    assert f": {BYPASS_AUTH}, admissionController.typo. " in notices(cluster)[0]


def test_a_cluster_with_nothing_to_adopt_says_so(cluster, api_as):
    answer = api_as("admin").post("/api/v1/adopt")
    assert (answer.status_code, answer.json()["detail"][:16]) == (409, "Nothing to adopt")


@pytest.fixture
def add_resource_override(kube):
    define(kube, "autoscaling.openshift.io", "ResourceOverride", "Namespaced")
    created = []

    def add(name, **spec):
        spec["podResourceOverride"] = {"memoryRequestToLimitPercent": 70}
        item = manifest("autoscaling.openshift.io/v1", "ResourceOverride", name, "yunikorn", spec=spec)
        created.append(eventually(lambda: kube.create(item)))

    yield add
    for item in created:
        kube.delete(object_path(item))


def test_resource_overrides_are_adopted_and_a_broken_one_is_named(
    cluster, override_resource, add_resource_override, api_as
):
    admin = api_as("admin")
    add_resource_override("ci")
    add_resource_override("broken", podSelector={"matchExpressions": [{"key": "a", "operator": "In"}]})
    answer = admin.post("/api/v1/adopt").json()
    assert answer["adopted"] == ["ClusterResourceOverride cluster", "1 ResourceOverride"]
    assert [problem["source"] for problem in answer["problems"]] == ["ResourceOverride yunikorn/broken"]
    publish_draft()
    add_resource_override("web")
    assert admin.post("/api/v1/adopt").status_code == 200
    adopted = draft_of("admin").policy
    assert [override.name for override in adopted.overrides] == ["yunikorn--ci", "yunikorn--web", "cluster"]
    assert admin.post("/api/v1/adopt").status_code == 200
    assert draft_of("admin").policy == adopted


def test_resource_overrides_that_may_not_be_listed_are_reported(cluster, kube, settings, api_as):
    rbac = "rbac.authorization.k8s.io/v1"
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get"]}]
    subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": "ykconsole"}]
    kube.create(manifest(rbac, "ClusterRole", "get-only", rules=rules))
    role = {"kind": "ClusterRole", "name": "get-only"}
    kube.create(manifest(rbac, "ClusterRoleBinding", "get-only", roleRef=role, subjects=subjects))
    issued = kube.call("POST", "/api/v1/namespaces/ykconsole/serviceaccounts/default/token", {"spec": {}})
    kubeconfig = kube.write_kubeconfig("get-only", issued["status"]["token"])
    settings.ENVIRONMENT = replace(settings.ENVIRONMENT, kubeconfig=str(kubeconfig))
    admin, forbidden = api_as("admin"), "listing resourceoverrides.autoscaling.openshift.io is forbidden"
    eventually(lambda: forbidden in admin.post("/api/v1/adopt").json()["detail"])
    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("a"))})
    assert forbidden in admin.post("/api/v1/adopt").json()["problems"][0]["message"]


def test_adopting_names_each_published_entry_that_it_removes(cluster):
    patterns = [{"pattern": pattern, "list": "bypass"} for pattern in ("^infra$", "^ours$")]
    publish(namespacePatterns=patterns, identity={"externalUsers": ["^robot$"]})
    cluster.put(CONFIGS, {BYPASS: "^infra$", "admissionController.accessControl.externalUsers": "^other$"})
    assert [
        line
        for line in run("adopt", "--kubeconfig", cluster.environment.kubeconfig).stderr.splitlines()
        if "removes" in line
    ] == [
        "Warning: revision 1: the draft removes namespace pattern ^ours$ of the bypass list",
        "Warning: revision 1: the draft removes ^robot$ from externalUsers",
    ]


def test_an_edited_export_of_an_adoption_is_refused_with_commands_that_deliver_it(cluster):
    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("theirs"))})
    run("adopt", "--kubeconfig", cluster.environment.kubeconfig)
    edited = run("export", "--draft").stdout.replace("name: theirs", "name: ours")
    assert "apply --draft --discard-draft" in run("apply", "-", input=edited, status=1).stderr
    assert newest_revision() is None
    run("apply", "--draft", "--discard-draft", "-", input=edited)
    run("apply", "-", input=run("export", "--draft").stdout)
    assert (cluster.deliver()["queues"].state, cluster.live_queues()) == ("written", ["ours"])
