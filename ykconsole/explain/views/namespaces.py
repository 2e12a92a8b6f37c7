"""Namespaces, and what the policy does in each."""

from typing import Any, NamedTuple

from django.db.models import Count, FloatField, Sum
from django.db.models.functions import Cast
from django.http import Http404
from django.views.generic import TemplateView
from msgspec.structs import replace

from ykconsole.common import html
from ykconsole.common.resource_columns import other_names
from ykconsole.common.search import as_label_selector
from ykconsole.common.tables import Column
from ykconsole.common.views import TableView
from ykconsole.delivery.status import live_deployment
from ykconsole.engine.admission.compiled_policy import CompiledPolicy
from ykconsole.engine.forecast.cluster import ClusterView, live_placer
from ykconsole.engine.forecast.impact.placement import place_plain_pod
from ykconsole.engine.k8s.objects import NamespaceInfo
from ykconsole.engine.k8s.selectors import format_selector, matches
from ykconsole.engine.policy.document import OverrideSpec, Policy
from ykconsole.engine.problems import Invalid
from ykconsole.engine.queues.amounts import Amounts
from ykconsole.engine.steps import Step
from ykconsole.explain import live
from ykconsole.explain.tables import (
    NAMESPACE_COLUMNS,
    OTHER_REQUESTS_COLUMN,
    other_request_columns,
    routing_label,
)
from ykconsole.policy.draft import requested_draft
from ykconsole.timetable.in_force import in_force
from ykconsole.timetable.switching import if_published
from ykconsole.workloads import mirror
from ykconsole.workloads.cluster_view import MirroredCluster, other_requests_by_namespace
from ykconsole.workloads.freshness import freshness
from ykconsole.workloads.mirror import quotas
from ykconsole.workloads.models import Namespace, Pod

_SETTING_DESCRIPTIONS = (
    ("memory_request_to_limit_percent", "memory request {}% of limit"),
    ("limit_cpu_to_memory_percent", "CPU limit {}% of a core per GiB"),
    ("cpu_request_to_limit_percent", "CPU request {}% of limit"),
    ("cpu_request_to_request_percent", "CPU request {}% of the submitted one"),
    ("skip_guaranteed", "leaves Guaranteed pods alone"),
    ("gangs", "resizes gangs"),
    ("force_selinux_relabel", "forces SELinux relabelling"),
)


class NamespaceLoad(NamedTuple):
    """The live pods of a namespace, and their requests now and as submitted."""

    pods: int = 0
    cpu: int = 0
    memory: int = 0
    original_cpu: int = 0
    original_memory: int = 0


def loads_of(names: list[str]) -> dict[str, NamespaceLoad]:
    # Sum as floats, because very large requests could overflow an integer.
    sums = [Sum(Cast(column, FloatField())) for column in NamespaceLoad._fields[1:]]
    rows = Pod.objects.filter(namespace__in=names, live=True).values_list("namespace")
    totals = rows.annotate(Count("uid"), **{f"sum_{i}": total for i, total in enumerate(sums)})
    return {name: NamespaceLoad(*map(int, numbers)) for name, *numbers in totals}


def _other_requests(names: list[str] | None = None) -> dict[str, Amounts]:
    pods = Pod.objects.filter(live=True, oversized=False)
    return other_requests_by_namespace(pods if names is None else pods.filter(namespace__in=names))


class NamespaceListView(TableView):
    template_name = "explain/namespaces.html"
    title = "Namespaces"
    intro = "What the published policy does with new pods in each namespace."
    search_fields = ("name", "labels")
    empty_title = "No namespace is known"
    empty_text = "Start ykconsole with --kubeconfig or --in-cluster, and the worker will list them."

    def get_rows(self) -> Any:
        self.policy, self.mirror = live.compiled_published_policy(live_deployment()), freshness()
        return Namespace.objects.order_by("key")

    def get_columns(self) -> list[Column]:
        if self.request.GET.get("format") == "csv":
            return [*NAMESPACE_COLUMNS, *other_request_columns(other_names(_other_requests().values()))]
        return [*NAMESPACE_COLUMNS, OTHER_REQUESTS_COLUMN]

    def search(self, rows: Any, text: str) -> Any:
        if (selector := as_label_selector(text)) is None:
            return super().search(rows, text)
        return [row for row in rows if matches(selector, row.labels)]

    def prepare(self, rows: list[Any]) -> None:
        names = [row.name for row in rows]
        loads, others = loads_of(names), _other_requests(names)
        for row in rows:
            row.load, row.other = loads.get(row.name, NamespaceLoad()), others.get(row.name, {})
            row.namespace_policy = self.policy.for_namespace(
                NamespaceInfo(name=row.name, labels=row.labels, annotations=row.annotations)
            )


class PolicyEffect(NamedTuple):
    """What one policy does with a new pod in one namespace."""

    routing: str
    routed: bool
    reasons: list[Step]
    overrides: list[tuple[OverrideSpec, str, str]]  # with its pod selector and its settings in words
    queue: str | None
    placement: list[Step]


def _policy_effect(policy: Policy, namespace: NamespaceInfo, cluster: ClusterView) -> PolicyEffect:
    compiled = CompiledPolicy(replace(policy, scheduler=None), 0, cluster.deployment)
    namespace_policy = compiled.for_namespace(namespace)
    overrides = [
        (
            override,
            format_selector(override.pod_selector),
            ", ".join(
                words.format(value)
                for name, words in _SETTING_DESCRIPTIONS
                if (value := getattr(override, name))
            ),
        )
        for override in (namespace_policy.candidates.overrides if namespace_policy.candidates else ())
    ]
    queue, steps = None, list[Step]()
    if namespace_policy.routed and policy.scheduler:
        placer = live_placer(policy.scheduler, cluster.queues)
        queue = place_plain_pod(placer, namespace_policy, steps=steps).queue
    return PolicyEffect(
        routing_label(namespace_policy),
        namespace_policy.routed,
        namespace_policy.steps,
        overrides,
        queue,
        steps,
    )


class NamespaceDetailView(TemplateView):
    template_name = "explain/namespace.html"

    def get_context_data(self, name: str, **_: Any) -> dict[str, Any]:  # type: ignore[override]
        namespace = mirror.namespaces([name]).get(name)
        if namespace is None:
            raise Http404(f"There is no namespace {name}.")
        cluster = MirroredCluster(live_deployment())
        published = _policy_effect(in_force().policy, namespace, cluster)
        draft = requested_draft(self.request)
        try:
            drafted = (
                _policy_effect(if_published(draft.valid_policy()), namespace, cluster)
                if draft.unpublished
                else None
            )
        except Invalid:  # the review page says what is wrong with it
            drafted = None
        effects = [("Published policy", published)]
        if drafted and drafted != published:
            effects.append(("With the draft", drafted))
        other = _other_requests([name]).get(name, {})
        return {
            "namespace": namespace,
            "effects": effects,
            "published": published,
            "load": loads_of([name]).get(name, NamespaceLoad()),
            "other_requests": [(each, html.amount(each, other[each])) for each in other_names([other])],
            "limits": _limit_range_rows(namespace),
            "quotas": [
                (quota.name, resource, quota.used.get(resource, ""), hard)
                for quota in quotas([name])
                for resource, hard in quota.hard.items()
            ],
            "mirror": freshness(),
        }


def _limit_range_rows(namespace: NamespaceInfo) -> list[tuple[str, str]]:
    rows = []
    for item in namespace.limit_ranges:
        bounds = {
            "min": item.min,
            "max": item.max,
            "default request": item.default_request,
            "default limit": item.default,
            "limit to request at most": item.max_limit_request_ratio,
        }
        for resource in sorted({resource for values in bounds.values() for resource in values}):
            words = (f"{bound} {values[resource]}" for bound, values in bounds.items() if resource in values)
            rows.append((f"{item.type} {resource}", ", ".join(words)))
    return rows
