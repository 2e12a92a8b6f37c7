"""The pod list, the list of pending pods, and the pod detail page."""

import itertools
from typing import Any

from django.db.models import QuerySet
from django.http import Http404
from django.utils.html import format_html_join
from django.utils.safestring import SafeString
from django.views.generic import TemplateView

from ykconsole.common.views import TableView
from ykconsole.engine.admission.overrides.record import read_record
from ykconsole.engine.admission.overrides.sizes import Sizes
from ykconsole.engine.applications.admission_audit import ESCAPE_TEXTS, Escape
from ykconsole.engine.applications.outcomes import describe_ending
from ykconsole.workloads import filtersets, reports, tables
from ykconsole.workloads.models import Pod, Preemption
from ykconsole.workloads.pod_list import PodList, load_pods


class PodListView(TableView):
    template_name = "workloads/list.html"
    title = "Pods"
    intro = "How each pod ended, and what admission did to it. Search by the start of a name."
    search_fields = ["name"]
    filterset_class = filtersets.PodFilterSet
    refresh_seconds = 5
    empty_title = "No pods yet"
    empty_text = "They appear once the worker is connected to a cluster."
    columns = tables.POD_COLUMNS
    csv_columns = tables.POD_CSV_COLUMNS
    max_counted = 10_000

    def get_rows(self) -> PodList:
        return PodList.of_all()

    def search(self, rows: Any, words: str) -> Any:
        return filtersets.search_pods(rows, words)


class PendingPodListView(TableView):
    template_name = "workloads/list.html"
    title = "Why is it pending?"
    intro = "Every pod that has no node, longest wait first. Search by application, pod or namespace."
    parent = ("workloads:applications", "Applications")
    search_fields = ["name"]
    refresh_seconds = 2
    empty_title = "No pod is waiting"
    empty_text = "A pod that has a node but does not start is the kubelet's business: see its events."
    columns = tables.PENDING_POD_COLUMNS

    def get_rows(self) -> QuerySet[Pod]:
        return reports.waiting_pods()

    def search(self, rows: Any, words: str) -> Any:
        return filtersets.search_waiting_pods(rows, words)


class PodDetailView(TemplateView):
    template_name = "workloads/pod.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        pod = next(iter(load_pods([kwargs["uid"]])), None)
        if not pod:
            raise Http404("No such pod is in the mirror or the history.")
        containers = [
            (sizes.name, [_size_cell(sizes, name) for name in Sizes.__struct_fields__], sizes.other)
            for sizes in reports.container_sizes(pod)
        ]
        return super().get_context_data(
            pod=pod,
            phase=tables.pod_phase(pod),
            ending=describe_ending(pod.end_reason, pod.exit_code),
            preemption=Preemption.objects.filter(uid=pod.uid).first(),
            application=tables.pod_application(pod),
            reason=reports.reason_of(pod),
            escape=ESCAPE_TEXTS[Escape(pod.escape)] if pod.escape else None,
            record=read_record(pod.annotations),
            containers=containers,
        )


_STEPS = {"submitted": "submitted", "defaulted": "LimitRange", "admitted": "override", "now": "resized"}


def _size_cell(sizes: reports.ContainerSizes, field: str) -> SafeString:
    """Return the value that the container has, and below it each step that led there."""
    values = [(getattr(getattr(sizes, step), field) or "none", label) for step, label in _STEPS.items()]
    steps = [next(alike) for _, alike in itertools.groupby(values, key=lambda each: each[0])]
    lines = format_html_join("", "<div>{1}: {0}</div>", steps) if len(steps) > 1 else ""
    return tables.with_note(steps[-1][0], lines)
