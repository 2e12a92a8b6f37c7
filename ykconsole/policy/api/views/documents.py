"""Endpoints for the whole policy: the draft, its settings and scheduler section, and the export."""

from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from ykconsole.common.api.etags import check_if_match, with_etag
from ykconsole.common.api.formats import DocumentParser, JsonRenderer, YamlRenderer, body_as_files
from ykconsole.common.api.openapi import schema_of
from ykconsole.common.api.query import validated_query
from ykconsole.engine.policy import diff, document
from ykconsole.engine.policy.files import to_yaml
from ykconsole.engine.problems import Problem
from ykconsole.policy import edits
from ykconsole.policy.api.schemas import (
    IF_MATCH,
    POLICY_FILE_BODIES,
    ChangeQuery,
    DraftReport,
    DraftSettings,
    ExportQuery,
    ImportQuery,
    as_policy_file,
    json_body,
    merge_patch,
)
from ykconsole.policy.api.views.base import json_object_body
from ykconsole.policy.draft import (
    Draft,
    discard_draft,
    import_files,
    locked,
    notices_of_take_over,
    requested_draft,
    store,
)
from ykconsole.policy.models import version_of
from ykconsole.policy.published import (
    outline_of,
    published_policy,
    revision_or_404,
)
from ykconsole.policy.serialization import queues_yaml, settings_fields


class PolicySchemaApiView(APIView):
    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request) -> Response:
        """The JSON Schema of a policy file."""
        return Response(document.json_schema())


class DraftApiView(APIView):
    query_serializers = {"get": ChangeQuery, "put": ImportQuery, "delete": ChangeQuery}
    parser_classes = [DocumentParser]
    costly_methods = {"PUT"}
    renderer_classes = [JsonRenderer, YamlRenderer]

    @extend_schema(responses={200: schema_of(DraftReport)})
    def get(self, request: Request) -> Response:
        """The draft with its digest, which publishing asks for and which is also its ETag."""
        return self.report(requested_draft(request))

    @extend_schema(request=POLICY_FILE_BODIES, parameters=[IF_MATCH], responses={200: schema_of(DraftReport)})
    def put(self, request: Request) -> Response:
        """Lay a file over the draft. Nothing is published."""
        files, edits = body_as_files(request), validated_query(request)["edits"]
        with locked():
            draft = _draft_if_match(request)
            adopted, notices = draft.change.adopted, notices_of_take_over(draft)
            if edits == "discard":
                draft = store(draft, outline_of(draft.base), "draft.discard", allow_errors=True)
            draft, warnings = import_files(
                draft, files, edits == "keep", adopted if edits == "discard" else None
            )
            return self.report(draft, [*(Problem("", text, "warning") for text in notices), *warnings])

    @extend_schema(parameters=[IF_MATCH], responses={204: None})
    def delete(self, request: Request) -> Response:
        """Discard the change, with all its edits."""
        with locked():
            discard_draft(_draft_if_match(request))
        return Response(status=204)

    def report(self, draft: Draft, problems: list[Problem] | None = None) -> Response:
        report = DraftReport(
            change=draft.change.pk,
            digest=draft.digest,
            base=draft.base.number or None,
            unpublished=draft.unpublished,
            edited_by=draft.change.author if draft.change.pk else "",
            edited_at=draft.change.edited_at,
            changes=diff.changes(draft.base_policy, draft.policy),
            clashes=draft.clashes,
            problems=[finding.problem for finding in draft.findings] if problems is None else problems,
            policy=as_policy_file(draft.policy),
        )
        # Never answer 304, because publishing changes the report without changing the digest.
        return Response(report, headers={"ETag": f'"{draft.digest}"'})


def _draft_if_match(request: Request) -> Draft:
    draft = requested_draft(request)
    check_if_match(request, draft.digest)
    return draft


class SettingsApiView(APIView):
    """The draft's routing and identity settings. Only an admin may change `identity`."""

    query_serializers = dict.fromkeys(("get", "put", "patch"), ChangeQuery)
    document_write = extend_schema(
        request=json_body(edits.Settings), parameters=[IF_MATCH], responses={200: schema_of(DraftSettings)}
    )

    @extend_schema(responses={200: schema_of(DraftSettings), 304: None})
    def get(self, request: Request) -> Any:
        current = settings_fields(requested_draft(request).policy)
        return with_etag(request, Response(current), version_of(current))

    @document_write
    def put(self, request: Request) -> Any:
        body = json_object_body(request)
        with locked():
            draft = requested_draft(request)
            current = settings_fields(draft.policy)
            check_if_match(request, version_of(current))
            edits.save_settings(draft, merge_patch(current, body) if request.method == "PATCH" else body)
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
            policy = published_policy() if query["published"] else requested_draft(request).policy
        return Response(queues_yaml(policy) if query["queues"] else to_yaml(policy))


class SchedulerSectionApiView(APIView):
    query_serializers = dict.fromkeys(("post", "delete"), ChangeQuery)

    @extend_schema(request=None, responses={204: None})
    def post(self, request: Request) -> Response:
        """Start the draft's scheduler section from YuniKorn's built-in configuration."""
        with locked():
            edits.start_scheduler(requested_draft(request))
        return Response(status=204)

    @extend_schema(parameters=[IF_MATCH], responses={204: None})
    def delete(self, request: Request) -> Response:
        """Remove every partition, queue and rule from the draft. `If-Match` takes the draft's ETag."""
        with locked():
            edits.remove_scheduler(_draft_if_match(request))
        return Response(status=204)
