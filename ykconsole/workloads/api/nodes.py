"""The API for nodes."""

from datetime import datetime

from drf_spectacular.utils import extend_schema
from msgspec import Struct
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from ykconsole.common.api.openapi import page_schema_of
from ykconsole.common.api.pagination import paginated_response
from ykconsole.common.api.query import PageQuery, validated_query
from ykconsole.engine.forecast.node_loads import NO_GROUP, NodeLoad
from ykconsole.engine.k8s.scheduling import Taint
from ykconsole.engine.queues.amounts import Amounts
from ykconsole.workloads.freshness import freshness
from ykconsole.workloads.models import Source
from ykconsole.workloads.node_filters import SHOW, filter_nodes, search_nodes
from ykconsole.workloads.nodes import read_loads


class MirroredNode(Struct, rename="camel"):
    """Amounts are in the scheduler's names and units: `vcore` in millicores, and `memory` in bytes.

    `free` is never below 0. `stranded` has the free GPUs and other devices that the node lacks the CPU or
    memory to serve.
    """

    name: str
    pool: str | None
    cordoned: bool
    taints: tuple[Taint, ...]
    labels: dict[str, str]
    allocatable: Amounts
    requested: Amounts
    free: Amounts
    stranded: Amounts
    stale_since: datetime | None


class NodeQuery(PageQuery):
    q = serializers.CharField(
        default="", allow_blank=True, help_text="Text within the name or pool, or a label selector."
    )
    pool = serializers.CharField(default="", allow_blank=True, help_text=f"Its name, or `{NO_GROUP}`.")
    show = serializers.ChoiceField(list(SHOW), required=False)


class NodeListApiView(APIView):
    """Nodes by name, with what the pods on each request, whoever scheduled them."""

    query_serializers = {"get": NodeQuery}

    @extend_schema(operation_id="nodes_list", responses=page_schema_of(MirroredNode))
    def get(self, request: Request) -> Response:
        query, stale_since = validated_query(request), freshness().stale_since("nodes", Source.PODS)
        loads = search_nodes(filter_nodes(read_loads(), query["pool"], query.get("show", "")), query["q"])
        return paginated_response(request, loads, lambda load: _node_body(load, stale_since))


def _node_body(load: NodeLoad, stale_since: datetime | None) -> MirroredNode:
    return MirroredNode(
        name=load.name,
        pool=load.pool or None,
        cordoned=load.cordoned,
        taints=load.taints,
        labels=load.labels,
        allocatable=load.allocatable,
        requested=dict.fromkeys(load.allocatable, 0) | load.requested,
        free=load.free,
        stranded=load.stranded,
        stale_since=stale_since,
    )
