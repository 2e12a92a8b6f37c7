"""Pages for the draft as a whole: import, export and discard."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.views.generic import View

from ykconsole.engine.policy.files import to_yaml
from ykconsole.policy.draft import discard_draft, import_files, requested_draft
from ykconsole.policy.forms.files import ImportForm
from ykconsole.policy.published import published_policy
from ykconsole.policy.serialization import queues_yaml
from ykconsole.policy.views.base import DraftFormView


class WholeDraftFormView(DraftFormView):
    def version(self) -> str:
        return self.draft.digest


class DraftImportView(WholeDraftFormView):
    template_name, form_class, section = "policy/import.html", ImportForm, ("", "policy:import")
    title = "Import and export"
    intro = "An import changes only your draft. Nothing reaches the cluster until you review and publish it."
    submit_label = "Import into the draft"
    costly_methods = {"POST"}

    def change(self, form: ImportForm) -> str:
        imported, warnings = import_files(self.draft, form.sources())
        self.warn(warnings)
        unchanged = imported.digest == self.draft.digest
        return "The draft already held all of that." if unchanged else "Imported into the draft."

    def exports(self) -> list[tuple[str, str, bool]]:
        """Return each policy's name, its query, and whether it has a queues.yaml."""
        policies = ("The draft", "", self.draft.policy), ("As published", "published", published_policy())
        return [(name, query, policy.scheduler is not None) for name, query, policy in policies]


class PolicyExportView(View):
    """Downloads the draft, or with `?published` the published policy. `?queues` gives only queues.yaml."""

    def get(self, request: HttpRequest) -> HttpResponse:
        policy = published_policy() if "published" in request.GET else requested_draft(request).policy
        name = "queues" if "queues" in request.GET else "policy"
        text = queues_yaml(policy) if name == "queues" else to_yaml(policy)
        headers = {"Content-Disposition": f'attachment; filename="{name}.yaml"'}
        return HttpResponse(text, content_type="application/yaml; charset=utf-8", headers=headers)


class DraftDiscardView(WholeDraftFormView):
    template_name, section = "policy/confirm.html", ("Open changes", "changes:list")
    title = "Discard the draft?"
    intro = "The edits of your change are thrown away. Other people's changes stay as they are."
    submit_label, dangerous = "Discard draft", True

    def change(self, form: Any) -> str:
        discard_draft(self.draft)
        return "Discarded the draft."
