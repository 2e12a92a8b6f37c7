from functools import cached_property
from typing import Any

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse_lazy

from ykconsole.accounts.filtersets import TOKEN_SEARCH_FIELDS, TokenFilterSet
from ykconsole.accounts.forms import TokenForm
from ykconsole.accounts.models import Token
from ykconsole.accounts.roles import Role, actor_of
from ykconsole.accounts.tables import TOKEN_COLUMNS
from ykconsole.accounts.tokens import create_token, revoke_token, visible_tokens
from ykconsole.common.views import Action, SaveFormView, TableView

REMEMBERED_FORMS = 20


class TokenListView(TableView):
    title = "API tokens"
    intro = "Programs use a token to call the API. It never outranks the user it belongs to."
    actions = [Action("Create token", reverse_lazy("accounts:token-add"), role=Role.VIEWER)]
    empty_title = "No tokens yet"
    empty_text = "Create one to call the API from a script or a pipeline."
    search_fields = TOKEN_SEARCH_FIELDS
    filterset_class = TokenFilterSet
    columns = TOKEN_COLUMNS

    def get_rows(self) -> QuerySet[Token]:
        return visible_tokens(actor_of(self.request))


class TokenAddView(SaveFormView):
    write_role = Role.VIEWER
    title = submit_label = "Create token"
    form_class = TokenForm
    success_url = reverse_lazy("accounts:tokens")

    def get_form(self, form_class: Any = None) -> Any:
        form, actor = super().get_form(form_class), actor_of(self.request)
        form.fields["role"].choices = [choice for choice in Role.choices if choice[0] in actor.token_roles]
        if not actor.is_admin:
            del form.fields["service"], form.fields["team"]
        return form

    def save(self, form: TokenForm) -> HttpResponse:
        submission, done = form.cleaned_data.pop("submission"), self.request.session.get("token_forms", [])
        if submission in done:
            messages.info(self.request, "That token was already created. Its secret is shown only once.")
            return redirect(self.get_success_url())
        token, secret = create_token(**form.cleaned_data, actor=actor_of(self.request))
        if submission:
            self.request.session["token_forms"] = [submission, *done][:REMEMBERED_FORMS]
        status_url = self.request.build_absolute_uri("/api/v1/status")
        context = {"token": token, "secret": secret, "status_url": status_url}
        return render(self.request, "accounts/token_created.html", context)


class TokenRevokeView(SaveFormView):
    write_role = Role.VIEWER
    intro = "Whatever uses it is refused from now on. This cannot be undone."
    submit_label, dangerous = "Revoke token", True
    success_url = reverse_lazy("accounts:tokens")

    @cached_property
    def token(self) -> Token:
        return get_object_or_404(visible_tokens(actor_of(self.request)), pk=self.kwargs["pk"])

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        self.title = f"Revoke {self.token}?"
        return super().get_context_data(**kwargs)

    def save(self, form: Any) -> str:
        revoke_token(self.token, actor_of(self.request))
        return f"Revoked {self.token}."
