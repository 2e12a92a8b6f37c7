"""Checks of schedules and adjustments, each by itself and then together."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from ykconsole.engine.policy.combinations import check_combinations
from ykconsole.engine.policy.document import Policy, ScheduleSpec
from ykconsole.engine.policy.effective import Adjustment, Effect, configured_queues, describe_settings
from ykconsole.engine.policy.windows import zone_names
from ykconsole.engine.problems import Problem, join_path
from ykconsole.engine.queues.findings import ProblemCollector
from ykconsole.engine.queues.model import QueueConfig
from ykconsole.engine.queues.names import ROOT, path_and_ancestors, quoted

MAX_SCHEDULES = 200
# A file is valid or not whenever it is checked, so its schedules are followed through one fixed year.
SAMPLE_YEAR = datetime(2027, 1, 1, tzinfo=UTC)
_TIME = re.compile("([01][0-9]|2[0-3]):[0-5][0-9]")
_NAME = re.compile("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_NAME_RULE = "must be up to 63 lower-case letters, digits and dashes, with no dash at an end"

_cached_check: tuple[Policy, list[Problem]] | None = None


def check_schedules(policy: Policy, has_valid_queues: bool) -> Iterator[Problem]:
    if len(policy.schedules) > MAX_SCHEDULES:
        yield Problem(
            "spec.schedules", f"has {len(policy.schedules):,} entries; the limit is {MAX_SCHEDULES}"
        )
        return
    queues, names, problems = configured_queues(policy.scheduler), set(), []
    for index, schedule in enumerate(policy.schedules):
        own = list(_check_schedule(schedule, queues))
        if schedule.name in names:
            own.append(Problem("name", f"another schedule is already named {schedule.name}"))
        names.add(schedule.name)
        problems += [replace(p, path=join_path(f"spec.schedules[{index}]", p.path)) for p in own]
    yield from problems
    if has_valid_queues and all(problem.severity != "error" for problem in problems):
        yield from _check_together(Policy(scheduler=policy.scheduler, schedules=policy.schedules))


def _check_together(policy: Policy) -> list[Problem]:
    """The last result is cached, because most edits change neither the queues nor the schedules."""
    global _cached_check
    cached = _cached_check  # read once, since another thread may replace it
    if cached is None or cached[0] != policy:
        cached = _cached_check = policy, list(check_combinations(policy, (), SAMPLE_YEAR))
    return cached[1]


def _check_schedule(schedule: ScheduleSpec, queues: Mapping[str, QueueConfig]) -> Iterator[Problem]:
    if not _NAME.fullmatch(schedule.name):
        yield Problem("name", _NAME_RULE)
    for field, text in ("from", schedule.start), ("to", schedule.end):
        if not _TIME.fullmatch(text):
            yield Problem(field, f"{quoted(text)} is not a time of day; write 00:00 to 23:59, such as 06:30")
    if schedule.time_zone not in zone_names():
        cause = f"{quoted(schedule.time_zone)} is not a time zone; write one such as Europe/Berlin or UTC"
        yield Problem("timeZone", cause)
    if not describe_settings(schedule):
        yield Problem("", "sets nothing; give it resources or maxApplications")
    yield from _check_queue(schedule, queues)


def _check_queue(effect: Effect, queues: Mapping[str, QueueConfig]) -> Iterator[Problem]:
    if effect.queue.lower() == ROOT:
        yield Problem("queue", "must be a queue below root, which is the whole cluster")
    elif effect.queue.lower() not in queues:
        cause = f"the policy has no queue {quoted(effect.queue)}; give its whole path, such as root.batch"
        yield Problem("queue", cause)
    if effect.resources:
        collector = ProblemCollector()
        collector.check_amounts("resources.guaranteed", effect.resources.guaranteed)
        collector.check_amounts("resources.max", effect.resources.max)
        yield from collector.problems


def check_adjustment(adjustment: Adjustment, queues: Mapping[str, QueueConfig]) -> Iterator[Problem]:
    kind = adjustment.kind
    needed = {"loan": ("queue", "resources"), "pause": ("queue",), "exemption": ("namespace",)}[kind]
    given = {
        "queue": adjustment.queue,
        "namespace": adjustment.namespace,
        "resources": describe_settings(adjustment),
    }
    if wrong := [field for field, value in given.items() if bool(value) != (field in needed)]:
        for field in wrong:
            yield Problem(field, f"{'is required for' if field in needed else 'has no place in'} this {kind}")
    elif kind == "exemption":
        if not _NAME.fullmatch(adjustment.namespace):
            yield Problem("namespace", _NAME_RULE)
    else:
        # It has no review at which somebody would read a warning, such as that `cpu` has no effect.
        yield from (replace(problem, severity="error") for problem in _check_queue(adjustment, queues))
        names = [queues[path].name for path in path_and_ancestors(adjustment.queue) if path in queues]
        if kind == "pause" and (name := next((each for each in names if each != each.lower()), None)):
            cause = f"a pause is a limit, and the scheduler ignores limits in and below {name}"
            yield Problem("queue", f"{cause}. Spell that name in lower case first")


def check_adjustments(policy: Policy, adjustments: Sequence[Adjustment], now: datetime) -> list[Problem]:
    """Return why a valid policy cannot be in force with these adjustments, from now on."""
    if not adjustments:
        return []
    queues = configured_queues(policy.scheduler)
    problems = [
        Problem("", f"{each} needs its queue to stay as it is named. Wait for its end, or have it ended")
        for each in adjustments
        if any(check_adjustment(each, queues))
    ]
    return problems or list(check_combinations(policy, adjustments, now))
