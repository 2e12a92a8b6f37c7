"""The sidebar."""

import functools
from typing import NamedTuple

from django.urls import reverse


class SidebarEntry(NamedTuple):
    label: str
    route: str
    icon: str
    role: str = "viewer"


# Pages that are seldom needed. Their section is open only while one of them is shown.
FOLDED = "Setup and access"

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
    ],
    "Changes": [
        SidebarEntry("Review and publish", "changes:review", "git-compare"),
        SidebarEntry("Your team's change", "teams:review", "git-compare", "lead"),
        SidebarEntry("Open changes", "changes:list", "git-pull-request"),
        SidebarEntry("Revisions", "changes:revisions", "history"),
        SidebarEntry("Delivery", "delivery:status", "send"),
    ],
    FOLDED: [
        SidebarEntry("Routing and identity", "policy:settings", "route"),
        SidebarEntry("Import and export", "policy:import", "upload"),
        SidebarEntry("Users", "accounts:users", "users", "admin"),
        SidebarEntry("API tokens", "accounts:tokens", "key-round"),
        SidebarEntry("Audit log", "accounts:audit", "scroll-text", "admin"),
        SidebarEntry("API", "common:api-browser", "braces"),
    ],
}


class Link(NamedTuple):
    section: str
    entry: SidebarEntry
    url: str


@functools.cache
def links() -> list[Link]:
    return [
        Link(section, entry, reverse(entry.route))
        for section, entries in SECTIONS.items()
        for entry in entries
    ]


def current_link(path: str) -> Link | None:
    """Return the link to highlight: the longest one that `path` starts with."""
    found = (link for link in links() if path == link.url or (link.url != "/" and path.startswith(link.url)))
    return max(found, key=lambda link: len(link.url), default=None)
