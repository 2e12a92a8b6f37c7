from functools import cached_property
from typing import Any

from django.contrib.auth import update_session_auth_hash
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.urls import reverse, reverse_lazy

from ykconsole.accounts import users
from ykconsole.accounts.filtersets import USER_SEARCH_FIELDS, UserFilterSet
from ykconsole.accounts.forms import PasswordForm, UserAddForm, UserEditForm
from ykconsole.accounts.models import User
from ykconsole.accounts.roles import Role, actor_of
from ykconsole.accounts.signin import change_own_password
from ykconsole.accounts.tables import USER_COLUMNS
from ykconsole.common.views import Action, SaveFormView, TableView


class UserListView(TableView):
    read_role = write_role = Role.ADMIN
    title = "Users"
    intro = (
        "People who use single sign-on appear here after their first sign-in, with the role of their groups."
    )
    actions = [Action("Add user", reverse_lazy("accounts:user-add"), role=Role.ADMIN)]
    search_fields = USER_SEARCH_FIELDS
    filterset_class = UserFilterSet
    columns = USER_COLUMNS

    def get_rows(self) -> QuerySet[User]:
        return User.objects.all()


class UserFormView(SaveFormView):
    read_role = write_role = Role.ADMIN
    success_url = reverse_lazy("accounts:users")

    @cached_property
    def user(self) -> User:
        return get_object_or_404(User, pk=self.kwargs["pk"])


class UserAddView(UserFormView):
    title = submit_label = "Add user"
    form_class = UserAddForm

    def save(self, form: UserAddForm) -> str:
        return f"Added {users.create_user(**form.cleaned_data, actor=actor_of(self.request))}."


class UserEditView(UserFormView):
    form_class = UserEditForm

    def get_form(self, form_class: Any = None) -> Any:
        self.title = self.user.username
        delete_url = reverse("accounts:user-delete", args=[self.user.pk])
        self.actions = [Action("Delete", delete_url, "trash-2", primary=False)]
        self.initial = {"role": self.user.role, "is_active": self.user.is_active}
        form = super().get_form(form_class)
        if self.user.single_sign_on:
            self.intro = "This user's role follows their groups at the identity provider."
            del form.fields["role"], form.fields["password"]
        return form

    def save(self, form: UserEditForm) -> str:
        changed = {name: form.cleaned_data[name] for name in form.changed_data}
        return f"Saved {users.update_user(self.user, actor_of(self.request), **changed)}."


class UserDeleteView(UserFormView):
    submit_label, dangerous = "Delete user", True

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        self.title = f"Delete {self.user}?"
        self.intro = "Their tokens stop working. The audit log keeps what they did."
        if self.user.single_sign_on:
            self.intro += (
                " They can come back through single sign-on; to keep them out, deactivate them instead."
            )
        return super().get_context_data(**kwargs)

    def save(self, form: Any) -> str:
        users.delete_user(self.user, actor_of(self.request))
        return f"Deleted {self.user}."


class PasswordChangeView(SaveFormView):
    write_role = Role.VIEWER
    title = submit_label = "Change password"
    intro = "Your other sessions will end. Your tokens keep working."
    form_class = PasswordForm
    success_url = "/"

    def save(self, form: PasswordForm) -> str:
        user = change_own_password(self.request, form.cleaned_data["current"], form.cleaned_data["password"])
        self.request.user = user
        update_session_auth_hash(self.request, user)
        return "Your password is changed."
