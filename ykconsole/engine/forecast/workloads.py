"""The pods and workloads in a file, as the objects that would be sent to the API server."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ykconsole.engine.admission.templates import TEMPLATE_PATHS
from ykconsole.engine.forecast.controllers import CONTROLLERS
from ykconsole.engine.forecast.operators.children import Child, Expansion
from ykconsole.engine.forecast.operators.expand import expand
from ykconsole.engine.forecast.operators.reading import Count
from ykconsole.engine.k8s.defaulting import JsonObject, normalize_pod_quantities, normalize_quantities
from ykconsole.engine.k8s.objects import USER_INFO, Object, PartialObject, UserInfo
from ykconsole.engine.k8s.scheduling import NODE_TAINTS, SchedulingSpec
from ykconsole.engine.problems import Invalid, Problem, join_path
from ykconsole.engine.queues.application import read_user
from ykconsole.engine.yaml.manifests import Manifest, text_at
from ykconsole.engine.yaml.nodes import SequenceNode
from ykconsole.engine.yaml.nodes import child as child_node

MAX_PARTS = 100
# The DaemonSet controller adds these to each of its pods.
_DAEMON_TOLERATIONS = [
    {"key": NODE_TAINTS + name, "operator": "Exists", "effect": "NoSchedule"}
    for name in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
]


class Workload(Struct):
    """A Pod or a workload of Kubernetes' own. It has one pod template."""

    name: str  # such as Deployment/web, or SparkApplication/etl driver
    kind: str
    item: JsonObject
    namespace: str
    replicas: int
    creator: UserInfo | None = None  # None if it is the user
    by_operator: bool = False  # `creator` is a guess at the operator's account
    owner: UserInfo | None = None  # from its stamp, if it was exported from a cluster
    warnings: Sequence[str] = ()
    unchecked: Sequence[str] = ()


class _Metadata(PartialObject):
    namespace: Annotated[str, Meta(max_length=63)] = ""


class _Counts(PartialObject):
    replicas: Count = 1
    parallelism: Count = 1
    completions: Count | None = None


def template_in(kind: str, item: Any) -> Any:
    for key in TEMPLATE_PATHS[kind].split("/")[1:]:
        item = item.get(key) if isinstance(item, dict) else None
    return item


def pod_of(kind: str, workload: JsonObject) -> JsonObject:
    """Return the pod that the workload's controller would create."""
    template = template_in(kind, workload)
    spec = dict(template["spec"])
    if kind == "DaemonSet":
        spec["tolerations"] = [*spec.get("tolerations", ()), *_DAEMON_TOLERATIONS]
    return {**template, "apiVersion": "v1", "kind": "Pod", "spec": spec}


def workloads_in(manifests: Sequence[Manifest], namespace: str) -> tuple[list[Workload], list[Manifest]]:
    """Return the workloads, and the manifests that describe no pod. `namespace` is the default."""
    found, others = [], []
    uids = {text_at(each.node, "metadata", "uid") for each in manifests if each.kind in CONTROLLERS} - {""}
    for manifest in manifests:
        # `kubectl get all` lists a Deployment with its ReplicaSets and pods, which must count only once.
        if not uids.isdisjoint(_owner_uids(manifest)):
            continue
        try:
            own = list(_workloads_of(manifest, namespace)) if manifest.kind else []
        except Invalid as error:
            raise Invalid(manifest.with_location(error.problems)) from None
        found += own
        others += [] if own else [manifest]
        if len(found) > MAX_PARTS:
            raise Invalid([manifest.problem(f"brings the file to over {MAX_PARTS} pod templates")])
    return found, others


def _owner_uids(manifest: Manifest) -> list[str]:
    owners = child_node(manifest.node, "metadata", "ownerReferences")
    return [text_at(owner, "uid") for owner in owners.value] if type(owners) is SequenceNode else []


def _workloads_of(manifest: Manifest, default_namespace: str) -> Iterator[Workload]:
    item: JsonObject = _without_nulls(manifest.read(dict[str, Any])) | {"kind": manifest.kind}
    namespace = _convert(item.get("metadata", {}), _Metadata, "metadata").namespace or default_namespace
    name = f"{manifest.kind[:63]}/{manifest.name[:253]}".rstrip("/")
    group = str(item.get("apiVersion", "")).rpartition("/")[0]
    if (manifest.kind == "Pod" or manifest.kind in CONTROLLERS) and group in ("", "apps", "batch"):
        workload = _read(name, Child("", item, ""), namespace)
        workload.owner = _exported_owner(workload)
        yield workload
        return
    expansion = expand(item, namespace) or Expansion([])
    for child in expansion.children:
        workload = _read(f"{name} {child.name[:100]}", child, namespace)
        workload.creator, workload.by_operator = child.creator or expansion.operator, not child.creator
        workload.warnings, workload.unchecked = (
            expansion.warnings,
            [*workload.unchecked, *expansion.unchecked],
        )
        yield workload


def _without_nulls(value: Any) -> Any:
    """Drop keys with no value, as the API server does. Helm templates often leave them."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _convert(value: Any, kind: Any, path: str) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$")
        hint = "; put the value in quotes" if cause.startswith("Expected `str`, got") else ""
        place = place.rstrip("`").removesuffix("[...]").removeprefix(".")
        raise Invalid([Problem(join_path(path, place), cause + hint)]) from None


def _read(name: str, child: Child, namespace: str) -> Workload:
    # A copy, because defaulting works in place and an operator's children may share parts.
    item = _without_nulls(child.item) if child.path else child.item
    kind = item["kind"]
    path = child.path or f"{TEMPLATE_PATHS[kind]}/spec".replace("/", ".")[1:]
    template = template_in(kind, item)
    spec = template.get("spec") if isinstance(template, dict) else None
    if not isinstance(spec, dict) or not spec.get("containers"):
        raise Invalid([Problem(f"{path}.containers", "is required")])
    if "serviceAccount" in spec and not spec.get("serviceAccountName"):
        spec["serviceAccountName"] = spec["serviceAccount"]  # the API server still accepts the old name
    normalize_pod_quantities(spec, path)
    if "overhead" in spec:
        spec["overhead"] = normalize_quantities(spec["overhead"], f"{path}.overhead")
    _convert(item, Object, child.path)
    _convert(spec, SchedulingSpec, path)

    is_cron = kind == "CronJob"
    outer = item["spec"]["jobTemplate"]["spec"] if is_cron else item["spec"]
    counts = _convert(outer, _Counts, child.path or "spec" + ".jobTemplate.spec" * is_cron)
    replicas = counts.replicas
    if kind in ("Job", "CronJob"):
        replicas = min(
            counts.parallelism, counts.parallelism if counts.completions is None else counts.completions
        )
    unchecked = ["volumes"] if outer.get("volumeClaimTemplates") else []
    # What is scaled to nothing is explained for when it has a pod.
    return Workload(name, kind, item, namespace, max(1, replicas * child.copies), unchecked=unchecked)


def _exported_owner(workload: Workload) -> UserInfo | None:
    """Return the stamped owner of an object that a cluster has stored, and make it ready to be sent again."""
    metadata = workload.item.get("metadata") or {}
    if not metadata.keys() & {"uid", "resourceVersion", "creationTimestamp"}:
        return None
    template = template_in(workload.kind, workload.item)
    if workload.kind == "Pod":
        template["spec"].pop("nodeName", None)
    workload.item.pop("status", None)
    metadata.pop("managedFields", None)
    stamp = (template.get("metadata") or {}).get("annotations", {}).get(USER_INFO)
    return UserInfo(*read_user(stamp)) if stamp else None
