"""Pages for partitions, and for the scheduler section as a whole."""

from functools import cached_property
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse_lazy
from django.views.generic import TemplateView

from ykconsole.common.tables import Column
from ykconsole.common.views import Action
from ykconsole.engine.queues import model as scheduler
from ykconsole.policy import edits
from ykconsole.policy.draft import Draft, locked
from ykconsole.policy.forms.scheduler import PartitionForm
from ykconsole.policy.rows import Row, default_partition, row_or_404, rows_of
from ykconsole.policy.tables import partition_columns
from ykconsole.policy.views.base import (
    QUEUES_SECTION,
    DraftFormView,
    DraftView,
    RowDeleteView,
    RowListView,
    int_parameter,
)
from ykconsole.policy.views.limits import LimitedEditView

PARTITIONS_SECTION = ("Partitions", "policy:partitions")


def chosen_partition(request: HttpRequest, draft: Draft) -> Row | None:
    pk = int_parameter(request, "partition")
    return row_or_404(draft, "partition", pk) if pk else default_partition(draft)


class PartitionTabsView(DraftView, TemplateView):
    """Shows one partition, with tabs for the others. If the draft has none, it shows how to add one."""

    @cached_property
    def partition(self) -> Row | None:
        return chosen_partition(self.request, self.draft)

    def get_partition_context(self, partition: Row) -> dict[str, Any]:
        raise NotImplementedError

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        context = super().get_context_data(partition=self.partition, **kwargs)
        if self.partition:
            context |= {
                "partitions": rows_of(self.draft, "partition"),
                **self.get_partition_context(self.partition),
            }
        return context


class PartitionListView(RowListView):
    kind = "partition"
    template_name = "policy/partitions.html"
    title = "Partitions"
    intro = "A partition has its own queues and placement rules. On Kubernetes, every pod goes to default."
    actions = [Action("Add partition", reverse_lazy("policy:partition-add"))]
    empty_title = "No scheduler section"
    empty_text = "Start one on the Queues page, or import your queues.yaml."

    def data_columns(self) -> list[Column]:
        return partition_columns(self.link)


class PartitionEditView(LimitedEditView):
    kind, form_class, section = "partition", PartitionForm, PARTITIONS_SECTION
    template_name = "policy/limited_form.html"

    def new_part(self) -> scheduler.PartitionConfig:
        return scheduler.PartitionConfig()


class PartitionDeleteView(RowDeleteView):
    kind, section = "partition", PARTITIONS_SECTION
    intro = "Its queues and placement rules go with it. A partition that the scheduler has loaded must stay."


class SchedulerStartView(DraftView):
    def post(self, request: HttpRequest) -> HttpResponse:
        with locked():
            edits.start_scheduler(self.draft)
        messages.success(request, "The draft now has YuniKorn's built-in queue and placement rule.")
        return redirect("policy:queues")


class SchedulerRemoveView(DraftFormView):
    template_name, section = "policy/confirm.html", QUEUES_SECTION
    title = "Remove the scheduler section?"
    intro = (
        "Every partition, queue and placement rule leaves the draft. Once that is published, ykconsole stops "
        "writing YuniKorn's queues, and the scheduler keeps the ones it has."
    )
    submit_label, dangerous = "Remove section", True

    def version(self) -> str:
        return self.draft.digest

    def change(self, form: Any) -> str:
        edits.remove_scheduler(self.draft)
        return "Removed the scheduler section from the draft."
