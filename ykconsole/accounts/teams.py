"""Which teams a caller is in, and which routes that opens. A route that is not listed here is closed."""

from collections.abc import Sequence

from django.conf import settings
from django.utils.module_loading import import_string

from ykconsole.accounts.models import Token, User
from ykconsole.accounts.roles import Actor, Membership, Role
from ykconsole.engine.policy.teams import TeamDirectory

# Listing a route promises that its view gives a team only what is that team's.
MEMBERS_READ = frozenset(
    """
    dashboard:dashboard changes:draft-banner teams:list teams:team teams:start api:teams common:metrics
    workloads:applications workloads:application workloads:pods workloads:pod workloads:pending
    workloads:preemptions workloads:usage workloads:queue workloads:report workloads:freed workloads:freshness
    api:applications api:application api:application-pods api:application-jobs api:pods api:pending
    api:preemptions api:usage-queues api:usage-history api:usage-report api:usage-overrides
    accounts:tokens api:whoami common:api-browser common:schema api:policy-schema
    """.split()  # noqa: SIM905
)
MEMBERS_WRITE = frozenset(
    """
    explain:explain api:explain accounts:password api:password
    accounts:token-add accounts:token-revoke api:token-list api:token-detail
    """.split()  # noqa: SIM905
)
LEADS_WRITE = frozenset(
    """
    policy:queue policy:queue-add policy:queue-delete
    policy:queue-limit policy:queue-limit-add policy:queue-limit-delete
    policy:overrides policy:override policy:override-add policy:override-delete
    api:queue-list api:queue-detail api:override-list api:override-detail
    api:draft-impact api:draft-impact-list teams:review teams:impact teams:discard
    """.split()  # noqa: SIM905
)
# These routes have other methods, which are closed.
LEADS_METHODS = {
    "api:draft": ("GET", "HEAD", "DELETE"),
    "api:revision-list": ("POST",),
}


def is_open_to_teams(actor: Actor, route: str, method: str = "GET") -> bool:
    if not actor.membership:
        return False
    if route in MEMBERS_WRITE or (route in MEMBERS_READ and method in ("GET", "HEAD")):
        return True
    return actor.is_lead and (route in LEADS_WRITE or method in LEADS_METHODS.get(route, ()))


def team_directory() -> TeamDirectory:
    """Return the published teams. They are in the policy, whose app is above this one."""
    directory: TeamDirectory = import_string(settings.TEAM_DIRECTORY)()
    return directory


def is_in_a_team(groups: Sequence[str]) -> bool:
    return bool(team_directory().teams_of("", groups)[0])


def membership_of(user: User | None, token: Token | None = None) -> Membership | None:
    """Look the caller up in the newest revision, so that leaving a team takes effect at once."""
    if token and not token.team and not user:
        return None
    if not (token and token.team) and (token or user or User()).current_role in (Role.EDITOR, Role.ADMIN):
        return None  # a team would add nothing
    directory = team_directory()
    teams = led = frozenset[str]()
    if user and user.is_current:
        # At many providers, people choose their own names.
        teams, led = directory.teams_of("" if user.single_sign_on else user.username, user.sso_groups)
    elif token and not user:
        teams = led = frozenset({token.team} & directory.by_name.keys())
    if token and token.role == Role.VIEWER:
        led = frozenset()
    return Membership(directory, teams, led) if teams else None
