from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from ykconsole.accounts.roles import actor_of
from ykconsole.common.api.openapi import page_schema_of
from ykconsole.common.api.pagination import paginated_response
from ykconsole.common.api.query import PageQuery
from ykconsole.engine.policy.document import TeamSpec
from ykconsole.teams.directory import visible_teams


class TeamListApiView(APIView):
    """The published teams. A member gets only their own."""

    query_serializers = {"get": PageQuery}

    @extend_schema(operation_id="teams_list", responses=page_schema_of(TeamSpec))
    def get(self, request: Request) -> Response:
        return paginated_response(request, visible_teams(actor_of(request)))
