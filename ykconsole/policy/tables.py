"""Columns of the lists of overrides, namespace patterns and partitions."""

from collections.abc import Callable

from django.utils.html import format_html, format_html_join

from ykconsole.common import html
from ykconsole.common.tables import Column
from ykconsole.engine.k8s.selectors import format_selector
from ykconsole.policy.forms.admission import LISTS
from ykconsole.policy.rows import Row

# Returns the link to a row's edit page. It takes the row and, optionally, the link's text.
RowLink = Callable[..., str]


def _namespaces(row: Row) -> str:
    selector = row.part.namespace_selector
    terms = format_selector(selector), selector.pattern and f"name ~ {selector.pattern}"
    return ", ".join(filter(None, terms))


def _pods(row: Row) -> str:
    return format_selector(row.part.pod_selector)


def _effects(row: Row) -> list[str]:
    steps = (
        (row.part.memory_request_to_limit_percent, "Memory request {}% of limit"),
        (row.part.limit_cpu_to_memory_percent, "CPU limit {}% of a core per GiB"),
        (row.part.cpu_request_to_limit_percent, "CPU request {}% of limit"),
        (row.part.cpu_request_to_request_percent, "CPU request {}% of submitted"),
        (row.part.force_selinux_relabel, "SELinux type spc_t"),
        (row.part.skip_guaranteed, "Guaranteed pods left alone"),
        (row.part.gangs, "Gangs too"),
    )
    return [template.format(value) for value, template in steps if value]


def _selector_cell(selector: str) -> str:
    return html.code(selector) if selector else "All"


def override_columns(link: RowLink) -> list[Column]:
    def lines(row: Row) -> str:
        return format_html_join("", '<div class="text-nowrap">{}</div>', zip(_effects(row)))

    def name(row: Row) -> str:
        note = '{}<div class="small text-body-secondary d-none d-md-block">{}</div>'
        return format_html(note, link(row), row.part.description)

    return [
        Column("Name", "part.name", name, sort="name"),
        Column("Priority", "part.priority", sort="priority", numeric=True),
        Column(
            "Mode",
            "part.mode",
            lambda row: html.badge(row.part.mode, "info" if row.part.mode == "audit" else "success"),
        ),
        Column("Namespaces", _namespaces, lambda row: _selector_cell(_namespaces(row))),
        Column("Pods", _pods, lambda row: _selector_cell(_pods(row))),
        Column("Effect", lambda row: "; ".join(_effects(row)), lines),
    ]


def pattern_columns(link: RowLink) -> list[Column]:
    return [
        Column("Pattern", "part.pattern", lambda row: link(row, html.code(row.part.pattern)), sort="pattern"),
        Column("List", "part.list", lambda row: html.badge(LISTS[row.part.list]), sort="list"),
        Column("Description", "part.description"),
    ]


def _node_sort_policy(row: Row) -> str:
    return (row.part.nodesortpolicy and row.part.nodesortpolicy.type) or "fair"


def _queue_count(row: Row) -> int:
    return sum(kind == "queue" for kind, _ in row.draft.outline.below(row.key))


def partition_columns(link: RowLink) -> list[Column]:
    return [
        Column("Name", str, link),
        Column("Queues", _queue_count, numeric=True),
        Column("Node sorting", _node_sort_policy),
        Column("Preemption", lambda row: not row.part.preemption or row.part.preemption.enabled is not False),
    ]
