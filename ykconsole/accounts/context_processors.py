"""Template context for the layout that all pages share."""

from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest
from django.urls import resolve

from ykconsole.accounts.roles import Actor, Role, actor_of
from ykconsole.accounts.teams import is_open_to_teams
from ykconsole.common import navigation


def _roles(actor: Actor) -> list[str]:
    """Return the roles whose buttons are shown. A member's pages have a viewer's."""
    roles = [role for role in Role.values if actor.can(role)] or [Role.VIEWER.value] * bool(actor.membership)
    return roles + ["lead"] * actor.may_edit


def _is_shown(actor: Actor, entry: navigation.SidebarEntry) -> bool:
    if entry.role == "lead":
        return actor.is_lead
    if actor.is_scoped:
        return entry.route != "dashboard:dashboard" and is_open_to_teams(actor, entry.route)
    return actor.can(entry.role)


class _OpenUrls:
    """Lets a template leave out a button whose page is closed to a team."""

    def __init__(self, actor: Actor) -> None:
        self._actor = actor

    def __contains__(self, url: object) -> bool:
        actor = self._actor
        return not actor.is_scoped or is_open_to_teams(actor, resolve(urlsplit(str(url)).path).view_name)


def layout(request: HttpRequest) -> dict[str, Any]:
    """Return the context for the header and the sidebar.

    It makes no query, so an error page still renders when the database is down.
    """
    actor = actor_of(request)
    return {
        "actor": actor,
        "allowed_roles": _roles(actor),
        "open_urls": _OpenUrls(actor),
        "demo": settings.DEMO,
        "sidebar": [link for link in navigation.links() if _is_shown(actor, link.entry)],
        "sidebar_current": navigation.current_link(request.path),
        "sidebar_folded": navigation.FOLDED,
    }
