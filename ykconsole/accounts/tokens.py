"""API tokens. Only a digest is stored, so a secret can be shown just once."""

import hashlib
import secrets
from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from ykconsole.accounts import audit
from ykconsole.accounts.models import Token
from ykconsole.accounts.roles import COMMAND_LINE, Actor, Role, require_role
from ykconsole.accounts.teams import team_directory
from ykconsole.common.errors import validate_model
from ykconsole.config.backends.faults import write_if_possible
from ykconsole.engine.problems import Invalid, Problem

DEFAULT_DAYS = 90
MAX_DAYS = 3650
# Recording every use would add a database write to each read request.
LAST_USED_PRECISION = timedelta(minutes=1)


@transaction.atomic
def create_token(
    name: str,
    role: str,
    *,
    days: int | None = DEFAULT_DAYS,
    actor: Actor = COMMAND_LINE,
    service: bool = False,
    team: str = "",
) -> tuple[Token, str]:
    """Return the token and its secret. Unless it is for a service or a team, it is the actor's user's."""
    if days is not None and not 1 <= days <= MAX_DAYS:
        raise Invalid([Problem("days", f"must be from 1 to {MAX_DAYS}")])
    secret = f"yk_{secrets.token_urlsafe(32)}"
    token = Token(
        name=name,
        role=role,
        user_id=None if service or team else actor.user_id,
        team=team,
        digest=_digest(secret),
        prefix=secret[:9],
        expires_at=timezone.now() + timedelta(days=days) if days else None,
    )
    validate_model(token)
    if role not in actor.token_roles:
        require_role(actor, role, f"create a token with the {role} role")
    if token.user_id is None:
        require_role(actor, Role.ADMIN, "create a token that belongs to no user")
    if actor.token_id:
        # Otherwise a leaked token could create another that works after the first has expired or been
        # revoked.
        require_role(actor, Role.ADMIN, "create a token with a token")
    if team and team not in team_directory().by_name:
        raise Invalid([Problem("team", f"the published policy has no team {team}")])
    if team and role == Role.ADMIN:
        raise Invalid([Problem("role", "a team's token is a viewer, for a member, or an editor, for a lead")])
    token.save()
    expiry = f"expires {token.expires_at:%Y-%m-%d}" if token.expires_at else "never expires"
    audit.record(actor, "token.create", name, f"number {token.pk}, {role}{team and f' in {team}'}, {expiry}")
    return token, secret


def visible_tokens(actor: Actor) -> QuerySet[Token]:
    """Return the tokens that the actor may see and revoke."""
    tokens = Token.objects.select_related("user")
    if actor.is_admin:
        return tokens
    return tokens.filter(Q(pk=actor.token_id) if actor.token_id else Q(user__in=[actor.user_id]))


@transaction.atomic
def revoke_token(token: Token, actor: Actor) -> None:
    audit.record(actor, "token.revoke", token.name, f"number {token.pk}")
    token.delete()


def find_token(secret: str) -> Token | None:
    """Return the unexpired token that has this secret, if any, and record that it was used."""
    token = Token.objects.select_related("user").filter(digest=_digest(secret)).first()
    if token is None or token.expired:
        return None
    now = timezone.now()
    if token.last_used_at is None or token.last_used_at < now - LAST_USED_PRECISION:
        write_if_possible(lambda: Token.objects.filter(pk=token.pk).update(last_used_at=now))
    return token


def _digest(secret: str) -> str:
    # A secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()
