"""Columns and cells of the namespace list."""

from operator import attrgetter

from django.urls import reverse

from ykconsole.common import html
from ykconsole.common.resource_columns import amount_column, other_resources_column
from ykconsole.common.tables import Column
from ykconsole.engine.admission.compiled_policy import NamespacePolicy
from ykconsole.engine.queues.application import PARENT_QUEUE


def routing_label(namespace_policy: NamespacePolicy) -> str:
    if namespace_policy.routed:
        return "YuniKorn"
    return "Left alone" if namespace_policy.left_alone else "Not routed"


def _override_names(namespace_policy: NamespacePolicy) -> str:
    overrides = namespace_policy.candidates.overrides if namespace_policy.candidates else ()
    return ", ".join(f"{each.name} (audit)" if each.mode == "audit" else each.name for each in overrides)


NAMESPACE_COLUMNS = (
    Column(
        "Namespace",
        "name",
        lambda row: html.link(reverse("explain:namespace", args=[row.name]), row),
        sort="key",
    ),
    Column(
        "Routing",
        lambda row: routing_label(row.namespace_policy),
        lambda row: html.badge(
            routing_label(row.namespace_policy), "primary" if row.namespace_policy.routed else "secondary"
        ),
    ),
    Column("Overrides", lambda row: _override_names(row.namespace_policy)),
    Column("Parent queue", lambda row: row.annotations.get(PARENT_QUEUE, "")),
    Column("Pods", "load.pods", numeric=True),
    Column("CPU requests", "load.cpu", lambda row: html.cpu(row.load.cpu), numeric=True),
    Column("Memory requests", "load.memory", lambda row: html.memory(row.load.memory), numeric=True),
)
OTHER_REQUESTS_COLUMN = other_resources_column(attrgetter("other"), "Other requests")


def other_request_columns(resources: list[str]) -> list[Column]:
    return [amount_column(f"{name} requests", name, attrgetter("other")) for name in resources]
