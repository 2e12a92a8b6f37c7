"""The endpoints for adjustments, and for what was in force at a given moment."""

from datetime import datetime
from typing import Any

from django.http import Http404
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from msgspec import Struct
from msgspec.structs import asdict
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from ykconsole.accounts.roles import actor_of
from ykconsole.changes import adjustments
from ykconsole.changes.impact_lists import IMPACT_LISTS
from ykconsole.common.api.openapi import page_schema_of, schema_of
from ykconsole.common.api.pagination import OffsetPagination
from ykconsole.common.api.query import PageQuery, Query, validated_query
from ykconsole.engine.forecast.impact.report import Verdict
from ykconsole.engine.policy.document import PolicyFile
from ykconsole.engine.problems import Invalid, Problem
from ykconsole.engine.queues.model import QueueResources
from ykconsole.policy.api.schemas import as_policy_file, json_body
from ykconsole.policy.api.views.base import json_object_body
from ykconsole.policy.serialization import read_part
from ykconsole.timetable.in_force import in_force, in_force_at, require_past
from ykconsole.timetable.models import Adjustment


class AdjustmentItem(Struct, kw_only=True, rename="camel"):
    id: int
    kind: str
    queue: str
    namespace: str
    resources: QueueResources
    until: datetime
    reason: str
    author: str
    created_at: datetime
    ended_at: datetime | None
    ended_by: str  # empty unless it was ended early


class NewAdjustment(AdjustmentItem, kw_only=True):
    warnings: list[str]


class AdjustmentImpact(Struct, kw_only=True, rename="camel"):
    verdict: Verdict
    unchecked: list[str]
    notes: list[str]
    needs_consent: bool
    counts: dict[str, int]


class EffectivePolicy(Struct, kw_only=True, rename="camel"):
    revision: int
    since: datetime
    schedules: list[str]
    adjustments: list[int]
    digest: str
    policy: PolicyFile


class AdjustmentListQuery(PageQuery):
    active = serializers.BooleanField(default=False, help_text="Only those that have not ended.")


class AdjustmentConsentQuery(Query):
    allow_disruption = serializers.BooleanField(default=False, help_text="Go ahead even if pods are killed.")


class MomentQuery(Query):
    at = serializers.DateTimeField(
        required=False, validators=[require_past], help_text="A moment in the past. The default is now."
    )


def _item(row: Adjustment) -> AdjustmentItem:
    return AdjustmentItem(**{name: getattr(row, name) for name in AdjustmentItem.__struct_fields__})


def _requested(request: Request, **fields: Any) -> adjustments.AdjustmentRequest:
    body = json_object_body(request)
    if isinstance(amounts := body.get("resources"), dict) and amounts.keys() - {"max", "guaranteed"}:
        shape = '{"max": {"vcore": "16"}, "guaranteed": {"vcore": "8"}}'
        raise Invalid([Problem("resources", f"must give new totals under max, guaranteed or both: {shape}")])
    return read_part(body | fields, adjustments.AdjustmentRequest)


class AdjustmentListApiView(APIView):
    query_serializers = {"get": AdjustmentListQuery, "post": AdjustmentConsentQuery}

    @extend_schema(operation_id="adjustments_list", responses=page_schema_of(AdjustmentItem))
    def get(self, request: Request) -> Response:
        """Loans, pauses and exemptions, newest first."""
        rows, paging = Adjustment.objects.all(), OffsetPagination()
        rows = rows.filter(ended_at=None) if validated_query(request)["active"] else rows
        return paging.get_paginated_response(list(map(_item, paging.paginate_queryset(rows, request))))

    @extend_schema(
        request=json_body(adjustments.AdjustmentRequest), responses={201: schema_of(NewAdjustment)}
    )
    def post(self, request: Request) -> Response:
        """Make an adjustment. It is delivered at once, unless `warnings` says that drift holds it up."""
        consent = {"allowDisruption": True} if validated_query(request)["allow_disruption"] else {}
        row = adjustments.make(_requested(request, **consent), actor_of(request))
        made = NewAdjustment(**asdict(_item(row)), warnings=adjustments.drift_warnings())
        return Response(made, 201, headers={"Location": f"{request.path}/{row.pk}"})


class AdjustmentApiView(APIView):
    query_serializers = {"delete": AdjustmentConsentQuery}

    @extend_schema(responses=schema_of(AdjustmentItem))
    def get(self, request: Request, id: int) -> Response:
        """One adjustment, whether it has ended or not."""
        return Response(_item(get_object_or_404(Adjustment, pk=id)))

    @extend_schema(responses={204: None})
    def delete(self, request: Request, id: int) -> Response:
        """End it early. It stays in the list."""
        adjustments.end(id, actor_of(request), validated_query(request)["allow_disruption"])
        return Response(status=204)


class AdjustmentImpactApiView(APIView):
    costly_methods = {"POST"}

    @extend_schema(request=json_body(adjustments.AdjustmentRequest), responses=schema_of(AdjustmentImpact))
    def post(self, request: Request) -> Response:
        """What `POST adjustments` would do with this body."""
        impact = adjustments.impact_of(_requested(request), actor_of(request))
        summary = AdjustmentImpact(
            verdict=impact.verdict,
            unchecked=impact.unchecked,
            notes=impact.notes,
            needs_consent=impact.needs_consent,
            counts={name: len(listing.rows(impact)) for name, listing in IMPACT_LISTS.items()},
        )
        return Response(summary)


class EffectivePolicyApiView(APIView):
    query_serializers = {"get": MomentQuery}

    @extend_schema(responses=schema_of(EffectivePolicy))
    def get(self, request: Request) -> Response:
        """The policy with the schedules and adjustments that are in force, or were at some moment."""
        moment = validated_query(request).get("at")
        state = in_force_at(moment) if moment else in_force()
        if not (state and state.number):
            raise Http404("Nothing had been published by then.")
        body = EffectivePolicy(
            revision=state.number,
            since=state.since,
            schedules=state.switch.schedules if state.switch else [],
            adjustments=state.switch.adjustments if state.switch else [],
            digest=state.digest,
            policy=as_policy_file(state.policy),
        )
        return Response(body)
