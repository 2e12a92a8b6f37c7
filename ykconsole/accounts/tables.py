"""Columns of the lists of users, tokens and audit entries."""

from django.urls import reverse
from django.utils.html import format_html

from ykconsole.accounts.models import AuditEntry, Token
from ykconsole.common import html
from ykconsole.common.tables import Column


def role_badge(role: str) -> str:
    return html.badge(role or "none", {"admin": "primary", "editor": "info"}.get(role, "secondary"))


USER_COLUMNS = [
    Column(
        "Name",
        "username",
        lambda user: html.link(reverse("accounts:user", args=[user.pk]), user.username),
        sort="username",
    ),
    Column("Role", "role", lambda user: role_badge(user.role), sort="role"),
    Column("Signs in with", lambda user: "Single sign-on" if user.single_sign_on else "Password"),
    Column("Active", "is_active", sort="is_active"),
    Column("Last sign-in", "last_login", sort="last_login"),
]


def _expiry_cell(token: Token) -> object:
    return html.badge("expired", "danger") if token.expired else token.expires_at or "Never"


def _token_role(token: Token) -> str:
    if not (token.team or (token.user and token.user.is_current and not token.user.role)):
        return role_badge(token.current_role)
    return html.badge(f"{'member' if token.role == 'viewer' else 'lead'}{token.team and f' of {token.team}'}")


def _revoke_button(token: Token) -> str:
    return html.button(reverse("accounts:token-revoke", args=[token.pk]), "Revoke", token.name, "danger")


TOKEN_COLUMNS = [
    Column("Name", "name", sort="name"),
    Column("Begins", "prefix", lambda token: html.code(token.prefix)),
    Column("Role", "current_role", _token_role),
    Column("User", "user", sort="user__username"),
    Column("Expires", "expires_at", _expiry_cell, sort="expires_at"),
    Column("Last used", "last_used_at", sort="last_used_at"),
    Column("", cell=_revoke_button, numeric=True),
]


def _detail_cell(entry: AuditEntry) -> str:
    first_line = entry.detail.partition("\n")[0][:60]
    if first_line == entry.detail:
        return first_line
    return format_html('<details class="folded"><summary>{}…</summary>{}</details>', first_line, entry.detail)


AUDIT_COLUMNS = [
    Column("When", "at", sort="at"),
    Column("Who", "actor"),
    Column("Action", "action", lambda entry: html.code(entry.action)),
    Column("Target", "target"),
    Column("Detail", "detail", _detail_cell),
    Column("From", "address"),
    Column("Token", "token_id"),
]
