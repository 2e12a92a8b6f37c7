"""What the endpoints for the draft's rows share: paging, ETags, and turning a request body into an edit."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, TypeVar

from django.utils.text import camel_case_to_spaces
from drf_spectacular.utils import extend_schema, extend_schema_view
from msgspec import Struct
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from ykconsole.common.api.etags import check_if_match, with_etag
from ykconsole.common.api.openapi import schema_of
from ykconsole.common.api.query import Query, validated_query
from ykconsole.engine.policy.outline import NESTED, VALUE_TYPES, Kind
from ykconsole.engine.problems import Problem
from ykconsole.policy.api.schemas import IF_MATCH, ChangeQuery, NoLocation, build_row_schemas, merge_patch
from ykconsole.policy.draft import Draft, locked, requested_draft
from ykconsole.policy.filtersets import RowListQuery, filter_rows
from ykconsole.policy.models import Change, version_of
from ykconsole.policy.rows import Row, delete_row, row_or_404, rows_of, save_row
from ykconsole.policy.serialization import field_error, read_part

V = TypeVar("V", bound="type[RowViewSet]")


def row_queries(listing: type[RowListQuery], **others: type[Query]) -> dict[str, type[Query]]:
    """Return the `query_serializers` of a `RowViewSet`."""
    actions = ("retrieve", "create", "update", "partial_update", "destroy")
    return {**dict.fromkeys(actions, ChangeQuery), "list": listing, **others}


class RowViewSet(GenericViewSet[Any]):
    queryset = Change.objects.none()  # the schema generator wants one, and takes the type of ids from it
    lookup_value_regex = "[0-9]{1,18}"

    kind: ClassVar[Kind]
    query_serializers: ClassVar[dict[str, Any]]
    location_type: ClassVar[type[Struct]] = NoLocation  # the fields that say where the row is in the draft
    read_only: ClassVar[dict[str, type]] = {}

    def save(self, row: Row | None, data: dict[str, Any], location: Any) -> Row:
        position = getattr(location, "position", None)
        return save_row(self.draft, self.kind, row.pk if row else None, data, position=position)

    def remove(self, row: Row) -> None:
        delete_row(row)

    def get_rows(self) -> list[Row]:
        return rows_of(self.draft, self.kind)

    @cached_property
    def draft(self) -> Draft:
        """A write must take the lock before it first uses this."""
        return requested_draft(self.request)

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.read_only, *self.location_type.__struct_encode_fields__)

    def get_object(self) -> Row:
        return row_or_404(self.draft, self.kind, int(self.kwargs["pk"]))

    def serialize(self, row: Row) -> dict[str, Any]:
        columns = {"id": row.pk} | {
            key: getattr(row, camel_case_to_spaces(key).replace(" ", "_")) for key in self.columns
        }
        problems = [Problem(f.field, f.message, f.problem.severity) for f in row.findings]
        return columns | row.fields() | {"problems": problems}

    def list(self, request: Request) -> Response:
        paging = RowListQuery().fields
        filters = {name: value for name, value in validated_query(request).items() if name not in paging}
        rows: Any = filter_rows(self.get_rows(), filters, self.query_serializers["list"].searched)
        return self.get_paginated_response(
            [self.serialize(row) for row in self.paginate_queryset(rows) or ()]
        )

    def retrieve(self, request: Request, pk: str) -> Any:
        return self._respond(self.get_object())

    def create(self, request: Request) -> Any:
        body = json_object_body(request)
        with locked():
            row = self._write(None, body)
        response = self._respond(row, status=201)
        response["Location"] = f"{request.path}/{row.pk}{row.draft.query if 'change' in request.GET else ''}"
        return response

    def update(self, request: Request, pk: str) -> Any:
        body = json_object_body(request)
        with locked():
            return self._respond(self._write(self._get_row_if_match(), body))

    def partial_update(self, request: Request, pk: str) -> Any:
        body = json_object_body(request)
        with locked():
            row = self._get_row_if_match()
            return self._respond(self._write(row, merge_patch(row.fields(), body)))

    def destroy(self, request: Request, pk: str) -> Response:
        with locked():
            self.remove(self._get_row_if_match())
        return Response(status=204)

    def _get_row_if_match(self) -> Row:
        row = self.get_object()
        if "If-Match" in self.request.headers:  # the version includes the row's problems, which take time
            check_if_match(self.request, version_of(self.serialize(row)))
        return row

    def _write(self, row: Row | None, body: dict[str, Any]) -> Row:
        location = {key: body[key] for key in self.location_type.__struct_encode_fields__ if key in body}
        excluded = {"id", "problems", *self.columns}
        data = {key: value for key, value in body.items() if key not in excluded}
        return self.save(row, data, read_part(location, self.location_type))

    def _respond(self, row: Row, status: int = 200) -> Any:
        body = self.serialize(row)
        return with_etag(self.request, Response(body, status), version_of(body))


def json_object_body(request: Request) -> dict[str, Any]:
    """Return the request body, or raise `Invalid` if it is not a JSON object.

    Call it before taking the lock, so that a slow client cannot hold the lock.
    """
    # DRF reads a missing body as an empty object, which would reset every field.
    if not isinstance(request.data, dict) or request.stream is None:
        raise field_error("", "the body must be a JSON object")
    return request.data


def document_rows(name: str) -> Callable[[V], V]:
    """Return a class decorator that describes a `RowViewSet` in the OpenAPI schema."""

    def describe(view: V) -> V:
        nested = NESTED.get(view.kind, ())
        schemas = build_row_schemas(
            name, VALUE_TYPES[view.kind], nested, view.location_type, **view.read_only
        )
        item, if_match = schema_of(schemas.read), [IF_MATCH]
        described: V = extend_schema_view(
            list=extend_schema(responses={200: item}),
            retrieve=extend_schema(responses={200: item, 304: None}),
            create=extend_schema(request=schemas.write, responses={201: item}),
            update=extend_schema(request=schemas.write, responses={200: item}, parameters=if_match),
            partial_update=extend_schema(request=schemas.patch, responses={200: item}, parameters=if_match),
            destroy=extend_schema(responses={204: None}, parameters=if_match),
        )(view)
        return described

    return describe
