"""Queries about applications and pods, shared by the pages, the API and the metrics."""

from collections import Counter
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, FloatField, Q, QuerySet, Sum
from django.db.models.functions import Cast
from msgspec import Struct, structs

from ykconsole.accounts.roles import COMMAND_LINE, Actor
from ykconsole.engine.admission.overrides.sizes import Sizes, sizes_of
from ykconsole.engine.applications.admission_audit import Escape
from ykconsole.engine.applications.lifecycle import ApplicationState
from ykconsole.engine.applications.pods import SHIM_FAILURES
from ykconsole.engine.applications.reasons import Reason, reason_of_pod
from ykconsole.engine.k8s.limit_ranger import LIMIT_RANGER_ANNOTATION, defaulted_values
from ykconsole.engine.k8s.resources import NO_RESOURCES, RESOURCES, containers_of
from ykconsole.workloads.bypasses import JOINED
from ykconsole.workloads.models import FREEING, WAITING, Application, Pod
from ykconsole.workloads.pod_list import PodList, with_application
from ykconsole.workloads.scope import visible


class WorkloadCounts(Struct):
    active: int
    running: int
    waiting: int
    out_of_sync: int
    missed_pods: int
    preset_pods: int
    joined_pods: int


class FreedTotals(Struct):
    """Requests that overrides have removed from live pods, in millicores and bytes.

    An amount is negative if the overrides increased the requests.
    """

    pods: int
    cpu: int
    memory: int
    original_cpu: int
    original_memory: int


class ContainerSizes(Struct):
    """As submitted, after a LimitRange's defaults, after our override, and after any resize.

    `other` has its requests for all other resources, which none of those steps is taken to change.
    """

    name: str
    submitted: Sizes
    defaulted: Sizes
    admitted: Sizes
    now: Sizes
    other: dict[str, str]


def summary(actor: Actor = COMMAND_LINE) -> WorkloadCounts:
    """Count the applications and pods for the summary cards.

    Each count uses an index, so several queries are faster than one scan of the table.
    """
    conditions = Q(finished_at=None), Q(state=ApplicationState.RUNNING), WAITING, Q(out_of_sync=True)
    runs = visible(actor, Application.objects.all())
    active, running, waiting, out_of_sync = (runs.filter(each).count() for each in conditions)
    escaped = escaped_pods(actor)
    missed, preset = escaped[Escape.MISSED], escaped[Escape.PRESET_NODE]
    return WorkloadCounts(active, running, waiting, out_of_sync, missed, preset, joined_pods(actor))


def escaped_pods(actor: Actor = COMMAND_LINE) -> Counter[str]:
    """Count the live pods that escaped the policy, by kind of escape."""
    rows = (
        visible(actor, Pod.objects.filter(~Q(escape=""), live=True))
        .values_list("escape")
        .annotate(Count("pk"))
    )
    return Counter(dict(rows))


def joined_pods(actor: Actor = COMMAND_LINE) -> int:
    return visible(actor, Pod.objects.filter(JOINED)).count()


def _freed_columns() -> dict[str, Any]:
    def total(expression: Any) -> Any:
        # Sum as floats, because very large requests could overflow an integer.
        return Sum(Cast(expression, FloatField()), default=0)

    return {
        "pods": Count("*"),
        "less_cpu": total("freed_cpu"),
        "less_memory": total("freed_memory"),
        "asked_cpu": total("original_cpu"),
        "asked_memory": total("original_memory"),
    }


def to_freed_totals(row: dict[str, Any]) -> FreedTotals:
    return FreedTotals(
        *(int(row[name]) for name in ("pods", "less_cpu", "less_memory", "asked_cpu", "asked_memory"))
    )


def freed(actor: Actor = COMMAND_LINE) -> FreedTotals:
    return to_freed_totals(visible(actor, Pod.objects.filter(FREEING)).aggregate(**_freed_columns()))


def freed_by(*columns: str, actor: Actor = COMMAND_LINE) -> list[dict[str, Any]]:
    """Return the freed requests grouped by `columns`, most CPU first. See `to_freed_totals`."""
    rows = visible(actor, Pod.objects.filter(FREEING)).values(*columns).annotate(**_freed_columns())
    return list(rows.order_by("-less_cpu", *columns))


def waiting_pods() -> QuerySet[Pod]:
    """Return the pods that have no node, longest wait first.

    Pods that YuniKorn failed are included until they are deleted, because they never ran.
    """
    unbound = Pod.objects.filter(node="", gone_at=None, placeholder=False, terminating=False)
    return with_application(unbound.filter(Q(live=True) | Q(status_reason__in=SHIM_FAILURES))).order_by(
        "created_at", "uid"
    )


def reason_of(pod: Any) -> Reason | None:
    """Return why the pod is waiting, if it is. The pod must come from `with_application`."""
    if pod.gone_at:
        return None
    return reason_of_pod(pod.facts, pod.scheduler_name, pod.application_state, pod.application_reasons)


def pods_of(application: Application, actor: Actor = COMMAND_LINE) -> PodList:
    """Return the pods of one run: those created after the previous run and before the next one."""
    runs = Application.objects.filter(app_id=application.app_id).only("submitted_at", "finished_at")
    before = runs.filter(submitted_at__lt=application.submitted_at).order_by("-submitted_at").first()
    own = Q(created_at__gte=_boundary(before, application)) if before else Q(app_id=application.app_id)
    if application.latest:
        own |= Q(live=True)
    elif after := runs.filter(submitted_at__gt=application.submitted_at).order_by("submitted_at").first():
        own &= Q(created_at__lt=_boundary(application, after))
    if before:  # this lets an index skip the records of earlier runs
        own &= Q(live=True) | Q(ended_at=None) | Q(ended_at__gte=_boundary(before, application))
    pods = PodList.of_all(actor).filter(own, app_id=application.app_id)
    return pods.order_by("-live", "-created_at", "name", "uid")


def _boundary(earlier: Application, later: Application) -> datetime:
    """Return the creation time that separates the pods of two consecutive runs."""
    # Kubernetes rounds creation times down to whole seconds.
    return min(earlier.finished_at or later.submitted_at, later.submitted_at - timedelta(seconds=0.999))


def container_sizes(pod: Pod) -> list[ContainerSizes]:
    defaults = defaulted_values(pod.annotations.get(LIMIT_RANGER_ANNOTATION, ""))
    before_override, before_resize = (
        {container.name: container for container in containers_of(spec)}
        for spec in (pod.submitted_spec, pod.admitted_spec)
    )
    found = []
    for container in containers_of(pod.present_spec):
        name = container.name
        defaulted, admitted = (
            sizes_of(each.get(name, container).resources) for each in (before_override, before_resize)
        )
        unset = {
            f"{resource}_{side}": None
            for resource in RESOURCES
            for side in ("request", "limit")
            if (name, resource, side) in defaults
        }
        requests = (container.resources or NO_RESOURCES).requests or {}
        other = {resource: text for resource, text in requests.items() if resource not in RESOURCES}
        now = sizes_of(container.resources)
        found.append(
            ContainerSizes(name, structs.replace(defaulted, **unset), defaulted, admitted, now, other)
        )
    return found
