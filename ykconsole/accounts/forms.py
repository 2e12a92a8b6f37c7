import secrets
from typing import Any

from django import forms

from ykconsole.accounts.roles import Role
from ykconsole.accounts.tokens import DEFAULT_DAYS, MAX_DAYS

ROLE_HELP = (
    "Viewers read and explain. Editors also change the draft and publish. "
    "Admins also manage identity settings, drift and users. With none, a user sees only their teams."
)


def _new_password_field(label: str, **options: Any) -> forms.CharField:
    options.setdefault("help_text", "At least 12 characters.")
    widget = forms.PasswordInput({"autocomplete": "new-password"})
    return forms.CharField(label=label, strip=False, max_length=1000, widget=widget, **options)


class UserAddForm(forms.Form):
    username = forms.CharField(max_length=150, help_text="Letters, digits and @ . + - _")
    role = forms.ChoiceField(
        choices=[*Role.choices, ("", "None")], required=False, initial=Role.VIEWER, help_text=ROLE_HELP
    )
    password = _new_password_field("Password")


class UserEditForm(forms.Form):
    """Edits a user.

    It also submits the values that it first showed, so that saving cannot undo another admin's newer change.
    """

    role = forms.ChoiceField(
        choices=[("", "None"), *Role.choices], required=False, help_text=ROLE_HELP, show_hidden_initial=True
    )
    password = _new_password_field(
        "New password", required=False, help_text="Leave empty to keep the present one."
    )
    is_active = forms.BooleanField(
        label="Active",
        required=False,
        show_hidden_initial=True,
        help_text="An inactive user cannot sign in, and their tokens stop working.",
    )


class PasswordForm(forms.Form):
    current = forms.CharField(
        label="Current password",
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "current-password"}),
    )
    password = _new_password_field("New password")
    again = _new_password_field("New password again", help_text="")

    def clean_again(self) -> str:
        again: str = self.cleaned_data["again"]
        if again != self.cleaned_data.get("password"):
            raise forms.ValidationError("The two passwords differ.")
        return again


class TokenForm(forms.Form):
    # The same for each time that one page is sent, as when its answer is reloaded.
    submission = forms.CharField(
        required=False, max_length=32, initial=lambda: secrets.token_hex(8), widget=forms.HiddenInput
    )
    name = forms.CharField(max_length=100, help_text="What the token is for, such as the pipeline using it.")
    role = forms.ChoiceField(choices=Role.choices, help_text="Pick the least that the job needs.")
    days = forms.IntegerField(
        label="Expires after",
        required=False,
        initial=DEFAULT_DAYS,
        min_value=1,
        max_value=MAX_DAYS,
        help_text="Days. Leave empty for a token that never expires.",
    )
    service = forms.BooleanField(
        label="Service token",
        required=False,
        help_text="Belongs to no user, so it keeps working after you leave or your role changes.",
    )
    team = forms.CharField(
        required=False,
        max_length=50,
        help_text="Makes it a service token of this team. A viewer is a member, an editor a lead.",
    )
