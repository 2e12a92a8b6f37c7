"""The queue tree, and the pages that change one queue."""

from functools import cached_property
from typing import Any

from django.urls import reverse, reverse_lazy
from django.utils.text import Truncator

from ykconsole.common.views import Action
from ykconsole.engine.queues import model as scheduler
from ykconsole.policy.filtersets import filter_rows
from ykconsole.policy.forms.scheduler import QueueForm, TreeForm
from ykconsole.policy.rows import Row, row_or_404, save_row
from ykconsole.policy.serialization import field_error
from ykconsole.policy.views.base import (
    IMPORT_ACTION,
    QUEUES_SECTION,
    RowDeleteView,
    RowEditView,
    int_parameter,
)
from ykconsole.policy.views.limits import LimitedEditView
from ykconsole.policy.views.links import findings_context
from ykconsole.policy.views.partitions import PartitionTabsView
from ykconsole.policy.views.tree import QueueTreeTable

MAX_SUGGESTED_PARENTS = 200


class QueueTreeView(PartitionTabsView):
    """Shows the queue tree. `top` limits it to a branch, `show` makes a queue visible, and `q` searches."""

    title = "Queues"
    intro = "What each queue is guaranteed, may use at most, and has left to give."
    actions = [
        Action("Partitions", reverse_lazy("policy:partitions"), "layers", "viewer", False),
        IMPORT_ACTION,
    ]

    def get_template_names(self) -> list[str]:
        return [
            "policy/tree_table.html"
            if self.request.headers.get("HX-Target") == "tree"
            else "policy/queues.html"
        ]

    def get_partition_context(self, partition: Row) -> dict[str, Any]:
        tree, search_text = QueueTreeTable(partition), self.request.GET.get("q", "").strip()
        selected = int_parameter(self.request, "show")
        lines = (
            tree.search(search_text)
            if search_text
            else tree.initial_lines(int_parameter(self.request, "top"), selected)
        )
        lineage = self.draft.outline.lineage(lines[0].queue.key)[2:] if not search_text and lines else []
        branch = [Row(self.draft, key) for key in lineage]
        relevant = [
            finding
            for finding in self.draft.findings
            if finding.is_error or (finding.key and finding.key[0] in ("queue", "partition"))
        ]
        return {
            "lines": lines,
            "branch": branch,
            "selected": selected,
            "search_text": search_text,
            "tree": tree,
            "findings": findings_context(relevant),
        }


class QueueTreeLinesView(PartitionTabsView):
    """Returns more lines for the tree: the children of `parent`, or more matches of `q`."""

    template_name = "policy/tree_lines.html"

    def get_partition_context(self, partition: Row) -> dict[str, Any]:
        tree, offset = QueueTreeTable(partition), int_parameter(self.request, "offset")
        if search_text := self.request.GET.get("q", ""):
            return {"lines": tree.search(search_text, offset), "search_text": search_text}
        return {
            "lines": tree.child_lines(
                int_parameter(self.request, "parent"), int_parameter(self.request, "depth"), offset
            )
        }


class QueueFormView(RowEditView):
    kind, section = "queue", QUEUES_SECTION

    def tree_url(self, queue: Row) -> str:
        if self.actor.is_scoped and self.actor.membership:
            team = self.actor.membership.directory.of_queue(queue.path)
            return reverse("teams:team", args=[team.name]) if team else reverse("teams:list")
        return f"{reverse('policy:queues')}?partition={queue.partition_id}&show={queue.pk}#queue-{queue.pk}"


class QueueEditView(QueueFormView, LimitedEditView):
    """Edits a queue, or with `parent` in the URL adds one below that parent."""

    form_class, template_name = QueueForm, "policy/queue_form.html"

    @cached_property
    def parent(self) -> Any:
        return self.row.parent if self.row else row_or_404(self.draft, "queue", self.kwargs["parent"])

    @property
    def partition(self) -> Row:
        partition: Row = (self.row or self.parent).partition
        return partition

    def new_part(self) -> scheduler.QueueConfig:
        return scheduler.QueueConfig()

    def stored(self) -> dict[str, Any]:
        return super().stored() | ({"parentId": self.parent.path} if self.parent else {})

    def save_row(self, form: QueueForm) -> Row:
        path, parent = form.document.pop("parentId", ""), self.parent
        if parent and path != parent.path:
            queues = [row for row in QueueTreeTable(self.partition).queues if self.draft.shows(row.key)]
            if not (found := filter_rows(queues, {"path": path})):
                raise field_error("parentId", f"there is no queue {path}")
            parent = found[0]
        pk, allow_errors = self.kwargs.get("pk"), form.cleaned_data["allow_errors"]
        return save_row(self.draft, "queue", pk, form.document, parent and parent.key, None, allow_errors)

    def get_success_url(self) -> str:
        url = self.tree_url(self.row or self.parent)
        # Scrolling to the queue would hide the warnings, which are at the top of the page.
        return url.partition("#")[0] if self.findings() else url

    def delete_url(self) -> str:
        return super().delete_url() if self.parent else ""

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        tree = QueueTreeTable(self.partition)
        shown = (row for row in tree.queues if self.draft.shows(row.key))
        parents = [row for row in shown if tree.children(row.pk)][:MAX_SUGGESTED_PARENTS]
        unallocated = [
            (row, tree.unallocated(row))
            for row in (self.parent, self.row)
            if row and self.draft.shows(row.key)
        ]
        return super().get_context_data(parents=parents, unallocated=unallocated, **kwargs)


class QueueDeleteView(QueueFormView, RowDeleteView):
    form_class = TreeForm

    @property
    def intro(self) -> str:  # type: ignore[override]
        outline = self.draft.outline
        below = [outline.parts[key].value.name for key in outline.below(self.row.key)]
        names = Truncator(", ".join(below)).chars(200)
        warning = f"What is below it goes too ({len(below):,} in all): {names}. " if below else ""
        return f"{warning}Once this is published, running applications finish and no new ones are accepted."

    def get_success_url(self) -> str:
        return self.tree_url(self.row.parent or self.row)
