"""The endpoints for open changes, and for the approval setting."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView
from rest_framework.viewsets import GenericViewSet

from ykconsole.accounts.roles import Role, actor_of
from ykconsole.changes import approval, lifecycle
from ykconsole.changes.api import schemas
from ykconsole.changes.filtersets import ChangeFilterSet
from ykconsole.common.api.etags import check_if_match
from ykconsole.common.api.openapi import schema_of
from ykconsole.engine.policy import diff
from ykconsole.policy.api.schemas import IF_MATCH, json_body
from ykconsole.policy.api.views.base import json_object_body
from ykconsole.policy.draft import Draft, discard_draft, locked, open_draft
from ykconsole.policy.models import Change
from ykconsole.policy.serialization import read_part

DETAIL = schema_of(schemas.ChangeDetail)


def _detail(draft: Draft, status: int = 200) -> Response:
    body = schemas.ChangeDetail(
        **schemas.change_fields(draft.change, approval.is_required()),
        digest=draft.digest,
        base=draft.base.number or None,
        changes=diff.changes(draft.base_policy, draft.policy),
        clashes=draft.clashes,
        problems=[finding.problem for finding in draft.findings],
    )
    return Response(body, status, headers={"ETag": f'"{draft.digest}"'})


class ChangeViewSet(GenericViewSet[Change]):
    """Open changes, newest first. To read or edit one's policy, add `?change=ID` to the draft's endpoints."""

    queryset = Change.objects.defer("tree_edits")
    filterset_class = ChangeFilterSet
    lookup_value_regex = "[0-9]{1,18}"

    @extend_schema(responses={200: schema_of(schemas.ChangeSummary)})
    def list(self, request: Request) -> Response:
        page, required = (
            self.paginate_queryset(self.filter_queryset(self.get_queryset())),
            approval.is_required(),
        )
        return self.get_paginated_response(
            [schemas.ChangeSummary(**schemas.change_fields(change, required)) for change in page or ()]
        )

    @extend_schema(responses={200: DETAIL})
    def retrieve(self, request: Request, pk: str) -> Response:
        return _detail(open_draft(actor_of(request), int(pk)))

    @extend_schema(request=json_body(schemas.NewChange), responses={201: DETAIL})
    def create(self, request: Request) -> Response:
        """Open a further change. Your first one needs no call: an edit opens it."""
        body = read_part(json_object_body(request), schemas.NewChange)
        draft = lifecycle.open_change(actor_of(request), body.title, body.rollback_to)
        response = _detail(draft, 201)
        response["Location"] = f"{request.path}/{draft.change.pk}"
        return response

    @extend_schema(request=json_body(schemas.ChangeTitle), responses={200: DETAIL})
    def partial_update(self, request: Request, pk: str) -> Response:
        body = read_part(json_object_body(request), schemas.ChangeTitle)
        return _detail(lifecycle.set_title(actor_of(request), int(pk), body.title))

    @extend_schema(parameters=[IF_MATCH], responses={204: None})
    def destroy(self, request: Request, pk: str) -> Response:
        """Discard a change of your own."""
        with locked():
            draft = open_draft(actor_of(request), int(pk))
            check_if_match(request, draft.digest)
            discard_draft(draft)
        return Response(status=204)

    @extend_schema(request=None, responses={200: DETAIL})
    @action(["post"], detail=True, url_path="take-over")
    def take_over(self, request: Request, pk: str) -> Response:
        """Make this the change that you work on, and become its author."""
        return _detail(lifecycle.take_over(actor_of(request), int(pk)))

    @extend_schema(request=json_body(schemas.ApprovalOrder), responses={200: DETAIL})
    @action(["post"], detail=True)
    def approve(self, request: Request, pk: str) -> Response:
        """Approve a change that you have not worked on."""
        body = read_part(json_object_body(request), schemas.ApprovalOrder)
        return _detail(approval.approve(actor_of(request), int(pk), body.digest))

    @extend_schema(request=json_body(schemas.Resolution), responses={200: DETAIL, 204: None})
    @action(["post"], detail=True)
    def resolve(self, request: Request, pk: str) -> Response:
        """Choose a side for each clash. 204 means that no edit was left, so the change is closed."""
        body = read_part(json_object_body(request), schemas.Resolution)
        draft = lifecycle.resolve_clashes(actor_of(request), int(pk), body.keep)
        return _detail(draft) if draft.change.pk else Response(status=204)


class ApprovalApiView(APIView):
    """Whether a second person must approve what people publish. Only an admin may change it."""

    write_role = Role.ADMIN

    @extend_schema(responses={200: schema_of(schemas.ApprovalSetting)})
    def get(self, request: Request) -> Response:
        return Response(schemas.ApprovalSetting(approval.is_required()))

    @extend_schema(
        request=json_body(schemas.ApprovalSetting), responses={200: schema_of(schemas.ApprovalSetting)}
    )
    def put(self, request: Request) -> Any:
        body = read_part(json_object_body(request), schemas.ApprovalSetting)
        approval.set_required(actor_of(request), body.required)
        return Response(body)
