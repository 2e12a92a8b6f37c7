from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, TypeVar

from django.db.models import QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework.generics import GenericAPIView
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from ykconsole.accounts.roles import actor_of
from ykconsole.common.api.openapi import page_schema_of, schema_of
from ykconsole.common.api.pagination import paginated_response
from ykconsole.common.api.query import PageQuery, validated_query
from ykconsole.common.errors import flatten_errors
from ykconsole.engine.applications.outcomes import Job
from ykconsole.engine.problems import raise_on_errors
from ykconsole.workloads import bypasses, filtersets, mirror, reports, runs, usage
from ykconsole.workloads.api import schemas
from ykconsole.workloads.api.schemas import UsageHistoryQuery, build
from ykconsole.workloads.forms import UsageReportForm
from ykconsole.workloads.freshness import SetAsideEntry, freshness
from ykconsole.workloads.models import (
    Application,
    ItemKind,
    Pod,
    Preemption,
    SchedulerQueue,
    SetAsideItem,
    Source,
)
from ykconsole.workloads.pod_list import PodList
from ykconsole.workloads.scope import visible

Method = TypeVar("Method", bound=Callable[..., Any])


class _Staleness:
    """Since when an item's data has not been current, because a source is stale or the item is set aside."""

    def __init__(self, kind: ItemKind, *sources: str) -> None:
        state = freshness()
        self._since = state.stale_since(*sources)
        rows = SetAsideItem.objects.filter(kind=kind).values_list("key", "since")
        self._set_aside = dict(rows) if state.set_aside else {}

    def since(self, key: str) -> datetime | None:
        return min(filter(None, (self._since, self._set_aside.get(key))), default=None)


def _application_staleness() -> _Staleness:
    return _Staleness(ItemKind.APPLICATION, Source.SCHEDULER, Source.PODS)


def _application(request: Request, id: int) -> Application:
    return get_object_or_404(visible(actor_of(request), Application.objects.all()), pk=id)


def _application_body(schema: Any, row: Application, staleness: _Staleness, **values: Any) -> Any:
    values |= {"reason": next(iter(row.reasons), None), "outcome": row.outcome or None}
    return build(schema, row, stale_since=staleness.since(row.app_id), **values)


def _pod_body(row: Pod, staleness: _Staleness) -> schemas.MirroredPod:
    details = {
        "containers": reports.container_sizes(row),
        "reason": reports.reason_of(row),
        "outcome": row.known_outcome or None,
    }
    return build(
        schemas.MirroredPod, row, escape=row.escape or None, stale_since=staleness.since(row.uid), **details
    )


def _list_schema(schema: Any, operation: str) -> Callable[[Method], Method]:
    """Describe a paged, filtered list in the API schema.

    drf-spectacular cannot detect such a list in a view that has no serializer.
    """
    return extend_schema(operation_id=operation, responses=page_schema_of(schema), filters=True)


class FilteredListApiView(GenericAPIView[Any]):
    pagination_class = None

    def rows(self) -> QuerySet[Any]:
        return self.filter_queryset(self.get_queryset())

    def get_queryset(self) -> Any:
        return visible(actor_of(self.request), super().get_queryset())


class ApplicationListApiView(FilteredListApiView):
    """Applications, newest first. An id that was used again has one entry for each run."""

    queryset = Application.objects.defer("timeline", "suspicions").order_by("-submitted_at", "-pk")
    filterset_class = filtersets.ApplicationApiFilterSet

    @_list_schema(schemas.ApplicationRun, "applications_list")
    def get(self, request: Request) -> Response:
        staleness = _application_staleness()
        return paginated_response(
            request, self.rows(), lambda row: _application_body(schemas.ApplicationRun, row, staleness)
        )


class ApplicationDetailApiView(APIView):
    """One run, with its timeline and the reason for each group of waiting pods."""

    @extend_schema(responses=schema_of(schemas.ApplicationDetail))
    def get(self, request: Request, id: int) -> Response:
        row, staleness = _application(request, id), _application_staleness()
        return Response(
            _application_body(
                schemas.ApplicationDetail, row, staleness, timeline=runs.timeline_of(row, actor_of(request))
            )
        )


class ApplicationJobListApiView(APIView):
    """The jobs of one run, newest first, each with its own wait and outcome."""

    query_serializers = {"get": PageQuery}

    @extend_schema(responses=page_schema_of(Job))
    def get(self, request: Request, id: int) -> Response:
        return paginated_response(request, runs.recent_jobs(_application(request, id), actor_of(request)))


class PreemptionListApiView(FilteredListApiView):
    """Pods that the scheduler preempted, newest first."""

    queryset = Preemption.objects.order_by("-at", "uid")
    filterset_class = filtersets.PreemptionApiFilterSet

    @_list_schema(schemas.PreemptedPod, "preemptions_list")
    def get(self, request: Request) -> Response:
        return paginated_response(request, self.rows(), lambda row: build(schemas.PreemptedPod, row))


def _paged_pods(request: Request, rows: QuerySet[Pod] | PodList) -> Response:
    staleness = _Staleness(ItemKind.POD, Source.SCHEDULER, Source.PODS)
    return paginated_response(request, rows, lambda row: _pod_body(row, staleness))


class ApplicationPodListApiView(APIView):
    """The pods of one run, with their original and overridden resources."""

    query_serializers = {"get": PageQuery}

    @extend_schema(responses=page_schema_of(schemas.MirroredPod))
    def get(self, request: Request, id: int) -> Response:
        return _paged_pods(request, reports.pods_of(_application(request, id), actor_of(request)))


class PodListApiView(FilteredListApiView):
    """Pods, newest first. `escape` finds those that missed admission or were skipped by it."""

    filterset_class = filtersets.PodApiFilterSet

    def get_queryset(self) -> Any:
        return PodList.of_all(actor_of(self.request))

    @_list_schema(schemas.MirroredPod, "pods_list")
    def get(self, request: Request) -> Response:
        return _paged_pods(request, self.rows())


class PendingPodListApiView(FilteredListApiView):
    """Pods that have no node, longest wait first, each with one reason."""

    queryset = reports.waiting_pods()
    filterset_class = filtersets.PendingPodApiFilterSet

    @_list_schema(schemas.MirroredPod, "pending_list")
    def get(self, request: Request) -> Response:
        return _paged_pods(request, self.rows())


class QueueUsageListApiView(FilteredListApiView):
    """What each queue uses now, as the scheduler reports it."""

    queryset = SchedulerQueue.with_removed.order_by("path")
    filterset_class = filtersets.QueueUsageApiFilterSet

    @_list_schema(schemas.QueueUsage, "usage_queues_list")
    def get(self, request: Request) -> Response:
        staleness, waits = (
            _Staleness(ItemKind.QUEUE, Source.QUEUES),
            usage.waits_by_queue(usage.as_of() - timedelta(days=1), actor_of(request)),
        )
        causes = {path: found.cause for path, found in bypasses.queues_above_max().items()}

        def body(row: SchedulerQueue) -> schemas.QueueUsage:
            return build(
                schemas.QueueUsage,
                row,
                waits=waits[row.path],
                above_max=causes.get(row.path),
                stale_since=staleness.since(row.path),
            )

        return paginated_response(request, self.rows(), body)


class UsageHistoryApiView(APIView):
    """One queue's use over time, and its wait times."""

    query_serializers = {"get": UsageHistoryQuery}

    @extend_schema(responses=schema_of(usage.UsageHistory))
    def get(self, request: Request) -> Response:
        query = validated_query(request)
        if history := usage.history(query["queue"].lower(), query["span"], actor_of(request)):
            return Response(history)
        raise Http404("The scheduler has reported no such queue.")


class UsageReportApiView(APIView):
    """Resource-hours and waits by queue, namespace, user or team, for any days. The most CPU comes first."""

    query_serializers = {"get": schemas.UsageReportQuery}

    @extend_schema(responses=schema_of(schemas.UsageReportBody))
    def get(self, request: Request) -> Response:
        form, query = UsageReportForm(request.GET), validated_query(request)
        raise_on_errors(flatten_errors(form.errors))
        report = form.report(actor_of(request))
        end = query["offset"] + query.get("limit", len(report.rows))
        following = (
            replace_query_param(request.build_absolute_uri(), "offset", end) if report.rows[end:] else None
        )
        return Response(
            build(schemas.UsageReportBody, report, results=report.rows[query["offset"] : end], next=following)
        )


class FreedRequestsListApiView(APIView):
    """The requests that each override has taken off the live pods of each namespace."""

    query_serializers = {"get": PageQuery}

    @extend_schema(responses=page_schema_of(schemas.FreedRequests))
    def get(self, request: Request) -> Response:
        def body(row: dict[str, Any]) -> schemas.FreedRequests:
            names = {"override": row["override"], "namespace": row["namespace"]}
            return build(schemas.FreedRequests, reports.to_freed_totals(row), **names)

        return paginated_response(
            request, reports.freed_by("override", "namespace", actor=actor_of(request)), body
        )


class SourceListApiView(APIView):
    """How current the worker's copy of each thing that it follows is."""

    query_serializers = {"get": PageQuery}

    @extend_schema(responses=page_schema_of(schemas.SourceFreshness))
    def get(self, request: Request) -> Response:
        return paginated_response(
            request, list(mirror.sources().values()), lambda row: build(schemas.SourceFreshness, row)
        )


class SetAsideListApiView(APIView):
    """What the worker could not handle, oldest first. Other answers leave these out, or have older data."""

    query_serializers = {"get": PageQuery}

    @extend_schema(operation_id="set_aside_list", responses=page_schema_of(SetAsideEntry))
    def get(self, request: Request) -> Response:
        return paginated_response(request, SetAsideItem.objects.all(), SetAsideEntry.of)
