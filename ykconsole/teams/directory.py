"""The teams that a caller may see."""

from django.http import Http404

from ykconsole.accounts.roles import Actor
from ykconsole.engine.policy.document import TeamSpec
from ykconsole.policy.published import published_teams


def visible_teams(actor: Actor) -> list[TeamSpec]:
    if actor.is_scoped:
        return actor.membership.teams if actor.membership else []
    return list(published_teams().by_name.values())


def team_or_404(actor: Actor, name: str) -> TeamSpec:
    """Another's team is answered like one that does not exist."""
    if team := next((each for each in visible_teams(actor) if each.name == name), None):
        return team
    raise Http404
