"""The cluster's pods and applications, put through admission and placement under two policies."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ykconsole.engine import routing
from ykconsole.engine.admission import MIRROR
from ykconsole.engine.applications.admitted import application_id
from ykconsole.engine.document import Policy
from ykconsole.engine.impact.queues import QueueUse, placer_of, queue_risks
from ykconsole.engine.impact.quotas import Charged, Quota, replay_quota
from ykconsole.engine.impact.report import (
    ApplicationChange,
    AuditTotals,
    Footprint,
    PodChange,
    QueueRisk,
    QuotaRefusal,
    RoutingChange,
    Totals,
)
from ykconsole.engine.impact.sizing import NO_CHOICE, Sizer, Sizing, clamp_reasons, read_spec
from ykconsole.engine.objects import TASK_GROUPS, USER_INFO, Namespace
from ykconsole.engine.overrides.plan import TASK_GROUP_NAME
from ykconsole.engine.overrides.resizer import Resizer
from ykconsole.engine.overrides.selection import Choice
from ykconsole.engine.queues.application import NOBODY, application_of, read_user
from ykconsole.engine.queues.placement import Placement
from ykconsole.engine.scope import Rules, Scope
from ykconsole.engine.site import Site

UNKNOWN_CREATOR = f" (its pods are not stamped, so it was replayed as the user {NOBODY})"

_NONE: Mapping[str, str] = {}
_NO_CHOICES = NO_CHOICE, NO_CHOICE
_UNKNOWN = Placement("", "")
_read_strings = msgspec.json.Decoder(dict[str, str]).decode


class StoredPod(Struct, gc=False):
    """Maps and specs stay JSON text: most are never needed, and equal shapes are replayed once."""

    uid: str
    namespace: str
    name: str
    owner: str
    app_id: str  # empty unless YuniKorn schedules it
    created_at: datetime
    live: bool  # if not, it stands only for its application
    cpu: int
    memory: int
    labels: str
    annotations: str
    spec: str
    submitted: str  # the spec before an override changed it; empty if none did


class Cluster(Struct, kw_only=True):
    site: Site = Site()
    namespaces: Mapping[str, Namespace] = {}
    pods: Iterable[StoredPod] = ()
    quotas: Sequence[Quota] = ()
    queues: Sequence[QueueUse] = ()
    placed: Mapping[str, str] = {}  # the queue that each application is in


class Impact(Struct):
    total: Totals = msgspec.field(default_factory=Totals)
    applications: int = 0
    namespaces: list[Totals] = []  # the largest change first, as with queues
    queues: list[Totals] = []
    resized: list[PodChange] = []
    qos: list[PodChange] = []
    clamps: list[PodChange] = []
    audited: list[PodChange] = []
    audits: list[AuditTotals] = []
    quotas: list[QuotaRefusal] = []
    routing: list[RoutingChange] = []
    moves: list[ApplicationChange] = []
    rejections: list[ApplicationChange] = []
    risks: list[QueueRisk] = []
    clamped: dict[str, tuple[str, Resizer]] = {}  # by pod: its shape, and what resizes it

    def explain_clamps(self, changes: Iterable[PodChange]) -> None:
        """Reasons cost more than the rest of a replay, so only the rows that somebody reads get them."""
        for change in changes:
            change.reasons = clamp_reasons(*self.clamped[change.uid])


class _Group(Struct, gc=False):
    """The pods that one application has in one namespace."""

    first: StoredPod
    totals: Totals
    changes: list[PodChange]


class _Home(Struct, gc=False):
    """A namespace under both policies."""

    before: Scope
    after: Scope
    fixed: tuple[Choice, Choice] | None  # unless the choice depends on a pod's labels
    groups: dict[str, _Group]
    charged: list[Charged] | None


def replay(published: Policy, candidate: Policy, cluster: Cluster) -> Impact:
    return _Replay(published, candidate, cluster).run()


class _Replay:
    def __init__(self, published: Policy, candidate: Policy, cluster: Cluster) -> None:
        self.published, self.candidate, self.cluster = published, candidate, cluster
        self.rules = [
            Rules(replace(policy, scheduler=None), 0, cluster.site) for policy in (published, candidate)
        ]
        self.sizer, self.impact = Sizer(), Impact()
        self.limited = {quota.namespace for quota in cluster.quotas}
        self.audits: dict[str, AuditTotals] = {}

    def run(self) -> Impact:
        impact, cluster = self.impact, self.cluster
        homes = {name: self._home(namespace) for name, namespace in cluster.namespaces.items()}
        for pod in cluster.pods:
            if (home := homes.get(pod.namespace)) is None:
                home = homes[pod.namespace] = self._home(Namespace(name=pod.namespace))
            self._take(pod, home)
        for name in sorted(homes):
            self._sum_up(name, homes[name])
        self._place(homes.values())
        for quota in cluster.quotas:
            if home := homes.get(quota.namespace):
                impact.quotas += replay_quota(quota, home.charged or ())
        old, new = self.published.scheduler, self.candidate.scheduler
        if new and new != old:
            impact.risks = list(queue_risks(old, new, cluster.queues))

        impact.audits = [self.audits[name] for name in sorted(self.audits)]
        for totals in impact.namespaces, impact.queues:
            totals.sort(key=lambda t: (-abs(t.cpu_change), -abs(t.memory_change), not t.changed, t.name))
        for changes in impact.resized, impact.qos, impact.clamps, impact.audited:
            changes.sort(key=_by_name)
        return impact

    def _home(self, namespace: Namespace) -> _Home:
        before, after = (rules.scope(namespace) for rules in self.rules)
        selects_pods = any(scope.candidates and scope.candidates.label_keys for scope in (before, after))
        home = _Home(before, after, None, {}, [] if namespace.name in self.limited else None)
        home.fixed = None if selects_pods else self._choices(home, _NONE)
        return home

    def _choices(self, home: _Home, labels: Mapping[str, str]) -> tuple[Choice, Choice]:
        old, new, shared = home.before.candidates, home.after.candidates, self.sizer.shared
        return shared(old.choose(labels)) if old else NO_CHOICE, shared(
            new.choose(labels)
        ) if new else NO_CHOICE

    def _take(self, pod: StoredPod, home: _Home) -> None:
        annotations = _read_strings(pod.annotations)
        is_mirror = MIRROR in annotations
        app_id = pod.app_id
        if not app_id and not is_mirror and (home.before.routed or home.after.routed):
            given = application_id(pod.uid, _read_strings(pod.labels), annotations)
            app_id = given or application_id(pod.uid, {routing.APP_ID: home.after.app_id}, _NONE) or ""
        if (group := home.groups.get(app_id)) is None:
            group = home.groups[app_id] = _Group(pod, Totals(), [])
        elif pod.created_at < group.first.created_at:
            group.first = pod
        if not pod.live:
            return

        totals = group.totals
        totals.now.count(pod.cpu, pod.memory)
        old, new = _NO_CHOICES if is_mirror else home.fixed or self._choices(home, _selectable(pod, home))
        if old == new == NO_CHOICE and not pod.submitted and home.charged is None:
            totals.before.count(pod.cpu, pod.memory)
            totals.after.count(pod.cpu, pod.memory)
            return
        gang = _NONE
        if annotations.get(TASK_GROUP_NAME) or annotations.get(TASK_GROUPS):
            gang = {TASK_GROUP_NAME: "any"}
        shape, size = pod.submitted or pod.spec, self.sizer.size
        try:
            before = size(shape, old, gang)
            after = before if old == new else size(shape, new, gang)
            if home.charged is not None:
                now = size(pod.spec, NO_CHOICE, _NONE).footprint
                home.charged.append(Charged(shape, now, before.footprint, after.footprint))
        except ValueError:  # an absurd quantity, for which the webhook admits the pod unchanged
            before = after = Sizing(Footprint(pod.cpu, pod.memory, 0, 0, "Burstable"), [])
        totals.before.count(before.footprint.cpu, before.footprint.memory)
        totals.after.count(after.footprint.cpu, after.footprint.memory)
        if after.audits or before is not after:
            self._note(pod, group, before, after, new)

    def _note(self, pod: StoredPod, group: _Group, before: Sizing, after: Sizing, choice: Choice) -> None:
        impact, identity = self.impact, (pod.uid, pod.namespace, pod.name, pod.owner)
        resized = before.sizes != after.sizes
        if resized or (after.clamped and not before.clamped):
            change = PodChange(*identity, after.override, before.footprint, after.footprint)
            group.changes.append(change)
            if resized:
                group.totals.resized += 1
                impact.resized.append(change)
            if before.footprint.qos != after.footprint.qos:
                impact.qos.append(change)
            if after.clamped and choice.enforced:
                impact.clamps.append(replace(change))
                impact.clamped[pod.uid] = pod.submitted or pod.spec, choice.enforced
                group.changes.append(impact.clamps[-1])
        for override, enforced in after.audits:
            group.changes.append(change := PodChange(*identity, override, after.footprint, enforced))
            impact.audited.append(change)
            audit = self.audits.get(override) or self.audits.setdefault(override, AuditTotals(override))
            audit.admitted.count(after.footprint.cpu, after.footprint.memory)
            audit.enforced.count(enforced.cpu, enforced.memory)

    def _sum_up(self, name: str, home: _Home) -> None:
        totals = Totals(name)
        for group in home.groups.values():
            totals.add(group.totals)
        if totals.now.pods:
            self.impact.namespaces.append(totals)
            self.impact.total.add(totals)
        if home.before.routed != home.after.routed:
            self.impact.routing.append(
                RoutingChange(name, "gains" if home.after.routed else "loses", totals.now.pods)
            )

    def _place(self, homes: Iterable[_Home]) -> None:
        applications: dict[str, list[tuple[_Home, _Group]]] = defaultdict(list)
        for home in homes:
            for app_id, group in home.groups.items():
                applications[app_id].append((home, group))
        applications.pop("", None)
        self.impact.applications = len(applications)

        old, new, live = self.published.scheduler, self.candidate.scheduler, self.cluster.queues
        place_before = old and functools.cache(placer_of(old, live).place)
        # With no scheduler section, the scheduler keeps the queues that it has.
        place_after = functools.cache(placer_of(new, live).place) if new and new != old else place_before
        identity_of, queues = functools.cache(read_user), defaultdict[str, Totals](Totals)
        for app_id in sorted(applications):
            parts = applications[app_id]
            # The scheduler places an application by its first pod.
            home, group = min(parts, key=lambda part: part[1].first.created_at) if parts[1:] else parts[0]
            pod, present = group.first, self.cluster.placed.get(app_id, "")
            annotations = _read_strings(pod.annotations)
            identity = identity_of(stamp) if (stamp := annotations.get(USER_INFO)) else None
            secrets = ",".join(secret.name for secret in read_spec(pod.spec).image_pull_secrets or ())
            application = application_of(
                home.after.namespace, _read_strings(pod.labels), annotations, "", secrets, identity
            )
            unplanned = Placement(present, "") if present else _UNKNOWN
            # A pod that is with YuniKorn though nothing routes it there has asked for it.
            asked = bool(pod.app_id) and not home.before.routed
            before = after = _UNKNOWN
            if home.before.routed or asked:
                before = place_before(application) if place_before else unplanned
            if home.after.routed or asked:
                after = place_after(application) if place_after else unplanned

            for _, part in parts:
                totals = part.totals
                queues[present or (pod.app_id and before.queue) or ""].now.add(totals.now)
                queues[before.queue or ""].before.add(totals.before)
                queues[after.queue or ""].after.add(totals.after)
                queues[name := after.queue or before.queue or ""].resized += totals.resized
                for change in part.changes:
                    change.queue = name
            if after.queue != before.queue and (after.queue is None or "" not in (before.queue, after.queue)):
                pods = sum(part.totals.now.pods for _, part in parts)
                reason = after.reason + (
                    UNKNOWN_CREATOR if not stamp and home.after.rules.checks_identity else ""
                )
                (self.impact.moves if after.queue else self.impact.rejections).append(
                    ApplicationChange(
                        app_id,
                        pod.namespace,
                        application.user,
                        pods,
                        before.queue or None,
                        after.queue,
                        reason,
                    )
                )
        self.impact.queues = [
            replace(totals, name=name)
            for name, totals in queues.items()
            if name and (totals.now.pods or totals.before.pods or totals.after.pods)
        ]


def _selectable(pod: StoredPod, home: _Home) -> Mapping[str, str]:
    labels, generated = _read_strings(pod.labels), home.before.app_id
    if not pod.app_id or not home.before.labelled:
        return labels
    return routing.without_our_labels(labels, routing.label_edits(labels, _NONE, generated), generated)


def _by_name(change: PodChange) -> tuple[str, str]:
    return change.namespace, change.name
