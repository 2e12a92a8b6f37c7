"""What one run of an application did: its jobs, its outcome and its preemptions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Protocol

from django.db.models import Q, QuerySet

from ykconsole.accounts.roles import COMMAND_LINE, Actor
from ykconsole.engine.applications.history import MAX_TRANSITIONS, Transition
from ykconsole.engine.applications.lifecycle import ApplicationState
from ykconsole.engine.applications.outcomes import Job, PodLife, jobs_of, last_known_outcome
from ykconsole.engine.queues.amounts import describe_request
from ykconsole.workloads.models import Application, Pod, PodRecord, Preemption
from ykconsole.workloads.scope import redacted

# A page shows the jobs of the live pods, and of this many others.
MAX_ENDED_PODS = 10_000
_ROUNDING = timedelta(seconds=1)
_COLUMNS = PodLife.__struct_fields__


class Run(Protocol):
    @property
    def app_id(self) -> str: ...
    @property
    def submitted_at(self) -> datetime: ...
    @property
    def finished_at(self) -> datetime | None: ...


def _lives(
    app_ids: Iterable[str], since: datetime, until: datetime | None = None, limit: int | None = None
) -> dict[str, list[PodLife]]:
    """Return the pods that were live at some time from `since` to `until`, by application id."""
    own = Q(app_id__in=app_ids, placeholder=False) & (Q(created_at__lte=until) if until else Q())
    lives = defaultdict(list)
    # The mirror comes first, so that a pod that is archived between the two queries is not lost.
    mirrored = Pod.objects.filter(own).exclude(ended_at__lt=since)
    uids = set()
    for app_id, uid, live, phase, *columns in mirrored.values_list(
        "app_id", "uid", "live", "phase", *_COLUMNS
    ):
        life = PodLife(*columns)
        if not live:  # an earlier version, or an outage, may have left these empty
            life.ended_at, life.outcome = (
                life.ended_at or life.created_at,
                life.outcome or last_known_outcome(phase),
            )
        lives[app_id].append(life)
        uids.add(uid)
    records = PodRecord.objects.filter(own, ended_at__gte=since).values_list("app_id", "uid", *_COLUMNS)
    for app_id, uid, *columns in records.order_by("-ended_at")[:limit] if limit else records:
        if uid not in uids:
            lives[app_id].append(PodLife(*columns))
    return lives


def _jobs(run: Run, lives: Iterable[PodLife]) -> list[Job]:
    since, until = run.submitted_at - _ROUNDING, run.finished_at
    return jobs_of(
        life
        for life in lives
        if not (life.ended_at and life.ended_at <= since) and not (until and life.created_at > until)
    )


def jobs_of_runs(runs: Sequence[Run]) -> list[list[Job]]:
    """Return each run's jobs. Runs of about the same age share their queries."""
    by_day: dict[object, list[Run]] = defaultdict(list)
    for run in runs:
        by_day[run.submitted_at.date()].append(run)
    lives = {
        day: _lives({run.app_id for run in alike}, min(run.submitted_at for run in alike) - _ROUNDING)
        for day, alike in by_day.items()
    }
    return [_jobs(run, lives[run.submitted_at.date()].get(run.app_id, ())) for run in runs]


def recent_jobs(run: Application, actor: Actor = COMMAND_LINE) -> list[Job]:
    lives = _lives([run.app_id], run.submitted_at - _ROUNDING, run.finished_at, MAX_ENDED_PODS)
    return _jobs(run, (life for life in lives.get(run.app_id, ()) if actor.sees_namespace(life.namespace)))


def preemptions_of(run: Application) -> QuerySet[Preemption]:
    """Return the preemptions in which the run lost a pod or took one's place, newest first."""
    during = Q(at__gte=run.submitted_at) & (Q(at__lte=run.finished_at) if run.finished_at else Q())
    return Preemption.objects.filter(Q(app_id=run.app_id) | Q(taker_app_id=run.app_id), during).order_by(
        "-at"
    )


def timeline_of(run: Application, actor: Actor = COMMAND_LINE) -> list[Transition]:
    """Return the run's changes of state together with its preemptions, oldest first."""
    steps = list(run.timeline)
    for preemption in preemptions_of(run)[:MAX_TRANSITIONS]:
        earlier = (step.state for step in reversed(run.timeline) if step.at <= preemption.at)
        redacted(actor, preemption)
        if not actor.sees_namespace(preemption.namespace):
            verb = "It lost" if preemption.app_id == run.app_id else "It preempted"
            note = f"{verb} a pod of another team, which held {describe_request(preemption.resources)}."
        elif preemption.app_id == run.app_id:
            note = f"{preemption}."
        else:
            note = f"It preempted {preemption.victim}, of {preemption.app_id} in {preemption.queue}."
        steps.append(Transition(preemption.at, next(earlier, ApplicationState.SUBMITTED), note=note))
    return sorted(steps, key=lambda step: step.at) if len(steps) > len(run.timeline) else steps
