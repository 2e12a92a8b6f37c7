"""Functions that read the mirror and return the engine's types."""

from collections import defaultdict
from collections.abc import Collection

from django.db.models import Count

from ykconsole.engine.k8s import objects
from ykconsole.engine.k8s.quotas import Quota
from ykconsole.engine.queues.amounts import Amounts, add_to
from ykconsole.workloads.models import LimitRange, Namespace, Node, ResourceQuota, Source


def namespaces(names: Collection[str] | None = None) -> dict[str, objects.NamespaceInfo]:
    """Return the named namespaces, or all of them, with their LimitRange items. Takes two queries."""
    rows, ranges = Namespace.objects.all(), LimitRange.objects.order_by("key")
    if names is not None:
        rows, ranges = rows.filter(key__in=names), ranges.filter(namespace__in=names)
    limits: dict[str, tuple[objects.LimitRangeItem, ...]] = defaultdict(tuple)
    for namespace, items in ranges.values_list("namespace", "items"):
        limits[namespace] += items
    return {
        name: objects.NamespaceInfo(
            name=name, labels=labels, annotations=annotations, limit_ranges=limits[name]
        )
        for name, labels, annotations in rows.values_list("name", "labels", "annotations")
    }


def total_allocatable(**_: object) -> Amounts:
    total: Amounts = {}
    for allocatable, nodes in Node.objects.values_list("allocatable").annotate(nodes=Count("*")):
        add_to(total, allocatable, nodes)
    return total


def sources() -> dict[str, Source]:
    """Return the sources by name, but for the autoscalers while the worker cannot read them.

    A source is missing if the worker has never followed it, because there is no cluster or no scheduler URL.
    """
    return {
        source.name: source
        for source in Source.objects.order_by("name")
        if not (source.name == Source.AUTOSCALERS and source.stale)
    }


def quotas(namespaces: Collection[str] | None = None) -> list[Quota]:
    rows = ResourceQuota.objects.order_by("key")
    if namespaces is not None:
        rows = rows.filter(namespace__in=namespaces)
    return [Quota(*row) for row in rows.values_list(*Quota.__struct_fields__)]
