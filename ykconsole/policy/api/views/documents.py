"""Endpoints for the whole policy: the draft, its settings and scheduler section, and the export."""

from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from ykconsole.accounts.roles import actor_of
from ykconsole.common.api.etags import check_if_match, with_etag
from ykconsole.common.api.formats import DocumentParser, JsonRenderer, YamlRenderer, body_as_files
from ykconsole.common.api.openapi import schema_of
from ykconsole.common.api.query import validated_query
from ykconsole.engine.policy import diff, document
from ykconsole.engine.policy.files import to_yaml
from ykconsole.engine.problems import Problem
from ykconsole.policy import draft, edits
from ykconsole.policy.api.schemas import (
    IF_MATCH,
    POLICY_FILE_BODIES,
    DraftReport,
    DraftSettings,
    ExportQuery,
    ImportQuery,
    as_policy_file,
    json_body,
    merge_patch,
)
from ykconsole.policy.api.views.base import json_object_body
from ykconsole.policy.models import version_of
from ykconsole.policy.published import (
    published_policy,
    published_revision,
    revision_or_404,
)
from ykconsole.policy.serialization import queues_yaml, settings_fields


class PolicySchemaApiView(APIView):
    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request) -> Response:
        """The JSON Schema of a policy file."""
        return Response(document.json_schema())


class DraftApiView(APIView):
    query_serializers = {"put": ImportQuery}
    parser_classes = [DocumentParser]
    costly_methods = {"PUT"}
    renderer_classes = [JsonRenderer, YamlRenderer]

    @extend_schema(responses={200: schema_of(DraftReport)})
    def get(self, request: Request) -> Response:
        """The draft with its digest, which publishing asks for and which is also its ETag."""
        return self.report()

    @extend_schema(request=POLICY_FILE_BODIES, parameters=[IF_MATCH], responses={200: schema_of(DraftReport)})
    def put(self, request: Request) -> Response:
        """Lay a file over the draft. Nothing is published."""
        files, edits = body_as_files(request), validated_query(request)["edits"]
        with draft.locked() as row:
            check_if_match(request, row.digest)
            if edits == "discard":
                draft.discard_draft(actor_of(request))
            # Build the report under the lock, so that its digest is that of this import and not of a later
            # edit.
            return self.report(draft.import_files(files, actor_of(request), edits == "keep"))

    @extend_schema(parameters=[IF_MATCH], responses={204: None})
    def delete(self, request: Request) -> Response:
        """Throw away every unpublished edit."""
        with draft.locked() as row:
            check_if_match(request, row.digest)
            draft.discard_draft(actor_of(request))
        return Response(status=204)

    def report(self, problems: list[Problem] | None = None) -> Response:
        row, base = draft.stored_draft(), published_revision()
        unpublished = row.digest != base.digest
        report = DraftReport(
            digest=row.digest,
            base=base.number or None,
            unpublished=unpublished,
            edited_by=row.edited_by,
            edited_at=row.edited_at,
            changes=diff.changes(base.policy, row.policy) if unpublished else [],
            problems=[finding.problem for finding in row.findings] if problems is None else problems,
            policy=as_policy_file(row.policy),
        )
        # Never answer 304, because publishing changes the report without changing the digest.
        return Response(report, headers={"ETag": f'"{row.digest}"'})


class SettingsApiView(APIView):
    """The draft's routing and identity settings. Only an admin may change `identity`."""

    document_write = extend_schema(
        request=json_body(edits.Settings), parameters=[IF_MATCH], responses={200: schema_of(DraftSettings)}
    )

    @extend_schema(responses={200: schema_of(DraftSettings), 304: None})
    def get(self, request: Request) -> Any:
        current = settings_fields(draft.stored_draft("routing", "identity"))
        return with_etag(request, Response(current), version_of(current))

    @document_write
    def put(self, request: Request) -> Any:
        body = json_object_body(request)
        with draft.locked() as row:
            current = settings_fields(row)
            check_if_match(request, version_of(current))
            edits.save_settings(
                merge_patch(current, body) if request.method == "PATCH" else body, actor_of(request)
            )
            return self.get(request)

    @document_write
    def patch(self, request: Request) -> Any:
        return self.put(request)


class ExportApiView(APIView):
    query_serializers = {"get": ExportQuery}
    renderer_classes = [YamlRenderer]

    @extend_schema(responses=OpenApiTypes.ANY)
    def get(self, request: Request) -> Response:
        """The draft or the published policy as a YAML file."""
        query = validated_query(request)
        if "revision" in query:
            policy = revision_or_404(query["revision"]).policy
        else:
            policy = published_policy() if query["published"] else draft.read_draft()
        return Response(queues_yaml(policy) if query["queues"] else to_yaml(policy))


class SchedulerSectionApiView(APIView):
    @extend_schema(request=None, responses={204: None})
    def post(self, request: Request) -> Response:
        """Start the draft's scheduler section from YuniKorn's built-in configuration."""
        edits.start_scheduler(actor_of(request))
        return Response(status=204)

    @extend_schema(parameters=[IF_MATCH], responses={204: None})
    def delete(self, request: Request) -> Response:
        """Remove every partition, queue and rule from the draft. `If-Match` takes the draft's ETag."""
        with draft.locked() as row:
            check_if_match(request, row.digest)
            edits.remove_scheduler(actor_of(request))
        return Response(status=204)
