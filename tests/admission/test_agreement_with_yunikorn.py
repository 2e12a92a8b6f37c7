"""Routing against YuniKorn's own admission controller, and against its recorded answers."""

import base64
import copy
import gzip
import json
import random
from collections import Counter

import jsonpatch
import pytest
import requests

from tests.admission.differences import DIFFERENCES, Case, with_differences
from tests.engine.reviewing import review
from tests.support.kube import CONTROLLER, manifest, object_path, pod
from tests.support.peers import AdmissionController
from tests.support.processes import ROOT
from tests.support.webhook import review_of
from ykconsole.engine.admission.application_ids import APP_ID
from ykconsole.engine.admission.compiled_policy import ENABLE_YUNIKORN, GENERATE_APP_ID, CompiledPolicy
from ykconsole.engine.admission.deployment import DeploymentSettings
from ykconsole.engine.admission.routing import ALLOW_PREEMPTION
from ykconsole.engine.admission.templates import TEMPLATE_PATHS
from ykconsole.engine.k8s.objects import QUEUE, USER_INFO, USERNAME, NamespaceInfo
from ykconsole.engine.policy.document import Policy, Routing
from ykconsole.engine.policy.files import apply_files

RECORDING = ROOT / "tests/cases/routing.json.gz"

SETTINGS = [
    {},
    {
        "filtering.bypassNamespaces": "^kube-system$, ^skip",
        "filtering.noLabelNamespaces": "plain",
        "accessControl.externalUsers": "^operator$",
        "accessControl.externalGroups": "^admins$",
    },
    {
        "filtering.processNamespaces": "^team-,plain",
        "filtering.labelNamespaces": "-a$",
        "filtering.generateUniqueAppId": "true",
    },
    {"accessControl.bypassAuth": "true"},
]
NAMESPACES = {
    **{name: {} for name in ("team-a", "team-b", "plain", "skip-me", "n" * 46, "n" * 53)},
    "skip-but-opted-in": {ENABLE_YUNIKORN: "true", GENERATE_APP_ID: "true"},
    "team-opted-out": {ENABLE_YUNIKORN: "True"},
    "team-no-id": {GENERATE_APP_ID: "false"},
}
CALLERS = [
    ("user-a", ["team"]),
    ("user-a", []),
    ("a<b>", ["admins"]),
    ("operator", ["team"]),
    (CONTROLLER, ["x"]),
]
LABELS = {
    APP_ID: "a1",
    "applicationId": "a2",
    "spark-app-selector": "a3",
    QUEUE: "root.a",
    "queue": "root.b",
    "team": "t",
}
ANNOTATIONS = {APP_ID: "a4", QUEUE: "root.c", ALLOW_PREEMPTION: "false", "example.com/x": "1"}


def configmap(settings):
    data = {f"admissionController.{key}": value for key, value in settings.items()}
    return manifest("v1", "ConfigMap", "yunikorn-configs", "yunikorn", data=data)


def generated_case(rng):
    def some(values):
        return {key: rng.choice([value, value, ""]) for key, value in values.items() if rng.random() < 0.25}

    def rarely(key, *values):
        return {key: rng.choice(values)} if rng.random() < 0.08 else {}

    claims = ('{"user":"user-a"}', '{"user":"user-b","groups":["g"]}', "not json")
    labels = some(LABELS) | rarely("app", "yunikorn") | rarely(USERNAME, "user-b")
    annotations = some(ANNOTATIONS) | rarely(USER_INFO, *claims) | rarely(USER_INFO, *claims)
    namespace = rng.choice([*NAMESPACES, "team-a", "team-a", "kube-system"])
    item = pod(
        namespace,
        "name",
        labels or None,
        annotations or None,
        priorityClassName=rng.choice(["", "critical", "unknown"]),
        schedulerName=rng.choice(["default-scheduler", "yunikorn", "other"]),
    )
    if rng.random() < 0.3:
        kind = rng.choice([kind for kind, path in TEMPLATE_PATHS.items() if path])
        spec = {"template": {"metadata": item["metadata"], "spec": item["spec"]}}
        item = manifest(
            "v1", kind, "name", namespace, spec={"jobTemplate": {"spec": spec}} if kind == "CronJob" else spec
        )
    user, groups = rng.choice(CALLERS)
    return {"item": item, "user": user, "groups": groups}


def facts(item):
    """What routing decides, with the stamp parsed because Go escapes JSON in its own way."""
    for key in TEMPLATE_PATHS[item["kind"]].split("/")[1:]:
        item = item[key]
    annotations = dict(item["metadata"].get("annotations", {}))
    stamp = annotations.pop(USER_INFO, None)
    return {
        "scheduler": item["spec"]["schedulerName"],
        "labels": item["metadata"].get("labels", {}),
        "annotations": annotations,
        "stamp": json.loads(stamp) if stamp and stamp[0] == "{" else stamp,
    }


def differences_in(recorded, settings, scope):
    """Check our result for one review, and return the names of its differences from YuniKorn's."""
    item, user, groups, theirs = (recorded[key] for key in ("item", "user", "groups", "theirs"))

    def our_result(item):
        decision, result = review(item, scope, user, groups)
        assert not decision.refusal
        return facts(result)

    lists_callers = "accessControl.externalUsers" in settings
    case = Case(
        kind=item["kind"],
        namespace=scope.namespace.name,
        given=facts(item),
        user=user,
        groups=groups,
        trusted=user == CONTROLLER or (lists_callers and (user == "operator" or "admins" in groups)),
        checks_identity="accessControl.bypassAuth" not in settings,
        unique_ids="filtering.generateUniqueAppId" in settings,
        routed=scope.routed,
        labelled=scope.labelled,
    )
    ours = our_result(item)
    # In these two cases they give no result to start from.
    if theirs is None:
        if case.is_untrusted:
            assert (bool(case.given["stamp"]), ours["stamp"]) == (True, case.own_stamp), recorded
            return ["an untrusted stamp is replaced, not refused"]
        assert ours["stamp"] == case.given["stamp"] == "not json", recorded
        return ["a trusted caller's text is not judged"]
    if case.is_routed_pod and case.given["labels"].get("app") == "yunikorn":
        plain = copy.deepcopy(item)
        del plain["metadata"]["labels"]["app"]
        expected = our_result(plain)
        expected["labels"]["app"] = "yunikorn"
        assert (theirs, ours) == (case.given, expected), recorded
        return ["app=yunikorn exempts nothing"]
    expected, names = with_differences(case, theirs)
    assert expected == ours, (settings, recorded)
    return names


def compare(recording):
    found = []
    for settings, cases in zip(SETTINGS, recording, strict=True):
        file = "", json.dumps(configmap(settings))
        policy = apply_files(Policy(routing=Routing(enabled=True)), [file]).policy
        rules = CompiledPolicy(policy, 1, DeploymentSettings(), frozenset({"critical"}))
        for case in cases:
            name = case["item"]["metadata"]["namespace"]
            scope = rules.for_namespace(NamespaceInfo(name=name, annotations=NAMESPACES.get(name, {})))
            found.append(differences_in(case, settings, scope))
    counts = Counter(name for names in found for name in names)
    print(f"{found.count([])} of {len(found)} are identical.", counts)
    assert found.count([]) == 514  # docs/routing.md gives this figure
    assert len(counts) == len(DIFFERENCES) + 3


def test_routing_agrees_with_the_recorded_answers():
    compare(json.loads(gzip.decompress(RECORDING.read_bytes())))


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_routing_agrees_with_the_real_controller(admission_program, kube, request):
    for name, annotations in NAMESPACES.items():
        kube.namespace(name, annotations=annotations)
    forbidding = {ALLOW_PREEMPTION: "false"}
    kube.create(
        manifest("scheduling.k8s.io/v1", "PriorityClass", "critical", annotations=forbidding, value=1)
    )
    rng, recording = random.Random(1), []
    for settings in SETTINGS:
        stored = kube.create(configmap(settings))
        cases = [generated_case(rng) for _ in range(250)]
        with AdmissionController(admission_program, kube) as peer, requests.Session() as session:
            for case in cases:
                body = review_of(case["item"], user=case["user"], groups=case["groups"])
                answer = session.post(peer.url, json=body, verify=False, timeout=10).json()["response"]
                patch = json.loads(base64.b64decode(answer.get("patch", "")) or "[]")
                case["theirs"] = (
                    facts(jsonpatch.apply_patch(case["item"], patch)) if answer["allowed"] else None
                )
        kube.delete(object_path(stored))
        recording.append(cases)
    if request.config.getoption("--record"):
        RECORDING.write_bytes(gzip.compress(json.dumps(recording).encode(), mtime=0))
    compare(recording)
