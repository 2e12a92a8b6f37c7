"""Policy validation, shared by forms, the API, files and publishing. Ranges and types are in `document`."""

import functools
import re
from collections.abc import Iterable, Iterator

import msgspec

from ykconsole.engine.k8s.selectors import check_selector
from ykconsole.engine.patterns import check_pattern, check_total_size
from ykconsole.engine.policy import published
from ykconsole.engine.policy.document import Identity, NamespacePatternSpec, OverrideSpec, Policy
from ykconsole.engine.policy.override_checks import check_reach
from ykconsole.engine.policy.teams import MAX_TEAMS, check_teams
from ykconsole.engine.policy.time_checks import check_schedules
from ykconsole.engine.problems import Problem, join_path
from ykconsole.engine.queues.configmaps import check_fits
from ykconsole.engine.queues.model import SchedulerConfig
from ykconsole.engine.queues.rule_checks import filter_patterns
from ykconsole.engine.queues.validation import check_scheduler
from ykconsole.engine.yaml.decoding import decode
from ykconsole.engine.yaml.document_part import DocumentPart
from ykconsole.engine.yaml.nodes import from_plain

MAX_OVERRIDES = 1_000
MAX_PATTERNS = 5_000
# These become one CEL expression in the webhook's registration.
MAX_TRUSTED_PATTERNS = 100

NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")

_cached_queue_check: tuple[SchedulerConfig, tuple[Problem, ...]] | None = None


def check_policy(policy: Policy) -> Iterator[Problem]:
    yield from check_policy_without_queues(policy)
    problems = list(check_queues(policy.scheduler, "spec.scheduler")) if policy.scheduler else []
    yield from problems
    if policy.schedules:
        yield from check_schedules(policy, all(problem.severity != "error" for problem in problems))


def check_queues(config: SchedulerConfig, path: str = "") -> Iterator[Problem]:
    """Return the problems of a queue configuration.

    The last result is cached, because an import is checked again when it is published, and most edits do not
    change the queues.
    """
    global _cached_queue_check
    cached = _cached_queue_check  # read once, since another thread may replace it
    if cached is None or cached[0] != config:
        cached = _cached_queue_check = config, (*check_scheduler(config), *check_fits(config))
    return _with_path_prefix(path, cached[1])


def check_policy_without_queues(policy: Policy) -> Iterator[Problem]:
    for field, items, maximum in (
        ("overrides", policy.overrides, MAX_OVERRIDES),
        ("namespacePatterns", policy.namespace_patterns, MAX_PATTERNS),
        ("teams", policy.teams, MAX_TEAMS),
    ):
        if len(items) > maximum:
            yield Problem(f"spec.{field}", f"has {len(items):,} entries; the limit is {maximum:,}")
            return
    if too_large := list(check_total_size(_patterns_of(policy), "spec")):
        yield from too_large
        return
    yield from _check_overrides(policy.overrides)
    yield from check_reach(policy.overrides)
    yield from _check_patterns(policy.namespace_patterns)
    yield from check_teams(policy)
    yield from _with_path_prefix("spec.identity", check_identity(policy.identity))
    if "yunikorn" in policy.routing.ignored_schedulers:
        cause = "cannot hold yunikorn, whose pods would then have no identity"
        yield Problem("spec.routing.ignoredSchedulers", cause)
    if not published.fits(published.encode(0, policy)):
        yield Problem("spec", "does not fit in a ConfigMap (1 MiB), even compressed")


def _patterns_of(policy: Policy) -> Iterator[str]:
    """Yield every pattern that a replica compiles."""
    identity = policy.identity
    yield from (override.namespace_selector.pattern for override in policy.overrides)
    yield from (entry.pattern for entry in policy.namespace_patterns)
    yield from (pattern for team in policy.teams for pattern in team.namespaces)
    yield from (
        *identity.system_users,
        *identity.external_users,
        *identity.external_groups,
        *identity.operators,
    )
    for partition in policy.scheduler.partitions if policy.scheduler else ():
        yield from filter_patterns(partition)


def _with_path_prefix(path: str, problems: Iterable[Problem]) -> Iterator[Problem]:
    return (msgspec.structs.replace(problem, path=join_path(path, problem.path)) for problem in problems)


def _check_types(part: DocumentPart) -> list[Problem]:
    """Run the decoder's type and range checks, which a value built in code has not been through."""
    return decode(from_plain(msgspec.to_builtins(part)), type(part)).problems


def _check_overrides(overrides: Iterable[OverrideSpec]) -> Iterator[Problem]:
    names: set[str] = set()
    priorities: dict[int, str] = {}
    for index, override in enumerate(overrides):
        path = f"spec.overrides[{index}]"
        yield from _with_path_prefix(path, check_override(override))
        if override.name in names:
            yield Problem(f"{path}.name", f"another override is already named {override.name}")
        if override.priority in priorities:
            taken = f"{override.priority} is already the priority of {priorities[override.priority]}"
            yield Problem(f"{path}.priority", f"{taken}; each override needs its own")
        names.add(override.name)
        priorities.setdefault(override.priority, override.name)


def check_override(override: OverrideSpec) -> Iterator[Problem]:
    if type_problems := _check_types(override):
        yield from type_problems
        return
    if not NAME.fullmatch(override.name):
        yield Problem(
            "name", "must be up to 63 lower-case letters, digits and dashes, with no dash at an end"
        )
    yield from check_selector(override.namespace_selector, "namespaceSelector")
    yield from check_selector(override.pod_selector, "podSelector")
    if override.namespace_selector.pattern:
        yield from check_pattern(override.namespace_selector.pattern, "namespaceSelector.pattern")


def _check_patterns(entries: Iterable[NamespacePatternSpec]) -> Iterator[Problem]:
    seen = set()
    for index, entry in enumerate(entries):
        path = f"spec.namespacePatterns[{index}]"
        yield from _with_path_prefix(path, check_namespace_pattern(entry))
        if (entry.list, entry.pattern) in seen:
            yield Problem(f"{path}.pattern", f"{entry.pattern!r} is already on the {entry.list} list")
        seen.add((entry.list, entry.pattern))


@functools.lru_cache(MAX_PATTERNS)
def check_namespace_pattern(entry: NamespacePatternSpec) -> tuple[Problem, ...]:
    return tuple(_check_types(entry) or check_pattern(entry.pattern, "pattern"))


def check_identity(identity: Identity) -> Iterator[Problem]:
    if type_problems := _check_types(identity):
        yield from type_problems
        return
    for field, patterns in (
        ("systemUsers", identity.system_users),
        ("externalUsers", identity.external_users),
        ("externalGroups", identity.external_groups),
        ("operators", identity.operators),
    ):
        if len(patterns) > MAX_TRUSTED_PATTERNS:
            yield Problem(field, f"has {len(patterns)} patterns; the limit is {MAX_TRUSTED_PATTERNS}")
            continue
        for index, pattern in enumerate(patterns):
            yield from check_pattern(pattern, f"{field}[{index}]")
            if not pattern.startswith("^"):
                message = (
                    f"{pattern!r} matches every name that contains it; start it with ^ and end it with $"
                )
                yield Problem(f"{field}[{index}]", message, "warning")
