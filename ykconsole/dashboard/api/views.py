from drf_spectacular.utils import extend_schema
from msgspec.structs import asdict
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from ykconsole.common.api.openapi import schema_of
from ykconsole.delivery import status
from ykconsole.workloads.freshness import SetAsideSummary, set_aside_summary


class InstallationStatus(status.DeliveryStatus, kw_only=True):
    set_aside: SetAsideSummary | None


class StatusApiView(APIView):
    @extend_schema(responses=schema_of(InstallationStatus))
    def get(self, request: Request) -> Response:
        """Where the newest revision stands at each target and replica, and the worker's health."""
        return Response(InstallationStatus(**asdict(status.current()), set_aside=set_aside_summary()))
