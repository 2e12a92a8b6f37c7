"""How pods, jobs and applications ended. The scheduler does not say: it only knows that the pods are gone."""

import re
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from enum import StrEnum

from msgspec import Struct

from ykconsole.engine.applications.pods import ENDED_PHASES
from ykconsole.engine.k8s.status import OOM_KILLED, PodStatus

EVICTED = "Evicted"
MAX_REASON_LENGTH = 40
CRASH_LOOP_WINDOW = timedelta(minutes=6)  # the kubelet waits up to five before a restart
# The random end of a generated name, or the hash with which Argo ends a step's.
_GENERATED_END = re.compile(r"(.*-|.{58})(?:[bcdfghjklmnpqrstvwxz2456789]{5}|\d{7,10})")


class Outcome(StrEnum):
    """From the worst to the best."""

    FAILED = "failed"
    PREEMPTED = "preempted"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"
    SUCCEEDED = "succeeded"


OUTCOME_DESCRIPTIONS = {
    Outcome.FAILED: "It was refused, or a pod failed or was evicted and no later pod made up for it.",
    Outcome.PREEMPTED: "The scheduler took a pod away, and no later pod made up for it.",
    Outcome.CANCELLED: "Its pods were deleted before they ended.",
    Outcome.UNKNOWN: "Its pods were gone before ykconsole saw how they ended.",
    Outcome.SUCCEEDED: "Its pods ran to their end.",
}
_RANKS: dict[str, int] = {outcome: rank for rank, outcome in enumerate(Outcome)}


class Ending(Struct, frozen=True, gc=False):
    outcome: Outcome
    reason: str = ""  # in Kubernetes' words, such as OOMKilled
    exit_code: int | None = None


def ending_of(status: PodStatus, deleted_first: bool, ended_at: datetime) -> Ending:
    """Return how a pod ended. `deleted_first` means that it was still live when its deletion was asked for.

    The phase of such a pod only shows how it took the signal to stop.
    """
    terminations = status.terminations()
    failures = [each for each in terminations if each.exit_code] if status.phase != "Succeeded" else []
    worst = next((each for each in failures if each.reason == OOM_KILLED), next(iter(failures), None))
    exit_code = worst.exit_code if worst else 0 if status.phase == "Succeeded" and terminations else None
    # Kubernetes also sets this condition for an eviction that it then calls off.
    disruption = (
        status.condition("DisruptionTarget") if status.phase != "Succeeded" or deleted_first else None
    )
    if disruption and disruption.reason == "PreemptionByScheduler":
        return Ending(Outcome.PREEMPTED, disruption.reason, exit_code)
    if disruption or status.reason == EVICTED:
        return Ending(Outcome.FAILED, EVICTED, exit_code)
    if deleted_first or status.phase not in ENDED_PHASES:
        # A Job whose containers restart in place gives up by deleting the pod.
        if crash := status.last_crash(ended_at - CRASH_LOOP_WINDOW):
            return Ending(Outcome.FAILED, OOM_KILLED if crash.reason == OOM_KILLED else "", crash.exit_code)
        return Ending(Outcome.CANCELLED, "", exit_code)
    if status.phase == "Succeeded":
        return Ending(Outcome.SUCCEEDED, "", exit_code)
    reason = status.reason or (worst.reason if worst and worst.reason != "Error" else "")
    return Ending(Outcome.FAILED, reason[:MAX_REASON_LENGTH], exit_code)


def last_known_outcome(phase: str) -> Outcome:
    """Return the outcome of a pod that is gone, and whose end we did not see."""
    return {"Succeeded": Outcome.SUCCEEDED, "Failed": Outcome.FAILED}.get(phase, Outcome.UNKNOWN)


def describe_ending(reason: str, exit_code: int | None) -> str:
    return ", ".join(filter(None, (reason, f"exit code {exit_code}" if exit_code else "")))


class PodLife(Struct, gc=False):
    name: str
    namespace: str
    owner: str
    node: str
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    outcome: str
    end_reason: str
    exit_code: int | None
    oom_kills: int


class Job(Struct, rename="camel", gc=False):
    """The pods of one controller, or a pod that has none. Pods that a pod owns belong to that pod's job.

    `outcome` is null while a pod is live. `waitSeconds` is null until a pod has a node.
    """

    name: str
    namespace: str
    submitted_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    wait_seconds: float | None = None
    outcome: Outcome | None = None
    detail: str = ""
    pods: int = 0
    live_pods: int = 0
    running_pods: int = 0
    failed_pods: int = 0
    evicted_pods: int = 0
    preempted_pods: int = 0
    oom_kills: int = 0


def _must_complete(job_name: str) -> bool:
    """Other controllers delete their workers once the work is done, so a deletion says nothing there."""
    return job_name.startswith(("Job/", "Pod/"))


def jobs_of(pods: Iterable[PodLife]) -> list[Job]:
    """Group an application's pods into jobs, the newest first. Leave placeholders out of `pods`."""
    groups: dict[tuple[str, str], list[PodLife]] = {}
    job_of_pod, helpers = {}, []
    for pod in pods:
        if pod.owner.startswith("Pod/"):
            helpers.append(pod)
        else:
            job_of_pod[pod.namespace, pod.name] = key = pod.namespace, pod.owner or f"Pod/{pod.name}"
            groups.setdefault(key, []).append(pod)
    # A driver decides the outcome. It deletes its executors when it has no more use for them.
    helpers_of: dict[tuple[str, str], list[PodLife]] = {}
    for pod in helpers:
        key = job_of_pod.get((pod.namespace, pod.owner.removeprefix("Pod/")), (pod.namespace, pod.owner))
        helpers_of.setdefault(key, []).append(pod)
    jobs = [_job(*key, groups.get(key, []), helpers_of.get(key, [])) for key in groups | helpers_of]
    return sorted(jobs, key=lambda job: (job.submitted_at, job.name), reverse=True)


def _job(namespace: str, name: str, deciding: list[PodLife], helpers: list[PodLife]) -> Job:
    pods = [*deciding, *helpers]
    job = Job(name, namespace, min(pod.created_at for pod in pods), pods=len(pods))
    for pod in pods:
        job.live_pods += not pod.ended_at
        job.running_pods += bool(pod.started_at and not pod.ended_at)
        job.failed_pods += pod.outcome == Outcome.FAILED
        job.evicted_pods += pod.end_reason == EVICTED
        job.preempted_pods += pod.outcome == Outcome.PREEMPTED
        job.oom_kills += pod.oom_kills
    if started_at := min((pod.started_at for pod in pods if pod.started_at), default=None):
        job.started_at, job.wait_seconds = started_at, (started_at - job.submitted_at).total_seconds()
    if not job.live_pods:
        job.finished_at = max(pod.ended_at for pod in pods if pod.ended_at)
        if deciding:
            job.outcome, job.detail = _outcome_of_pods(deciding, _must_complete(name))
        else:
            job.outcome, job.detail = Outcome.UNKNOWN, f"{name} is not in this application"
    return job


def _outcome_of_pods(pods: Sequence[PodLife], must_complete: bool) -> tuple[Outcome, str]:
    harmless = {Outcome.SUCCEEDED}
    if not must_complete and any(pod.outcome == Outcome.SUCCEEDED for pod in pods):
        harmless.add(Outcome.CANCELLED)
    by_task: dict[str, list[PodLife]] = {}
    for pod in pods:
        # The name before its generated end has the completion index, or the step of a workflow.
        found = _GENERATED_END.fullmatch(pod.name)
        by_task.setdefault(found[1] if found else "", []).append(pod)
    final = [pod for attempts in by_task.values() for pod in _not_made_up_for(attempts, harmless)]
    if not final:
        return Outcome.SUCCEEDED, ""
    worst = min(final, key=lambda pod: (_RANKS[pod.outcome], -(pod.ended_at or pod.created_at).timestamp()))
    detail = describe_ending(worst.end_reason, worst.exit_code) if worst.outcome == Outcome.FAILED else ""
    ran = any(pod.node for pod in pods) or worst.outcome == Outcome.UNKNOWN
    return Outcome(worst.outcome), detail or ("" if ran else "never ran")


def _not_made_up_for(attempts: Sequence[PodLife], harmless: Collection[str]) -> list[PodLife]:
    """A controller that gives up makes no more pods. So a later pod that succeeded makes up for a failure."""
    last_success = max((pod.created_at for pod in attempts if pod.outcome == Outcome.SUCCEEDED), default=None)
    open_pods = [
        pod
        for pod in attempts
        if pod.outcome not in harmless and not (last_success and last_success >= _replaceable_at(pod))
    ]
    # A pod that ran after a failure or a preemption shows that the job went on, and so decides instead.
    last_start = max((pod.created_at for pod in attempts if pod.node), default=None)
    return [pod for pod in open_pods if not (last_start and last_start >= _replaceable_at(pod))] or open_pods


def _replaceable_at(pod: PodLife) -> datetime:
    """Return the earliest time at which a replacement can have been created. Times are in whole seconds.

    A pod that is deleted is replaced while it is still shutting down.
    """
    ended_by_itself = pod.outcome == Outcome.FAILED and pod.end_reason != EVICTED
    stopped_at = pod.ended_at if ended_by_itself else pod.started_at
    return max((stopped_at or pod.created_at).replace(microsecond=0), pod.created_at + timedelta(seconds=1))


def outcome_of_jobs(jobs: Sequence[Job]) -> tuple[Outcome, str]:
    """Return an application's outcome, which is that of its worst job, and a few words on it."""
    ended = [(job.outcome, job) for job in jobs if job.outcome]
    if any(outcome == Outcome.SUCCEEDED for outcome, _ in ended):
        ended = [each for each in ended if each[0] != Outcome.CANCELLED or _must_complete(each[1].name)]
    if not ended:
        return Outcome.UNKNOWN, ""
    outcome, worst = min(ended, key=lambda each: _RANKS[each[0]])
    alike = sum(each == outcome for each, _ in ended)
    share = f"{alike:,} of {len(ended):,} jobs" if alike < len(ended) else ""
    return outcome, ": ".join(filter(None, (share, worst.detail)))
