"""Who is acting, and what their role allows."""

from dataclasses import dataclass

from django.core.exceptions import PermissionDenied
from django.db import models
from django.http import HttpRequest


class Role(models.TextChoices):
    """The roles, from lowest to highest. Each role can do everything that the lower ones can."""

    VIEWER = "viewer"
    EDITOR = "editor"
    ADMIN = "admin"


_RANKS = {role: rank for rank, role in enumerate(["", *Role.values])}


def lowest_role(*roles: str) -> str:
    return min(roles, key=_RANKS.__getitem__)


@dataclass(frozen=True)
class Actor:
    """The user, token or command that performs an action."""

    name: str
    role: str  # a Role, or empty for none
    address: str = ""
    user_id: int | None = None
    token_id: int | None = None

    def can(self, role: str) -> bool:
        return _RANKS[self.role] >= _RANKS[role]

    @property
    def is_editor(self) -> bool:
        return self.can(Role.EDITOR)

    @property
    def is_admin(self) -> bool:
        return self.can(Role.ADMIN)


# Anyone who can run the commands already has full access to the database. No user or token can have this
# name.
COMMAND_LINE = Actor("command line", Role.ADMIN)
UNAUTHENTICATED = Actor("", "")
SERVICE_PREFIX = "token:"  # no username has a colon


def is_person(name: str) -> bool:
    """Return whether an actor's name is a user's, and not a service token's or the command line's."""
    return name != COMMAND_LINE.name and not name.startswith(SERVICE_PREFIX)


def actor_of(request: HttpRequest) -> Actor:
    """Return the caller that `AuthorizationMiddleware` identified. Accepts a Django or a DRF request."""
    return getattr(request, "actor", UNAUTHENTICATED)


def require_role(actor: Actor, role: str, action: str) -> None:
    """Raise `PermissionDenied` if the actor does not have the role.

    `action` completes the sentence "You need the admin role to …".
    """
    if not actor.can(role):
        actual = f"yours is {actor.role}" if actor.role else "you have none"
        raise PermissionDenied(f"You need the {role} role to {action}; {actual}.")
