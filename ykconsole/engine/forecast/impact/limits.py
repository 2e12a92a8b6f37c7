"""Whether the replayed pods still fit their limits, and whether waiting ones now would."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from itertools import chain

from ykconsole.engine.forecast.cluster import ClusterView, LiveApplication
from ykconsole.engine.forecast.impact.batches import PodBatch
from ykconsole.engine.forecast.impact.cohorts import Cohort, Held, Side, request_of_all
from ykconsole.engine.forecast.impact.report import PodOutcome, QueueRisk
from ykconsole.engine.forecast.limits import Allowance, allowance_now
from ykconsole.engine.queues.amounts import (
    add_to,
    describe_amount,
    describe_number,
    exceeded_resources,
)
from ykconsole.engine.queues.ceilings import Ceiling
from ykconsole.engine.queues.placement import Placer

Key = tuple[str, str, str]


def _count_applications(batches: Sequence[PodBatch], side: Side) -> int:
    ids = [batch.application_before if side == "before" else batch.application_after for batch in batches]
    separate = sum(len(batch.members) for batch, app_id in zip(batches, ids, strict=True) if not app_id)
    return separate + len(set(ids) - {""})


class LimitReplay:
    """Lets the replayed pods into their queues, beside the pods that are not replayed."""

    def __init__(
        self,
        cohorts: Sequence[Cohort],
        held: Mapping[str, Held],
        cluster: ClusterView,
        replayed: Container[str] | None,
    ) -> None:
        """`replayed` has the ids of the replayed applications, or is None if all are replayed."""
        self._unreplayed: dict[str, dict[str, list[LiveApplication]]] = {}
        self._cohorts, self._held, self._cluster, self._replayed = cohorts, held, cluster, replayed
        self.blocked: list[PodOutcome] = []
        self.risks: dict[Key, QueueRisk] = {}
        self.relieved: list[tuple[PodBatch, int]] = []  # waiting batches, with how many more pods fit

    def run(self, old: Placer | None, new: Placer) -> None:
        before = self._overfull("before", old) if old else {}
        after = self._overfull("after", new)
        if not before and not after:
            return
        contended: list[tuple[PodBatch, list[Allowance], list[Allowance]]] = []
        for cohort in self._cohorts:
            earlier = [before[each.key][0] for each in cohort.ceilings["before"] if each.key in before]
            later = [after[each.key][0] for each in cohort.ceilings["after"] if each.key in after]
            contended += [(batch, earlier, later) for batch in cohort.batches] if earlier or later else ()
        # Pods that have a node come first, and the newest of them are the ones left over.
        contended.sort(key=lambda item: f"{not (pod := item[0].oldest).node:d}{pod.created_at}{pod.uid}")
        started: set[str] = set()
        for batch, earlier, _ in contended:
            if earlier:
                batch.runs_before = _let_in(batch, "before", batch.runs_before, earlier, started)[0]
        started, again = set(), []
        for batch, _, later in contended:
            # What ran before goes first, so that a pod is blocked only if those alone no longer fit.
            wanted = min(batch.runs_before, batch.runs_after)
            admitted, full = _let_in(batch, "after", wanted, later, started) if later else (wanted, None)
            if full:
                message = self._note_risk(full.ceiling, after[full.ceiling.key][1])
                self.blocked += batch.block(batch.runs_after - admitted, message)
            elif batch.runs_after > wanted:
                again.append((batch, later))
        for batch, later in again:
            more = _let_in(batch, "after", batch.runs_after - batch.runs_before, later, started)[0]
            batch.runs_after = batch.runs_before + more
            self.relieved += [(batch, more)] if more and not batch.oldest.node else ()

    def check_queue(self, name: str, old: Placer | None, new: Placer) -> None:
        """Add a risk if a queue is lowered to less than it holds apart from the replayed pods."""
        ceiling = new.queue_ceiling(name)
        earlier = (
            old.queue_ceiling(name) if old and old.is_configured(name) else Ceiling("queue", name, "", {}, 0)
        )
        others = self._others(ceiling, new)
        too_small = any(
            ceiling.resources[each] < earlier.resources.get(each, others.used[each])
            for each in exceeded_resources(others.used, ceiling.resources)
        )
        if too_small or 0 < ceiling.applications < min(
            others.applications, earlier.applications or others.applications
        ):
            self._note_risk(ceiling, others)

    def _overfull(self, side: Side, placer: Placer) -> dict[Key, tuple[Allowance, Allowance]]:
        """Return the ceilings that not all pods fit under: each without the replayed pods, and with them."""
        wanted: dict[Key, Allowance] = {}
        for cohort in self._cohorts:
            if ceilings := cohort.ceilings[side]:
                asked = request_of_all(cohort.batches, getattr(cohort.totals, side))
                for ceiling in ceilings:
                    allowance = wanted.setdefault(ceiling.key, Allowance(ceiling, {}, 0))
                    add_to(allowance.used, asked)
                    if ceiling.applications:
                        allowance.applications += _count_applications(cohort.batches, side)
        overfull = {}
        for key, total in wanted.items():
            ceiling, others = total.ceiling, self._others(total.ceiling, placer)
            total.charge(others.used, 1, 0)
            total.applications += others.applications
            if (
                exceeded_resources(total.used, ceiling.resources)
                or 0 < ceiling.applications < total.applications
            ):
                overfull[key] = others, total
        return overfull

    def _others(self, ceiling: Ceiling, placer: Placer) -> Allowance:
        """Return what counts against the ceiling, apart from the replayed pods."""
        by_user = (
            {}
            if ceiling.kind == "queue" or self._replayed is None
            else self._unreplayed_by_user(ceiling.queue)
        )
        among = by_user.get(ceiling.name, ()) if ceiling.kind == "user" else chain(*by_user.values())
        allowance = allowance_now(ceiling, self._cluster, placer, among)
        if ceiling.kind == "queue" and (held := self._held.get(ceiling.queue)):
            used = {name: max(0, amount - held.used.get(name, 0)) for name, amount in allowance.used.items()}
            return Allowance(ceiling, used, max(0, allowance.applications - len(held.applications)))
        return allowance

    def _unreplayed_by_user(self, queue: str) -> dict[str, list[LiveApplication]]:
        if queue not in self._unreplayed:
            by_user = self._unreplayed[queue] = defaultdict(list)
            for application in self._cluster.applications_in(queue):
                if application.app_id not in (self._replayed or ()):
                    by_user[application.user].append(application)
        return self._unreplayed[queue]

    def _note_risk(self, ceiling: Ceiling, total: Allowance) -> str:
        if ceiling.key not in self.risks:
            self.risks[ceiling.key] = QueueRisk(ceiling.queue, "shrinks", _describe_shortage(total))
        return f"{ceiling.queue}: {self.risks[ceiling.key].message}."


def _describe_shortage(total: Allowance) -> str:
    ceiling = total.ceiling
    if ceiling.is_pause:
        return "The queue is paused, so new pods would wait"
    who = "The queue" if ceiling.kind == "queue" else f"{ceiling.kind.title()} {ceiling.name}"
    for name in exceeded_resources(total.used, ceiling.resources):
        most, asked = describe_amount(name, ceiling.resources[name]), describe_number(name, total.used[name])
        return f"{who} may use {most} and its pods would ask for {asked}, so some would wait"
    have = f"would have {total.applications}"
    return f"{who} may run {ceiling.applications} applications and {have}, so some would wait"


def _let_in(
    batch: PodBatch, side: Side, pods: int, allowances: Sequence[Allowance], started: set[str]
) -> tuple[int, Allowance | None]:
    """Charge as many of the pods as fit. Return how many, and the allowance that stopped the rest."""
    sizes, app_id = (
        (batch.before, batch.application_before)
        if side == "before"
        else (batch.after, batch.application_after)
    )
    asked, full = batch.oldest.request(sizes.cpu, sizes.memory), None
    applications = int(app_id not in started) if app_id else pods
    for allowance in allowances:
        if (room := allowance.room_for(asked, pods, applications)) < pods:
            pods, full = room, allowance
    if pods:
        started.add(app_id)
        for allowance in allowances:
            allowance.charge(asked, pods, applications)
    return pods, full
