"""Links from findings to the pages that edit each part of the draft."""

from django.urls import reverse

from ykconsole.engine.policy.findings import Finding

MAX_FINDINGS_SHOWN = 8


def edit_url(finding: Finding) -> str:
    """Return the URL of the page on which the problem can be fixed."""
    if finding.key:
        if finding.key[0] == "team":
            return reverse("teams:list")
        return reverse(f"policy:{finding.key[0]}", args=[finding.key[1]])
    pages = {
        "identity": "policy:settings",
        "schedules": "changes:timetable",
        "scheduler": "policy:queues",
        "namespacePatterns": "policy:patterns",
    }
    return reverse(pages.get(finding.field.partition(".")[0], "policy:overrides"))


def findings_context(findings: list[Finding], linked: bool = True) -> dict[str, object]:
    """Return the context for policy/findings.html."""
    shown = [(finding, linked and edit_url(finding)) for finding in findings[:MAX_FINDINGS_SHOWN]]
    return {"shown": shown, "more": len(findings) - len(shown)}
