"""What a caller may see of the cluster. Every page, endpoint and metric that teams can reach starts here."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from django.db import connection
from django.db.models import Model, Q, QuerySet
from django.db.models.query import ModelIterable
from msgspec.structs import replace

from ykconsole.accounts.roles import Actor, Membership
from ykconsole.engine.applications.mismatches import MISMATCH_TEXTS
from ykconsole.engine.applications.reasons import CAUSE_LABELS, Reason
from ykconsole.engine.patterns import literal_prefix
from ykconsole.workloads.models import Application, Pod, Preemption, QueueSample, SchedulerQueue
from ykconsole.workloads.models.applications import OTHERS

M = TypeVar("M", bound=Model)

_QUEUE_COLUMNS: dict[type[Model], str] = {SchedulerQueue: "path", QueueSample: "queue"}


def visible(actor: Actor, rows: QuerySet[M]) -> QuerySet[M]:
    """Return the rows that the actor may see. For a team, the objects come without other teams' names."""
    if not actor.is_scoped:
        return rows
    if not (membership := actor.membership):
        return rows.none()
    if column := _QUEUE_COLUMNS.get(rows.model):
        return rows.filter(in_own_queues(actor, column))
    rows = rows.filter(namespace__in=namespaces_in(membership, rows.model))

    class Redacting(ModelIterable):  # type: ignore[type-arg]
        def __iter__(self) -> Iterator[Any]:
            return (redacted(actor, row) for row in super().__iter__())

    # Django keeps this through filters and slices, so no view can forget it.
    rows._iterable_class = Redacting
    return rows


def in_own_queues(actor: Actor, column: str) -> Q:
    if not actor.is_scoped:
        return Q()
    queues = [team.queue.lower() for team in actor.membership.teams] if actor.membership else []
    below = (Q(**{f"{column}__startswith": f"{queue}."}) for queue in queues)
    return Q(Q(**{f"{column}__in": queues}), *below, _connector=Q.OR)


def namespaces_in(membership: Membership, model: type[Model]) -> list[str]:
    """Return the teams' namespaces that occur in a table, which includes deleted ones."""
    if model not in membership.namespaces:
        table = connection.ops.quote_name(model._meta.db_table)
        # One step in the index for each name. DISTINCT would read every row.
        with connection.cursor() as cursor:
            cursor.execute(
                f"WITH RECURSIVE names(name) AS (SELECT min(namespace) FROM {table} UNION ALL "
                f"SELECT (SELECT min(namespace) FROM {table} WHERE namespace > names.name) "
                "FROM names WHERE name IS NOT NULL) SELECT name FROM names WHERE name IS NOT NULL"
            )
            names = [name for (name,) in cursor.fetchall()]
        starts = tuple(literal_prefix(each) for team in membership.teams for each in team.namespaces)
        membership.namespaces[model] = [
            name for name in names if name.startswith(starts) and membership.has_namespace(name)
        ]
    return membership.namespaces[model]


def redacted(actor: Actor, row: M) -> M:
    """Take other teams' names out of one of the actor's own rows. Do not save it afterwards."""
    if actor.is_scoped and actor.membership and (redact := _REDACTIONS.get(type(row))):
        redact(actor.membership, row)
    return row


def queue_name(membership: Membership, path: str) -> str:
    return OTHERS if membership.hides_queue(path) else path


def _reason(reason: Reason, is_foreign: bool) -> Reason:
    if not is_foreign:
        return reason.without_names()
    message = f"{CAUSE_LABELS[reason.cause]}, in an application or a queue of another team."
    return replace(reason, message=message, queue="", unnamed="")


def _redact_application(membership: Membership, app: Application) -> None:
    is_foreign = membership.hides_queue(app.queue)
    app.queue = queue_name(membership, app.queue)
    app.reasons = tuple(_reason(reason, is_foreign) for reason in app.reasons)
    if not all(map(membership.has_namespace, app.namespaces)):
        app.namespaces = (*filter(membership.has_namespace, app.namespaces), OTHERS)
        app.outcome_detail = ""
        app.reasons = tuple(_reason(reason, is_foreign=True) for reason in app.reasons)
        app.mismatches = tuple(replace(m, message=f"{MISMATCH_TEXTS[m.kind][0]}.") for m in app.mismatches)


def _redact_pod(membership: Membership, pod: Any) -> None:
    if hasattr(pod, "application_reasons"):
        joined = pod.application_namespace and not membership.has_namespace(pod.application_namespace)
        is_foreign = bool(joined) or membership.hides_queue(pod.application_queue or "")
        pod.application_reasons = tuple(_reason(reason, is_foreign) for reason in pod.application_reasons)
        if joined:
            pod.application_pk = None
    pod.queue = queue_name(membership, pod.queue)


def _redact_preemption(membership: Membership, row: Preemption) -> None:
    row.queue = queue_name(membership, row.queue)
    is_own = membership.has_namespace(row.taker_namespace) and not membership.hides_queue(row.taker_queue)
    if (row.taker_app_id or row.taker_uid) and not is_own:
        row.taker_uid = row.taker_namespace = row.taker_name = ""
        row.taker_app_id = row.taker_queue = OTHERS


_REDACTIONS: dict[type[Model], Callable[[Membership, Any], None]] = {
    Application: _redact_application,
    Pod: _redact_pod,
    Preemption: _redact_preemption,
}
