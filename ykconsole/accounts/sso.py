"""Single sign-on with OpenID Connect. The `sub` claim identifies a user, and groups decide the role."""

import logging
import re
from typing import Any, NoReturn

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.providers.openid_connect import views
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import logout
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_GET

from ykconsole.accounts import audit
from ykconsole.accounts.middleware import anonymous_actor, client_address
from ykconsole.accounts.models import User
from ykconsole.accounts.roles import Actor
from ykconsole.accounts.teams import is_in_a_team
from ykconsole.accounts.users import FIRST_ADMIN, describe_role_change

logger = logging.getLogger(__name__)


@require_GET
def login_view(request: HttpRequest, provider_id: str) -> HttpResponse:
    return _call_allauth_view(views.login, request, provider_id)


@require_GET
def callback_view(request: HttpRequest, provider_id: str) -> HttpResponse:
    return _call_allauth_view(views.callback, request, provider_id)


def _call_allauth_view(view: Any, request: HttpRequest, provider_id: str) -> HttpResponse:
    try:
        response: HttpResponse = view(request, provider_id)
    except OSError as error:  # the base class of all errors of the requests library
        logger.warning("The identity provider cannot be read: %s", error)
        return _redirect_to_sign_in(
            request, "The identity provider is not answering. Try again, or use a password."
        )
    return response


def _redirect_to_sign_in(request: HttpRequest, reason: str) -> HttpResponse:
    messages.error(request, reason)
    return redirect(settings.LOGIN_URL)


def groups_in(claims: dict[str, Any]) -> list[str]:
    claimed = claims.get(settings.OIDC_GROUPS_CLAIM)
    groups = claimed if isinstance(claimed, list) else [claimed]
    return [group for group in groups if isinstance(group, str) and group.isprintable()]


def role_for(claims: dict[str, Any]) -> str:
    """Return the highest role that any of the user's groups is mapped to."""
    groups = groups_in(claims)
    mapping: dict[str, list[str]] = settings.OIDC_ROLE_GROUPS
    return next((role for role, mapped in mapping.items() if any(group in groups for group in mapped)), "")


def _unused_username(claims: dict[str, Any]) -> str:
    """Return a username that nobody has yet, so that a matching name never opens an existing account."""
    preferred = claims.get("preferred_username") or claims.get("email") or claims["sub"]
    name = base_name = re.sub(r"[^\w.@+-]", "-", str(preferred), flags=re.ASCII)[:140]
    number = 1
    while name.lower() == FIRST_ADMIN or User.objects.filter(username__iexact=name).exists():
        number += 1
        name = f"{base_name}-{number}"
    return name


class SocialAccountAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        # allauth can also attach a provider's account to whoever is signed in; we never do.
        sociallogin.state["process"] = "login"
        data = sociallogin.account.extra_data
        claims = data.get("id_token", {}) | data.get("userinfo", {})
        role, groups = role_for(claims), groups_in(claims)
        has_access = bool(role) or is_in_a_team(groups)
        provider = Actor("identity provider", "", client_address(request))
        with transaction.atomic():
            user = sociallogin.user
            if sociallogin.is_existing and user.sso_groups != groups:
                user.sso_groups = groups
                user.save(update_fields=["sso_groups"])
            if sociallogin.is_existing and user.role != role:
                audit.record(provider, "user.update", user.username, describe_role_change(user.role, role))
                user.role = role
                user.save(update_fields=["role"])
            elif not sociallogin.is_existing and has_access:
                user = sociallogin.user = User(
                    username=_unused_username(claims), role=role, single_sign_on=True, sso_groups=groups
                )
                user.set_unusable_password()
                sociallogin.save(request, connect=True)
                audit.record(provider, "user.create", user.username, f"role {role or 'none'}")
        name = user.username if user.pk else str(claims.get("preferred_username") or claims["sub"])
        if not has_access:
            self._refuse(
                request, name, "None of your groups has a role or a team here. Ask an admin to map one."
            )
        if not user.is_active:
            self._refuse(request, name, "Your account is deactivated.")

    def on_authentication_error(self, request: HttpRequest, provider: Any, **details: Any) -> NoReturn:
        # Log only the exception's type, because its text may contain a token.
        cause = type(details["exception"]).__name__ if details.get("exception") else request.GET.get("error")
        logger.warning("Single sign-on failed: %s", cause or "unknown or expired state")
        raise ImmediateHttpResponse(
            _redirect_to_sign_in(request, "Single sign-on did not complete. Try again.")
        )

    def _refuse(self, request: HttpRequest, name: str, reason: str) -> NoReturn:
        audit.record(anonymous_actor(request), "session.refuse", name, reason)
        logout(request)
        raise ImmediateHttpResponse(_redirect_to_sign_in(request, reason))
