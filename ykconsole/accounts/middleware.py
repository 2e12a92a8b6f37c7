"""The one place where every request, for a page or the API, is authenticated and authorised.

Reading needs the viewer role and anything else the editor role, unless the view's class sets `read_role` or
`write_role`. A team opens only the routes that `accounts/teams.py` lists.
Only `PUBLIC_ROUTES` need no credentials. `MetricsView` decides who may read /metrics.
"""

import ipaddress
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRefresh
from rest_framework.authentication import SessionAuthentication
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request

from ykconsole.accounts.models import User
from ykconsole.accounts.roles import (
    COMMAND_LINE,
    SERVICE_PREFIX,
    UNAUTHENTICATED,
    Actor,
    Role,
    actor_of,
    require_role,
)
from ykconsole.accounts.teams import is_open_to_teams, membership_of
from ykconsole.accounts.tokens import find_token
from ykconsole.common.errors import error_response, is_api_request
from ykconsole.common.peer import peer_address
from ykconsole.common.probes import MetricsView

# A key of the WSGI environment. Only a command sets it, for a request in its own process. No header can.
IS_COMMAND_LINE = "ykconsole.command_line"
# Django's `login_not_required` decorator cannot be used for this, because DRF puts it on all of its views.
PUBLIC_ROUTES = {
    "common:health",
    "common:readiness",
    "account_login",
    "account_logout",
    "openid_connect_login",
    "openid_connect_callback",
}


class AuthorizationMiddleware(MiddlewareMixin):
    def process_view(self, request: HttpRequest, view: Callable[..., Any], *_: Any) -> HttpResponse | None:
        if request.resolver_match and request.resolver_match.view_name in PUBLIC_ROUTES:
            return None
        view_class = getattr(view, "cls", None) or getattr(view, "view_class", None)
        if view_class is MetricsView and MetricsView.allows_anonymous(request):
            # Nothing is secret here, but a team that says who it is gets its own metrics.
            if "Authorization" in request.headers and (caller := _authenticate(request)).membership:
                request.actor = caller  # type: ignore[attr-defined]
            return None
        actor = _authenticate(request)
        if actor is UNAUTHENTICATED:
            return _ask_for_credentials(request)
        request.actor = actor  # type: ignore[attr-defined]
        if request.resolver_match and is_open_to_teams(
            actor, request.resolver_match.view_name, request.method or ""
        ):
            return None
        if request.method in SAFE_METHODS:
            require_role(actor, getattr(view_class, "read_role", Role.VIEWER), "see this")
        else:
            require_role(actor, getattr(view_class, "write_role", Role.EDITOR), "do this")
        return None


class ApiAuthentication(SessionAuthentication):
    """Applies the CSRF check to API callers that use a session cookie. DRF's views are otherwise exempt."""

    def authenticate(self, request: Request) -> tuple[Any, Any] | None:
        return None if actor_of(request).token_id else super().authenticate(request)


def client_address(request: HttpRequest) -> str:
    """Return the client's IP address.

    Only the `X-Forwarded-For` entries that trusted proxies add are used, because a client can forge the rest.
    """
    forwarded = request.headers.get("X-Forwarded-For", "").split(",")
    if 0 < settings.TRUSTED_PROXIES <= len(forwarded):
        address = forwarded[-settings.TRUSTED_PROXIES].strip()
        # Some proxies, such as Azure's Application Gateway, add the client's port.
        for candidate in (address, address.rpartition(":")[0]):
            with suppress(ValueError):
                return str(ipaddress.ip_address(candidate.strip("[]")))[:45]
    return peer_address(request)[:45]


def anonymous_actor(request: HttpRequest) -> Actor:
    return Actor("not signed in", "", client_address(request))


def actor_for(user: User, request: HttpRequest) -> Actor:
    return Actor(
        user.username, user.current_role, client_address(request), user.pk, None, membership_of(user)
    )


def _authenticate(request: HttpRequest) -> Actor:
    if request.META.get(IS_COMMAND_LINE) is True:
        return COMMAND_LINE
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer" and is_api_request(request):
        token = find_token(secret.strip())
        if token is None:
            return UNAUTHENTICATED
        # Tokens with one name share their changes, so a team's has a name of its own.
        service = f"{token.team}/{token.name}" if token.team else token.name
        name = token.user.username if token.user else SERVICE_PREFIX + service
        membership = membership_of(token.user, token)
        return Actor(name, token.current_role, client_address(request), token.user_id, token.pk, membership)
    return actor_for(request.user, request) if isinstance(request.user, User) else UNAUTHENTICATED


def _ask_for_credentials(request: HttpRequest) -> HttpResponse:
    if "HX-Request" in request.headers:
        # Reloading leads to the sign-in page; a redirect would put that page inside the fragment.
        return HttpResponseClientRefresh()
    if not is_api_request(request):
        return redirect_to_login(request.get_full_path(), settings.LOGIN_URL)
    has_credentials = "Authorization" in request.headers
    cause = "The token is unknown, expired or revoked. " if has_credentials else ""
    response = error_response(request, 401, f"{cause}Send a token as `Authorization: Bearer <token>`.")
    response["WWW-Authenticate"] = "Bearer"
    return response
