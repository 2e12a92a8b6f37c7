"""Run the cluster's pods and applications through the forecast under two policies."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from operator import attrgetter

from msgspec.structs import replace

from ykconsole.engine.admission.compiled_policy import CompiledPolicy
from ykconsole.engine.forecast.cluster import ClusterView, live_placer
from ykconsole.engine.forecast.impact import queues
from ykconsole.engine.forecast.impact.batches import (
    NamespaceReplay,
    NamespaceReplays,
    batch_pods,
)
from ykconsole.engine.forecast.impact.cohorts import cohorts_of, held_now, queue_totals
from ykconsole.engine.forecast.impact.coverage import unchecked_changes
from ykconsole.engine.forecast.impact.limits import (
    LimitReplay,
)
from ykconsole.engine.forecast.impact.nodes import replay_nodes, starting_pods
from ykconsole.engine.forecast.impact.placement import ANY_USER, Placements, ReplayedApplication
from ykconsole.engine.forecast.impact.preemption import forecast_disruption
from ykconsole.engine.forecast.impact.reach import QueueChanges, reached_namespaces
from ykconsole.engine.forecast.impact.report import (
    ApplicationChange,
    Demand,
    RoutingChange,
    Totals,
)
from ykconsole.engine.forecast.impact.resizing import ResizeReplay
from ykconsole.engine.forecast.impact.result import Impact
from ykconsole.engine.forecast.nodes import NodePool
from ykconsole.engine.k8s.quotas import Quota
from ykconsole.engine.policy.document import Policy
from ykconsole.engine.queues.application import application_of


def replay(published: Policy, candidate: Policy, cluster: ClusterView) -> Impact:
    return _Replay(published, candidate, cluster).run()


class _Replay:
    def __init__(self, published: Policy, candidate: Policy, cluster: ClusterView) -> None:
        self.published, self.candidate, self.cluster = published, candidate, cluster
        self.impact = Impact()
        old, new = published.scheduler, candidate.scheduler
        self.changes = QueueChanges.between(old, new)
        old_placer = live_placer(old, cluster.queues) if old else None
        self.placements = Placements(
            old_placer,
            # With no scheduler section, the scheduler keeps the queues that it has.
            live_placer(new, cluster.queues) if new and self.changes.after else old_placer,
            may_move=self.changes.moves_applications,
            same_users=(published.identity, published.routing.enabled)
            == (candidate.identity, candidate.routing.enabled),
            takes_over=bool(cluster.deployment.routing_yields_to)
            and candidate.routing.enabled > published.routing.enabled,
        )

    def run(self) -> Impact:
        impact, cluster, published, candidate = self.impact, self.cluster, self.published, self.candidate
        # Nobody reviews the removal of the old webhook, so the change is judged as if it were gone.
        deployment = replace(cluster.deployment, routing_yields_to="", overrides_yield_to="")
        before, after = (
            CompiledPolicy(replace(each, scheduler=None), 0, deployment) for each in (published, candidate)
        )
        namespaces = NamespaceReplays(before, after, cluster.namespaces or {})
        reached = reached_namespaces(published, candidate, self.changes, namespaces, cluster)
        batch_pods(cluster.pods_in(reached), namespaces)
        replays = {name: namespaces[name] for name in sorted(namespaces if reached is None else reached)}

        applications = self.placements.applications_in(replays.values())
        app_ids = {application.app_id for application in applications}
        placed = cluster.queues_of(app_ids)
        moves = list(self.placements.place_all(applications, placed))
        cohorts = cohorts_of(applications, self.placements, bool(queues.changed_templates(self.changes)))
        self._resize(replays, cluster.quotas_in(reached))
        self._add_moves(moves)
        self._try_plain_pods(replays.values())
        held = held_now(cohorts)
        self._fit(LimitReplay(cohorts, held, cluster, None if reached is None else app_ids), replays.values())
        self._load_queues()

        impact.queues = queue_totals(cohorts, {} if reached is None else cluster.queues or {}, held)
        impact.applications, impact.replayed_pods = len(applications), impact.total.now.pods
        if reached is not None:
            impact.applications += max(0, cluster.count_applications() - len(app_ids & placed.keys()))
            self._add_unreached(reached)
        self._add_doubts()
        for rows in impact.blocked, impact.starts, impact.kills:
            rows.sort(key=attrgetter("namespace", "name"))
        for listed in impact.namespaces, impact.queues:
            listed.sort(key=lambda t: (-abs(t.cpu_change), -abs(t.memory_change), not t.changed, t.name))
        return impact

    def _resize(self, replays: Mapping[str, NamespaceReplay], all_quotas: Iterable[Quota]) -> None:
        resizing, quotas = ResizeReplay(self.impact, self.cluster), defaultdict(list)
        for quota in all_quotas:
            quotas[quota.namespace].append(quota)
        for name, namespace_replay in replays.items():
            resizing.add_namespace(name, namespace_replay, quotas.get(name, ()))
            self._add_routing(name, namespace_replay)
        self.impact.audits = [resizing.audits[name] for name in sorted(resizing.audits)]

    def _add_routing(self, name: str, namespace_replay: NamespaceReplay) -> None:
        """Count the pods that gain or lose routing. A namespace that does is listed even if it has none."""
        before, after = namespace_replay.before, namespace_replay.after
        if before.routed == after.routed and before.policy.routing == after.policy.routing:
            return
        pods_by_gain = Counter({after.routed: 0} if before.routed != after.routed else {})
        for batch in namespace_replay.batches.values():
            was, gains = self.placements.is_routed(batch.oldest, namespace_replay)
            if batch.members and was != gains:
                pods_by_gain[gains] += len(batch.members)
        self.impact.routing += (
            RoutingChange(name, "gains" if gains else "loses", pods) for gains, pods in pods_by_gain.items()
        )

    def _add_moves(self, changes: list[tuple[ReplayedApplication, ApplicationChange]]) -> None:
        impact = self.impact
        for application, change in sorted(changes, key=lambda pair: (pair[1].namespace, pair[1].application)):
            (impact.moves if change.after else impact.rejections).append(change)
            for batch in () if change.after else application.batches:
                impact.blocked += batch.block(batch.runs_after, f"YuniKorn would reject it: {change.reason}.")

    def _try_plain_pods(self, replays: Iterable[NamespaceReplay]) -> None:
        placements, risks = self.placements, {}
        old, new = placements.old, placements.new
        same_callers = (self.published.identity, self.published.routing) == (
            self.candidate.identity,
            self.candidate.routing,
        )
        for namespace_replay in replays:
            if (
                same_callers
                and not self.changes.moves_applications
                and namespace_replay.before.routed == namespace_replay.after.routed
            ):
                continue
            before, after = plain = placements.plain_pod(namespace_replay, "")
            if closed := placements.closed_namespace(namespace_replay, plain):
                self.impact.closed.append(closed)
            elif (
                old and new and before and after and before.queue and after.queue and after.queue not in risks
            ):
                request = application_of(namespace_replay.after.namespace, None, None, identity=ANY_USER)
                risks[after.queue] = queues.lost_quota(old, new, before.queue, after.queue, request)
        self.impact.risks += filter(None, risks.values())

    def _fit(self, limits: LimitReplay, replays: Iterable[NamespaceReplay]) -> None:
        """Run the stages of limits and nodes."""
        impact, cluster, old, new = self.impact, self.cluster, self.placements.old, self.placements.new
        if new and self.published != self.candidate:
            limits.run(old, new)
            for name in self.changes.changed:
                if name in self.changes.after and name in (cluster.queues or ()):
                    limits.check_queue(name, old, new)
        impact.blocked += limits.blocked
        impact.risks += (limits.risks[key] for key in sorted(limits.risks))
        grows = any(
            row.after.cpu > row.before.cpu or row.after.memory > row.before.memory for row in impact.resized
        )
        pool = NodePool(cluster) if (grows or limits.relieved) and cluster.nodes is not None else None
        if grows and pool:
            batches = [batch for each in replays for batch in each.batches.values() if batch.members]
            impact.blocked += replay_nodes(batches, pool, impact.unchecked)
        elif grows:
            impact.unchecked.append("whether the larger pods fit the nodes, which are not known")
        impact.starts += starting_pods(limits.relieved, pool)

    def _load_queues(self) -> None:
        """Add what the scheduler does when it loads the new queues."""
        impact, cluster, old, new = (
            self.impact,
            self.cluster,
            self.published.scheduler,
            self.candidate.scheduler,
        )
        if not (new and self.placements.new and self.changes.after):
            return
        impact.risks[:0] = queues.draining_queues(self.changes, cluster.queues or {})
        impact.risks += queues.lasting_risks(old, new, cluster, self.changes)
        disruption = forecast_disruption(old, new, cluster)
        impact.kills, impact.needs_consent = disruption.kills, disruption.needs_consent
        impact.unchecked += (f"which pods are killed: {text}" for text in disruption.unknown_kills)
        impact.unchecked += disruption.unchecked

    def _add_unreached(self, reached: set[str]) -> None:
        for name, asked in self.cluster.requests_by_namespace().items():
            if name not in reached:
                demand = Demand.of(asked)
                self.impact.namespaces.append(totals := Totals(name, demand, demand, demand))
                self.impact.total.add(totals)

    def _add_doubts(self) -> None:
        impact, cluster, published, candidate = self.impact, self.cluster, self.published, self.candidate
        if published == candidate:
            return
        doubts = [*unchecked_changes(published, candidate), *cluster.doubts]
        if not cluster.knows_namespaces():
            doubts.append("the cluster, which has not been observed")
        in_yunikorn = any(each.change == "gains" for each in impact.routing) or any(
            each.changed for each in impact.queues
        )
        if self.changes.after or in_yunikorn:
            if not self.placements.new:
                doubts.append("queues and their limits, because the policy has no scheduler section")
            elif cluster.queues is None:
                doubts.append("what the scheduler's queues hold, because it has not been read")
        if guessed := self.placements.guessed_creators:
            doubts.append(f"who creates {guessed:,} applications whose pods are not stamped")
        deployment = cluster.deployment
        if deployment.routing_yields_to and candidate.routing.enabled:
            impact.notes.append(
                f"Routing is judged as it will be once {deployment.routing_yields_to} is removed."
            )
        if deployment.overrides_yield_to and published.overrides != candidate.overrides:
            impact.notes.append(
                f"Overrides are judged as they will be once {deployment.overrides_yield_to} is removed."
            )
            doubts.append(f"the sizes that pods had before {deployment.overrides_yield_to} changed them")
        impact.unchecked = list(dict.fromkeys([*doubts, *impact.unchecked]))
