"""The namespaces that a pattern and labels match, shown beside their form as they are typed."""

from typing import Any

from django.views.generic import TemplateView

from ykconsole.engine.admission.compiled_policy import ENABLE_YUNIKORN, GENERATE_APP_ID
from ykconsole.engine.k8s.selectors import matches, parse_selector
from ykconsole.engine.patterns import MAX_PATTERN_LENGTH, Patterns, check_pattern
from ykconsole.engine.problems import Invalid
from ykconsole.workloads.freshness import freshness
from ykconsole.workloads.models import Namespace

NAMES_SHOWN = 60
# For each list: the annotation that wins over it, and whether the list says yes to what that annotation sets.
ANNOTATIONS = {
    "bypass": (ENABLE_YUNIKORN, False),
    "process": (ENABLE_YUNIKORN, True),
    "label": (GENERATE_APP_ID, True),
    "noLabel": (GENERATE_APP_ID, False),
}


class PatternMatchesView(TemplateView):
    template_name = "explain/pattern_matches.html"

    def get_context_data(self, **_: Any) -> dict[str, Any]:
        pattern, labels = (self.request.GET.get(name, "").strip() for name in ("pattern", "namespace_labels"))
        if not pattern and "namespace_labels" not in self.request.GET:
            return {}
        if len(pattern) > MAX_PATTERN_LENGTH:
            return {"error": f"A pattern has at most {MAX_PATTERN_LENGTH} characters."}
        if pattern and (problem := next(check_pattern(pattern, ""), None)):
            return {"error": problem.message}
        try:
            selector = parse_selector(labels)
        except Invalid as error:
            return {"error": f"Namespace labels: {error.problems[0].message}"}
        annotation, listed = ANNOTATIONS.get(self.request.GET.get("list", ""), ("", False))
        namespaces, matching = (
            Namespace.objects.values_list("name", "labels", "annotations"),
            Patterns([pattern]).matching,
        )
        overruled = {
            name: annotation in annotations and (annotations[annotation] == "true") != listed
            for name, labels_of, annotations in namespaces
            if (not pattern or matching(name)) and matches(selector, labels_of)
        }
        found = sorted(overruled.items(), key=lambda item: (not item[1], item[0]))
        return {
            "is_typed": True,
            "pattern": pattern,
            "known": len(namespaces),
            "count": len(found),
            "names": found[:NAMES_SHOWN],
            "hidden": max(0, len(found) - NAMES_SHOWN),
            "overruled_by": any(overruled.values()) and annotation,
            "is_blacklist": self.request.GET.get("list") == "bypass",
            "mirror": freshness(),
        }
