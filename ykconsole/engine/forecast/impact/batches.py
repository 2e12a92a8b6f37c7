"""The pods that are replayed, grouped into batches that the forecast treats alike."""

from collections.abc import Iterable, Mapping

import msgspec
from msgspec import Struct

from ykconsole.engine.admission.compiled_policy import CompiledPolicy, NamespacePolicy
from ykconsole.engine.admission.gangs import is_gang
from ykconsole.engine.forecast.cluster import StoredPod
from ykconsole.engine.forecast.impact.report import Demand, Footprint, PodChange, PodOutcome, Totals
from ykconsole.engine.k8s.objects import NamespaceInfo
from ykconsole.engine.queues.amounts import Amounts, add_to

read_strings = msgspec.json.Decoder(dict[str, str]).decode

_UNSIZED = Footprint(0, 0, 0, 0, "BestEffort")


class PodBatch(Struct, gc=False):
    """Pods with the same application, sizes and needs, which all have a node or all wait for one."""

    oldest: StoredPod
    members: list[tuple[str, str, str, str]]  # the uid, name, owner and node of each live pod
    # The rest is filled in by the replay.
    before: Footprint = _UNSIZED
    after: Footprint = _UNSIZED
    resized: bool = False
    application_before: str = ""  # empty if each pod is an application of its own
    application_after: str = ""
    queue: str = ""  # the one to list it under
    runs_before: int = 0  # how many of the members would run if they were created again
    runs_after: int = 0

    def changes(self, override: str, old: Footprint, new: Footprint) -> list[PodChange]:
        namespace, queue = self.oldest.namespace, self.queue
        gang = "task-group" in (text := self.oldest.annotations) and is_gang(read_strings(text))
        return [
            PodChange(uid, namespace, name, owner, override, old, new, queue, gang)
            for uid, name, owner, _ in self.members
        ]

    def outcomes(self, start: int, stop: int, reason: str) -> list[PodOutcome]:
        pod = self.oldest
        requests = pod.cpu, pod.memory, pod.other
        return [
            PodOutcome(uid, pod.namespace, name, owner, pod.app_id, self.queue, *requests, reason)
            for uid, name, owner, _ in self.members[start:stop]
        ]

    def block(self, pods: int, reason: str) -> list[PodOutcome]:
        """Stop up to this many members. Return those that run now, and would without the change."""
        running, self.runs_after = self.runs_after, max(0, self.runs_after - pods)
        return (
            self.outcomes(self.runs_after, min(running, self.runs_before), reason) if self.oldest.node else []
        )


def totals_of(batches: Iterable[PodBatch], name: str = "") -> Totals:
    """Add up the batches as they are now, and as each policy would make them."""
    pods = resized = cpu = memory = old_cpu = old_memory = new_cpu = new_memory = 0
    other: Amounts = {}  # no override changes these
    for batch in batches:
        count, now, old, new = len(batch.members), batch.oldest, batch.before, batch.after
        pods += count
        resized += count * batch.resized
        cpu += count * now.cpu
        memory += count * now.memory
        old_cpu += count * old.cpu
        old_memory += count * old.memory
        new_cpu += count * new.cpu
        new_memory += count * new.memory
        if now.extra and count:
            add_to(other, now.other, count)
    return Totals(
        name,
        Demand(pods, cpu, memory, other),
        Demand(pods, old_cpu, old_memory, dict(other)),
        Demand(pods, new_cpu, new_memory, dict(other)),
        resized,
    )


class NamespaceReplay(Struct, gc=False):
    """A namespace under both policies."""

    before: NamespacePolicy
    after: NamespacePolicy
    batches: dict[object, PodBatch] = {}

    @property
    def selects_pods(self) -> bool:
        return any(each.candidates and each.candidates.label_keys for each in (self.before, self.after))


class NamespaceReplays(dict[str, NamespaceReplay]):
    """Every namespace under both policies, including any that only its pods show."""

    def __init__(
        self, before: CompiledPolicy, after: CompiledPolicy, known: Mapping[str, NamespaceInfo]
    ) -> None:
        self._before, self._after = before, after
        super().__init__({name: self._replay(namespace) for name, namespace in known.items()})

    def _replay(self, namespace: NamespaceInfo) -> NamespaceReplay:
        return NamespaceReplay(self._before.for_namespace(namespace), self._after.for_namespace(namespace))

    def __missing__(self, name: str) -> NamespaceReplay:
        return self.setdefault(name, self._replay(NamespaceInfo(name=name)))


def batch_pods(pods: Iterable[StoredPod], replays: Mapping[str, NamespaceReplay]) -> None:
    """Add each pod to a batch of its namespace."""
    shared, selecting = (
        dict[str, str]().setdefault,
        {name for name, each in replays.items() if each.selects_pods},
    )
    for pod in pods:
        namespace, app_id = pod.namespace, pod.app_id
        # Many batches have the same texts, and one copy of each is enough.
        pod.submitted = submitted = shared(pod.submitted, pod.submitted)
        pod.annotations = annotations = shared(pod.annotations, pod.annotations)
        pod.owner = owner = shared(pod.owner, pod.owner)
        # Labels often differ between the pods of one workload, so they split a batch only if they can matter.
        # They do for a pod that would get a new id, because that depends on the queue that it asks for.
        labels = pod.labels if not app_id or "-autogen" in app_id or namespace in selecting else ""
        key = (
            app_id,
            submitted,
            annotations,
            labels,
            owner,
            pod.cpu,
            pod.memory,
            not pod.node,
            pod.constraints,
        )
        batches = replays[namespace].batches
        if (batch := batches.get(key)) is None:
            batch = batches[key] = PodBatch(pod, [])
        elif pod.created_at < batch.oldest.created_at:
            batch.oldest = pod
        if pod.live:
            batch.members.append((pod.uid, pod.name, owner, pod.node))
