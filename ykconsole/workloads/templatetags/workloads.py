from typing import Any

from django import template
from msgspec.structs import replace

from ykconsole.accounts.roles import UNAUTHENTICATED, Actor
from ykconsole.engine.applications.reasons import CAUSE_LABELS, Cause
from ykconsole.workloads import mirror, tables, usage_tables
from ykconsole.workloads.freshness import freshness_of, shortened_history
from ykconsole.workloads.models import Preemption, Source

register = template.Library()
register.filter("state_badge", tables.state_badge)
register.filter("outcome_badge", tables.outcome_badge)
register.filter("queue_link", tables.queue_link)
register.filter("excess_notice", usage_tables.excess_notice)


@register.filter
def seen_by(queue: str, actor: Actor) -> bool:
    return actor.sees_queue(queue)


@register.filter
def cause_label(cause: Cause) -> str:
    return CAUSE_LABELS[cause]


@register.inclusion_tag("workloads/freshness.html", takes_context=True)
def freshness(context: template.Context) -> dict[str, Any]:
    """Render a warning for each kind of stale data. The fragment refreshes itself."""
    sources = mirror.sources()
    state = freshness_of(sources)
    # An error, or an item that is set aside, may name anybody.
    is_scoped = (context.get("actor") or UNAUTHENTICATED).is_scoped
    stale = [replace(source, error="") for source in state.stale] if is_scoped else state.stale
    scheduler = [source for source in stale if source.name in (Source.SCHEDULER, Source.QUEUES)]
    cluster = sorted((s for s in stale if s not in scheduler), key=lambda source: source.name != Source.PODS)
    groups = (
        ("The scheduler's data", scheduler[::-1]),
        (f"The list of {cluster[0].name}" if cluster else "", cluster),
    )
    return {
        "stale": [(label, found[0]) for label, found in groups if found],
        "set_aside": None if is_scoped else state.set_aside,
        "is_incomplete": is_scoped and state.set_aside,
        "dropped_before": shortened_history(),
        "no_scheduler": bool(sources) and Source.SCHEDULER not in sources,
    }


@register.inclusion_tag("workloads/revision_preemptions.html")
def revision_preemptions(number: int) -> dict[str, Any]:
    rows = Preemption.objects.filter(revision=number).order_by("-at")
    return {"number": number, "total": rows.count(), "newest": rows[:5]}
