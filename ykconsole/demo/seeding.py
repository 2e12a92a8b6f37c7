"""The sample install: a short history, a few open changes, and a cluster to try them on."""

from datetime import timedelta
from typing import Any

import msgspec
from django.utils import timezone
from msgspec.structs import replace

from ykconsole.accounts.roles import Actor, Role
from ykconsole.changes import adjustments, lifecycle, publishing
from ykconsole.demo.cluster import sample_policy
from ykconsole.demo.mirror import seed_mirror
from ykconsole.demo.real_use import seed_real_use
from ykconsole.engine.policy.document import NamespacePatternSpec, Policy, Routing, ScheduleSpec
from ykconsole.engine.queues.model import QueueResources, SchedulerConfig
from ykconsole.policy import draft
from ykconsole.policy.models import Change
from ykconsole.policy.published import newest_revision

AUTHOR = Actor("sample", Role.ADMIN)
SCHEDULE = ScheduleSpec(
    name="nightly-reports",
    description="Reports catch up while the analysts sleep",
    queue="root.analytics.reports",
    days=("mon", "tue", "wed", "thu", "fri"),
    start="22:00",
    end="06:00",
    time_zone="Europe/Berlin",
    resources=QueueResources(max={"vcore": "32", "memory": "128Gi"}),
)


def seed(with_timetable: bool = False) -> None:
    """Write the sample policy history if there is none, and replace the mirror.

    The history is written only once, so that what a user publishes survives a restart.
    With the timetable, what is in force depends on the time of day.
    """
    with draft.locked():
        if not newest_revision() and not Change.objects.exists():
            _write_history(replace(sample_policy(), schedules=(SCHEDULE,) * with_timetable))
            if with_timetable:
                _lend()
    seed_mirror()
    seed_real_use()


def _lend() -> None:
    loan = adjustments.AdjustmentRequest(
        queue="root.web.search",
        resources=QueueResources(max={"vcore": "32"}),
        until=(timezone.now() + timedelta(days=3)).isoformat(),
        reason="Rebuilding the search index",
    )
    adjustments.make(loan, AUTHOR)


def _write_history(final: Policy) -> None:
    audited = tuple(replace(override, mode="audit") for override in final.overrides)
    for message, policy in (
        ("Adopt the cluster's queues", Policy(scheduler=final.scheduler)),
        ("Try overrides in audit mode", Policy(scheduler=final.scheduler, overrides=audited)),
        ("Enforce the batch and interactive overrides", replace(final, routing=Routing())),
        ("Route new pods to YuniKorn", final),
    ):
        publishing.apply(policy, AUTHOR, f"Sample: {message}")

    edits: dict[str, dict[str, Any]] = {
        "batch": {"cpu_request_to_limit_percent": 25},
        "services-trial": {"mode": "enforce"},
    }
    overrides = tuple(replace(override, **edits.get(override.name, {})) for override in final.overrides)
    patterns = (*final.namespace_patterns, NamespacePatternSpec(pattern="^sandbox$"))
    scheduler = msgspec.json.decode(msgspec.json.encode(final.scheduler))
    teams = {team["name"]: team for team in scheduler["partitions"][0]["queues"][0]["queues"]}
    teams["ml"]["queues"][0]["resources"]["max"]["vcore"] = "48"
    for author, title, policy in (
        ("sample-platform", "Overcommit batch and services", replace(final, overrides=overrides)),
        ("sample-security", "Leave the sandbox alone", replace(final, namespace_patterns=patterns)),
        (
            "sample-ml",
            "Less CPU for training",
            replace(final, scheduler=msgspec.convert(scheduler, SchedulerConfig)),
        ),
    ):
        draft.replace_draft(lifecycle.open_change(Actor(author, Role.EDITOR), title), policy)
