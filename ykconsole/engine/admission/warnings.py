"""Warnings for the creator of a pod or workload that is admitted, but will not run as it is meant to."""

from collections.abc import Callable, Iterator
from functools import partial

from ykconsole.engine.admission.application_ids import APP_ID, application_id
from ykconsole.engine.admission.compiled_policy import NamespacePolicy
from ykconsole.engine.admission.gangs import GANG_ANNOTATIONS, gang_warnings
from ykconsole.engine.admission.overrides.plan import OverridePlan, plan_overrides
from ykconsole.engine.admission.overrides.sizes import sizes_of
from ykconsole.engine.admission.routing import OLD_QUEUE
from ykconsole.engine.admission.templates import labels_and_annotations
from ykconsole.engine.k8s.objects import QUEUE, TASK_GROUPS, Object, Spec
from ykconsole.engine.k8s.quantity import millis
from ykconsole.engine.k8s.resources import containers_of
from ykconsole.engine.queues.amounts import VCORE, Amounts, request_of
from ykconsole.engine.queues.application import ApplicationRequest, application_of, requested_queue
from ykconsole.engine.queues.placement import Placer

_COMMON_RESOURCES = frozenset({VCORE, "memory", "pods"})


def request_or_nothing(spec: Spec) -> Amounts:
    try:
        return request_of(spec)
    except ValueError:  # a quantity is out of range
        return {}


def may_exceed(bound: Amounts, spec: Spec, plan: OverridePlan | None) -> bool:
    """Return False if the pod surely fits. Nearly every pod does, and `request_of` costs far more."""
    if spec.resources or not _COMMON_RESOURCES.issuperset(bound) or bound.get("pods") == 0:
        return True
    cpu = memory = 0
    try:
        for sizes in plan.wanted if plan else [sizes_of(each.resources) for each in containers_of(spec)]:
            cpu += millis(sizes.cpu_request or "0")
            memory += millis(sizes.memory_request or "0")
    except ValueError:
        return False
    return cpu > bound.get(VCORE, cpu) or memory > 1000 * bound.get("memory", memory)


def placement_warnings(
    placer: Placer, application: ApplicationRequest, request: Callable[[], Amounts], subject: str
) -> list[str]:
    placement = placer.place(application)
    if (queue := placement.queue) is None:
        return [f"YuniKorn will reject a new application for {subject}: {placement.reason}"]
    ceilings = [] if application.forced else placer.ceilings(queue, application)
    asked = request() if ceilings else {}
    for ceiling in ceilings:
        if excess := ceiling.describe_excess(asked):
            return [f"The pod can never run in {queue}, where a new application would go: it {excess}"]
    return []


def template_warnings(
    kind: str,
    workload: Object,
    template: Object,
    namespace_policy: NamespacePolicy,
    user: tuple[str, tuple[str, ...]] | None,
) -> Iterator[str]:
    """Yield the warnings that the workload's pods would get, because only its controller would see those."""
    labels, annotations = labels_and_annotations(template)
    own_labels, own_annotations = labels_and_annotations(workload)
    is_stated = {
        QUEUE: requested_queue(labels, annotations),
        APP_ID: application_id("", labels, annotations),
        TASK_GROUPS: TASK_GROUPS in annotations,
    }
    misplaced = [
        key
        for key, stated in is_stated.items()
        if not stated and (key in own_labels or key in own_annotations)
    ]
    if not is_stated[QUEUE] and own_labels.get(OLD_QUEUE, "").startswith("root."):
        misplaced.append(OLD_QUEUE)
    for key in misplaced:
        yield f"{key} is on the {kind}, where YuniKorn does not read it. It belongs on the pod template"

    spec, namespace, screen = (
        template.spec or Spec(),
        namespace_policy.namespace,
        namespace_policy.policy.screen,
    )
    in_gang = not GANG_ANNOTATIONS.isdisjoint(annotations)
    plan = partial(_plan_for_pods, spec, template, namespace_policy)
    if in_gang and (planned := plan()):
        annotations = planned.annotations(annotations)
        if planned.gang and planned.gang.warning:
            yield planned.gang.warning

    def request() -> Amounts:
        found = plan()
        return request_or_nothing(found.result()) if found else {}

    if screen and user and namespace.known and not spec.node_name:
        identity = namespace_policy.in_team(*user)
        application = application_of(namespace, labels, annotations, "", spec.secret_names, identity)
        yield from placement_warnings(screen.placer, application, request, "these pods")
    if in_gang:
        yield from gang_warnings(annotations, request(), namespace)


def _plan_for_pods(spec: Spec, template: Object, namespace_policy: NamespacePolicy) -> OverridePlan | None:
    """Return what overrides will do to the template's pods, leaving out the defaults of LimitRanges."""
    labels, annotations = labels_and_annotations(template)
    try:
        return plan_overrides(spec, annotations, namespace_policy.choose_override(labels), 0)
    except ValueError:  # too many containers, or a quantity that is out of range
        return None
