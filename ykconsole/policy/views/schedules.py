"""Pages that edit the draft's schedules. The timetable lists them."""

from ykconsole.engine.policy.document import ScheduleSpec
from ykconsole.policy.forms.schedules import ScheduleForm
from ykconsole.policy.views.base import RowDeleteView, RowEditView

TIMETABLE_SECTION = ("Timetable", "changes:timetable")


class ScheduleEditView(RowEditView):
    kind, form_class, section = "schedule", ScheduleForm, TIMETABLE_SECTION

    def new_part(self) -> ScheduleSpec:
        zone = next((each.time_zone for each in self.draft.policy.schedules), "UTC")
        return ScheduleSpec(name="", queue="", start="", end="", time_zone=zone)


class ScheduleDeleteView(RowDeleteView):
    kind, section = "schedule", TIMETABLE_SECTION
