"""What the chart renders. These need Helm and no cluster."""

import re

import pytest
import yaml

from tests.production.cluster import CHART, EXTERNAL, helm, render
from tests.support.processes import ROOT
from ykconsole.config.environment import BLACKLIST_VARIABLE

EVERYTHING = {
    "external": EXTERNAL,
    "webhook": {"tlsSecret": "webhook-tls"},
    "console": {"replicas": 2},
    "worker": {"replicas": 2},
    "filesSecret": "files",
    "ingress": {"host": "console.example.com", "tlsSecret": "console-tls"},
    "monitoring": {"serviceMonitor": True, "alerts": True, "labels": {"release": "prometheus"}},
}


def pod_spec(objects, role):
    return objects["Deployment", f"ykconsole-{role}"]["spec"]["template"]["spec"]


def variables(objects, role):
    listed = pod_spec(objects, role)["containers"][0]["env"]
    assert len({each["name"] for each in listed}) == len(listed)
    return {each["name"]: each.get("valueFrom") or each["value"] for each in listed}


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["default", "everything"])
def test_it_lints_and_leaves_argo_cd_nothing_to_fight_over(tmp_path, values):
    helm(tmp_path, "lint", "--strict", CHART, values=values)
    first, second = (helm(tmp_path, "template", "ykconsole", CHART, values=values) for _ in range(2))
    assert first == second
    kinds = set(re.findall(r"^kind: (\w+)", first, re.MULTILINE))
    assert not kinds & {
        "Secret",
        "ConfigMap",
        "MutatingWebhookConfiguration",
        "ValidatingWebhookConfiguration",
    }


def test_no_template_depends_on_the_cluster_or_on_chance():
    for template in (CHART / "templates").iterdir():
        assert not re.search(r"\b(lookup|rand[A-Z]\w+|gen[A-Z]\w+|uuidv4|now)\b", template.read_text()), (
            template
        )


def test_by_default_the_console_and_the_worker_share_a_volume_that_outlives_them(tmp_path):
    objects = render(tmp_path)
    assert [name for kind, name in objects if kind == "Deployment"] == [
        "ykconsole-console",
        "ykconsole-webhook",
    ]
    assert [each["name"] for each in pod_spec(objects, "console")["containers"]] == ["console", "worker"]
    assert objects["Deployment", "ykconsole-console"]["spec"]["strategy"] == {"type": "Recreate"}
    claim = objects["PersistentVolumeClaim", "ykconsole-console"]
    assert claim["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
    assert (pod_spec(objects, "webhook")["hostNetwork"], pod_spec(objects, "console")["hostNetwork"]) == (
        True,
        False,
    )


def test_with_postgresql_and_redis_all_but_beat_scale_out(tmp_path):
    objects = render(tmp_path, **EVERYTHING)
    replicas = {
        name: each["spec"]["replicas"] for (kind, name), each in objects.items() if kind == "Deployment"
    }
    assert replicas == {
        "ykconsole-webhook": 2,
        "ykconsole-console": 2,
        "ykconsole-worker": 2,
        "ykconsole-beat": 1,
    }
    budgets = {name for kind, name in objects if kind == "PodDisruptionBudget"}
    assert budgets == replicas.keys() - {"ykconsole-beat"}
    assert ("PersistentVolumeClaim", "ykconsole-console") not in objects
    keys = {
        role: {v["secretKeyRef"]["key"] for v in variables(objects, role).values() if "secretKeyRef" in v}
        for role in ("webhook", "console", "worker", "beat")
    }
    assert keys == {
        "webhook": set(),
        "console": {"database-url", "redis-url", "secret-key"},
        "worker": {"database-url", "redis-url"},
        "beat": {"redis-url"},
    }


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([], ""),
        ("", ""),
        ("^a$,^b$", "^a$,^b$"),
        (["^a$", r"""^\d+: "x" #'{{y}}"""], r"""^a$,^\d+: "x" #'{{y}}"""),
    ],
)
def test_the_blacklist_reaches_every_role_as_written(tmp_path, given, expected):
    objects = render(tmp_path, webhook={"namespaceBlacklist": given}, external=EXTERNAL)
    for role in ("webhook", "console", "worker"):
        assert variables(objects, role)[BLACKLIST_VARIABLE] == expected


def test_a_roles_own_variables_replace_the_charts(tmp_path):
    secret = {"secretKeyRef": {"name": "sso", "key": "secret"}}
    own = {
        "YKCONSOLE_BIND": "::1",
        "YKCONSOLE_OIDC_CLIENT_SECRET": secret,
        "NUMBER": 10_000_000,
        "FLAG": True,
    }
    found = variables(render(tmp_path, console={"env": own}), "console")
    assert found.items() >= (own | {"NUMBER": "10000000", "FLAG": "true"}).items()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"webhook": {"hostnetwork": False}}, "hostnetwork"),
        ({"webhook": {"hostNetwork": "false"}}, "hostNetwork"),
        ({"webhook": {"failurePolicy": "fail"}}, "failurePolicy"),
        ({"webhook": {"port": 443}}, "port"),
        ({"webhook": {"namespaceBlacklist": ["a{1,3}"]}}, "namespaceBlacklist"),
        ({"webhook": {"excludeNamespaces": ["^calico"]}}, "excludeNamespaces"),
        ({"console": {"replicas": 2}}, "console.replicas: more than 1 needs PostgreSQL"),
        ({"external": {"redisUrl": {"secret": "redis"}}}, "for all of databaseUrl, redisUrl and secretKey"),
        ({"console": {"hostNetwork": True, "port": 9189}}, "must differ"),
        ({"webhook": {"port": 10250}}, "webhook.port: with webhook.hostNetwork, 10250 is the kubelet's"),
        ({"worker": {"nodeSelector": {"pool": "a"}}}, "set console.nodeSelector instead"),
        ({"worker": {"replicas": 0}}, "set console.replicas instead"),
        ({"webhook": {"extraVolumes": [{"name": "tmp"}]}}, "webhook.extraVolumes: the chart has a volume"),
        ({"webhook": {"affinity": {"nodeaffinity": {}}}}, "nodeaffinity"),
        ({"image": {"digest": "1.0"}}, "digest"),
    ],
)
def test_a_bad_value_is_refused_by_name(tmp_path, values, message):
    assert message in helm(tmp_path, "template", "ykconsole", CHART, values=values, status=1)


def test_the_ingress_and_the_monitor_name_ports_that_exist(tmp_path):
    objects = render(tmp_path, **EVERYTHING)
    services = {name: each for (kind, name), each in objects.items() if kind == "Service"}
    ports = {name: each["spec"]["ports"][0]["name"] for name, each in services.items()}
    backend = objects["Ingress", "ykconsole-console"]["spec"]["rules"][0]["http"]["paths"][0]["backend"][
        "service"
    ]
    assert ports[backend["name"]] == backend["port"]["name"]
    assert "console.example.com" in variables(objects, "console")["YKCONSOLE_ALLOWED_HOSTS"].split(",")
    monitor = objects["ServiceMonitor", "ykconsole-monitoring"]
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert {endpoint["port"] for endpoint in monitor["spec"]["endpoints"]} == set(ports.values())
    for service in services.values():
        assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()


def test_the_runbook_has_a_section_for_each_alert(tmp_path):
    rules = render(tmp_path, **EVERYTHING)["PrometheusRule", "ykconsole-monitoring"]["spec"]["groups"][0][
        "rules"
    ]
    sections = re.findall(r"^### (Ykconsole\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    assert sections == [rule["alert"] for rule in rules]


def test_the_default_image_is_this_version():
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    assert f'\nversion = "{version}"\n' in (ROOT / "pyproject.toml").read_text()


def test_the_console_and_the_worker_get_the_same_limits_on_history(tmp_path):
    assert "HISTORY" not in helm(tmp_path, "template", "ykconsole", CHART)
    objects = render(tmp_path, external=EXTERNAL, history={"days": 0, "megabytes": 2_000_000})
    for role in "console", "worker":
        found = variables(objects, role)
        assert (found["YKCONSOLE_HISTORY_DAYS"], found["YKCONSOLE_HISTORY_MB"]) == ("0", "2000000")
    refusal = helm(
        tmp_path, "template", "ykconsole", CHART, values={"history": {"megabytes": "5Gi"}}, status=1
    )
    assert "megabytes" in refusal
