"""Who is acting, and what their role allows."""

from dataclasses import dataclass

from django.core.exceptions import PermissionDenied
from django.db import models
from django.http import HttpRequest


class Role(models.TextChoices):
    """In rising order: each role can do all that the ones before it can."""

    VIEWER = "viewer"
    EDITOR = "editor"
    ADMIN = "admin"


_RANKS = {role: rank for rank, role in enumerate(["", *Role.values])}


def lesser(*roles: str) -> str:
    return min(roles, key=_RANKS.__getitem__)


@dataclass(frozen=True)
class Actor:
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


# Whoever can run the commands holds the database. No user or token can have this name.
COMMAND_LINE = Actor("command line", Role.ADMIN)
NOBODY = Actor("", "")


def actor_of(request: HttpRequest) -> Actor:
    """The caller, as the gate identified them. Takes Django's request or DRF's."""
    return getattr(request, "actor", NOBODY)


def require(actor: Actor, role: str, what: str) -> None:
    """`what` completes "You need the admin role to …"."""
    if not actor.can(role):
        held = f"yours is {actor.role}" if actor.role else "you have none"
        raise PermissionDenied(f"You need the {role} role to {what}; {held}.")
