"""What would happen to the pods and workloads in a file, step by step."""

import copy
from collections.abc import Sequence

import jsonpatch
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ykconsole.engine.admission.admit import admit
from ykconsole.engine.admission.compiled_policy import CompiledPolicy, NamespacePolicy
from ykconsole.engine.forecast import surroundings
from ykconsole.engine.forecast.cluster import ClusterView, live_placer
from ykconsole.engine.forecast.controllers import CONTROLLERS
from ykconsole.engine.forecast.scheduling import OUTCOMES, Forecast, Outcome, Pods, Scheduler
from ykconsole.engine.forecast.surroundings import Surroundings
from ykconsole.engine.forecast.workloads import Workload, pod_of, workloads_in
from ykconsole.engine.k8s.defaulting import JsonObject, apply_limit_ranges, default_requests
from ykconsole.engine.k8s.objects import (
    AdmissionRequest,
    GroupVersionKind,
    NamespaceInfo,
    Object,
    OwnerReference,
    Spec,
    UserInfo,
)
from ykconsole.engine.k8s.quotas import QuotaLedger
from ykconsole.engine.k8s.scheduling import SchedulingSpec
from ykconsole.engine.k8s.validation import resource_refusal, scheduling_refusal
from ykconsole.engine.policy.document import Policy
from ykconsole.engine.problems import Invalid, Problem
from ykconsole.engine.steps import Step
from ykconsole.engine.yaml.manifests import Manifest

DEFAULT_USER = "user"
MAX_STEPS = 20_000
_POD_SECURITY = "pod-security.kubernetes.io/enforce"


class PodExplanation(Struct, kw_only=True):
    allowed: bool = False  # the API server stores every pod
    refusal: str = ""
    namespace: str
    submitted: JsonObject = {}  # the pod as it reaches the webhook
    pod: JsonObject = {}  # the pod as it is stored
    queue: str | None = None
    steps: list[Step] = []
    warnings: list[str] = []
    outcome: Outcome = "refused"
    reason: str = ""  # why it does not run
    unchecked: list[str] = []  # what bears on it, but is not known or not modelled


class Part(PodExplanation, kw_only=True):
    """The pods of one template. `running` of the `replicas` get a node at once."""

    name: str
    replicas: int
    running: int = 0
    cause: str = ""  # as for a pending pod
    application: str = ""
    user: str = ""  # as YuniKorn sees it


class Explanation(PodExplanation, kw_only=True):
    """`outcome` and `reason` are the worst part's, and `unchecked` is all parts'. The rest is the first's."""

    parts: list[Part]


def explain(
    manifests: Sequence[Manifest],
    policy: Policy,
    revision: int,
    cluster: ClusterView,
    user: str = "",
    groups: Sequence[str] = (),
    namespace: str = "",
) -> Explanation:
    """Forecast each pod template among the manifests, in order. `user` is who submits them."""
    return Forecaster(policy, revision, cluster).explain(manifests, user, groups, namespace)


class Forecaster:
    """Explains any number of files under one policy, which it compiles once. No file affects the next."""

    def __init__(self, policy: Policy, revision: int, cluster: ClusterView) -> None:
        self.cluster = cluster
        # The forecast places pods itself, because it knows the live queues and applications.
        self.compiled = CompiledPolicy(replace(policy, scheduler=None), revision, cluster.deployment)
        self.placer = live_placer(policy.scheduler, cluster.queues) if policy.scheduler else None

    def explain(
        self, manifests: Sequence[Manifest], user: str = "", groups: Sequence[str] = (), namespace: str = ""
    ) -> Explanation:
        around = Surroundings(manifests, self.cluster)
        subjects = [manifest for manifest in manifests if manifest.kind not in surroundings.KINDS]
        workloads, ignored = workloads_in(subjects, namespace or around.only_namespace or "default")
        if not workloads:
            expected = (
                "expected a Pod, a workload such as a Deployment or Job, or an object with a pod template"
            )
            raise Invalid([Problem("", f"holds nothing to explain: {expected}", source=manifests[0].source)])
        explainer, parts = _Explainer(self, around), []
        for workload in workloads:
            parts.append(explainer.follow(workload, user, groups))
            if sum(len(part.steps) for part in parts) > MAX_STEPS:
                raise Invalid(
                    [Problem("", f"takes more than {MAX_STEPS:,} steps to explain; split the file")]
                )
        kinds = dict.fromkeys(manifest.kind[:60] or "a document with no kind" for manifest in ignored)
        worst = max(parts, key=lambda part: OUTCOMES.index(part.outcome))
        first = {name: getattr(parts[0], name) for name in PodExplanation.__struct_fields__}
        return replace(
            Explanation(**first, parts=parts),
            warnings=[
                *(f"Left out, because it has no pod template: {kind}" for kind in kinds),
                *parts[0].warnings,
            ],
            outcome=worst.outcome,
            reason=worst.reason,
            unchecked=list(dict.fromkeys(text for part in parts for text in part.unchecked)),
        )


class _Refused(Exception):
    """The webhook refuses the object."""


def _refuse(part: Part, subject: str, cause: str) -> None:
    """Note the API server's first refusal. The other stages still say what would happen without it."""
    part.refusal = part.refusal or f"the API server refuses {subject}: {cause}"


class _Explainer:
    def __init__(self, forecaster: Forecaster, around: Surroundings) -> None:
        self._cluster, self._around = forecaster.cluster, around
        self._policy = copy.copy(forecaster.compiled)
        self._policy.no_preemption = frozenset(
            name for name, each in around.priority_classes.items() if each.forbids_preemption
        )
        self._scheduler = Scheduler(
            forecaster.placer, self._cluster, self._policy.routing.generate_unique_app_id
        )
        self._quotas: dict[str, QuotaLedger] = {}

    def follow(self, workload: Workload, user: str, groups: Sequence[str]) -> Part:
        part = Part(name=workload.name, namespace=workload.namespace, replicas=workload.replicas)
        part.warnings, part.unchecked = list(workload.warnings), [*workload.unchecked, *self._cluster.doubts]
        try:
            pods = self._store(workload, user, groups, part)
            self._schedule(pods, part)
        except _Refused as refusal:
            part.refusal = str(refusal)
        except ValueError as error:  # a quantity in the cluster's LimitRanges is out of range
            if isinstance(error, Invalid):
                raise
            raise Invalid([Problem("", f"cannot be explained: {error}")]) from None
        part.allowed = not part.refusal
        if part.refusal:
            part.outcome, part.cause = "refused", ""
            part.reason = f"{part.refusal[:1].upper()}{part.refusal[1:]}."
        if part.outcome in ("never", "refused"):
            part.warnings.append(part.reason)
        part.warnings = list(dict.fromkeys(part.warnings))
        part.unchecked = list(dict.fromkeys(part.unchecked))
        return part

    def _store(self, workload: Workload, user: str, groups: Sequence[str], part: Part) -> Pods:
        """Take the workload's pods through the API server and admission. Raises _Refused."""
        namespace, exists = self._around.namespace(workload.namespace)
        namespace_policy, kind, item = self._policy.for_namespace(namespace), workload.kind, workload.item
        if not exists and not self._cluster.knows_namespaces():
            unknown = f"Namespace {namespace.name} is not known, so it is taken to have no labels"
            part.steps.append(Step("namespace", unknown))
            part.unchecked.append(f"the namespace {namespace.name}, with its LimitRanges and ResourceQuotas")
        part.steps += namespace_policy.steps
        part.submitted = part.pod = item if kind == "Pod" else pod_of(kind, item)
        caller = self._caller(workload, user, groups, part)
        if not exists and self._cluster.knows_namespaces():
            _refuse(part, "it", f"there is no namespace {namespace.name}")
        if self._cluster.is_terminating(namespace.name):
            _refuse(part, "it", f"the namespace {namespace.name} is being deleted")
        if kind != "Pod":
            if refusal := resource_refusal(msgspec.convert(part.pod["spec"], Spec), ()):
                _refuse(part, f"the {kind}", refusal)
            item, caller = pod_of(kind, _admit(kind, item, caller, namespace_policy, part)), CONTROLLERS[kind]
            part.steps.append(Step("identity", f"The {kind}'s pods are created by {caller.username}"))

        item["metadata"] = (item.get("metadata") or {}) | {"namespace": namespace.name}
        part.submitted = part.pod = item
        self._default(item["spec"], namespace, part)
        part.pod = _admit("Pod", item, caller, namespace_policy, part, controlled=kind != "Pod")
        default_requests(part.pod["spec"], part.steps)
        spec = msgspec.convert(part.pod["spec"], SchedulingSpec)
        labels, annotations = (part.pod["metadata"].get(key) or {} for key in ("labels", "annotations"))
        if refusal := resource_refusal(spec, namespace.limit_ranges) or scheduling_refusal(labels, spec):
            _refuse(part, "the pod", refusal)
        if spec.overhead and "runtimeClassName" not in part.pod["spec"]:
            _refuse(part, "the pod", "only a RuntimeClass may give it an overhead")
        pods = Pods(namespace, labels, annotations, spec, part.replicas)
        if kind == "DaemonSet" and self._scheduler.pool:
            pods.nodes = [node.name for node in self._scheduler.pool.usable(spec.constraints())]
            part.replicas = pods.count = len(pods.nodes) or 1
        self._charge_quotas(pods, part)
        part.unchecked += self._around.unchecked_quotas(namespace.name, kind)
        part.unchecked += _other_checks(part.pod["spec"], namespace_policy)
        return pods

    def _caller(self, workload: Workload, user: str, groups: Sequence[str], part: Part) -> UserInfo:
        is_account = user.startswith("system:serviceaccount:")
        if workload.creator and not (workload.by_operator and is_account):
            part.steps.append(
                Step("identity", f"The {workload.kind} is created by {workload.creator.username}")
            )
            if workload.by_operator:
                part.unchecked.append(f"the operator's account, taken to be {workload.creator.username}")
            return workload.creator
        if workload.by_operator and not is_account:
            part.unchecked.append("the operator's account, which creates the pods; give it as the user")
        if workload.owner and not user and not groups:
            note = f"It comes from a cluster, so it is explained as a new copy by {workload.owner.username}"
            part.steps.append(Step("identity", note))
            return workload.owner
        if is_account and not groups:
            groups = ("system:serviceaccounts", f"system:serviceaccounts:{user.split(':')[2]}")
        return UserInfo(user or DEFAULT_USER, tuple(dict.fromkeys((*groups, "system:authenticated"))))

    def _default(self, spec: JsonObject, namespace: NamespaceInfo, part: Part) -> None:
        spec.setdefault("schedulerName", "default-scheduler")
        default_requests(spec, part.steps)
        apply_limit_ranges(spec, namespace.limit_ranges, part.steps)
        classes = self._around.priority_classes
        if name := spec.get("priorityClassName"):
            if name not in classes and self._cluster.priority_classes is not None:
                _refuse(part, "the pod", f"there is no PriorityClass {name[:253]}")
            part.unchecked += [] if name in classes else [f"the PriorityClass {name[:253]}"]
        elif default := next((each.name for each in classes.values() if each.global_default), ""):
            spec["priorityClassName"] = default
            part.steps.append(Step("defaulting", f"The PriorityClass defaults to {default}"))
        elif spec.get("priority"):
            _refuse(part, "the pod", "only a PriorityClass may give it a priority")

    def _charge_quotas(self, pods: Pods, part: Part) -> None:
        name = pods.namespace.name
        if name not in self._quotas:
            self._quotas[name] = QuotaLedger(self._around.quotas(name))
        admitted, why = (0, "") if part.refusal else self._quotas[name].admit(pods.spec, pods.count)
        if why:
            part.steps.append(Step("quota", why[:1].upper() + why[1:]))
            which = f"{pods.count - admitted} of {pods.count} pods" if pods.count > 1 else "the pod"
            _refuse(part, which, why)
        pods.count, pods.nodes = admitted, pods.nodes[:admitted]

    def _schedule(self, pods: Pods, part: Part) -> None:
        forecast = Forecast(steps=part.steps, unchecked=part.unchecked)
        self._scheduler.schedule(pods, forecast)
        part.outcome, part.running, part.queue = forecast.outcome, forecast.running, forecast.queue
        part.application, part.user = forecast.application, forecast.user
        if reason := forecast.reason:
            some = f"{part.running} of {part.replicas} pods run at once. " if part.running else ""
            part.cause, part.reason = reason.cause, some + reason.message


def _admit(
    kind: str,
    item: JsonObject,
    caller: UserInfo,
    namespace_policy: NamespacePolicy,
    part: Part,
    controlled: bool = False,
) -> JsonObject:
    """Return a copy of the object with the webhook's patch. Raises _Refused."""
    typed = msgspec.convert(item, Object)
    if controlled and typed.metadata:
        # Admission spares some labels of such a pod, because its controller's selector may use them.
        typed.metadata.owner_references = [OwnerReference(controller=True)]
    request = AdmissionRequest(
        uid="", kind=GroupVersionKind(kind=kind), operation="CREATE", user_info=caller, object=typed
    )
    decision = admit(request, namespace_policy, part.steps)
    part.warnings += decision.warnings
    if decision.refusal:
        raise _Refused(decision.refusal)
    patched: JsonObject = jsonpatch.apply_patch(item, msgspec.to_builtins(decision.patch))
    return patched


def _other_checks(spec: JsonObject, namespace_policy: NamespacePolicy) -> list[str]:
    """Return what else has a say about this pod."""
    deployment, account = namespace_policy.policy.deployment, spec.get("serviceAccountName") or "default"
    level = namespace_policy.namespace.labels.get(_POD_SECURITY, "privileged")
    others = {
        f"whether the ServiceAccount {account[:253]} exists": account != "default",
        "its RuntimeClass": "runtimeClassName" in spec,
        f"the namespace's Pod Security level, {level}": level != "privileged",
        f"what {deployment.routing_yields_to} does to it": deployment.routing_yields_to,
        f"what {deployment.overrides_yield_to} does to it": deployment.overrides_yield_to,
    }
    return [text for text, applies in others.items() if applies]
