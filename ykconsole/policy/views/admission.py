"""Pages for overrides, namespace patterns, and routing and identity settings."""

from typing import Any

from django.conf import settings
from django.urls import reverse_lazy
from msgspec.structs import replace

from ykconsole.common.tables import Column
from ykconsole.common.views import Action
from ykconsole.config.environment import BLACKLIST_VARIABLE
from ykconsole.engine.policy import document
from ykconsole.engine.policy.findings import Finding
from ykconsole.policy import edits
from ykconsole.policy.filtersets import NamespacePatternFilterSet, OverrideFilterSet
from ykconsole.policy.forms.admission import (
    LIST_DESCRIPTIONS,
    LISTS,
    NamespacePatternForm,
    OverrideForm,
    SettingsForm,
)
from ykconsole.policy.serialization import settings_fields
from ykconsole.policy.tables import (
    override_columns,
    pattern_columns,
)
from ykconsole.policy.views.base import IMPORT_ACTION, DraftFormView, RowDeleteView, RowEditView, RowListView

OVERRIDES_SECTION, PATTERNS_SECTION = (
    ("Overrides", "policy:overrides"),
    ("Namespace patterns", "policy:patterns"),
)


class OverrideListView(RowListView):
    kind = "override"
    title = "Overrides"
    intro = "An override rewrites the requests and limits of new pods. The lowest matching priority wins."
    actions = [IMPORT_ACTION, Action("Add override", reverse_lazy("policy:override-add"))]
    empty_title = "No overrides yet"
    empty_text = "Add one in audit mode to see what it would free, or import a ClusterResourceOverride."
    search_fields = ["part.name", "part.description"]
    filterset_class = OverrideFilterSet

    def data_columns(self) -> list[Column]:
        return override_columns(self.link)


class OverrideEditView(RowEditView):
    kind, form_class, section = "override", OverrideForm, OVERRIDES_SECTION
    template_name = "policy/override_form.html"

    def new_part(self) -> document.OverrideSpec:
        part, others = document.OverrideSpec(name="", gangs=True), self.draft.policy.overrides
        return replace(part, priority=others[-1].priority + 10) if others else part


class OverrideDeleteView(RowDeleteView):
    kind, section = "override", OVERRIDES_SECTION


class NamespacePatternListView(RowListView):
    kind = "pattern"
    template_name = "policy/patterns.html"
    title = "Namespace patterns"
    intro = "Which namespaces are left alone, which are routed to YuniKorn, and which get application ids."
    actions = [IMPORT_ACTION, Action("Add pattern", reverse_lazy("policy:pattern-add"))]
    empty_title = "No patterns yet"
    empty_text = "Put a namespace on the blacklist to keep routing and overrides away from it."
    search_fields = ["part.pattern", "part.description"]
    filterset_class = NamespacePatternFilterSet

    def data_columns(self) -> list[Column]:
        return pattern_columns(self.link)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(
            deployment=settings.ENVIRONMENT.deployment, variable=BLACKLIST_VARIABLE, **kwargs
        )


class NamespacePatternEditView(RowEditView):
    kind, form_class, section = "pattern", NamespacePatternForm, PATTERNS_SECTION
    template_name = "policy/pattern_form.html"
    extra_context = {"lists": [(LISTS[name], meaning) for name, meaning in LIST_DESCRIPTIONS.items()]}

    def new_part(self) -> document.NamespacePatternSpec:
        return document.NamespacePatternSpec(pattern="")


class NamespacePatternDeleteView(RowDeleteView):
    kind, section = "pattern", PATTERNS_SECTION


class SettingsEditView(DraftFormView):
    title = "Routing and identity"
    intro = "Whether pods are handed to YuniKorn, and who may submit one in somebody else's name."
    form_class, section = SettingsForm, ("", "policy:settings")

    def stored(self) -> dict[str, Any]:
        return settings_fields(self.draft.policy)

    def findings(self) -> list[Finding]:
        return [each for each in self.draft.findings if not each.key and each.field.startswith("identity")]

    def get_form(self, form_class: Any = None) -> Any:
        form = super().get_form(form_class)
        for field in form.document_fields.values():
            field.disabled |= field.path[0] == "identity" and not self.actor.is_admin
        return form

    def change(self, form: SettingsForm) -> str:
        edits.save_settings(self.draft, form.document)
        return "Saved the settings in the draft."
