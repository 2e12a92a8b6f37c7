"""Where each part of the draft is edited."""

from django.urls import reverse

from ykconsole.policy.models import Finding

LISTED = 8
EDIT_PAGES = {
    "Override": "policy:override",
    "NamespacePattern": "policy:pattern",
    "Partition": "policy:partition",
    "PlacementRule": "policy:rule",
    "Queue": "policy:queue",
}


def url_of(finding: Finding) -> str:
    """The page on which to put a problem right."""
    if finding.model:
        return reverse(EDIT_PAGES[finding.model], args=[finding.row])
    pages = {
        "identity": "policy:settings",
        "scheduler": "policy:queues",
        "namespacePatterns": "policy:patterns",
    }
    return reverse(pages.get(finding.field.partition(".")[0], "policy:overrides"))


def linked(findings: list[Finding]) -> dict[str, object]:
    """The context of policy/findings.html."""
    shown = [(finding, url_of(finding)) for finding in findings[:LISTED]]
    return {"shown": shown, "more": len(findings) - len(shown)}
