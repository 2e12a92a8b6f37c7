"""Every value of the chart takes effect or is refused, and arrives as it was written."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import pytest
import yaml

from tests.production.cluster import CHART, EXTERNAL, helm, render
from tests.production.test_chart import EVERYTHING, pod_spec, variables
from tests.support.processes import ROOT

SCHEMA = json.loads((CHART / "values.schema.json").read_text())
DEFAULTS = yaml.safe_load((CHART / "values.yaml").read_text())
ROLES = ("webhook", "console", "worker", "beat")
MODES = {
    "default": {},
    "everything": EVERYTHING,
    "the other choices": {
        "openshift": True,
        "webhook": {"hostNetwork": False, "replicas": 1},
        "console": {"hostNetwork": True},
        "persistence": {"existingClaim": "mine"},
        "monitoring": {"alerts": True},
    },
}

TEXT = """no: "a" #'{{ .b }}' <no value> \\n é\n---\n- *c\n\n"""
ON_LINUX = {"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}
BY_ZONE = {"topologyKey": "topology.kubernetes.io/zone"}
NEAR = {"requiredDuringSchedulingIgnoredDuringExecution": [BY_ZONE]}
SPREAD = BY_ZONE | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
# Values that the API server accepts, and that go into a pod's spec under the same name.
POD_FIELDS = {
    "nodeSelector": {"pool": "0123"},
    "tolerations": [{"key": "no", "operator": "Exists"}],
    "affinity": {
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {
                "nodeSelectorTerms": [{"matchExpressions": [ON_LINUX]}]
            }
        },
        "podAffinity": NEAR,
        "podAntiAffinity": NEAR,
    },
    "topologySpreadConstraints": [SPREAD | {"labelSelector": {"matchLabels": {"team": "true"}}}],
    "priorityClassName": "system-cluster-critical",
    "dnsConfig": {"options": [{"name": "ndots", "value": "2"}]},
    "hostAliases": [{"ip": "::1", "hostnames": ["sso.example.com"]}],
}
COMPONENT = POD_FIELDS | {
    "resources": {"requests": {"cpu": "1", "memory": "64Mi"}, "limits": {"memory": "64Mi"}},
    "env": {"NO": TEXT},
    "envFrom": [{"secretRef": {"name": "1e3"}}],
    "extraVolumeMounts": [{"name": "extra", "mountPath": "/extra #1"}],
    "extraVolumes": [{"name": "extra", "configMap": {"name": "null"}}],
    "extraInitContainers": [{"name": "proxy", "image": "proxy", "restartPolicy": "Always"}],
    "extraContainers": [{"name": "extra", "image": "extra", "args": [TEXT]}],
    "podLabels": {"on": "1.10"},
    "podAnnotations": {"pod": TEXT},
    "deploymentAnnotations": {"deployment": TEXT},
}
# By the last part of a key, where its type is not enough to make one up.
SAMPLES = (
    COMPONENT
    | COMPONENT["affinity"]
    | {
        "digest": "sha256:" + "0" * 64,
        "url": "https://scheduler.example.com",
        "size": "20Gi",
        "podSecurityContext": {"runAsUser": 1000},
        "containerSecurityContext": {"readOnlyRootFilesystem": False},
    }
)


def leaves(node, path=()):
    """Each key of the schema that has no keys below it, with its definition."""
    if "$ref" in node:
        node = SCHEMA["definitions"][node["$ref"].rpartition("/")[2]]
    if "properties" not in node:
        yield path, node
    for key, child in node.get("properties", {}).items():
        yield from leaves(child, (*path, key))


def merged(base, changes):
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


def other_values(path, definition, current):
    if path == ("openshift",):
        return [current is not True]  # with no cluster to ask, `auto` is the same as false
    if path[-1] in SAMPLES:
        return [SAMPLES[path[-1]]]
    if "enum" in definition:
        return [each for each in definition["enum"] if each != current]
    match definition["type"]:
        case "boolean":
            return [not current]
        case "integer":
            return [0, 1] if current is None else [current - 1, current + 1]
        case "string":
            return ["other"]
        case "object":
            return [{"other": "value"}]
    return [["other"]]


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
def test_no_value_is_accepted_and_ignored(tmp_path, mode):
    def outcome(values):
        return helm(tmp_path, "template", "ykconsole", CHART, values=values, status=None)

    def is_ignored(change):
        path, value = change
        result = outcome(merged(mode, reduce(lambda inner, key: {key: inner}, reversed(path), value)))
        if result.startswith("Error"):
            assert "execution error" in result, f"the sample for {path} is not valid: {result}"
            assert all(key in result for key in path[:2]), f"the refusal does not name {path}: {result}"
        return result == unchanged

    unchanged, in_effect = outcome(mode), merged(DEFAULTS, mode)
    assert "kind: Deployment" in unchanged
    changes = [
        (path, value)
        for path, definition in leaves(SCHEMA)
        if path != ("global",)  # a parent chart's, which Helm passes to every subchart
        for value in other_values(
            path, definition, reduce(lambda at, key: (at or {}).get(key), path, in_effect)
        )
    ]
    assert len(changes) > 100
    with ThreadPoolExecutor(2) as pool:
        ignored = [
            change for change, found in zip(changes, pool.map(is_ignored, changes), strict=True) if found
        ]
    assert ignored == []


def test_the_values_file_or_the_manual_names_every_key():
    text = (CHART / "values.yaml").read_text() + (ROOT / "docs/install.md").read_text()
    assert [path for path, _ in leaves(SCHEMA) if path[-1] not in text] == [("global",)]


def own_values(role):
    """Values that show which role they were given for."""
    values = COMPONENT | {"podLabels": {"on": role}, "priorityClassName": role}
    for key in SCHEMA["properties"][role]["properties"].keys() & {"service", "serviceAccount"}:
        values[key] = {"annotations": {f"{role}/{key}": TEXT}}
    return values


def test_the_api_server_stores_each_components_values_as_written(cluster):
    given = {role: own_values(role) for role in ROLES}
    cluster.install(external=EXTERNAL, commonLabels={"cost-center": "0042"}, **given)

    def stored(group, plural, role):
        found = cluster.get(f"{group}/namespaces/ykconsole/{plural}/ykconsole-{role}")
        assert found["metadata"]["labels"]["cost-center"] == "0042"
        return found

    for role, values in given.items():
        deployment = stored("/apis/apps/v1", "deployments", role)
        assert deployment["metadata"]["annotations"]["deployment"] == TEXT
        metadata, spec = (deployment["spec"]["template"][key] for key in ("metadata", "spec"))
        assert metadata["labels"].items() >= {"on": role, "cost-center": "0042"}.items()
        assert metadata["annotations"] == {"kubectl.kubernetes.io/default-container": role, "pod": TEXT}
        assert {key: spec[key] for key in POD_FIELDS} == {key: values[key] for key in POD_FIELDS}
        ours, extra = spec["containers"]
        assert (spec["initContainers"][0]["name"], extra["args"]) == ("proxy", [TEXT])
        assert spec["volumes"][-1]["configMap"]["name"] == "null"
        for container in (ours, *spec["initContainers"][1:]):
            assert {"name": "NO", "value": TEXT} in container["env"]
            assert (container["envFrom"], container["resources"]) == (values["envFrom"], values["resources"])
            assert container["volumeMounts"][-1:] == values["extraVolumeMounts"]
        for key in values.keys() & {"service", "serviceAccount"}:
            annotations = stored("/api/v1", f"{key.lower()}s", role)["metadata"]["annotations"]
            assert annotations[f"{role}/{key}"] == TEXT


def test_names_and_the_other_annotations_stay_text(tmp_path):
    ingress = {"host": "1.10", "className": TEXT, "tlsSecret": TEXT, "annotations": {TEXT: TEXT}}
    objects = render(
        tmp_path,
        image={"pullSecrets": [TEXT]},
        ingress=ingress,
        filesSecret=TEXT,
        persistence={"storageClass": TEXT, "annotations": {TEXT: TEXT}},
        monitoring={"serviceMonitor": True, "tokenSecret": TEXT, "labels": {TEXT: TEXT}},
        webhook={"tlsSecret": TEXT},
    )
    # Three pairs of key and value, a pull secret in two pods, and six names.
    assert json.dumps(list(objects.values())).count(json.dumps(TEXT)) == 3 * 2 + 2 + 6
    assert objects["Ingress", "ykconsole-console"]["spec"]["rules"][0]["host"] == "1.10"


def test_the_selectors_are_those_of_the_first_release_and_no_label_can_break_them(tmp_path):
    objects = render(tmp_path, external=EXTERNAL)
    labels = {"pod-template-hash"}
    for role in ROLES:
        spec = objects["Deployment", f"ykconsole-{role}"]["spec"]
        selector = {"app.kubernetes.io/name": "ykconsole", "app.kubernetes.io/component": role}
        assert spec["selector"] == {"matchLabels": selector}
        labels |= spec["template"]["metadata"]["labels"].keys()
    for label in labels:
        for path, values in (
            ("commonLabels", {"commonLabels": {label: "x"}}),
            ("webhook.podLabels", {"webhook": {"podLabels": {label: "x"}}}),
        ):
            refusal = helm(tmp_path, "template", "ykconsole", CHART, values=values, status=1)
            assert f"{path}: pods are selected by the label {label}," in refusal


def test_a_node_affinity_keeps_replicas_apart_and_a_spread_counts_its_own_pods(tmp_path):
    on_linux = {"nodeAffinity": POD_FIELDS["affinity"]["nodeAffinity"]}
    objects = render(tmp_path, webhook={"affinity": on_linux, "topologySpreadConstraints": [SPREAD]})
    spec = pod_spec(objects, "webhook")
    assert spec["affinity"] == on_linux | pod_spec(render(tmp_path), "webhook")["affinity"]
    selector = objects["Deployment", "ykconsole-webhook"]["spec"]["selector"]
    assert spec["topologySpreadConstraints"] == [SPREAD | {"labelSelector": selector}]


def test_a_worker_in_the_consoles_pod_keeps_its_container_values_and_may_repeat_the_pods(tmp_path):
    shared = {key: COMPONENT[key] for key in ("nodeSelector", "extraVolumes")}
    own = {key: COMPONENT[key] for key in ("extraVolumeMounts", "envFrom")}
    empty = {"serviceAccount": {"annotations": {}}, "tolerations": []}
    spec = pod_spec(render(tmp_path, console=shared, worker=shared | own | empty), "console")
    console, worker = spec["containers"]
    assert (spec["nodeSelector"], spec["volumes"][-1:]) == (shared["nodeSelector"], shared["extraVolumes"])
    assert (worker["volumeMounts"][-1:], worker["envFrom"]) == (own["extraVolumeMounts"], own["envFrom"])
    assert console["volumeMounts"] == worker["volumeMounts"][:-1]


def test_the_console_may_add_to_the_node_selector_that_a_platforms_file_gives_the_worker(tmp_path):
    aks = yaml.safe_load((CHART / "platforms/aks.yaml").read_text())
    objects = render(tmp_path, **merged(aks, {"console": {"nodeSelector": {"pool": "system"}}}))
    assert pod_spec(objects, "console")["nodeSelector"] == {"kubernetes.io/os": "linux", "pool": "system"}
    for selector in ({"pool": "system"}, {"kubernetes.io/os": "windows"}, {"edge": ""}):
        values = merged(aks, {"worker": {"nodeSelector": selector}})
        refusal = helm(tmp_path, "template", "ykconsole", CHART, values=values, status=1)
        assert "set console.nodeSelector instead" in refusal


def test_beat_runs_on_the_workers_nodes_unless_it_has_its_own(tmp_path):
    objects = render(tmp_path, external=EXTERNAL, worker=COMPONENT, beat={"nodeSelector": {"own": "yes"}})
    spec = pod_spec(objects, "beat")
    assert (spec["nodeSelector"], spec["tolerations"]) == ({"own": "yes"}, COMPONENT["tolerations"])
    assert list(spec["affinity"]) == ["nodeAffinity"]
    assert "NO" not in variables(objects, "beat")


def test_a_claim_of_your_own_replaces_the_charts(tmp_path):
    objects = render(tmp_path, persistence={"existingClaim": "mine"})
    assert pod_spec(objects, "console")["volumes"][0]["persistentVolumeClaim"] == {"claimName": "mine"}
    assert ("PersistentVolumeClaim", "ykconsole-console") not in objects
