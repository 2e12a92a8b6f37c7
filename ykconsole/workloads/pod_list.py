"""The pods in the mirror and the records of deleted ones, as one list."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cmp_to_key
from typing import Any

from django.db import connection
from django.db.models import F, OuterRef, Q, QuerySet, Subquery, TextField, Value
from django.db.models.functions import Coalesce, Collate

from ykconsole.accounts.roles import COMMAND_LINE, Actor
from ykconsole.workloads.bypasses import JOINED
from ykconsole.workloads.models import Application, Pod, PodRecord
from ykconsole.workloads.scope import redacted, visible

CHUNK = 1000


def _latest_run(column: str) -> Subquery:
    return Subquery(Application.objects.filter(app_id=OuterRef("app_id"), latest=True).values(column)[:1])


def with_application(pods: QuerySet[Pod]) -> QuerySet[Pod]:
    """Annotate each pod with the fields of its latest application that `reason_of` needs, and `joined`."""
    reasons = Coalesce(
        _latest_run("reasons"), Value("[]"), output_field=Application._meta.get_field("reasons")
    )
    return pods.annotate(
        application_pk=_latest_run("pk"),
        application_state=_latest_run("state"),
        application_namespace=_latest_run("namespace"),
        application_queue=_latest_run("queue"),
        application_reasons=reasons,
        joined=JOINED,
    )


def load_pods(uids: Sequence[str], actor: Actor = COMMAND_LINE) -> list[Pod]:
    """Return these pods in this order, with `with_application`'s attributes."""
    mirrored = with_application(visible(actor, Pod.objects.filter(uid__in=uids)))
    found: dict[str, Any] = {pod.uid: pod for pod in mirrored}
    if deleted := [uid for uid in uids if uid not in found]:
        records = visible(actor, PodRecord.objects.filter(uid__in=deleted)).select_related("sizes", "origin")
        pods = [redacted(actor, record.as_pod()) for record in records]
        runs = Application.objects.filter(app_id__in={pod.app_id for pod in pods}, latest=True)
        run_of = dict(visible(actor, runs).values_list("app_id", "pk"))
        for pod in pods:
            vars(pod).update(application_pk=run_of.get(pod.app_id), joined=False)
            found[pod.uid] = pod
    return [found[uid] for uid in uids if uid in found]


@dataclass(frozen=True)
class PodList:
    """It has as much of a queryset's interface as filters, tables and pagination use."""

    mirrored: QuerySet[Any]
    deleted: QuerySet[Any]
    ordering: tuple[str, ...] = ("-created_at", "uid")
    actor: Actor = COMMAND_LINE
    model = Pod

    @classmethod
    def of_all(cls, actor: Actor = COMMAND_LINE) -> "PodList":
        deleted = PodRecord.objects.annotate(live=Value(False))
        return cls(visible(actor, Pod.objects.all()), visible(actor, deleted), actor=actor)

    def apply(self, function: Callable[[QuerySet[Any]], QuerySet[Any]]) -> "PodList":
        return PodList(function(self.mirrored), function(self.deleted), self.ordering, self.actor)

    def all(self) -> "PodList":
        return self

    def none(self) -> "PodList":
        return self.apply(QuerySet.none)

    def filter(self, *conditions: Q, **lookups: Any) -> "PodList":
        return self.apply(lambda rows: rows.filter(*conditions, **lookups))

    def order_by(self, *names: str) -> "PodList":
        return replace(self, ordering=tuple(name.replace("pk", "uid") for name in names))

    def count(self, limit: int | None = None) -> int:
        count = self.mirrored[:limit].count()
        return count + self.deleted[: limit and limit - count].count()

    def __getitem__(self, part: slice) -> list[Pod]:
        return load_pods(list(itertools.islice(self._uids(part.stop), part.start, part.stop)), self.actor)

    def __iter__(self) -> Iterator[Pod]:
        uids = self._uids(None)
        while chunk := list(itertools.islice(uids, CHUNK)):
            yield from load_pods(chunk, self.actor)

    def _uids(self, limit: int | None) -> Iterator[str]:
        names = [name.lstrip("-") for name in self.ordering]
        signs = [-1 if name.startswith("-") else 1 for name in self.ordering]

        def keys(rows: QuerySet[Any]) -> Iterable[tuple[Any, ...]]:
            rows = rows.values_list(*names, F("uid"))
            # Asked for an order, the database may walk a whole index in the hope of early matches.
            if len(few := list(rows[: CHUNK + 1])) <= CHUNK:
                return sorted(few, key=cmp_to_key(compare))
            order = [
                _sortable(rows, name).desc() if sign < 0 else _sortable(rows, name).asc()
                for name, sign in zip(names, signs, strict=True)
                if name not in rows.query.annotations  # the same for every row
            ]
            found = rows.order_by(*order)[:limit]
            return found if limit and limit <= 10 * CHUNK else found.iterator(CHUNK)

        def compare(first: tuple[Any, ...], second: tuple[Any, ...]) -> int:
            pairs = zip(first, second, signs, strict=False)
            return next((sign if one > other else -sign for one, other, sign in pairs if one != other), 0)

        merged = heapq.merge(keys(self.mirrored), keys(self.deleted), key=cmp_to_key(compare))
        # A pod that is archived between the two queries is in both.
        return (uid for uid, _ in itertools.groupby(key[-1] for key in merged))


def _sortable(rows: QuerySet[Any], name: str) -> Any:
    """Return the column in an order that Python agrees with. PostgreSQL's own depends on its locale."""
    is_plain_text = type(rows.model._meta.get_field(name)) is TextField
    return Collate(name, "C") if is_plain_text and connection.vendor == "postgresql" else F(name)
