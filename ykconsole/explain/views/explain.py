"""The page that follows one pod through admission and placement."""

import itertools
from functools import cached_property
from typing import Any

import yaml
from django.http import HttpResponse

from ykconsole.accounts.roles import Role, actor_of, require_role
from ykconsole.common.views import SaveFormView
from ykconsole.engine.forecast.explain import Explanation, Part
from ykconsole.engine.problems import Invalid, Problem
from ykconsole.engine.yaml.line_diff import unified_yaml
from ykconsole.engine.yaml.manifests import read_workload
from ykconsole.explain.forms import POLICIES, ExplainForm
from ykconsole.explain.live import explain_live, live_case
from ykconsole.policy.draft import Draft, requested_draft
from ykconsole.policy.published import published_policy

STAGES = {
    "namespace": ("Namespace", "folder"),
    "defaulting": ("API server defaults", "server"),
    "identity": ("Identity", "user-check"),
    "routing": ("Routing", "route"),
    "override": ("Overrides", "sliders-horizontal"),
    "placement": ("Placement", "signpost"),
    "quota": ("ResourceQuotas", "gauge"),
    "gang": ("Gang", "users"),
    "limits": ("Limits", "gauge"),
    "nodes": ("Nodes", "server"),
}


class ExplainView(SaveFormView):
    template_name = "explain/explain.html"
    form_class = ExplainForm
    write_role = Role.VIEWER
    costly_methods = {"POST"}
    title = "Explain"
    intro = "What would happen to a pod or workload, and why. Nothing is sent to the cluster."

    @cached_property
    def draft(self) -> Draft:
        return requested_draft(self.request)

    def get_form(self, form_class: Any = None) -> Any:
        form = super().get_form(form_class)
        if "change" in self.request.GET:
            name = f"Draft of {self.draft.change}"
            form.fields["policy"].choices = (dict(POLICIES) | {"draft": name}).items()
        return form

    def get_initial(self) -> dict[str, Any]:
        return {
            name: self.request.GET[name]
            for name in ("namespace", "user", "policy")
            if name in self.request.GET
        }

    def save(self, form: ExplainForm) -> HttpResponse:
        data = form.cleaned_data
        draft = self.draft if data["policy"] == "draft" else None
        policy = draft.valid_policy() if draft else published_policy()
        try:
            manifests = read_workload("", data["manifest"])
            if "save_case" in self.request.POST:
                require_role(actor_of(self.request), Role.VIEWER, "save a test case")
                case = live_case(manifests, policy, data["user"], data["groups"], data["namespace"])
                download = {"Content-Disposition": 'attachment; filename="policy-test.yaml"'}
                return HttpResponse(case, "application/yaml; charset=utf-8", headers=download)
            result = explain_live(
                manifests,
                data["user"],
                data["groups"],
                data["namespace"],
                draft,
                actor=actor_of(self.request),
            )
        except Invalid as error:
            raise Invalid(Problem("manifest", str(problem)) for problem in error.problems[:20]) from None
        return self.render_to_response(
            self.get_context_data(form=form, result=result, parts=parts_context(result))
        )


def parts_context(result: Explanation) -> list[dict[str, Any]]:
    parts = list(map(_part_context, result.parts))
    parts[0]["warnings"] = result.warnings
    return parts


def _part_context(part: Part) -> dict[str, Any]:
    stages = itertools.groupby(part.steps, lambda step: step.stage)
    pod = _to_yaml(part.pod)
    return {
        "part": part,
        "warnings": part.warnings,
        "stages": [(*STAGES[stage], list(steps)) for stage, steps in stages],
        "pod": pod,
        "patch": _pod_diff(part, pod),
    }


class _PodDumper(yaml.CSafeDumper):
    """Writes each string on one line. Indenting every line of a deeply nested one would multiply its size."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, style if value.isprintable() else '"')


def _to_yaml(pod: dict[str, Any]) -> str:
    return yaml.dump(pod, Dumper=_PodDumper, allow_unicode=True, width=-1)


def _pod_diff(part: Part, pod: str) -> str:
    before, after = (text.splitlines(keepends=True) for text in (_to_yaml(part.submitted), pod))
    return unified_yaml(before, after, "as it reaches the webhook", "as it is stored")
