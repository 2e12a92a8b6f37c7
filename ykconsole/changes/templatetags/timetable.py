from typing import Any

from django import template

from ykconsole.engine.policy.delegation import bears_on
from ykconsole.engine.policy.document import TeamSpec
from ykconsole.engine.policy.effective import describe_settings
from ykconsole.engine.policy.windows import describe_window
from ykconsole.policy.published import published_teams
from ykconsole.timetable.in_force import in_force
from ykconsole.timetable.models import Adjustment

register = template.Library()


@register.inclusion_tag("changes/team_timetable.html", takes_context=True)
def team_timetable(context: template.Context, team: TeamSpec) -> dict[str, Any]:
    """Render the schedules and adjustments that bear on one team."""
    current, directory = in_force(), published_teams()
    adjustments = [
        row
        for row in Adjustment.objects.filter(ended_at=None)
        if (bears_on(row.queue, [team.queue]) if row.queue else directory.of_namespace(row.namespace) == team)
    ]
    open_now = current.switch.schedules if current.switch else []
    schedules = [
        (each, describe_settings(each), describe_window(each), each.name in open_now)
        for each in current.revision.policy.schedules
        if bears_on(each.queue, [team.queue])
    ]
    return {"actor": context["actor"], "adjustments": adjustments, "schedules": schedules}
