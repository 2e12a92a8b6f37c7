import base64
import codecs
import gzip
import json

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.engine.reviewing import policy
from tests.support.kube import manifest
from tests.support.processes import ROOT
from ykconsole.engine.policy import document, published
from ykconsole.engine.policy.document import Policy
from ykconsole.engine.policy.files import apply_files, to_yaml
from ykconsole.engine.policy.upstream import CRO_LABEL
from ykconsole.engine.problems import Invalid

EXAMPLES = {
    name: (ROOT / f"examples/{name}.yaml").read_text()
    for name in ("policy", "queues", "cluster-resource-override")
}
HEADER = "apiVersion: ykconsole/v1\nkind: Policy\n"
QUEUES = "partitions: [{name: default, queues: [{name: root, queues: [{name: %s}]}]}]"


def read(*contents, base=None):
    return apply_files(base or Policy(), [("file.yaml", content) for content in contents])


def errors(*contents):
    with pytest.raises(Invalid) as refusal:
        read(*contents)
    return [str(problem) for problem in refusal.value.problems]


def configmap(name, **body):
    return json.dumps(manifest("v1", "ConfigMap", name, **body))


def first_queue(found):
    return found.policy.scheduler.partitions[0].queues[0].queues[0].name


WHOLE = read(*EXAMPLES.values()).policy


def test_export_reads_back_the_same_and_fits_the_schema():
    assert read(to_yaml(WHOLE)).policy == WHOLE
    jsonschema.validate(yaml.safe_load(to_yaml(WHOLE)), document.json_schema())


@given(
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=30)
    | st.sampled_from(["no", "~", "1e3", "<<", "a: b"])
)
def test_any_text_survives_export(text):
    original = document.Policy(overrides=(document.OverrideSpec(name="a", description=text),))
    assert read(to_yaml(original)).policy == original


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: f"---\n# nothing\n---\n{text}\n---\n",
        lambda text: json.dumps(yaml.safe_load(text), indent="\t"),
        lambda text: yaml.dump({"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(text)]}),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(example, save):
    assert read(save(example)) == read(example)


def test_every_error_is_reported_with_its_file_line_and_field():
    text = HEADER + (
        "spec:\n"
        "  routng: {}\n"
        "  overrides:\n"
        "  - {name: a, priority: -1}\n"
        "  - {name: b, namespaceSelector: {pattern: '(?=x)'}}\n"
    )
    assert errors(text) == [
        "file.yaml:4: spec.routng: is not a known key; did you mean routing?",
        "file.yaml:6: spec.overrides[0].priority: must be a whole number from 0 to 1000000, not -1",
        "file.yaml:7: spec.overrides[1].namespaceSelector.pattern: '(?=x)' is not a valid RE2 pattern: "
        "invalid perl operator: (?=",
        "file.yaml:7: spec.overrides[1].priority: 100 is already the priority of a; "
        "each override needs its own",
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# only a comment", "is empty"),
        ("- a", "must be a mapping"),
        ("kind: Pod", "cannot apply a Pod"),
        ("spec: {}", "neither kind nor partitions"),
        ("a: b: c", "not valid YAML"),
        (configmap("unrelated"), "holds nothing to apply"),
        (HEADER.replace("v1", "v2"), "must be ykconsole/v1, not ykconsole/v2"),
        (HEADER + "spec: {routing: {}, routing: {}}", "twice"),
        (HEADER + "spec: {overrides: [{name: a, cpuRequestToLimitPercent: 50.5}]}", "must be a whole number"),
        (HEADER + "spec: {overrides: [{name: a, cpuRequestToLimitPercent: 150}]}", "from 0 to 100, not 150"),
        (HEADER + "spec: {namespacePatterns: [{pattern: ''}]}", "is empty"),
        (HEADER + "spec: {namespacePatterns: [{pattern: 'a\\C'}]}", "Go does not know"),
        (HEADER + "spec: {namespacePatterns: [{pattern: '\\pL{900}'}]}", "pattern"),
        (
            configmap("yunikorn-configs", data={"admissionController.filtering.bypass": "a"}),
            "not a known key",
        ),
        (
            configmap("yunikorn-configs", data={"admissionController.filtering.bypassNamespaces": "a,("}),
            "RE2",
        ),
        (
            configmap("yunikorn-configs", data={"admissionController.accessControl.bypassAuth": "yes"}),
            "true or",
        ),
    ],
)
def test_a_refusal_names_its_cause(content, cause):
    (message,) = errors(content)
    assert message.startswith("file.yaml")
    assert cause in message


def test_a_policy_replaces_everything_and_says_so_if_that_undoes_an_earlier_file():
    found = read(QUEUES % "a", HEADER, base=WHOLE)
    assert found.policy == Policy()
    assert "replaces everything" in found.warnings[-1].message


def test_openshifts_configuration_replaces_only_the_override_named_cluster():
    base = policy({"overrides": [{"name": "other"}], "routing": {"enabled": True}})
    config = "apiVersion: v1\nkind: ClusterResourceOverrideConfig\nspec: {cpuRequestToRequestPercent: %d}"
    once = read(config % 10, base=base).policy
    twice = read(configmap("configuration", data={"configuration.yaml": config % 20}), base=once).policy
    assert [(o.name, o.priority, o.cpu_request_to_request_percent) for o in twice.overrides] == [
        ("other", 100, 0),
        ("cluster", 101, 20),
    ]
    assert twice.overrides[1].namespace_selector.match_labels == {CRO_LABEL: "true"}
    assert twice.routing.enabled


def test_yunikorns_configmaps_merge_in_the_schedulers_order_and_change_only_keys_that_are_present():
    packed = base64.b64encode(gzip.compress((QUEUES % "packed").encode())).decode()
    configs = configmap(
        "yunikorn-configs",
        data={"admissionController.filtering.bypassNamespaces": "^a{1,3}$, b ,", "log.level": "INFO"},
        binaryData={"queues.yaml.gz": packed},
    )
    defaults = configmap(
        "yunikorn-defaults",
        data={
            "queues.yaml": "shadowed: and invalid",
            "admissionController.filtering.bypassNamespaces": "lower",
            "admissionController.accessControl.trustControllers": "false",
        },
    )
    found = read(configs, configmap("kube-root-ca.crt"), defaults, base=WHOLE)
    assert first_queue(found) == "packed"
    assert [(p.list, p.pattern) for p in found.policy.namespace_patterns] == [
        ("bypass", "^a{1,3}$"),
        ("bypass", "b"),
        ("noLabel", "^monitoring$"),
    ]
    assert (found.policy.identity.trust_controllers, found.policy.overrides) == (False, WHOLE.overrides)


def test_our_own_configmap_restores_the_policy():
    assert (
        read(configmap("ykconsole-policy", data={"policy.json": published.encode(3, WHOLE).decode()})).policy
        == WHOLE
    )


@given(st.data())
def test_a_damaged_file_is_read_or_refused_but_never_crashes(data):
    text = data.draw(st.sampled_from([*EXAMPLES.values(), to_yaml(WHOLE)]))
    start = data.draw(st.integers(0, len(text)))
    damaged = (
        text[:start]
        + data.draw(st.text(":-[]{}&*!'\"\n <a1", max_size=6))
        + text[start + data.draw(st.integers(0, 20)) :]
    )
    try:
        found = read(damaged).policy
    except Invalid as refusal:
        problems = refusal.problems
    else:
        assert read(to_yaml(found)).policy == found
        return
    assert all(problem.source == "file.yaml" for problem in problems)


def test_a_configmap_that_is_given_twice_is_applied_twice():
    first = configmap("yunikorn-configs", data={"queues.yaml": QUEUES % "a"})
    second = configmap("yunikorn-configs", data={"admissionController.filtering.bypassNamespaces": "b"})
    found = read(first, second)
    assert (first_queue(found), found.policy.namespace_patterns[0].pattern) == ("a", "b")


def test_a_configmap_does_not_jump_ahead_of_the_files_before_it():
    late = configmap("yunikorn-configs", data={"queues.yaml": QUEUES % "late"})
    assert first_queue(read(configmap("yunikorn-defaults"), QUEUES % "early", late)) == "late"


@pytest.mark.parametrize(
    "body",
    [
        {"data": {"queues.yml": QUEUES % "a"}},
        {"data": {"queue.yaml": QUEUES % "a"}},
        {"binaryData": {"queues.yaml.gz": "AAAA"}},
    ],
)
def test_queues_that_the_scheduler_would_not_read_are_not_left_out_in_silence(body):
    found = read(configmap("yunikorn-configs", **body))
    assert found.policy.scheduler is None
    assert "of ConfigMap yunikorn-configs is left out" in found.warnings[0].message


def test_our_own_configmap_cut_short_is_refused():
    (message,) = errors(configmap("ykconsole-policy", binaryData={"policy.json.gz": "H4sIA"}))
    assert "cannot be decompressed" in message
