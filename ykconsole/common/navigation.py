"""The sidebar."""

import functools
from typing import NamedTuple

from django.urls import reverse


class SidebarEntry(NamedTuple):
    label: str
    route: str
    icon: str
    role: str = "viewer"


SECTIONS = {
    "": [
        SidebarEntry("Dashboard", "dashboard:dashboard", "gauge"),
        SidebarEntry("Teams", "teams:list", "users-round"),
    ],
    "Cluster": [
        SidebarEntry("Applications", "workloads:applications", "boxes"),
        SidebarEntry("Pods", "workloads:pods", "box"),
        SidebarEntry("Nodes", "workloads:nodes", "server"),
        SidebarEntry("Usage", "workloads:usage", "chart-line"),
        SidebarEntry("Namespaces", "explain:namespaces", "folders"),
        SidebarEntry("Explain", "explain:explain", "scan-search"),
    ],
    "Policy": [
        SidebarEntry("Queues", "policy:queues", "list-tree"),
        SidebarEntry("Timetable", "changes:timetable", "calendar-clock"),
        SidebarEntry("Placement rules", "policy:rules", "signpost"),
        SidebarEntry("Overrides", "policy:overrides", "sliders-horizontal"),
        SidebarEntry("Namespace patterns", "policy:patterns", "regex"),
        SidebarEntry("Routing and identity", "policy:settings", "route"),
        SidebarEntry("Import and export", "policy:import", "upload"),
    ],
    "Changes": [
        SidebarEntry("Review and publish", "changes:review", "git-compare"),
        SidebarEntry("Your team's change", "teams:review", "git-compare", "lead"),
        SidebarEntry("Open changes", "changes:list", "git-pull-request"),
        SidebarEntry("Revisions", "changes:revisions", "history"),
        SidebarEntry("Delivery", "delivery:status", "send"),
    ],
    "Access": [
        SidebarEntry("Users", "accounts:users", "users", "admin"),
        SidebarEntry("API tokens", "accounts:tokens", "key-round"),
        SidebarEntry("Audit log", "accounts:audit", "scroll-text", "admin"),
        SidebarEntry("API", "common:api-browser", "braces"),
    ],
}


@functools.cache
def links() -> list[tuple[str, SidebarEntry, str]]:
    """Return the section, the entry and the URL of each sidebar link."""
    return [
        (section, entry, reverse(entry.route)) for section, entries in SECTIONS.items() for entry in entries
    ]


def current_url(path: str) -> str:
    """Return the URL of the sidebar link to highlight: the longest one that `path` starts with."""
    candidates = (url for *_, url in links() if path == url or (url != "/" and path.startswith(url)))
    return max(candidates, key=len, default="")
