"""The API for real use, advice and harm."""

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from ykconsole.accounts.roles import actor_of
from ykconsole.advice.advisor import list_advice, try_advice
from ykconsole.advice.api.schemas import AdviceQuery, AdviceSubject, RealUseQuery, Trial
from ykconsole.advice.evidence import (
    PrometheusStatus,
    RealUse,
    namespaces_with,
    prometheus_status,
    real_use,
)
from ykconsole.advice.harm import Harm, HarmList
from ykconsole.common.api.openapi import page_schema_of, schema_of
from ykconsole.common.api.pagination import paginated_response
from ykconsole.common.api.query import PageQuery, validated_query
from ykconsole.engine.advice.advising import Advice
from ykconsole.policy.api.schemas import json_body
from ykconsole.policy.api.views.base import json_object_body
from ykconsole.policy.serialization import read_part


class RealUseApiView(APIView):
    """What pods used, requested, and asked for before any override, over the last two weeks."""

    query_serializers = {"get": RealUseQuery}
    costly_methods = {"GET"}

    @extend_schema(operation_id="usage_real_list", responses=page_schema_of(RealUse))
    def get(self, request: Request) -> Response:
        return paginated_response(request, real_use(None, validated_query(request)["by"]))


class PrometheusApiView(APIView):
    """Which days have been read from Prometheus, and why any is left out."""

    @extend_schema(responses=schema_of(PrometheusStatus))
    def get(self, request: Request) -> Response:
        return Response(prometheus_status())


class AdviceApiView(APIView):
    """The percentages that real use supports, for each namespace, team or override."""

    query_serializers = {"get": AdviceQuery}
    costly_methods = {"GET"}

    @extend_schema(operation_id="advice_list", responses=page_schema_of(Advice))
    def get(self, request: Request) -> Response:
        query = validated_query(request)
        namespaces = namespaces_with(query["name"] if query["by"] == "namespace" else "")
        found = list_advice(namespaces, query["by"])
        return paginated_response(request, [each for each in found if query["name"] in ("", each.name)])


class TryAdviceApiView(APIView):
    """Put the advice into your change, as an override in audit mode."""

    costly_methods = {"POST"}

    @extend_schema(request=json_body(AdviceSubject), responses=schema_of(Trial))
    def post(self, request: Request) -> Response:
        subject = read_part(json_object_body(request), AdviceSubject)
        draft, trial = try_advice(actor_of(request), subject.by, subject.name)
        return Response(Trial(draft.change.pk, trial))


class HarmApiView(APIView):
    """What each enforced override frees, and how its pods fared before and after its revision."""

    query_serializers = {"get": PageQuery}
    costly_methods = {"GET"}

    @extend_schema(operation_id="usage_harm_list", responses=page_schema_of(Harm))
    def get(self, request: Request) -> Response:
        return paginated_response(request, HarmList())
