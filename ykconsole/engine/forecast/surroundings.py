"""The objects around a workload. Those in its file replace the cluster's."""

from collections.abc import Iterator, Sequence

from msgspec import field, to_builtins

from ykconsole.engine.admission.routing import forbids_preemption
from ykconsole.engine.forecast.cluster import ClusterView, PriorityClass
from ykconsole.engine.k8s.defaulting import normalize_limit_range, normalize_quantities
from ykconsole.engine.k8s.objects import LimitRangeItem, NamespaceInfo, PartialObject
from ykconsole.engine.k8s.quotas import Quota
from ykconsole.engine.problems import Invalid
from ykconsole.engine.yaml.manifests import Manifest

KINDS = ("Namespace", "LimitRange", "ResourceQuota", "PriorityClass")
_BUILT_IN_CLASSES = ("system-node-critical", "system-cluster-critical")
_COUNTED_OBJECTS = {
    "Deployment": ("count/deployments.apps", "count/replicasets.apps"),
    "ReplicaSet": ("count/replicasets.apps",),
    "StatefulSet": ("count/statefulsets.apps",),
    "DaemonSet": ("count/daemonsets.apps",),
    "CronJob": ("count/cronjobs.batch", "count/jobs.batch"),
    "Job": ("count/jobs.batch",),
    "ReplicationController": ("count/replicationcontrollers", "replicationcontrollers"),
}


class _Metadata(PartialObject):
    name: str = ""
    namespace: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _ScopeTerm(PartialObject):
    scope_name: str = ""
    operator: str = ""
    values: list[str] = []


class _ScopeSelector(PartialObject):
    match_expressions: list[_ScopeTerm] = []


class _Spec(PartialObject):
    limits: tuple[LimitRangeItem, ...] = ()
    hard: dict[str, str] = {}
    scopes: list[str] = []
    scope_selector: _ScopeSelector = field(default_factory=_ScopeSelector)


class _Item(PartialObject):
    metadata: _Metadata = field(default_factory=_Metadata)
    spec: _Spec = field(default_factory=_Spec)
    global_default: bool = False


class Surroundings:
    def __init__(self, manifests: Sequence[Manifest], cluster: ClusterView) -> None:
        self._cluster = cluster
        self._items: dict[str, list[_Item]] = {kind: [] for kind in KINDS}
        for manifest in manifests:
            if manifest.kind in KINDS:
                self._items[manifest.kind].append(_read(manifest))
        self._declared = {item.metadata.name: item.metadata for item in self._items["Namespace"]}
        self.priority_classes = {name: PriorityClass(name) for name in _BUILT_IN_CLASSES}
        self.priority_classes |= cluster.priority_classes or {}
        for item in self._items["PriorityClass"]:
            name, forbids = item.metadata.name, forbids_preemption(item.metadata.annotations)
            self.priority_classes[name] = PriorityClass(name, forbids, item.global_default)

    @property
    def only_namespace(self) -> str:
        return next(iter(self._declared)) if len(self._declared) == 1 else ""

    def _in(self, kind: str, namespace: str) -> list[_Item]:
        return [item for item in self._items[kind] if item.metadata.namespace in ("", namespace)]

    def has_limits(self, namespace: str) -> bool:
        """Return whether the file has LimitRanges that replace the namespace's own."""
        return any(item.spec.limits for item in self._in("LimitRange", namespace))

    def namespace(self, name: str) -> tuple[NamespaceInfo, bool]:
        """Return the namespace, and whether it is in the file or the cluster."""
        known = self._cluster.namespace(name)
        described = self._declared.get(name) or known
        items = tuple(limit for item in self._in("LimitRange", name) for limit in item.spec.limits)
        namespace = NamespaceInfo(
            name=name,
            labels=(described.labels if described else {}) | {"kubernetes.io/metadata.name": name},
            annotations=described.annotations if described else {},
            limit_ranges=items or (known.limit_ranges if known else ()),
        )
        return namespace, described is not None

    def quotas(self, namespace: str) -> list[Quota]:
        quotas = {quota.name: quota for quota in self._cluster.quotas_in([namespace])}
        for item in self._in("ResourceQuota", namespace):
            name, spec = item.metadata.name, item.spec
            used = quotas[name].used if name in quotas else {}
            terms = to_builtins(spec.scope_selector.match_expressions)
            quotas[name] = Quota(namespace, name, spec.hard, used, spec.scopes, terms)
        return list(quotas.values())

    def unchecked_quotas(self, namespace: str, kind: str) -> Iterator[str]:
        """Yield what the namespace's quotas may hold against a workload of this kind, besides its pods."""
        known = {quota.name: quota for quota in self._cluster.quotas_in([namespace])}
        counted = _COUNTED_OBJECTS.get(kind, ())
        for quota in self.quotas(namespace):
            measured = known[quota.name].used.keys() if quota.name in known else set()
            if quota.hard.keys() - measured and self._cluster.namespace(namespace):
                yield f"what already counts against the ResourceQuota {quota.name[:253]}"
            yield from (
                f"{key} in the ResourceQuota {quota.name[:253]}" for key in counted if key in quota.hard
            )


def _read(manifest: Manifest) -> _Item:
    item = manifest.read(_Item)
    try:
        limits = enumerate(item.spec.limits)
        item.spec.limits = tuple(normalize_limit_range(each, f"spec.limits[{i}]") for i, each in limits)
        item.spec.hard = normalize_quantities(item.spec.hard, "spec.hard")
    except Invalid as error:
        raise Invalid(manifest.with_location(error.problems)) from None
    return item
