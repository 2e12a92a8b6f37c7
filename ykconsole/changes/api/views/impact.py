"""The endpoints for the impact of the draft, of a rollback or of a file. They change nothing."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from django.http import Http404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from ykconsole.accounts.roles import Role
from ykconsole.changes.api.schemas import DraftImpactQuery, ImpactQuery, ImpactSummary
from ykconsole.changes.critical_pods import check_critical_pods
from ykconsole.changes.impact import (
    NOTHING_ADOPTED,
    Preview,
    drift_warnings,
    preview,
    risk_warnings,
)
from ykconsole.changes.impact_lists import FILTERS, IMPACT_LISTS
from ykconsole.changes.scoped_impact import draft_preview
from ykconsole.common.api.formats import DocumentParser, body_as_files
from ykconsole.common.api.openapi import schema_of
from ykconsole.common.api.pagination import OffsetPagination, paginated_response
from ykconsole.common.api.query import validated_query
from ykconsole.engine.policy import diff
from ykconsole.engine.policy.document import Policy
from ykconsole.engine.policy.files import apply_files
from ykconsole.engine.problems import Problem, raise_on_errors
from ykconsole.policy.api.schemas import POLICY_FILE_BODIES, ChangeQuery
from ykconsole.policy.draft import requested_draft
from ykconsole.policy.published import published_policy, saved_revision_or_404

MAX_TOTALS_SHOWN = 10

Handler = TypeVar("Handler", bound=Callable[..., Response])


def _policy_summary(candidate: Policy, warnings: list[Problem]) -> Response:
    published = published_policy()
    warnings = [
        *warnings,
        *check_critical_pods(published, candidate).warnings,
        *drift_warnings(NOTHING_ADOPTED),
    ]
    return _summary_response(preview(candidate), published, candidate, warnings)


def _summary_response(
    result: Preview, published: Policy, candidate: Policy, warnings: list[Problem]
) -> Response:
    impact = result.impact
    summary = ImpactSummary(
        verdict=impact.verdict,
        unchecked=impact.unchecked,
        notes=impact.notes,
        needs_consent=impact.needs_consent,
        replay=result.id,
        replayed_at=result.replayed_at,
        base=result.base,
        digest=result.digests[1],
        mirror=result.mirror,
        changes=diff.changes(published, candidate),
        admin_only=diff.admin_only_changes(published, candidate),
        warnings=[
            *warnings,
            *risk_warnings(impact.risks),
            *(Problem("spec.overrides", text, "warning") for text in result.shortfalls),
        ],
        total=impact.total,
        applications=impact.applications,
        counts={name: len(listing.rows(impact)) for name, listing in IMPACT_LISTS.items()},
        others=impact.others,
        namespaces=[totals for totals in impact.namespaces[:MAX_TOTALS_SHOWN] if totals.changed],
        queues=[totals for totals in impact.queues[:MAX_TOTALS_SHOWN] if totals.changed],
        audits=impact.audits,
    )
    return Response(summary)


def _list_response(request: Request, name: str, replay: Callable[[str], Preview]) -> Response:
    if name not in IMPACT_LISTS:
        raise Http404(f"There is no such list; use one of {', '.join(IMPACT_LISTS)}.")
    listing, query = IMPACT_LISTS[name], validated_query(request)
    raise_on_errors(
        Problem(key, f"does not filter {name}") for key in FILTERS if key in query.keys() - listing.filters
    )
    result = replay(query.get("replay", ""))
    response = paginated_response(request, listing.rows(result.impact, query))
    if name == "clamps":
        result.impact.explain_clamps(response.data["results"])
    if response.data["next"]:
        response.data["next"] = replace_query_param(response.data["next"], "replay", result.id)
    return response


def _list_schema(operation: str, **schema_options: Any) -> Callable[[Handler], Handler]:
    rows = [schema_of(kind) for kind in dict.fromkeys(listing.row_type for listing in IMPACT_LISTS.values())]
    return extend_schema(
        operation_id=operation,
        description="\n".join(f"- `{name}`: {listing.title}." for name, listing in IMPACT_LISTS.items()),
        parameters=[OpenApiParameter("name", str, "path", enum=list(IMPACT_LISTS))],
        responses=OffsetPagination().get_paginated_response_schema(
            {"type": "array", "items": {"anyOf": rows}}
        ),
        **schema_options,
    )


class ImpactApiView(APIView):
    costly_methods = {"GET", "POST"}


class DraftImpactApiView(ImpactApiView):
    query_serializers = {"get": ChangeQuery}

    @extend_schema(responses=schema_of(ImpactSummary))
    def get(self, request: Request) -> Response:
        """What publishing the draft would do."""
        draft = requested_draft(request)
        result, warnings = draft_preview(draft), [each.problem for each in draft.findings]
        if not draft.actor.is_scoped:
            warnings += check_critical_pods(draft.base_policy, draft.policy).warnings
            warnings += drift_warnings(draft.change.adopted)
        return _summary_response(result, *draft.shown_policies, warnings)


class DraftImpactListApiView(ImpactApiView):
    query_serializers = {"get": DraftImpactQuery}

    @_list_schema("draft_impact_list")
    def get(self, request: Request, name: str) -> Response:
        return _list_response(request, name, partial(draft_preview, requested_draft(request)))


class RollbackImpactApiView(ImpactApiView):
    @extend_schema(responses=schema_of(ImpactSummary))
    def get(self, request: Request, number: int) -> Response:
        """What rolling back to this revision would do."""
        return _policy_summary(saved_revision_or_404(number).policy, [])


class RollbackImpactListApiView(ImpactApiView):
    query_serializers = {"get": ImpactQuery}

    @_list_schema("revisions_impact_list")
    def get(self, request: Request, number: int, name: str) -> Response:
        return _list_response(request, name, partial(preview, saved_revision_or_404(number).policy))


class FileImpactApiView(ImpactApiView):
    parser_classes = [DocumentParser]
    write_role = Role.VIEWER

    @extend_schema(request=POLICY_FILE_BODIES, responses=schema_of(ImpactSummary))
    def post(self, request: Request) -> Response:
        """What `PUT policy` would do with this body. The draft is not touched."""
        return _policy_summary(*apply_files(published_policy(), body_as_files(request)))


class FileImpactListApiView(ImpactApiView):
    query_serializers = {"post": ImpactQuery}
    parser_classes = [DocumentParser]
    write_role = Role.VIEWER

    @_list_schema("policy_impact_list", request=POLICY_FILE_BODIES)
    def post(self, request: Request, name: str) -> Response:
        candidate = apply_files(published_policy(), body_as_files(request)).policy
        return _list_response(request, name, partial(preview, candidate))
