"""The explain endpoint. It changes nothing."""

from drf_spectacular.utils import extend_schema
from rest_framework.exceptions import ParseError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from ykconsole.accounts.roles import Role
from ykconsole.common.api.formats import DocumentParser, body_as_files
from ykconsole.common.api.openapi import schema_of
from ykconsole.common.api.query import validated_query
from ykconsole.engine.forecast.explain import Explanation
from ykconsole.engine.yaml.manifests import read_workload
from ykconsole.explain.api.schemas import ExplainQuery
from ykconsole.explain.live import explain_live
from ykconsole.policy.draft import requested_draft


class ExplainApiView(APIView):
    query_serializers = {"post": ExplainQuery}
    parser_classes = [DocumentParser]
    write_role = Role.VIEWER
    costly_methods = {"POST"}

    @extend_schema(
        request={"application/json": {"type": "object"}, "application/yaml": {"type": "string"}},
        responses=schema_of(Explanation),
    )
    def post(self, request: Request) -> Response:
        """What would happen to the workloads in the body. It may also hold their Namespace and its limits."""
        query, (file, *others) = validated_query(request), body_as_files(request)
        if others:
            raise ParseError("Send one file.")
        manifests, is_draft = read_workload(*file), query["policy"] == "draft" or "change" in query
        draft = requested_draft(request) if is_draft else None
        return Response(explain_live(manifests, query["user"], query["group"], query["namespace"], draft))
