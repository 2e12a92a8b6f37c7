"""`ykconsole test`, and saving a case from explain."""

import json
import re
import shutil
from xml.etree import ElementTree

import pytest
import yaml

from tests.cli.test_commands import EXAMPLES, POD, POLICY, QUEUES, run
from tests.support.console import sample  # noqa: F401
from tests.support.processes import ROOT
from ykconsole.workloads.models import Namespace

POLICIES = "--policy", POLICY, "--policy", QUEUES
HEAD = "apiVersion: ykconsole/v1\nkind: PolicyTest\ncases:\n"
REPORTED = ROOT / "tests/cases/reported"


@pytest.fixture
def check(tmp_path):
    """Run a file with these cases, which start on line 4. It lies beside pod.yaml."""
    shutil.copy(POD, tmp_path)

    def run_cases(*cases, status=0, words=(), encoding="utf-8"):
        (tmp_path / "tests.yaml").write_text(HEAD + "".join(f"- {case}\n" for case in cases), encoding)
        output = run("test", tmp_path / "tests.yaml", *POLICIES, *words, status=status).stdout
        return output.replace(f"{tmp_path}/", "")

    return run_cases


def expecting(expectation, file="pod.yaml"):
    return f"{{name: a, file: {file}, expect: {expectation}}}"


def test_the_examples_and_the_manuals_case_pass(check):
    assert run("test", EXAMPLES / "tests.yaml", *POLICIES).stdout == "2 passed, 0 failed.\n"
    [text] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/testing.md").read_text(), re.DOTALL)
    check(*map(json.dumps, yaml.safe_load(text)["cases"]), encoding="utf-16")


def test_quantities_are_compared_by_value(check):
    check(
        expecting(
            "{queue: Root.Analytics.Reports, requests: {cpu: 1000m, memory: 2048Mi, nvidia.com/gpu: 0}}"
        ),
        expecting("{containers: {main: {limits: {cpu: 4.0, ephemeral-storage: null}}}}"),
    )


@pytest.mark.parametrize(
    ("expectation", "expected", "actual", "why"),
    [
        ("{outcome: never}", "outcome: never", "outcome: runs", ""),
        ("{queue: root.etl}", "queue: root.etl", "queue: root.analytics.reports", "rule 1"),
        ("{queue: null}", "queue: null", "queue: root.analytics.reports", "routed"),
        ("{requests: {memory: 2G}}", "requests.memory: 2G", "requests.memory: 2Gi", "memoryRequestToLimit"),
        ("{limits: {cpu: null}}", "limits.cpu: null", "limits.cpu: 4", ""),
        ("{requests: {a.b/gpu: 1}}", "requests.a.b/gpu: 1", "requests.a.b/gpu: null", ""),
        ("{containers: {mian: {limits: {cpu: 4}}}}", "containers: mian", "containers: main", ""),
        ("{parts: {Pod/other: {outcome: runs}}}", "parts: Pod/other", "parts: Pod/nightly", ""),
        ("{parts: {Pod/nightly: {queue: null}}}", "queue: null", "queue: root.analytics.reports", ""),
    ],
)
def test_a_failure_shows_the_place_the_difference_and_why(check, expectation, expected, actual, why):
    output = check(expecting("{outcome: runs}"), expecting(expectation), status=1)
    assert output.startswith(f"FAIL tests.yaml:5: a\n  - {expected}\n  + {actual}\n")
    assert why.lower() in output.partition("Why:")[2].lower()
    assert output.endswith("1 passed, 1 failed.\n")


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("{name: a, file: pod.yaml}", "tests.yaml:4: cases[0].expect: is required"),
        (expecting("{}"), "tests.yaml:4: cases[0].expect: expects nothing"),
        (expecting("{outcome: null}"), "expect.outcome: expects nothing"),
        (expecting("{outcome: runs, requests: {}}"), "expect.requests: expects nothing"),
        (expecting("{containers: {main: {}}}"), "expect.containers.main: expects nothing"),
        (expecting("{parts: {Pod/nightly: {limits: null}}}"), "nightly.limits: expects nothing"),
        (
            expecting("{outcome: runs,\n  qeue: a}"),
            "tests.yaml:5: cases[0].expect.qeue: is not a known key; did",
        ),
        (expecting("{outcome: run}"), "or waits, not run"),
        (expecting("{requests: {memory: 2GB}}"), "expect.requests.memory: '2GB' is not a quantity"),
        (expecting("{outcome: runs}, group: [a]"), "did you mean groups?"),
        (expecting("{outcome: runs}, workload: {kind: Pod}"), "tests.yaml:4: cases[0]: needs either file or"),
        ("{name: a, expect: {outcome: runs}}", "needs either file or workload"),
        ("{name: a, workload: pod.yaml, expect: {outcome: runs}}", "use the key file"),
        (
            "{name: a, expect: {outcome: runs},\n  workload: {kind: Pod}}",
            "tests.yaml:5: spec.containers: is req",
        ),
        (expecting("{outcome: runs}", "absent.yaml"), "ERROR tests.yaml:4: a\n  cannot read absent.yaml"),
        (expecting("{outcome: runs}", "."), "Is a directory"),
        (expecting("{outcome: runs}", "tests.yaml"), "holds nothing to explain"),
        ("", "cases: is empty"),
    ],
)
def test_a_case_that_cannot_run_is_an_error_with_its_place(check, case, message):
    output = check(case, status=1)
    assert message in output
    assert output.endswith("0 passed, 0 failed, 1 could not run.\n")


def test_the_caller_counts_and_no_case_affects_the_next(check):
    namespace = {"name": "frontend", "annotations": {"yunikorn.apache.org/parentqueue": "root.services"}}
    pod = {"kind": "Pod", "spec": {"containers": [{"name": "a", "resources": {"requests": {"cpu": 3}}}]}}
    case = {"name": "a", "workload": [{"kind": "Namespace", "metadata": namespace}, pod]}
    member = case | {"groups": ["web-developers"], "expect": {"queue": "root.services.frontend"}}
    stranger = case | {"expect": {"outcome": "runs", "queue": "root.sandbox.frontend"}}
    check(*map(json.dumps, [member, stranger] * 3))


def test_the_junit_report(check, tmp_path):
    report, odd = (
        tmp_path / "reports/junit.xml",
        '{name: "<a> & \\e \\uFFFF", file: pod.yaml, expect: {queue: x}}',
    )
    cases = expecting("{outcome: runs}"), odd, expecting("{outcome: runs}", "absent")
    assert "\x1b" not in check(*cases, status=1, words=["--junit", report])
    [suite] = ElementTree.parse(report).getroot()
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [(case.get("line"), [each.tag for each in case]) for case in suite] == [
        ("4", []),
        ("5", ["failure"]),
        ("6", ["error"]),
    ]
    assert suite[1].get("name").startswith("<a> & ")
    assert suite[1][0].get("message") == "- queue: x + queue: root.analytics.reports"

    assert "the policy is not valid" in check(*cases, status=1, words=["--junit", report, "--policy", POD])
    assert ElementTree.parse(report).getroot().get("errors") == "1"


def test_every_saved_case_passes_until_the_policy_changes(tmp_path):
    saved, policy = tmp_path / "saved.yaml", ["--policy", REPORTED / "policy.yaml"]
    names = (
        "cronjob",
        "gang-member-larger",
        "pytorchjob",
        "req-over-limit",
        "sparkapplication",
        "two-workloads",
    )
    for name in names:
        words = "--group", "on", "--save-case", saved, "--case-name", f"{name}: #1"
        assert "Outcome" in run("explain", REPORTED / f"{name}.yaml", *policy, *words).stdout
        saved.write_bytes(saved.read_text().rstrip().replace("\n", "\r\n").encode())
    assert run("test", saved, *policy).stdout == "6 passed, 0 failed.\n"
    assert "cronjob: #1\n  - queue: " in run("test", saved, *POLICIES, status=1).stdout


def test_saving_never_damages_another_file(tmp_path):
    other = shutil.copy(POD, tmp_path)
    assert "must be PolicyTest" in run("explain", POD, *POLICIES, "--save-case", other, status=1).stderr
    assert (tmp_path / "pod.yaml").read_text() == POD.read_text()


def test_a_case_from_the_console_brings_its_namespace_and_passes_offline(sample, client_as, tmp_path):  # noqa: F811
    pod = "kind: Pod\nspec: {containers: [{name: a, resources: {limits: {cpu: 1, memory: 1Gi}}}]}\n"
    manifest, published = f"{pod}---\nkind: Secret\nstringData: {{a: hunter2}}\n", tmp_path / "policy.yaml"
    published.write_text(run("export").stdout)
    viewer, kinds = client_as("viewer"), set()
    for name in Namespace.objects.values_list("name", flat=True):
        form = {"manifest": manifest, "namespace": name, "policy": "published", "save_case": ""}
        page = viewer.post("/explain/", form)
        assert page["Content-Disposition"].startswith("attachment")
        assert page.text == run("explain", "-", "-n", name, "--save-case", "-", input=manifest).stdout
        run("test", "-", "--policy", published, input=page.text)
        [case] = yaml.safe_load(page.text)["cases"]
        kinds |= {item["kind"] for item in case["workload"]}
        live = json.loads(run("explain", "-", "-n", name, "-o", "json", input=pod).stdout)
        assert case["expect"]["requests"] == live["pod"]["spec"]["containers"][0]["resources"]["requests"]
        agrees = (case["expect"]["outcome"], case["expect"]["queue"]) == (live["outcome"], live["queue"])
        assert page.text.startswith("# On the cluster") != agrees
    assert kinds - {"PriorityClass"} == {"Namespace", "LimitRange", "Pod"}


@pytest.mark.parametrize("sizes", ["{limits: {vcore: 0}}", "{containers: {main: {requests: {gpu: null}}}}"])
def test_a_resource_that_no_pod_can_have_is_refused(check, sizes):
    assert "no pod has this resource" in check(expecting(sizes), status=1)


def test_a_policy_without_queues_says_what_is_not_checked(check, tmp_path):
    check(expecting("{outcome: runs}"))
    assert "quotas are not checked" in run("test", tmp_path / "tests.yaml", "--policy", POLICY).stderr
    assert "not checked" not in run("test", tmp_path / "tests.yaml", *POLICIES).stderr


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    path = tmp_path / "file/out"
    for words in ("test", EXAMPLES / "tests.yaml", "--junit"), ("explain", POD, "--save-case"):
        assert f"cannot write {path}: Not a directory" in run(*words, path, *POLICIES, status=1).stderr


def test_a_case_is_added_in_the_encoding_of_its_file(check, tmp_path):
    check(expecting("{outcome: runs}"), encoding="utf-16")
    run("explain", POD, *POLICIES, "--save-case", tmp_path / "tests.yaml")
    assert run("test", tmp_path / "tests.yaml", *POLICIES).stdout == "2 passed, 0 failed.\n"
