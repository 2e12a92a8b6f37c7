"""Changes to users. Pages, the API and the commands all go through here."""

import secrets

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.password_validation import validate_password
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.db import transaction

from ykconsole.accounts import audit
from ykconsole.accounts.models import User
from ykconsole.accounts.roles import COMMAND_LINE, Actor, Role
from ykconsole.common.errors import Conflict, validate_model
from ykconsole.engine.problems import Invalid, Problem

FIRST_ADMIN = "admin"


@transaction.atomic
def create_user(username: str, role: str, password: str, actor: Actor, is_active: bool = True) -> User:
    _lock_admins()
    if User.objects.filter(username__iexact=username).exists():
        raise Invalid([Problem("username", "That name is taken.")])
    user = User(username=username, role=role, is_active=is_active)
    _set_password(user, password)
    validate_model(user)
    user.save()
    audit.record(actor, "user.create", username, f"role {role}")
    return user


@transaction.atomic
def update_user(
    user: User, actor: Actor, role: str | None = None, is_active: bool | None = None, password: str = ""
) -> User:
    """Change the fields that are passed. A new password ends the user's sessions."""
    admins = _lock_admins()
    user.refresh_from_db()
    changes = []
    if role is not None and role != user.role:
        if user.single_sign_on:
            raise Invalid(
                [Problem("role", "This user's role follows their groups at the identity provider.")]
            )
        changes.append(describe_role_change(user.role, role))
        user.role = role
    if is_active is not None and is_active != user.is_active:
        changes.append("activated" if is_active else "deactivated")
        user.is_active = is_active
        if not is_active:
            _end_sessions(user)
    if password:
        _set_password(user, password)
        changes.append("new password")
    if user.current_role != Role.ADMIN:
        _check_not_last_admin(admins, user)
    if changes:
        user.save()
        audit.record(actor, "user.update", user.username, ", ".join(changes))
    return user


@transaction.atomic
def delete_user(user: User, actor: Actor) -> None:
    _check_not_last_admin(_lock_admins(), user)
    audit.record(actor, "user.delete", user.username)
    user.delete()


@transaction.atomic
def create_first_admin() -> str | None:
    """On a new install, create the user `admin` and return its password."""
    return None if User.objects.exists() else reset_password()


@transaction.atomic
def reset_password(username: str = FIRST_ADMIN, actor: Actor = COMMAND_LINE) -> str:
    """Activate the user and return a new random password for them.

    The user `admin` is also given the admin role, and is created if it does not exist.
    """
    password = secrets.token_urlsafe(15)
    role = Role.ADMIN if username == FIRST_ADMIN else None
    if user := User.objects.filter(username=username).first():
        update_user(user, actor, role=role, is_active=True, password=password)
    elif role:
        create_user(username, role, password, actor)
    else:
        raise Invalid([Problem("", f"There is no user named {username}.")])
    return password


def describe_role_change(old: str, new: str) -> str:
    return f"role {old or 'none'} to {new or 'none'}"


def _set_password(user: User, password: str) -> None:
    if user.single_sign_on:
        raise Invalid([Problem("password", "This user signs in through the identity provider.")])
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise Invalid(Problem("password", message) for message in error.messages) from None
    user.set_password(password)


def _end_sessions(user: User) -> None:
    """Delete the user's sessions.

    Django only ignores an inactive user's sessions, so they would work again after reactivation.
    """
    session_keys = [s.pk for s in Session.objects.all() if s.get_decoded().get(SESSION_KEY) == str(user.pk)]
    Session.objects.filter(pk__in=session_keys).delete()


def _lock_admins() -> list[User]:
    """Lock the admins' rows and return the admins whose role is in effect.

    This makes changes to users run one at a time, so two admins who remove each other cannot both succeed.
    """
    admins = User.objects.select_for_update().filter(role=Role.ADMIN).order_by("pk")
    return [admin for admin in admins if admin.current_role]


def _check_not_last_admin(admins: list[User], user: User) -> None:
    if admins == [user]:
        raise Conflict(f"{user.username} is the last admin. Make another user an admin first.")
