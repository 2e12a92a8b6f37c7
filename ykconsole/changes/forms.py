from django import forms

from ykconsole.changes.lifecycle import MAX_TITLE_LENGTH
from ykconsole.changes.publishing import MAX_MESSAGE_LENGTH


def _message_field() -> forms.CharField:
    widget = forms.Textarea({"rows": 3, "placeholder": "What changes, and why"})
    return forms.CharField(required=False, max_length=MAX_MESSAGE_LENGTH, widget=widget)


class _ConsentForm(forms.Form):
    allow_disruption = forms.BooleanField(required=False, label="I accept that running pods are killed")
    override_reason = forms.CharField(
        required=False,
        max_length=MAX_MESSAGE_LENGTH,
        label="Reason to publish without approval",
        help_text="It is kept in the history.",
    )


class PublishForm(_ConsentForm):
    """Publishes the draft. `reviewed` is the digest of the draft that the page showed."""

    message = _message_field()
    reviewed = forms.CharField(widget=forms.HiddenInput)


class RollbackForm(_ConsentForm):
    """Rolls back. `reviewed` is the number of the newest revision, as the page showed it."""

    message = _message_field()
    reviewed = forms.IntegerField(widget=forms.HiddenInput)


class TitleForm(forms.Form):
    title = forms.CharField(max_length=MAX_TITLE_LENGTH, help_text="What the change is for.")


class ApprovalSettingForm(forms.Form):
    required = forms.BooleanField(
        required=False,
        label="Require a second person's approval",
        help_text="An admin can still publish without it, by giving a reason. Service tokens and "
        "commands that run on the database are exempt.",
    )


class OverrideNameForm(forms.Form):
    override = forms.CharField()
