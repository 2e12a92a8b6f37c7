"""The choices of a usage report, for its page and its API."""

from contextlib import suppress
from datetime import date, timedelta
from typing import Any

from django import forms
from django.utils import timezone

from ykconsole.accounts.roles import Actor
from ykconsole.workloads.usage_report import REPORT_GROUPINGS, UsageReport, usage_report

DEFAULT_DAYS, MAX_DAYS = 30, 3660
EARLIEST, LATEST = date(1970, 1, 1), date(9000, 1, 1)


def _day(label: str) -> forms.DateField:
    widget = forms.DateInput({"type": "date"}, "%Y-%m-%d")
    messages = {"invalid": "Write a date as YYYY-MM-DD."}
    return forms.DateField(label=label, input_formats=["%Y-%m-%d"], widget=widget, error_messages=messages)


class UsageReportForm(forms.Form):
    by = forms.ChoiceField(choices=[(name, name.capitalize()) for name in REPORT_GROUPINGS])
    name = forms.CharField(label="Only", required=False, max_length=253)
    depth = forms.IntegerField(label="Queue depth", required=False, min_value=1, max_value=100)

    def __init__(self, query: Any) -> None:
        given = {name: value for name, value in query.items() if value}
        super().__init__({"by": "queue", "to": timezone.now().date().isoformat()} | given)
        self.fields |= {"from": _day("From"), "to": _day("To")}  # `from` is a keyword in Python
        self.order_fields(["by", "from", "to"])
        if "from" not in given:
            with suppress(forms.ValidationError, OverflowError):
                first = self.fields["to"].clean(self.data["to"]) - timedelta(days=DEFAULT_DAYS - 1)
                self.data = {**self.data, "from": first.isoformat()}

    def clean(self) -> None:
        first, last = self.cleaned_data.get("from"), self.cleaned_data.get("to")
        if first and last and not 0 <= (last - first).days < MAX_DAYS:
            self.add_error("to", f"It must be on or after the first day, and within {MAX_DAYS:,} days of it.")
        elif first and last and not EARLIEST <= first <= last <= LATEST:
            self.add_error("from", f"The dates must be between {EARLIEST} and {LATEST}.")

    def report(self, actor: Actor) -> UsageReport:
        values = self.cleaned_data
        return usage_report(
            values["by"], values["from"], values["to"], values["name"], values["depth"] or 0, actor
        )
