"""The lists of an impact, which pages, API and terminal share."""

import operator
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.urls import reverse
from django.utils.html import format_html

from ykconsole.changes.formatting import other_span_lines
from ykconsole.common import html
from ykconsole.common.resource_columns import amount_column, other_names, other_resources_column
from ykconsole.common.tables import Column
from ykconsole.engine.forecast.impact import report
from ykconsole.engine.forecast.impact.result import Impact
from ykconsole.workloads.disruption import describe_kills

FILTERS = ("namespace", "queue", "override")


@dataclass(frozen=True)
class ImpactList:
    """One list of an impact, such as the resized pods. `name` is the `Impact` field with its rows."""

    name: str
    title: str
    intro: str
    row_type: type
    columns: Sequence[Column]
    search_fields: Sequence[str]
    label: str = ""  # shown under its count on the review page; if empty, the page shows a table
    tone: str = "primary"  # the colour of that count, unless it is 0
    line: Callable[[Any], str] | None = None  # formats one row as a line of text
    summary: Callable[[Sequence[Any]], list[str]] | None = None  # or many rows as a few lines

    def rows(self, impact: Impact, filters: Mapping[str, Any] | None = None) -> list[Any]:
        rows: list[Any] = getattr(impact, self.name)
        for name in self.filters:
            if wanted := filters and filters.get(name):
                rows = [row for row in rows if getattr(row, name) == wanted]
        return rows

    def columns_for(self, impact: Impact, as_csv: bool) -> list[Column]:
        """Return the columns, with the other resources that the rows have after the last amount."""
        rows = self.rows(impact)
        if self.row_type is report.Totals:
            others = _other_totals_columns(rows, as_csv)
        elif issubclass(self.row_type, report.PodOutcome):
            others = _other_pod_columns(rows, as_csv)
        else:
            return list(self.columns)
        end = 1 + max(index for index, column in enumerate(self.columns) if column.numeric)
        return [*self.columns[:end], *others, *self.columns[end:]]

    def lines(self, rows: Sequence[Any], count: int) -> list[str]:
        """Return up to `count` lines of text that stand for the rows."""
        if self.summary:
            return self.summary(rows)[:count]
        return [self.line(row) for row in rows[:count]] if self.line else []

    @property
    def filters(self) -> list[str]:
        return [name for name in FILTERS if hasattr(self.row_type, name)]


def _amount(label: str, field: str, resource: str) -> Column:
    """Return a CPU or memory column. The page shows rounded values, and CSV has millicores or bytes."""
    value, format_amount = operator.attrgetter(field), html.cpu if resource == "cpu" else html.memory
    return Column(label, field, lambda row: format_amount(value(row)), sort=field, numeric=True)


def _amounts(*states: tuple[str, str]) -> list[Column]:
    return [
        _amount(f"{title} {label}", f"{state}.{resource}", resource)
        for title, resource in (("CPU", "cpu"), ("Memory", "memory"))
        for label, state in states
    ]


def _other_totals_columns(rows: Sequence[report.Totals], as_csv: bool) -> list[Column]:
    names = other_names(demand.other for row in rows for demand in (row.now, row.before, row.after))
    if names and not as_csv:
        return [Column("Other resources", None, lambda row: other_span_lines(row.before, row.after))]
    return [
        amount_column(f"{name} {state}", name, operator.attrgetter(f"{state}.other"))
        for name in names
        for state in ("now", "before", "after")
    ]


def _other_pod_columns(rows: Sequence[report.PodOutcome], as_csv: bool) -> list[Column]:
    other = operator.attrgetter("other")
    names = other_names(filter(None, map(other, rows)))
    if names and not as_csv:
        return [other_resources_column(other)]
    return [amount_column(name, name, other) for name in names]


def _text(label: str, field: str) -> Column:
    return Column(label, field, sort=field)


def _count(label: str, field: str) -> Column:
    return Column(label, field, sort=field, numeric=True)


def _namespace(field: str = "namespace") -> Column:
    def cell(row: Any) -> str:
        return html.link(reverse("explain:namespace", args=[getattr(row, field)]), getattr(row, field))

    return Column("Namespace", field, cell, sort=field)


def _pod(row: report.PodChange) -> str:
    return html.link(reverse("workloads:pod", args=[row.uid]), row.name)


def _reasons(row: report.PodChange) -> str:
    return format_html("<div>{}</div>" * len(row.reasons), *row.reasons)


_BEFORE_AFTER = ("before", "before"), ("after", "after")
_POD_COLUMNS = [_namespace(), Column("Pod", "name", _pod, sort="name"), _text("Override", "override")]
_POD_SEARCH_FIELDS = ("namespace", "name", "owner", "override", "queue")
_TOTALS_COLUMNS = [_count("Resized", "resized"), *_amounts(("now", "now"), *_BEFORE_AFTER)]
_APPLICATION_COLUMNS = [
    _text("Application", "application"),
    _namespace(),
    _text("User", "user"),
    _count("Pods", "pods"),
    _text("Queue before", "before"),
]
_APPLICATION_SEARCH_FIELDS = ("application", "namespace", "user", "before", "after")
_TOTALS_INTRO = (
    "Now is as the pods are. Before and after are the same pods created again, without and with the change."
)

_OUTCOME_COLUMNS = [
    *_POD_COLUMNS[:2],
    _text("Application", "application"),
    _text("Queue", "queue"),
    _amount("CPU", "cpu", "cpu"),
    _amount("Memory", "memory", "memory"),
    Column("Why", "reason"),
]
_OUTCOME_SEARCH_FIELDS = ("namespace", "name", "owner", "application", "queue")


def _by_reason(rows: Sequence[report.PodOutcome]) -> list[str]:
    counts = Counter(row.reason for row in rows).most_common()
    return [f"{html.format_count(count, 'pod')}: {reason}" for reason, count in counts]


_ALL = (
    ImpactList(
        "kills",
        "Running pods that would be killed",
        "The amounts follow from the queues. The scheduler may pick other pods than these to free them.",
        report.Kill,
        _OUTCOME_COLUMNS,
        _OUTCOME_SEARCH_FIELDS,
        "Pods killed",
        "danger",
        summary=describe_kills,
    ),
    ImpactList(
        "blocked",
        "Pods that run now, but would not if they were created again",
        "They keep running. Their replacements would wait or be refused. Where a limit holds only some, the "
        "newest are listed.",
        report.PodOutcome,
        _OUTCOME_COLUMNS,
        _OUTCOME_SEARCH_FIELDS,
        "Pods blocked",
        "danger",
        summary=_by_reason,
    ),
    ImpactList(
        "starts",
        "Waiting pods that would fit",
        "A higher limit starts them at once. A new size or queue helps only when they are created again.",
        report.PodOutcome,
        _OUTCOME_COLUMNS[:-1],
        _OUTCOME_SEARCH_FIELDS,
        "Pods unblocked",
        "success",
    ),
    ImpactList(
        "resized",
        "Pods whose resources change",
        "Running pods keep what they have. These are the requests and limits of their replacements.",
        report.PodChange,
        [
            *_POD_COLUMNS,
            *_amounts(*_BEFORE_AFTER),
            _amount("Old CPU limit", "before.cpu_limit", "cpu"),
            _amount("New CPU limit", "after.cpu_limit", "cpu"),
        ],
        _POD_SEARCH_FIELDS,
        "Pods resized",
    ),
    ImpactList(
        "qos",
        "Pods whose QoS class changes",
        "Kubernetes refuses a resize that changes the class, so only a new pod can get the old one back.",
        report.PodChange,
        [
            *_POD_COLUMNS,
            _text("Owner", "owner"),
            _text("Class before", "before.qos"),
            _text("Class after", "after.qos"),
        ],
        _POD_SEARCH_FIELDS,
        "QoS changes",
        "warning",
    ),
    ImpactList(
        "clamps",
        "Pods whose override is clamped",
        "A LimitRange, or the pod's own resources, holds the override back so that the pod stays valid.",
        report.PodChange,
        [*_POD_COLUMNS, Column("Why", lambda row: "; ".join(row.reasons), _reasons)],
        _POD_SEARCH_FIELDS,
        "Pods clamped",
    ),
    ImpactList(
        "quotas",
        "ResourceQuotas that would refuse pods",
        "The API server checks quotas after the override, and ykconsole does not bend a ratio to fit one.",
        report.QuotaRefusal,
        [_namespace(), _text("Quota", "quota"), _text("Resource", "resource"), _count("Pods", "pods")]
        + [Column(name.title(), name, numeric=True) for name in ("hard", "before", "after")]
        + [Column("What happens", "message")],
        ("namespace", "quota", "resource"),
        "Quota refusals",
        "danger",
        lambda row: f"{row.namespace}/{row.quota}: {row.message}",
    ),
    ImpactList(
        "gangs",
        "Gangs that the change would catch midway",
        "Their placeholders keep the old size, and members that are created later get the new one.",
        report.CaughtGang,
        [
            _text("Application", "application"),
            _namespace(),
            _count("Placeholders", "placeholders"),
            _count("Waiting members", "waiting"),
            Column("What happens", "message"),
        ],
        ("application", "namespace"),
        "Gangs caught",
        "warning",
        lambda row: f"{row.namespace}/{row.application}: {row.message}",
    ),
    ImpactList(
        "autoscalers",
        "HorizontalPodAutoscalers whose utilisation would shift",
        "Utilisation is use divided by requests, so smaller requests bring more replicas for the same load.",
        report.AutoscalerShift,
        [
            _namespace(),
            _text("Autoscaler", "name"),
            _text("Scales", "target"),
            _count("Pods", "pods"),
            Column("Factor", "factor", numeric=True),
            Column("What happens", "message"),
        ],
        ("namespace", "name", "target"),
        "HPAs shifted",
        "warning",
        lambda row: f"{row.namespace}/{row.name}: {row.message}",
    ),
    ImpactList(
        "vpa",
        "Pods that are left to a VerticalPodAutoscaler",
        "The new override selects them, but leaves them alone: VPA would evict them for other requests.",
        report.PodChange,
        [*_POD_COLUMNS, _text("Owner", "owner")],
        _POD_SEARCH_FIELDS,
        "Left to VPA",
    ),
    ImpactList(
        "routing",
        "Namespaces that gain or lose routing",
        "With routing, new pods go to YuniKorn. Without it, they go to the scheduler that they name.",
        report.RoutingChange,
        [_namespace(), _text("Routing", "change"), _count("Pods", "pods")],
        ("namespace", "change"),
        "Routing changes",
        "warning",
        lambda row: f"{row.namespace} {row.change} routing",
    ),
    ImpactList(
        "moves",
        "Applications that would move queue",
        "An application stays where it is until it ends. This is where the next one like it goes.",
        report.ApplicationChange,
        [*_APPLICATION_COLUMNS, _text("Queue after", "after"), Column("Placed by", "reason")],
        _APPLICATION_SEARCH_FIELDS,
        "Queue moves",
        "warning",
        lambda row: f"{row.application}: {row.before or 'rejected'} → {row.after}",
    ),
    ImpactList(
        "rejections",
        "Applications that would be rejected",
        "YuniKorn would refuse these if they were submitted again, and fail their pods.",
        report.ApplicationChange,
        [*_APPLICATION_COLUMNS, Column("Why", "reason")],
        _APPLICATION_SEARCH_FIELDS,
        "Rejections",
        "danger",
        lambda row: f"{row.application}: {row.reason}",
    ),
    ImpactList(
        "closed",
        "Namespaces that would take no new pod",
        "YuniKorn would reject a pod that names no queue there, whoever creates it.",
        report.ClosedNamespace,
        [_namespace(), Column("Why", "reason")],
        ("namespace",),
        "Namespaces closed",
        "danger",
        lambda row: f"{row.namespace}: {row.reason}",
    ),
    ImpactList(
        "risks",
        "Queues at risk",
        "Queues that would drain, be too small, lose a quota, keep an old one, or be promised too much.",
        report.QueueRisk,
        [_text("Queue", "queue"), _text("Risk", "risk"), Column("What happens", "message")],
        ("queue", "risk"),
        "Queues at risk",
        "warning",
        lambda row: f"{row.queue}: {row.message}",
    ),
    ImpactList(
        "audited",
        "Pods that an audit override would change",
        "Audit mode changes nothing. This is what each override would do if it alone were enforced.",
        report.PodChange,
        [
            *_POD_COLUMNS,
            *_amounts(("admitted", "before"), ("if enforced", "after")),
            _text("Class if enforced", "after.qos"),
        ],
        _POD_SEARCH_FIELDS,
        "Pods audited",
    ),
    ImpactList(
        "namespaces",
        "Requests by namespace",
        _TOTALS_INTRO,
        report.Totals,
        [_namespace("name"), _count("Pods", "now.pods"), *_TOTALS_COLUMNS],
        ("name",),
    ),
    ImpactList(
        "queues",
        "Requests by queue",
        _TOTALS_INTRO,
        report.Totals,
        [
            _text("Queue", "name"),
            _count("Pods before", "before.pods"),
            _count("Pods after", "after.pods"),
            *_TOTALS_COLUMNS,
        ],
        ("name",),
    ),
)
IMPACT_LISTS = {listing.name: listing for listing in _ALL}
