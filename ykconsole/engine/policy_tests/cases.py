"""Reads a file of kind PolicyTest."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from ykconsole.engine.forecast.scheduling import Outcome
from ykconsole.engine.k8s import quantity
from ykconsole.engine.problems import Invalid, Problem, join_path, raise_on_errors
from ykconsole.engine.yaml.decoding import MAX_PROBLEMS, decode
from ykconsole.engine.yaml.document_part import DocumentPart
from ykconsole.engine.yaml.manifests import Manifest, manifests_in, read_manifests, with_source
from ykconsole.engine.yaml.nodes import (
    MappingNode,
    ScalarNode,
    SequenceNode,
    YamlNode,
    child,
    entries,
    is_null,
    locate,
)

KIND = "PolicyTest"
MAX_NAME_LENGTH = 500
SIDES: tuple[Literal["requests", "limits"], ...] = ("requests", "limits")
NOT_A_RESOURCE = (
    "no pod has this resource; use cpu, memory, ephemeral-storage, hugepages-SIZE "
    "or a name with a domain, such as nvidia.com/gpu"
)


class Sizes(DocumentPart, frozen=True, kw_only=True):
    """Quantities by resource. An empty one means that the resource is not set."""

    requests: dict[str, str] = {}
    limits: dict[str, str] = {}


class PartExpectation(Sizes, frozen=True, kw_only=True):
    outcome: Outcome | None = None
    queue: str | None = None  # empty for no queue
    containers: dict[str, Sizes] = {}


class Expectation(PartExpectation, frozen=True, kw_only=True):
    """`outcome` is the worst part's. The other keys hold for every part."""

    parts: dict[str, PartExpectation] = {}


class CaseSpec(DocumentPart, frozen=True, kw_only=True):
    name: Annotated[str, Meta(max_length=MAX_NAME_LENGTH)]
    file: str = ""
    workload: Any = None
    namespace: Annotated[str, Meta(max_length=63)] = ""
    user: str = ""
    groups: tuple[str, ...] = ()
    expect: Expectation


class _TestFile(DocumentPart, frozen=True, kw_only=True):
    api_version: Literal["ykconsole/v1"]
    kind: Literal["PolicyTest"]
    cases: tuple[CaseSpec, ...]


class Case(Struct):
    spec: CaseSpec
    source: str
    line: int | None
    inline: list[Manifest]  # empty if the workload is in `spec.file`


def read_cases(source: str, content: str | bytes) -> list[Case]:
    """Return the cases of every document in the file, or raise Invalid with the errors of all of them."""
    cases: list[Case] = []
    problems: list[Problem] = []
    for manifest in read_manifests(source, content):
        try:
            cases += _cases_in(manifest)
        except Invalid as error:
            problems += error.problems
    raise_on_errors(sorted(problems, key=lambda problem: problem.line or 0)[:MAX_PROBLEMS])
    return cases


def _cases_in(manifest: Manifest) -> list[Case]:
    if manifest.kind != KIND:
        found = f", not {manifest.kind[:60]}" if manifest.kind else ""
        raise Invalid([manifest.problem(f"must be {KIND}{found}", "kind")])
    document, problems = decode(manifest.node, _TestFile)
    listed = child(manifest.node, "cases")
    if problems or document is None or listed is None:
        raise Invalid(manifest.with_location(problems))
    if not document.cases:
        raise Invalid([manifest.problem("is empty, so nothing would be tested", "cases")])
    cases, nodes = [], (node for node in listed.value if not is_null(node))
    for position, (spec, node) in enumerate(zip(document.cases, nodes, strict=True)):
        path, workload, expect = f"cases[{position}]", child(node, "workload"), child(node, "expect")
        assert expect is not None
        problems += _check_expectation(expect, f"{path}.expect")
        if not spec.name.strip():
            problems.append(Problem(f"{path}.name", "is empty"))
        if bool(spec.file) == bool(spec.workload):
            problems.append(Problem(path, "needs either file or workload", line=node.line))
        elif workload and spec.workload and type(workload) is ScalarNode:
            message = "must be an object or a list of objects, not text; to name a file, use the key file"
            problems.append(Problem(f"{path}.workload", message))
        else:
            inline = _inline_manifests(workload, manifest.source) if workload and spec.workload else []
            spec = replace(spec, expect=_with_no_queue(spec.expect, expect))
            cases.append(Case(spec, manifest.source, node.line, inline))
    raise_on_errors(with_source(locate(problems, manifest.node), manifest.source))
    return cases


def _inline_manifests(node: YamlNode, source: str) -> list[Manifest]:
    items = node.value if type(node) is SequenceNode else [node]
    return [manifest for item in items for manifest in manifests_in(item, source)]


def _check_expectation(node: YamlNode, path: str) -> Iterator[Problem]:
    """Refuse whatever would pass without checking anything, at any depth, and invalid quantities."""
    if type(node) is not MappingNode or not (pairs := entries(node)):
        yield Problem(path, "expects nothing; give a value, or remove the key", line=node.line)
        return
    for key, value in pairs:
        inner = join_path(path, key.value)
        if key.value in ("parts", "containers") and type(value) is MappingNode and value.value:
            for name, each in entries(value):
                yield from _check_expectation(each, join_path(inner, name.value))
        elif key.value in SIDES and type(value) is MappingNode and value.value:
            for name, each in entries(value):
                if not _is_resource(name.value):
                    yield Problem(join_path(inner, name.value), NOT_A_RESOURCE, line=name.line)
                try:
                    quantity.parse(each.value if each.value and not is_null(each) else "0")
                except ValueError as error:
                    yield Problem(join_path(inner, name.value), str(error), line=each.line)
        elif key.value != "queue" and (is_null(value) or not value.value):
            yield from _check_expectation(value, inner)


def _is_resource(name: str) -> bool:
    return "/" in name or name in ("cpu", "memory", "ephemeral-storage") or name.startswith("hugepages-")


def _with_no_queue(expectation: Any, node: YamlNode | None) -> Any:
    """Read `queue: null` as no queue. The decoder takes it for a key that is not given."""
    if (queue := child(node, "queue")) is not None and is_null(queue):
        expectation = replace(expectation, queue="")
    if parts := asdict(expectation).get("parts"):
        named = {name: _with_no_queue(part, child(node, "parts", name)) for name, part in parts.items()}
        expectation = replace(expectation, parts=named)
    return expectation
