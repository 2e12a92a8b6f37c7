"""The explain endpoint. It changes nothing."""

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.exceptions import ParseError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from ykconsole.accounts.roles import Role, actor_of
from ykconsole.common.api.formats import DocumentParser, YamlRenderer, body_as_files
from ykconsole.common.api.openapi import schema_of
from ykconsole.common.api.query import validated_query
from ykconsole.engine.forecast.explain import Explanation
from ykconsole.engine.yaml.manifests import Manifest, read_workload
from ykconsole.explain.api.schemas import CaseQuery, ExplainQuery
from ykconsole.explain.live import explain_live, live_case
from ykconsole.policy.draft import Draft, requested_draft
from ykconsole.policy.published import published_policy

WORKLOAD_BODIES = {"application/json": {"type": "object"}, "application/yaml": {"type": "string"}}


class ExplainApiView(APIView):
    query_serializers = {"post": ExplainQuery}
    parser_classes = [DocumentParser]
    write_role = Role.VIEWER
    costly_methods = {"POST"}

    @extend_schema(request=WORKLOAD_BODIES, responses=schema_of(Explanation))
    def post(self, request: Request) -> Response:
        """What would happen to the workloads in the body. It may also hold their Namespace and its limits."""
        query, manifests = validated_query(request), _manifests_of(request)
        draft = _draft_of(request)
        return Response(
            explain_live(
                manifests, query["user"], query["group"], query["namespace"], draft, actor=actor_of(request)
            )
        )


class CaseApiView(ExplainApiView):
    query_serializers = {"post": CaseQuery}
    renderer_classes = [YamlRenderer]

    @extend_schema(request=WORKLOAD_BODIES, responses=OpenApiTypes.ANY)
    def post(self, request: Request) -> Response:
        """The same input as a file for `ykconsole test`, which expects what the policy does to it."""
        query, manifests = validated_query(request), _manifests_of(request)
        policy = draft.valid_policy() if (draft := _draft_of(request)) else published_policy()
        return Response(
            live_case(manifests, policy, query["user"], query["group"], query["namespace"], query["name"])
        )


def _manifests_of(request: Request) -> list[Manifest]:
    file, *others = body_as_files(request)
    if others:
        raise ParseError("Send one file.")
    return read_workload(*file)


def _draft_of(request: Request) -> Draft | None:
    query = validated_query(request)
    return requested_draft(request) if query["policy"] == "draft" or "change" in query else None
