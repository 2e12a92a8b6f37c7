"""Who is acting, and what their role allows."""

from dataclasses import dataclass, field

from django.core.exceptions import PermissionDenied
from django.db import models
from django.http import HttpRequest

from ykconsole.engine.policy.document import TeamSpec
from ykconsole.engine.policy.teams import TeamDirectory


class Role(models.TextChoices):
    """The roles, from lowest to highest. Each role can do everything that the lower ones can."""

    VIEWER = "viewer"
    EDITOR = "editor"
    ADMIN = "admin"


_RANKS = {role: rank for rank, role in enumerate(["", *Role.values])}


def lowest_role(*roles: str) -> str:
    return min(roles, key=_RANKS.__getitem__)


@dataclass(frozen=True, eq=False)
class Membership:
    """The teams that a caller is in, for the length of one request."""

    directory: TeamDirectory
    names: frozenset[str]
    led: frozenset[str]
    namespaces: dict[object, list[str]] = field(default_factory=dict)  # remembered, by table

    @property
    def teams(self) -> list[TeamSpec]:
        return [self.directory.by_name[name] for name in sorted(self.names)]

    def has_namespace(self, name: str) -> bool:
        return bool((team := self.directory.of_namespace(name)) and team.name in self.names)

    def has_queue(self, path: str) -> bool:
        return bool((team := self.directory.of_queue(path)) and team.name in self.names)

    def hides_queue(self, path: str) -> bool:
        """Return whether it is another team's. A queue that is no team's may be named."""
        return bool((team := self.directory.of_queue(path)) and team.name not in self.names)


@dataclass(frozen=True)
class Actor:
    """The user, token or command that performs an action."""

    name: str
    role: str  # a Role, or empty for none
    address: str = ""
    user_id: int | None = None
    token_id: int | None = None
    membership: Membership | None = None

    def can(self, role: str) -> bool:
        return _RANKS[self.role] >= _RANKS[role]

    @property
    def is_editor(self) -> bool:
        return self.can(Role.EDITOR)

    @property
    def is_admin(self) -> bool:
        return self.can(Role.ADMIN)

    @property
    def is_scoped(self) -> bool:
        """Without a role, an actor sees only what belongs to their teams."""
        return not self.role

    def as_member_of(self, directory: TeamDirectory, team: str) -> "Actor":
        """Return an actor who sees what a member of this one team sees, or nothing if this actor may not."""
        allowed = team in directory.by_name and (not self.is_scoped or team in self.team_roles)
        return Actor(
            self.name,
            "",
            membership=Membership(directory, frozenset({team}), frozenset()) if allowed else None,
        )

    def sees_namespace(self, name: str) -> bool:
        return not self.is_scoped or bool(self.membership and self.membership.has_namespace(name))

    def sees_queue(self, path: str) -> bool:
        return not self.is_scoped or bool(self.membership and self.membership.has_queue(path))

    @property
    def is_lead(self) -> bool:
        return bool(self.membership and self.membership.led) and not self.is_editor

    @property
    def may_edit(self) -> bool:
        return self.is_editor or self.is_lead

    @property
    def team_roles(self) -> dict[str, str]:
        own = self.membership
        return {name: "lead" if name in own.led else "member" for name in sorted(own.names)} if own else {}

    @property
    def token_roles(self) -> list[str]:
        """The roles that their tokens can have. In a team, `viewer` is a member and `editor` a lead."""
        of_teams = {Role.VIEWER.value: bool(self.membership), Role.EDITOR.value: self.is_lead}
        return [role for role in Role.values if self.can(role) or of_teams.get(role)]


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
        if actor.membership and not actor.role:
            actual = f"you are a team's {'lead' if actor.is_lead else 'member'}"
        raise PermissionDenied(f"You need the {role} role to {action}; {actual}.")
