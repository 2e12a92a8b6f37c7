"""The OpenAPI schema: what all operations share, and msgspec types as request and response bodies."""

from typing import Any

import msgspec
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import Direction

from ykconsole.common.api.pagination import OffsetPagination
from ykconsole.common.api.query import query_serializer_of
from ykconsole.engine.problems import Problem

_REF_TEMPLATE = "#/components/schemas/{name}"
_msgspec_components: dict[str, Any] = {}


class Error(msgspec.Struct):
    """Why a request failed. `errors` names each field at fault. Some conflicts have a `code`."""

    detail: str
    errors: list[Problem]
    code: str = ""


def schema_of(body_type: Any) -> dict[str, Any]:
    """Return the schema of a msgspec type, for `extend_schema(responses=…)` or `request={media type: …}`."""
    (schema,), components = msgspec.json.schema_components([body_type], ref_template=_REF_TEMPLATE)
    for name, component in components.items():
        if _msgspec_components.setdefault(name, component) != component:
            raise TypeError(f"Two types in the API are named {name}.")
    return schema


def page_schema_of(body_type: Any) -> dict[str, Any]:
    """Return the schema of one page of a list of this type."""
    return OffsetPagination().get_paginated_response_schema({"type": "array", "items": schema_of(body_type)})


class OperationSchema(AutoSchema):
    def get_auth(self) -> list[Any]:
        return [{"token": []}]

    def get_override_parameters(self) -> list[Any]:
        action = getattr(self.view, "action", None) or self.method.lower()
        query = query_serializer_of(type(self.view), action)
        return [*super().get_override_parameters(), *([query] if query().fields else [])]

    def _get_response_bodies(self, direction: Direction = "response") -> Any:
        # The base class would take the keys of a bare schema for status codes.
        declared = self.get_response_serializers()
        if isinstance(declared, dict) and declared.keys() & {"$ref", "type", "anyOf"}:
            return {"200": self._get_response_for_code(declared, "200")}
        return super()._get_response_bodies(direction)

    def get_operation(self, *args: Any, **kwargs: Any) -> dict[str, Any] | None:
        operation = super().get_operation(*args, **kwargs)
        if operation:
            content = {"application/json": {"schema": schema_of(Error)}}
            operation["responses"]["4XX"] = {"description": "The request was refused.", "content": content}
            operation["responses"]["503"] = {"description": "A service is unreachable.", "content": content}
        return operation


def add_shared_parts(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """Add the security scheme and the msgspec types to the generated schema."""
    components = result.setdefault("components", {})
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schemas = components.setdefault("schemas", {})
    if clashes := schemas.keys() & _msgspec_components.keys():
        raise TypeError(f"A serializer and a msgspec type share a name: {', '.join(sorted(clashes))}.")
    schemas.update(_msgspec_components)
    return result
