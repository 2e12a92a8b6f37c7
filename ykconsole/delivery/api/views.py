from typing import Any

from django.conf import settings
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from ykconsole.accounts.roles import Role, actor_of
from ykconsole.common.api.openapi import page_schema_of, schema_of
from ykconsole.common.api.pagination import OffsetPagination, paginated_response
from ykconsole.common.api.query import PageQuery
from ykconsole.common.api.schemas import StrictSerializer
from ykconsole.delivery import drift, status
from ykconsole.delivery.adoption import Adoption, adopt_cluster
from ykconsole.delivery.api.schemas import AdoptClusterSerializer, ResolveDriftSerializer
from ykconsole.policy.models import Revision


def _validated_data(serializer_class: type[StrictSerializer], request: Request) -> Any:
    serializer = serializer_class(data=request.data)
    serializer.is_valid(raise_exception=True)
    return serializer.validated_data


class RevisionStateListApiView(APIView):
    query_serializers = {"get": PageQuery}

    @extend_schema(operation_id="status_revisions_list", responses=page_schema_of(status.RevisionState))
    def get(self, request: Request) -> Response:
        """How far each revision got, newest first."""
        paging = OffsetPagination()
        page = paging.paginate_queryset(Revision.objects.all(), request)
        return paging.get_paginated_response(list(status.states_of(page).values()))


class DriftApiView(APIView):
    query_serializers = {"get": PageQuery}
    write_role = Role.ADMIN

    @extend_schema(operation_id="drift_list", responses=page_schema_of(drift.Drift))
    def get(self, request: Request) -> Response:
        """Outside changes of the targets, which are not being overwritten."""
        return paginated_response(request, drift.drifts())

    @extend_schema(request=ResolveDriftSerializer, responses=schema_of(status.DeliveryStatus))
    def post(self, request: Request) -> Response:
        """Adopt the content into the draft, or let the worker overwrite it. 409 if it has changed."""
        data, actor = _validated_data(ResolveDriftSerializer, request), actor_of(request)
        if data["action"] == "adopt":
            drift.adopt(data["target"], data["seen"], actor, data["discardDraft"])
        else:
            drift.overwrite(data["target"], data["seen"], actor, data["allowDisruption"])
        return Response(status.current())


class AdoptClusterApiView(APIView):
    write_role = Role.ADMIN

    @extend_schema(request=AdoptClusterSerializer, responses=schema_of(Adoption))
    def post(self, request: Request) -> Response:
        """Make the cluster's queues, admission settings and OpenShift's overrides part of the draft."""
        data = _validated_data(AdoptClusterSerializer, request)
        return Response(adopt_cluster(settings.ENVIRONMENT, actor_of(request), data["discardDraft"]))
