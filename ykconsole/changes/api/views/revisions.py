"""The endpoints that read, compare, publish and roll back revisions."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from ykconsole.accounts.roles import actor_of
from ykconsole.changes import publishing
from ykconsole.changes.api.schemas import (
    DiffQuery,
    PublishChangeQuery,
    PublishOrder,
    PublishResult,
    RevisionDetail,
    RevisionDiff,
    RevisionSummary,
    result_of,
    summary_of,
)
from ykconsole.changes.filtersets import RevisionFilterSet
from ykconsole.common.api.etags import check_if_match, with_etag
from ykconsole.common.api.openapi import schema_of
from ykconsole.common.api.query import validated_query
from ykconsole.engine.policy import diff
from ykconsole.policy.api.schemas import IF_MATCH, as_policy_file, json_body
from ykconsole.policy.api.views.base import json_object_body
from ykconsole.policy.draft import locked
from ykconsole.policy.models import Revision
from ykconsole.policy.published import published_digest, revision_or_404, saved_revision_or_404
from ykconsole.policy.serialization import field_error, read_part


class RevisionViewSet(GenericViewSet[Revision]):
    """Published policies, newest first."""

    queryset = Revision.objects.all()
    filterset_class = RevisionFilterSet
    query_serializers = {"diff": DiffQuery, "create": PublishChangeQuery}
    lookup_field, lookup_value_regex = "number", "[0-9]{1,18}"

    @extend_schema(responses={200: schema_of(RevisionSummary)})
    def list(self, request: Request) -> Response:
        page = self.paginate_queryset(self.filter_queryset(self.get_queryset())) or ()
        return self.get_paginated_response([RevisionSummary(**summary_of(revision)) for revision in page])

    @extend_schema(responses={200: schema_of(RevisionDetail), 304: None})
    def retrieve(self, request: Request, number: str) -> Any:
        revision = saved_revision_or_404(number)
        body = RevisionDetail(**summary_of(revision), policy=as_policy_file(revision.policy))
        return with_etag(request, Response(body), revision.digest)

    @extend_schema(
        request=json_body(PublishOrder),
        parameters=[IF_MATCH],
        responses={200: schema_of(PublishResult), 201: schema_of(PublishResult)},
    )
    def create(self, request: Request) -> Response:
        """Publish a change, or roll back. `If-Match` takes the published policy's ETag."""
        body, actor = read_part(json_object_body(request), PublishOrder), actor_of(request)
        query = validated_query(request)
        allowed, reason, change = (
            body.allow_disruption or query["allow_disruption"],
            body.override_reason,
            query.get("change"),
        )
        with locked():
            check_if_match(request, published_digest())
            if body.digest is not None and body.rollback_to is None and not body.discard_draft:
                outcome = publishing.publish(actor, body.message, body.digest, allowed, reason, change)
            elif body.digest is None and body.rollback_to is not None and change is None:
                outcome = publishing.rollback(
                    body.rollback_to, actor, body.discard_draft, body.message, None, allowed, reason
                )
            else:
                raise field_error(
                    "digest", "give either digest (see GET draft), or rollbackTo and perhaps discardDraft"
                )
        return Response(result_of(outcome), status=201 if outcome.created else 200)

    @extend_schema(responses={200: schema_of(RevisionDiff)})
    @action(detail=True)
    def diff(self, request: Request, number: str) -> Response:
        """What changed from another revision to this one."""
        new = saved_revision_or_404(number)
        against = validated_query(request).get("against", new.number - 1)
        old = revision_or_404(against).policy
        unified = diff.unified(old, new.policy, f"revision {against}", str(new))
        return Response(RevisionDiff(diff.changes(old, new.policy), unified))
