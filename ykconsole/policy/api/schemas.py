"""Request and response bodies. Most are built from the policy document's types, so the two always agree."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, NamedTuple

import msgspec
from drf_spectacular.utils import OpenApiParameter
from msgspec import Meta, Struct, structs
from rest_framework import serializers

from ykconsole.common.api.openapi import schema_of
from ykconsole.common.api.query import Query
from ykconsole.engine.policy import diff
from ykconsole.engine.policy.document import Identity, Policy, PolicyFile, Routing
from ykconsole.engine.policy.merge import Clash
from ykconsole.engine.problems import Problem

Id = Annotated[int, Meta(ge=1, le=2**63 - 1)]
Position = Annotated[int, Meta(ge=0, le=1_000_000, description="Among its siblings, from 0")]

IF_MATCH = OpenApiParameter(
    "If-Match", str, OpenApiParameter.HEADER, description="The ETag that you read; 412 if it has changed."
)


class RowSchemas(NamedTuple):
    """The response, write and patch schemas of one kind of row."""

    read: type[Struct]
    write: dict[str, Any]
    patch: dict[str, Any]


def build_row_schemas(
    name: str, part: type[Struct], exclude: Iterable[str], location: type[Struct], **read_only: Any
) -> RowSchemas:
    """Build the API schemas of one kind of row.

    They have the fields of `part`, except those in `exclude`, which have their own endpoints. They also have
    the fields of `location`, which say where the row is in the draft.
    """
    row_fields = [field for field in structs.fields(part) if field.encode_name not in exclude]
    row_fields += structs.fields(location)
    read_only = {"id": int, **read_only, "problems": list[Problem]}

    def define(suffix: str, fields: list[Any]) -> type[Struct]:
        return msgspec.defstruct(f"{name}{suffix}", fields, kw_only=True, forbid_unknown_fields=True)

    def optional(key: str, field_type: Any) -> tuple[str, Any, Any]:
        return key, field_type | msgspec.UnsetType, msgspec.UNSET

    ignored = [
        optional(key, Annotated[field_type, Meta(description="Ignored")])
        for key, field_type in read_only.items()
    ]
    write = [(f.encode_name, f.type) if f.required else optional(f.encode_name, f.type) for f in row_fields]
    patch = [optional(f.encode_name, f.type) for f in row_fields]
    return RowSchemas(
        define("Item", [*read_only.items(), *((f.encode_name, f.type) for f in row_fields)]),
        json_body(define("Input", write + ignored)),
        json_body(define("Patch", patch + ignored)),
    )


def as_policy_file(policy: Policy) -> PolicyFile:
    return PolicyFile(api_version="ykconsole/v1", kind="Policy", spec=policy)


def json_body(body_type: Any) -> dict[str, Any]:
    return {"application/json": schema_of(body_type)}


def merge_patch(target: Any, patch: Any, is_top_level: bool = True) -> Any:
    """Apply a JSON merge patch (RFC 7386): objects merge, null removes a key, and other values replace."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        # The top level of the target has every known key. A null for any other key is kept, so that
        # validation refuses it as unknown.
        if value is None and (key in merged or not is_top_level):
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value, is_top_level=False)
    return merged


class NoLocation(Struct):
    pass


class OrderedLocation(Struct, kw_only=True, rename="camel"):
    position: Position | None = None


class RuleLocation(OrderedLocation):
    partition_id: Id | None = None


class QueueLocation(OrderedLocation):
    parent_id: Id | None = None


class ChangeQuery(Query):
    change = serializers.IntegerField(
        required=False, min_value=1, max_value=10**18 - 1, help_text="An open change. By default, your own."
    )


class QueueWriteQuery(ChangeQuery):
    allow_errors = serializers.BooleanField(
        default=False, help_text="Keep the change even if it breaks a rule of the whole tree."
    )


class QueueDeleteQuery(QueueWriteQuery):
    recursive = serializers.BooleanField(default=False, help_text="Delete the queues below it too.")


class DraftReport(Struct, rename="camel"):
    """`changes` are against revision `base`: the published one, unless there are `clashes` with it."""

    change: int | None
    digest: str
    base: int | None
    unpublished: bool
    edited_by: str
    edited_at: datetime | None
    changes: list[diff.Change]
    clashes: list[Clash]
    problems: list[Problem]
    policy: PolicyFile


class DraftSettings(Struct):
    routing: Routing
    identity: Identity


class ImportQuery(ChangeQuery):
    edits = serializers.ChoiceField(
        ["replace", "keep", "discard"],
        default="replace",
        help_text="`keep` answers 409 if the file would replace an edit. `discard` drops all edits first.",
    )


class ExportQuery(ChangeQuery):
    revision = serializers.IntegerField(required=False, min_value=1, help_text="This revision's policy.")
    published = serializers.BooleanField(default=False, help_text="The published policy, not the draft.")
    queues = serializers.BooleanField(default=False, help_text="Only the scheduler section: a queues.yaml.")


POLICY_FILE_BODIES = {
    "application/json": schema_of(PolicyFile),
    "application/yaml": {"type": "string", "description": "Anything that `ykconsole apply` reads."},
}
