"""Columns and cells for applications, jobs and pods. Some detail pages use the cells too."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from ykconsole.common import html
from ykconsole.common.tables import Column
from ykconsole.engine.applications.admission_audit import ESCAPE_TEXTS, Escape
from ykconsole.engine.applications.lifecycle import ApplicationState, task_state
from ykconsole.engine.applications.outcomes import Job, Outcome, describe_ending
from ykconsole.engine.applications.reasons import CAUSE_LABELS, Reason
from ykconsole.engine.k8s.status import OOM_KILLED
from ykconsole.engine.queues.amounts import VCORE
from ykconsole.workloads import reports
from ykconsole.workloads.models import Application, Pod
from ykconsole.workloads.models.applications import OTHERS

MAX_RESOURCES_SHOWN = 10

_STATE_TONES = {
    ApplicationState.QUEUED: "warning",
    ApplicationState.RESERVING: "warning",
    ApplicationState.RUNNING: "success",
    ApplicationState.COMPLETING: "info",
    ApplicationState.SUBMITTED: "info",
    ApplicationState.FAILED: "danger",
    ApplicationState.REJECTED: "danger",
}


_OUTCOME_TONES = {Outcome.SUCCEEDED: "success", Outcome.FAILED: "danger", Outcome.PREEMPTED: "warning"}


def page_url(name: str, /, **query: str) -> str:
    return f"{reverse(f'workloads:{name}')}?{urlencode(query)}"


def state_badge(name: Any) -> SafeString:
    return html.badge(name, _STATE_TONES.get(name, "secondary"))


def outcome_badge(outcome: Any) -> SafeString:
    label = "Outcome unknown" if outcome == Outcome.UNKNOWN else outcome.capitalize()
    return html.badge(label, _OUTCOME_TONES.get(outcome, "secondary"))


def breakable(text: str) -> SafeString:
    return format_html('<span class="text-break">{}</span>', text)


def with_note(main: object, note: object) -> SafeString:
    return format_html('{}<div class="note">{}</div>', main, note) if note else format_html("{}", main)


def amount_lines(amounts: Mapping[str, int]) -> SafeString:
    """Return a line for each resource that is not zero. The unit shows which are CPU and memory."""
    lines = [
        (html.amount(name, amounts[name]), "" if name in (VCORE, "memory") else name)
        for name in html.shown_resources([amounts], MAX_RESOURCES_SHOWN)
        if amounts.get(name)
    ]
    return format_html_join("", '<div>{} <span class="note text-wrap">{}</span></div>', lines)


def queue_link(path: str) -> SafeString:
    if path == OTHERS:
        return format_html("{}", path)
    return html.link(page_url("queue", path=path), path) if path else html.BLANK


def reason_cell(found: Reason | None) -> SafeString:
    return (
        with_note(format_html("<strong>{}</strong>", CAUSE_LABELS[found.cause]), found.message)
        if found
        else html.BLANK
    )


def pod_name(pod: Pod) -> SafeString:
    return with_note(html.link(pod.get_absolute_url(), pod.name), pod.namespace)


def pod_application(pod: Any) -> SafeString:
    """Return a link to the pod's application. The pod must come from `with_application`.

    An ended pod may belong to an earlier run, so its link searches for all runs of the id.
    """
    if not pod.application_pk:
        return format_html("{}", pod.app_id or html.BLANK)
    latest = reverse("workloads:application", args=[pod.application_pk])
    return html.link(latest if pod.live else page_url("applications", q=pod.app_id), pod.app_id)


def pod_phase(pod: Pod) -> str:
    if pod.gone_at:
        return "Deleted" if pod.facts.live else f"{pod.phase}, deleted"
    return "Terminating" if pod.terminating else pod.phase


def pod_status(pod: Pod) -> SafeString:
    """Return the pod's outcome with its cause, or its phase while it has none."""
    notes = [describe_ending(pod.end_reason, pod.exit_code)]
    if pod.oom_kills > (pod.end_reason == OOM_KILLED):
        notes.append(f"{html.format_count(pod.oom_kills, 'OOM kill')}")
    notes.append("deleted" if pod.gone_at else "")
    main = outcome_badge(pod.known_outcome) if pod.known_outcome else pod_phase(pod)
    return format_html('{}<div class="note brief">{}</div>', main, ", ".join(filter(None, notes)))


def admission_cell(pod: Pod) -> SafeString:
    """Return how the pod escaped the policy, or else the name of its override."""
    if not pod.escape:
        return html.code(pod.override)
    return html.badge(
        ESCAPE_TEXTS[Escape(pod.escape)][0], "danger" if pod.escape == Escape.MISSED else "warning"
    )


def before_and_after(before: Any, after: Any, format_value: Callable[[Any], object] = str) -> SafeString:
    if before == after:
        return format_html("{}", format_value(after))
    return format_html('<span class="note">{} →</span> {}', format_value(before), format_value(after))


def _pod_application_cell(pod: Any) -> SafeString:
    joined = html.badge("Another namespace's", "danger") if pod.joined else ""
    return with_note(format_html("{} <div>{}</div>", pod_application(pod), joined), pod.owner)


_POD_NAME = Column("Pod", str, pod_name, sort="name")
_POD_APPLICATION = Column(
    "Application, owner",
    "app_id",
    _pod_application_cell,
    sort="app_id",
)
_POD_PHASE = Column("Phase", pod_phase, pod_status)
_POD_ADMISSION = Column("Admission", lambda pod: pod.escape or pod.override, admission_cell)


def _other_requests(pod: Pod) -> dict[str, int]:
    return {name: amount for name, amount in pod.requests.items() if name not in (VCORE, "memory", "pods")}


def _memory_and_others(pod: Pod) -> SafeString:
    others = _other_requests(pod)
    memory = before_and_after(pod.original_memory, pod.memory, html.memory)
    return with_note(memory, amount_lines(others))


def _amounts_text(amounts: Mapping[str, int]) -> str:
    return " ".join(f"{name}={amount}" for name, amount in sorted(amounts.items()))


_POD_REQUESTS = [
    Column("CPU request", "cpu", lambda p: before_and_after(p.original_cpu, p.cpu, html.cpu), numeric=True),
    Column("Memory request", "memory", _memory_and_others, numeric=True),
]
_POD_CREATED = Column("Created", "created_at", sort="created_at")
POD_COLUMNS = [_POD_NAME, _POD_APPLICATION, _POD_PHASE, _POD_ADMISSION, *_POD_REQUESTS, _POD_CREATED]
POD_CSV_COLUMNS = [
    Column("Owner", "owner"),
    Column("Original CPU request", "original_cpu"),
    Column("Original memory request", "original_memory"),
    Column("Other requests", lambda pod: _amounts_text(_other_requests(pod))),
    Column("Started", "started_at"),
    Column("Ended", "ended_at"),
    Column("Outcome", lambda pod: str(pod.known_outcome)),
    Column("End reason", "end_reason"),
    Column("Exit code", "exit_code"),
    Column("OOM kills", "oom_kills"),
]


def _pending_message(pod: Pod) -> str:
    reason = reports.reason_of(pod)
    return reason.message if reason else ""


PENDING_POD_COLUMNS = [
    _POD_NAME,
    Column("Why", _pending_message, lambda pod: reason_cell(reports.reason_of(pod))),
    _POD_APPLICATION,
    _POD_CREATED,
]


def _application_state(app: Application) -> str:
    unknown = app.state == ApplicationState.UNKNOWN
    badge = state_badge(f"Unknown: {app.core_state}" if unknown else app.state)
    if app.outcome:
        return format_html('{}<div class="note brief">{}</div>', outcome_badge(app.outcome), app.state)
    if app.finished_at:
        return badge
    return format_html(
        '{}<div class="note brief text-nowrap">for {}</div>', badge, html.duration(app.time_in_state)
    )


def _application_problem(app: Application) -> str:
    if app.mismatches:
        return with_note(html.badge("Out of sync", "danger"), app.mismatches[0].message)
    if app.outcome_detail and not app.reasons:
        return app.outcome_detail
    return reason_cell(next(iter(app.reasons), None))


def _application_holdings(app: Application) -> str:
    return with_note(f"{app.live_pods:,}", amount_lines(app.used))


def _application_name(app: Application) -> str:
    namespaces = ", ".join(app.namespaces[:3]) + (" …" if len(app.namespaces) > 3 else "")
    spans = html.badge("Spans namespaces", "warning") if app.spans_namespaces else ""
    return with_note(html.link(app.get_absolute_url(), app.app_id), format_html("{} {}", namespaces, spans))


APPLICATION_COLUMNS = [
    Column("Application", "app_id", _application_name, sort="app_id"),
    Column("State", "state", _application_state, sort="state"),
    Column(
        "Why",
        lambda app: " ".join(each.message for each in (*app.mismatches, *app.reasons[:1])),
        _application_problem,
    ),
    Column("Queue", "queue", lambda app: with_note(queue_link(app.queue), app.user), sort="queue"),
    Column("Live pods", "live_pods", _application_holdings, sort="live_pods", numeric=True),
    Column("Waited", "wait_seconds", lambda app: html.duration(app.wait_seconds), "wait_seconds", True),
    Column("Submitted", "submitted_at", sort="submitted_at"),
]
APPLICATION_CSV_COLUMNS = [
    Column("Namespaces", lambda app: " ".join(app.namespaces)),
    Column("User", "user"),
    Column("Core state", "core_state"),
    Column("Shim state (derived)", "shim_state"),
    Column("Reason", "reason"),
    Column("Finished", "finished_at"),
    Column("Outcome", "outcome"),
    Column("Outcome detail", "outcome_detail"),
    Column("Allocated", lambda app: _amounts_text(app.used)),
    Column("Pending", lambda app: _amounts_text(app.pending)),
]


def _ran_for(started_at: datetime | None, ended_at: datetime | None) -> str:
    return html.duration((ended_at or timezone.now()) - started_at if started_at else None)


def _shim_task(pod: Pod) -> str:
    return "Completed" if pod.gone_at else task_state(pod.facts)


def _pod_times(pod: Pod) -> SafeString:
    if not pod.started_at:
        return html.ago(pod.created_at)
    note = f"waited {html.duration(pod.wait_seconds)}, ran {_ran_for(pod.started_at, pod.ended_at)}"
    return with_note(html.ago(pod.created_at), note)


APPLICATION_POD_COLUMNS = [
    _POD_NAME,
    _POD_PHASE,
    Column("Shim task (derived)", _shim_task),
    Column("Node", "node", sort="node"),
    _POD_ADMISSION,
    *_POD_REQUESTS,
    Column("Created", "created_at", _pod_times, sort="created_at"),
]


def _job_status(job: Job) -> SafeString:
    if job.outcome:
        return with_note(outcome_badge(job.outcome), job.detail)
    return html.badge("Running", "success") if job.running_pods else html.badge("Waiting", "warning")


def _job_pods(job: Job) -> SafeString:
    counts = {
        "live": job.live_pods,
        "failed": job.failed_pods - job.evicted_pods,
        "evicted": job.evicted_pods,
    }
    counts |= {"preempted": job.preempted_pods, "OOM killed": job.oom_kills}
    return with_note(
        f"{job.pods:,}", ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    )


def _job_wait(job: Job) -> str:
    return html.duration((job.started_at or job.finished_at or timezone.now()) - job.submitted_at)


JOB_COLUMNS = [
    Column("Job", "name", lambda job: with_note(breakable(job.name), job.namespace)),
    Column("Outcome", "outcome", _job_status),
    Column("Pods", "pods", _job_pods, numeric=True),
    Column("Waited", "wait_seconds", _job_wait, numeric=True),
    Column("Ran", None, lambda job: _ran_for(job.started_at, job.finished_at), numeric=True),
    Column("Submitted", "submitted_at"),
]
