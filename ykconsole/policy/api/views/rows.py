"""The draft's overrides, namespace patterns, partitions, queues and placement rules."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from ykconsole.common.api.query import validated_query
from ykconsole.common.errors import Conflict
from ykconsole.policy import edits
from ykconsole.policy.api.schemas import (
    ChangeQuery,
    OrderedLocation,
    QueueDeleteQuery,
    QueueLocation,
    QueueWriteQuery,
    RuleLocation,
)
from ykconsole.policy.api.views.base import RowViewSet, document_rows, row_queries
from ykconsole.policy.draft import Draft, locked
from ykconsole.policy.filtersets import (
    NamespacePatternQuery,
    OverrideQuery,
    PartitionQuery,
    PlacementRuleQuery,
    QueueQuery,
)
from ykconsole.policy.rows import Row, default_partition, delete_row, find_row, save_row
from ykconsole.policy.serialization import field_error


@document_rows("Override")
class OverrideViewSet(RowViewSet):
    """The draft's overrides, by priority."""

    kind, query_serializers = "override", row_queries(OverrideQuery)


@document_rows("NamespacePattern")
class NamespacePatternViewSet(RowViewSet):
    """The draft's blacklist (`bypass`), and its process, label and no-label lists."""

    kind, query_serializers = "pattern", row_queries(NamespacePatternQuery)


@document_rows("Schedule")
class ScheduleViewSet(RowViewSet):
    """The draft's schedules, by name."""

    kind, query_serializers = "schedule", row_queries(PartitionQuery)


@document_rows("Partition")
class PartitionViewSet(RowViewSet):
    """The draft's partitions. A new one gets a root queue; deleting one deletes its queues and rules."""

    kind, query_serializers = "partition", row_queries(PartitionQuery, parentqueue_preset=ChangeQuery)
    location_type = OrderedLocation

    @extend_schema(request=None, responses={204: None})
    @action(["post"], detail=True, url_path="parentqueue-preset")
    def parentqueue_preset(self, request: Request, pk: str) -> Response:
        """Add the rules that place a namespace under the queue in its `parentqueue` annotation."""
        with locked():
            edits.add_parent_queue_preset(self.get_object())
        return Response(status=204)


def get_partition(draft: Draft, pk: int | None, field: str) -> Row:
    """Return the partition with this id, or the default one. Raise `Invalid` for `field` if there is none."""
    partition = find_row(draft, "partition", pk) if pk else default_partition(draft)
    if partition is None:
        raise field_error(field, f"there is no partition {pk}" if pk else "the draft has no partition yet")
    return partition


@document_rows("PlacementRule")
class PlacementRuleViewSet(RowViewSet):
    """The draft's placement rules, in the order they are tried. `partitionId` defaults to `default`'s."""

    kind, query_serializers = "rule", row_queries(PlacementRuleQuery)
    location_type = RuleLocation

    def save(self, row: Row | None, data: dict[str, Any], location: RuleLocation) -> Row:
        partition = row.partition if row else get_partition(self.draft, location.partition_id, "partitionId")
        if location.partition_id not in (None, partition.pk):
            raise field_error("partitionId", "a rule stays in its partition; add a new one to the other")
        return save_row(self.draft, "rule", row.pk if row else None, data, partition.key, location.position)


@document_rows("Queue")
class QueueViewSet(RowViewSet):
    """The draft's queues. Change `parentId` to move one. It defaults to the default partition's root."""

    kind = "queue"
    query_serializers = row_queries(
        QueueQuery,
        create=QueueWriteQuery,
        update=QueueWriteQuery,
        partial_update=QueueWriteQuery,
        destroy=QueueDeleteQuery,
    )
    location_type, read_only = QueueLocation, {"path": str, "partitionId": int}

    def get_rows(self) -> list[Row]:
        keys = filter(self.draft.shows, sorted(self.draft.outline.parts))
        return [Row(self.draft, key) for key in keys if key[0] == "queue"]

    def save(self, row: Row | None, data: dict[str, Any], location: QueueLocation) -> Row:
        if location.parent_id and not (row and location.parent_id == row.parent_id):
            if not (parent := find_row(self.draft, "queue", location.parent_id)):
                raise field_error("parentId", f"there is no queue {location.parent_id}")
        elif not row and self.draft.actor.is_scoped:
            raise field_error("parentId", "give the id of one of your team's queues")
        else:
            parent = None if row else get_partition(self.draft, None, "parentId").root
        pk, key = row.pk if row else None, parent.key if parent else None
        allow_errors = validated_query(self.request)["allow_errors"]
        return save_row(self.draft, "queue", pk, data, key, location.position, allow_errors)

    def remove(self, row: Row) -> None:
        query = validated_query(self.request)
        if not query["recursive"] and row.children("queue"):
            raise Conflict(f"There are queues below {row.path}. Add ?recursive=true to delete them too.")
        delete_row(row, query["allow_errors"])
