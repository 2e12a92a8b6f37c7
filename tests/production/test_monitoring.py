"""The chart's alerts and Grafana dashboard, checked by promtool."""

import json
import re
import subprocess
from typing import NamedTuple

import pytest
import yaml

from tests.production.cluster import CHART, render
from tests.support.processes import program
from tests.support.webhook import Webhook

ALERTS, DASHBOARD = CHART / "files/alerts.yaml", CHART / "files/dashboard.json"
RULES = {
    rule["alert"]: rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]
}
MINUTES, DAY, RISING = 20, 86400, "0+1x20"


class Case(NamedTuple):
    """Series that make an alert fire, with the labels and some words of its summary, and series that do not.

    A series is named without the prefix `ykconsole_`. Two replicas report each.
    """

    alert: str
    firing: dict
    quiet: dict
    labels: dict = {}
    summary: dict = {}  # what each placeholder becomes
    per_replica: bool = False


def gauge(alert, series, firing=1, quiet=0, **expected):
    return Case(alert, {series: firing}, {series: quiet}, **expected)


def queue(**amounts):
    """Each resource has its used, pending and guaranteed amount."""
    return {
        f'queue_{column}_resources{{queue="root.a",resource="{resource}"}}': amount
        for resource, numbers in amounts.items()
        for column, amount in zip(("used", "pending", "guaranteed"), numbers, strict=False)
    }


def of_team(series):
    return {name.replace("}", ',team="a"}'): amount for name, amount in series.items()}


OURS = 'name="pods.webhook.ykconsole.internal"'
FAIL_OPEN, REJECTED = (f"apiserver_admission_webhook_{kind}_count" for kind in ("fail_open", "rejection"))
CALL_FAILED = 'error_type="calling_webhook_error"'
IN_QUEUE = {"queue": "root.a"}
CASES = [
    Case("WebhookDown", {"webhook_ready": 0}, {"webhook_ready": 1}),
    gauge("WebhookErrors", "webhook_errors_total", RISING, 3, per_replica=True),
    gauge("WebhookUnreachable", f"{FAIL_OPEN}{{{OURS}}}", RISING, 3),
    Case(
        "WebhookUnreachable",
        {f"{REJECTED}{{{OURS},{CALL_FAILED}}}": RISING},
        {
            f'{REJECTED}{{{OURS},error_type="no_error"}}': RISING,
            f'{REJECTED}{{name="probe.webhook.ykconsole.internal",{CALL_FAILED}}}': RISING,
            f'{FAIL_OPEN}{{name="other.example.com"}}': RISING,
        },
    ),
    Case(
        "WebhookProbeFailing",
        {"webhook_reachable": 0, "webhook_ready": 1},
        {"webhook_reachable": 0, "webhook_ready": 0},
        per_replica=True,
    ),
    gauge("WebhookStale", 'webhook_cache_age_seconds{cache="policy"}', 200, 60, per_replica=True),
    gauge("PolicyUnusable", "webhook_policy_error", per_replica=True),
    gauge("RegistrationFailing", "webhook_registration_error", per_replica=True),
    gauge("Certificate", "webhook_certificate_error", per_replica=True),
    gauge("Certificate", "webhook_certificate_expiry_timestamp_seconds", 6 * DAY, 8 * DAY, per_replica=True),
    Case("ConsoleDown", {"webhook_ready": 1}, {"published_revision": 0}),
    gauge("WorkerUnhealthy", "worker_healthy", 0, 1),
    gauge(
        "NotLoaded",
        'delivery_state{target="queues",state="written"}',
        labels={"target": "queues", "state": "written"},
    ),
    gauge("Drift", 'delivery_state{target="queues",state="drift"}', labels={"target": "queues"}),
    gauge("ApplicationJoined", "pods_joined", 2, summary={"$value": "2"}),
    gauge("PresetNode", 'pods_escaped{kind="preset-node"}', 2, summary={"$value": "2"}),
    Case(
        "QueueAboveMax",
        {'queues_above_max{cause="unknown"}': 2},
        {'queues_above_max{cause="lowered"}': 2},
        summary={"$value": "2"},
    ),
    gauge("ResourcesLeaked", 'applications_out_of_sync{kind="leaked"}', 2, summary={"$value": "2"}),
    gauge("MirrorStale", 'source_stale{source="pods"}', labels={"source": "pods"}),
    gauge("ItemsSetAside", 'items_set_aside{kind="pod"}', 2, labels={"kind": "pod"}, summary={"$value": "2"}),
    gauge("HistoryShortened", "history_shortened"),
    gauge(
        "LongWait",
        'queue_longest_wait_seconds{queue="root.a"}',
        1860,
        1700,
        labels=IN_QUEUE,
        summary={"$value | humanizeDuration": "31m 0s"},
    ),
    Case("GuaranteeNotMet", queue(vcore=(0, 4, 8)), queue(vcore=(0, 0, 8)), IN_QUEUE),
    Case("GuaranteeNotMet", queue(vcore=(2, 4, 8), memory=(9, 9)), queue(vcore=(2, 4)), IN_QUEUE),
    # Its guarantee is met if it has all of a resource that it waits for.
    Case(
        "GuaranteeNotMet",
        queue(vcore=(2, 4, 8), gpu=(2, 0, 2)),
        queue(vcore=(2, 4, 8), gpu=(2, 1, 2)),
        IN_QUEUE,
    ),
    # Preemption takes a few minutes, and that is no cause for an alert.
    Case("GuaranteeNotMet", queue(vcore=(0, "0x2 4x18", 8)), queue(vcore=(0, "0x12 4x8", 8)), IN_QUEUE),
    Case(
        "Preemption",
        {'preemptions_last_hour{queue="root.a",cause="quota"}': 3},
        {'preemptions_last_hour{queue="root.a",cause="quota"}': "3x10 stale"},
        IN_QUEUE | {"cause": "quota"},
        {"$value": "3"},
    ),
    # Alertmanager routes by the label `team`.
    gauge(
        "LongWait",
        'queue_longest_wait_seconds{queue="root.a",team="a"}',
        1860,
        1700,
        labels=IN_QUEUE | {"team": "a"},
        summary={"$value | humanizeDuration": "31m 0s"},
    ),
    Case(
        "GuaranteeNotMet",
        of_team(queue(vcore=(0, 4, 8))),
        of_team(queue(vcore=(8, 4, 8))),
        IN_QUEUE | {"team": "a"},
    ),
    gauge(
        "Preemption",
        'preemptions_last_hour{queue="root.a",cause="quota",team="a"}',
        labels=IN_QUEUE | {"cause": "quota", "team": "a"},
        summary={"$value": "1"},
    ),
    gauge(
        "OomKills",
        'oom_kills_last_hour{namespace="etl",team="a"}',
        labels={"namespace": "etl", "team": "a"},
        summary={"$value": "1"},
    ),
    Case(
        "OomKills",
        {'oom_kills_last_hour{namespace="etl"}': 3},
        {'oom_kills_last_hour{namespace="etl"}': "3x10 stale"},
        {"namespace": "etl"},
        {"$value": "3"},
    ),
]


def promtool(tmp_path, *command, document):
    (path := tmp_path / "input.yaml").write_text(yaml.safe_dump(document))
    done = subprocess.run([program("promtool"), *command, path], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def scenario(alert, series, expected):
    def of_replica(name, pod):
        metric, _, labels = name.removesuffix("}").partition("{")
        return f'{"" if metric.startswith("apiserver") else "ykconsole_"}{metric}{{pod="{pod}",{labels}}}'

    inputs = [
        {"series": of_replica(name, pod), "values": f"{value}x{MINUTES}" if isinstance(value, int) else value}
        for name, value in series.items()
        for pod in "ab"
    ]
    check = {"alertname": alert, "eval_time": f"{MINUTES}m", "exp_alerts": expected}
    return {"interval": "1m", "input_series": inputs, "alert_rule_test": [check]}


def expected_alert(rule, labels, values):
    values = values | {f"$labels.{name}": value for name, value in labels.items()}
    summary = re.sub(r"{{ (.+?) }}", lambda found: values[found[1]], rule["annotations"]["summary"])
    return {"exp_labels": rule["labels"] | labels, "exp_annotations": {"summary": summary}}


@pytest.mark.parametrize("alert", RULES)
def test_an_alert_fires_when_it_should_and_only_then(tmp_path, alert):
    tests = []
    for case in (case for case in CASES if f"Ykconsole{case.alert}" == alert):
        labels = [case.labels | {"pod": pod} for pod in "ab"] if case.per_replica else [case.labels]
        expected = [expected_alert(RULES[alert], each, case.summary) for each in labels]
        tests += [scenario(alert, case.firing, expected), scenario(alert, case.quiet, [])]
    assert tests, "add a case for it"
    document = {"rule_files": [str(ALERTS)], "evaluation_interval": "1m", "tests": tests}
    promtool(tmp_path, "test", "rules", document=document)


def dashboard_expressions():
    dashboard = json.loads(DASHBOARD.read_text())
    targets = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", ())]
    variables = (each["query"] for each in dashboard["templating"]["list"] if each["type"] == "query")
    return targets + [re.fullmatch(r"label_values\((.+), \w+\)", query)[1] for query in variables]


def test_every_expression_of_the_dashboard_parses(tmp_path):
    rules = [{"record": f"panel:{n}", "expr": each} for n, each in enumerate(dashboard_expressions())]
    promtool(tmp_path, "check", "rules", document={"groups": [{"name": "dashboard", "rules": rules}]})


def test_the_alerts_and_the_dashboard_use_only_metrics_that_are_served(client_as, kube, tmp_path):
    with Webhook(tmp_path, kube) as webhook:
        webhook_metrics = webhook.get("/metrics").text
    served = set(
        re.findall(r"^# TYPE (\w+)", client_as("viewer").get("/metrics").text + webhook_metrics, re.MULTILINE)
    )
    expressions = [*dashboard_expressions(), *(rule["expr"] for rule in RULES.values())]
    missing = set(re.findall(r"\bykconsole_\w+", " ".join(expressions))) - served
    assert not missing, " ".join(sorted(missing))


def test_the_chart_gives_grafanas_sidecar_the_dashboard(tmp_path):
    objects = render(tmp_path, monitoring={"dashboard": True, "serviceMonitor": True})
    config_map = objects["ConfigMap", "ykconsole-dashboard"]
    assert config_map["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert config_map["data"] == {"ykconsole.json": DASHBOARD.read_text()}
    _, console = objects["ServiceMonitor", "ykconsole-monitoring"]["spec"]["endpoints"]
    assert console["honorLabels"]
