"""Which team a namespace, a queue or a person belongs to, and the checks of `spec.teams`."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from ykconsole.engine.patterns import Patterns, check_pattern, literal_prefix
from ykconsole.engine.policy.document import Policy, TeamSpec
from ykconsole.engine.problems import Problem
from ykconsole.engine.queues.acl import admits
from ykconsole.engine.queues.names import ROOT, is_queue_name, path_and_ancestors, quoted
from ykconsole.engine.queues.tree import default_partition, root_of, walk

MAX_TEAMS = 2_000
NAME_RULE = "must be up to 50 lower-case letters, digits and dashes, with no dash at an end"
QUEUE_RULE = "must be the full name of a queue below root, such as root.ml"
TEAM_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,48}[a-z0-9])?")
_EXACT = re.compile(r"\^([-a-z0-9]+)\$")
_PREFIX = re.compile(r"\^([-a-z0-9]+)(?:\.\*\$?)?")


def may_overlap(first: str, second: str) -> bool:
    """Return whether one name may match both patterns. False is certain, and True is not."""
    for exact, other in (first, second), (second, first):
        if name := _EXACT.fullmatch(exact):
            named = _EXACT.fullmatch(other)
            return name[1] == named[1] if named else name[1].startswith(literal_prefix(other))
    one, two = literal_prefix(first), literal_prefix(second)
    return one.startswith(two) or two.startswith(one)


class TeamDirectory:
    """A policy's teams. A namespace that several match belongs to the one with the longest pattern."""

    def __init__(self, teams: Sequence[TeamSpec]) -> None:
        self.by_name = {team.name: team for team in teams}
        self.groups = frozenset(team.group for team in teams)
        self._by_queue = {team.queue.lower(): team for team in teams}
        claims = ((pattern, team) for team in teams for pattern in team.namespaces)
        self._claims = sorted(claims, key=lambda claim: (-len(claim[0]), claim[1].name))
        self._patterns = Patterns(pattern for pattern, _ in self._claims)
        self.of_namespace = functools.lru_cache(maxsize=20_000)(self.find_namespace)

    def find_namespace(self, name: str) -> TeamSpec | None:
        found = self._patterns.matching(name) if name else ()
        return self._claims[min(found)][1] if found else None

    def of_queue(self, path: str) -> TeamSpec | None:
        return next(filter(None, map(self._by_queue.get, path_and_ancestors(path.lower()))), None)

    def confines(self, team: TeamSpec, pattern: str) -> bool:
        """Return whether every namespace that the pattern can ever match is this team's."""
        if exact := _EXACT.fullmatch(pattern):
            return self.find_namespace(exact[1]) == team
        start = literal_prefix(pattern)
        wider = {
            own
            for own in team.namespaces
            if own == pattern or ((prefix := _PREFIX.fullmatch(own)) and start.startswith(prefix[1]))
        }
        for claimed, owner in self._claims if wider else ():
            if owner == team and claimed in wider:
                return True
            if owner != team and may_overlap(claimed, pattern):
                return False
        return False

    @cached_property
    def _people(self) -> dict[tuple[str, str], list[tuple[str, bool]]]:
        index = defaultdict(list)
        for team in self.by_name.values():
            for people, leads in (team.members, False), (team.leads, True):
                for kind, names in ("user", people.users), ("group", people.groups):
                    for name in names:
                        index[kind, name].append((team.name, leads))
        return index

    def teams_of(self, user: str, groups: Iterable[str]) -> tuple[frozenset[str], frozenset[str]]:
        """Return the names of the teams that somebody is in, and of those among them that they lead."""
        keys = (("user", user), *(("group", group) for group in groups))
        found = [entry for key in keys for entry in self._people.get(key, ())]
        return frozenset(name for name, _ in found), frozenset(name for name, leads in found if leads)


def team_claims(policy: Policy) -> dict[str, tuple[str, ...]]:
    """Return all that admission reads of the teams."""
    return {team.name: team.namespaces for team in policy.teams}


def is_below_root(queue: str) -> bool:
    top, *levels = queue.lower().split(".")
    return top == ROOT and bool(levels) and all(map(is_queue_name, levels))


def check_teams(policy: Policy) -> Iterator[Problem]:
    if not policy.teams:
        return
    partition = policy.scheduler and default_partition(policy.scheduler)
    queues = dict(walk(root_of(partition))) if partition else None
    owners = {team.queue.lower(): team for team in reversed(policy.teams)}
    names: set[str] = set()
    patterns: dict[str, str] = {}
    rules = [rule.name.lower() for rule in partition.placementrules] if partition else []
    is_open, pods_name_queues = False, "provided" in rules or not rules
    for index, team in enumerate(policy.teams):
        path, queue = f"spec.teams[{index}]", team.queue.lower()
        if not TEAM_NAME.fullmatch(team.name):
            yield Problem(f"{path}.name", NAME_RULE)
        if team.name in names:
            yield Problem(f"{path}.name", f"another team is already named {team.name}")
        names.add(team.name)
        above = list(path_and_ancestors(queue))
        if not is_below_root(queue):
            yield Problem(f"{path}.queue", QUEUE_RULE)
        elif other := next((owners[each] for each in above if owners.get(each, team) is not team), None):
            yield Problem(f"{path}.queue", f"{queue} is within the queue of the team {other.name}")
        elif queues is not None and queue not in queues:
            # As an error, it would keep editors from importing queues, since only admins change teams.
            yield Problem(
                f"{path}.queue", f"there is no queue {queue}, so its leads have none to edit", "warning"
            )
        elif queues is not None and pods_name_queues and not is_open:
            acls = (acl for each in above[1:] for acl in (queues[each].submitacl, queues[each].adminacl))
            if is_open := any(admits(acl, "", ()) for acl in acls):
                cause = f"a queue above {queue} is open to everyone, so any pod can ask for the team's queues"
                yield Problem(f"{path}.queue", cause, "warning")
        for position, pattern in enumerate(team.namespaces):
            place = f"{path}.namespaces[{position}]"
            yield from check_pattern(pattern, place)
            if patterns.setdefault(pattern, team.name) != team.name:
                yield Problem(place, f"{quoted(pattern)} already belongs to the team {patterns[pattern]}")
            elif not pattern.startswith("^"):
                cause = f"{quoted(pattern)} matches every name that contains it; start it with ^"
                yield Problem(place, cause, "warning")
    if policy.identity.bypass_auth or not policy.routing.enabled:
        cause = "pods get their team's group only while routing is on and bypassAuth is off"
        yield Problem("spec.teams", cause, "warning")
