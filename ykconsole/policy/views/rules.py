"""Pages for placement rules."""

from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from ykconsole.engine.queues import model as scheduler
from ykconsole.engine.queues.application import TAGS
from ykconsole.engine.queues.presets import has_parent_queue_rule
from ykconsole.engine.queues.tree import chain_of
from ykconsole.policy import edits
from ykconsole.policy.draft import Draft, locked
from ykconsole.policy.forms.scheduler import PlacementRuleForm
from ykconsole.policy.models import version_of
from ykconsole.policy.rows import Row, save_row
from ykconsole.policy.views.base import IMPORT_ACTION, DraftView, RowDeleteView, RowEditView, int_parameter
from ykconsole.policy.views.partitions import PartitionTabsView, chosen_partition


def _rules_url(partition_id: int) -> str:
    return f"{reverse('policy:rules')}?partition={partition_id}"


def _partition_or_404(request: HttpRequest, draft: Draft) -> Row:
    if partition := chosen_partition(request, draft):
        return partition
    raise Http404


def _order_version(rules: list[Row]) -> str:
    return version_of([rule.pk for rule in rules])


def describe_target_queue(rule: scheduler.PlacementRuleConfig) -> str:
    """Return the queue that a rule produces, such as `root.<namespace.parentqueue>.<namespace>`."""
    steps = []
    for link in chain_of(rule):
        kind = link.name.lower()
        source = {"provided": "requested queue", "tag": link.value}.get(kind, kind)
        steps.append(link.value if kind == "fixed" else f"<{source}>")
    name = ".".join(reversed(steps))
    return name if name.lower().startswith("root") else f"root.{name}"


class PlacementRuleListView(PartitionTabsView):
    """Lists the placement rules. A POST moves one rule and returns the updated list."""

    title = "Placement rules"
    intro = "The first rule that yields a queue which the user may submit to places the application."
    actions = [IMPORT_ACTION]

    def get_template_names(self) -> list[str]:
        return ["policy/rule_list.html" if self.request.method == "POST" else "policy/rules.html"]

    def get_partition_context(self, partition: Row) -> dict[str, Any]:
        rules = partition.children("rule")
        return {
            "rules": [
                {
                    "row": row,
                    "queue": describe_target_queue(row.part),
                    "chain": chain_of(row.part),
                    "findings": row.findings,
                }
                for row in rules
            ],
            "order": _order_version(rules),
            "has_preset": has_parent_queue_rule(row.part for row in rules),
        }

    def post(self, request: HttpRequest) -> HttpResponse:
        with locked():
            rules = _partition_or_404(request, self.draft).children("rule")
            row = next((row for row in rules if row.pk == int_parameter(request, "rule")), None)
            if row is None or request.POST.get("order") != _order_version(rules):
                outcome = {
                    "conflict": "Somebody changed the rules after you opened the page. This is their order."
                }
            else:
                position = min(int_parameter(request, "position"), len(rules) - 1)
                self.draft = edits.move_rule(row, position)
                outcome = {
                    "status": f"Moved the {row.part.name} rule to place {position + 1} of {len(rules)}."
                }
        return self.render_to_response(
            self.get_context_data(**outcome), headers={"HX-Trigger": "draft-changed"}
        )


class PlacementRulePresetView(DraftView):
    def post(self, request: HttpRequest) -> HttpResponse:
        with locked():
            partition = _partition_or_404(request, self.draft)
            edits.add_parent_queue_preset(partition)
        messages.success(request, "Annotated namespaces now go under their parent queue, once you publish.")
        return redirect(_rules_url(partition.pk))


class PlacementRuleFormView(RowEditView):
    kind, section = "rule", ("Placement rules", "policy:rules")

    @property
    def partition(self) -> Row:
        return self.row.partition if self.row else _partition_or_404(self.request, self.draft)

    def get_success_url(self) -> str:
        return _rules_url(self.partition.pk)


class PlacementRuleEditView(PlacementRuleFormView):
    form_class, template_name = PlacementRuleForm, "policy/rule_form.html"
    extra_context = {"tags": list(TAGS)}

    def new_part(self) -> scheduler.PlacementRuleConfig:
        return scheduler.PlacementRuleConfig(name="provided")

    def save_row(self, form: PlacementRuleForm) -> Row:
        return save_row(self.draft, "rule", self.kwargs.get("pk"), form.document, self.partition.key)


class PlacementRuleDeleteView(PlacementRuleFormView, RowDeleteView):
    pass
