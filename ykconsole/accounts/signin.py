"""Signing in and out. allauth throttles guesses; none of its sign-up or e-mail views is mounted."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.views import LoginView, LogoutView
from django.http import HttpRequest
from django.urls import path

from ykconsole.accounts import audit, sso
from ykconsole.accounts.gate import actor_for, address_of, stranger
from ykconsole.accounts.models import User


class Adapter(DefaultAccountAdapter):  # type: ignore[misc]
    error_messages = DefaultAccountAdapter.error_messages | {
        "username_password_mismatch": "The username or password is wrong.",
        "too_many_login_attempts": "Too many failed attempts. Try again in five minutes.",
    }

    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def get_client_ip(self, request: HttpRequest) -> str:
        return address_of(request)

    def add_message(self, *args: Any, **kwargs: Any) -> None:
        """The page already shows who is signed in."""

    def login(self, request: HttpRequest, user: User) -> None:
        super().login(request, user)
        means = "single sign-on" if user.single_sign_on else "password"
        audit.record(actor_for(user, request), "session.sign-in", user.username, means)

    def logout(self, request: HttpRequest) -> None:
        if isinstance(request.user, User):
            audit.record(actor_for(request.user, request), "session.sign-out", request.user.username)
        super().logout(request)

    def authentication_failed(self, request: HttpRequest, **credentials: Any) -> None:
        # A name that matches no user may be a password typed into the wrong field.
        user = User.objects.filter(username=credentials.get("username", "")).first()
        audit.record(
            stranger(request), "session.refuse", user.username if user else "", "wrong name or password"
        )


urlpatterns = [
    path("sign-in/", LoginView.as_view(http_method_names=["get", "head", "post"]), name="account_login"),
    path("sign-out/", LogoutView.as_view(http_method_names=["post"]), name="account_logout"),
    path("sign-in/<slug:provider_id>/", sso.start, name="openid_connect_login"),
    path("sign-in/<slug:provider_id>/callback", sso.finish, name="openid_connect_callback"),
]
