"""The form for a schedule."""

from typing import Any

from django import forms

from ykconsole.engine.policy.windows import DAYS
from ykconsole.policy.forms.base import FormSection, PartForm
from ykconsole.policy.forms.fields import NameListField, NumberField, StringField
from ykconsole.policy.forms.resources import OfferedResources


class DayListField(NameListField):
    def to_document(self, cleaned: str, stored: Any) -> Any:
        days = cleaned.lower().replace(",", " ").split()
        if unknown := next((day for day in days if day not in DAYS), None):
            raise forms.ValidationError(f"{unknown!r} is not one of {', '.join(DAYS)}.")
        return [day for day in DAYS if day in days] or None


def resource_sections(form: forms.BaseForm) -> list[FormSection]:
    offered = OfferedResources(form)
    fields = offered.fields("max", ("resources", "max"), "Max", with_totals=True)
    guaranteed = offered.fields("guaranteed", ("resources", "guaranteed"), "Guaranteed")
    return [
        FormSection(
            "Resources", fields, "Each amount replaces the queue's own. An empty field leaves it alone."
        ),
        FormSection("Guarantee", guaranteed, folded=True),
    ]


class ScheduleForm(PartForm):
    def sections(self) -> list[FormSection]:
        basics = {
            "name": StringField("name", "Name", "Lower-case letters, digits and dashes.", 6, required=True),
            "queue": StringField(
                "queue", "Queue", "Its whole path.", 6, required=True, placeholder="root.batch"
            ),
            "description": StringField("description", "Description"),
        }
        window = {
            "start": StringField("from", "From", width=3, required=True, placeholder="22:00"),
            "end": StringField("to", "To", width=3, required=True, placeholder="06:00"),
            "time_zone": StringField(
                "timeZone", "Time zone", width=6, required=True, placeholder="Europe/Berlin"
            ),
            "days": DayListField(
                "days", "Days", "On which it opens. Empty is every day.", placeholder="mon, tue"
            ),
        }
        applications = {
            "max_applications": NumberField("maxApplications", "Most running applications", width=6)
        }
        return [
            FormSection("", basics),
            FormSection("Window", window, "If it does not end after it starts, it ends on the next day."),
            *resource_sections(self),
            FormSection("Applications", applications, folded=True),
        ]
