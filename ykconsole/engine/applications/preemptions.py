"""Preemptions as the event feed reports them, and the settings that bring them about."""

import re
from collections.abc import Iterable, Iterator
from enum import StrEnum

from msgspec import Struct

from ykconsole.engine.applications.core import CoreEvent
from ykconsole.engine.applications.events import REQUEST_EVENT, storable_name
from ykconsole.engine.queues.amounts import Amounts
from ykconsole.engine.queues.model import Preemption, QueueConfig, SchedulerConfig
from ykconsole.engine.queues.names import ROOT, path_and_ancestors
from ykconsole.engine.queues.tree import default_partition, guaranteed_of, max_of, root_of, walk

# An application id can hold any text, but a UID and a queue's path have no spaces.
_FOR_DEMAND = re.compile(r"Preempted by (\S+) from application (.*) in (\S+)", re.DOTALL)
_FOR_QUOTA = re.compile(r"Preempted by Quota change enforcement process in (\S+)")
_QUOTA_PROPERTIES = ("quota.preemption.delay", "preemption.quota.delay")
_DEMAND_PROPERTIES = ("preemption.policy", "preemption.delay", "priority.policy", "priority.offset")


class PreemptionCause(StrEnum):
    DEMAND = "demand"  # another pod needed the room
    QUOTA = "quota"  # the queue held more than its lowered maximum


class PreemptionEvent(Struct, gc=False):
    nanos: int
    cause: PreemptionCause
    uid: str
    app_id: str
    resources: Amounts
    queue: str = ""
    taker_uid: str = ""
    taker_app_id: str = ""
    taker_queue: str = ""


def read_preemptions(events: Iterable[CoreEvent]) -> Iterator[PreemptionEvent]:
    for event in events:
        if event.type != REQUEST_EVENT or not event.message.startswith("Preempted by "):
            continue
        victim = storable_name(event.object_id), storable_name(event.reference_id), event.amounts()
        if found := _FOR_QUOTA.fullmatch(event.message):
            yield PreemptionEvent(event.time, PreemptionCause.QUOTA, *victim, storable_name(found[1]))
        elif found := _FOR_DEMAND.fullmatch(event.message):
            yield PreemptionEvent(
                event.time, PreemptionCause.DEMAND, *victim, "", *map(storable_name, found.groups())
            )


class PreemptionSettings:
    """What one revision says about preemption."""

    def __init__(self, config: SchedulerConfig | None) -> None:
        partition = default_partition(config) if config else None
        self._switches = (partition and partition.preemption) or Preemption()
        self._queues = dict(walk(root_of(partition))) if partition else {}

    def queue(self, path: str) -> QueueConfig:
        return self._queues.get(path) or QueueConfig()

    def brought_about(self, earlier: "PreemptionSettings", cause: PreemptionCause, *queues: str) -> bool:
        """Return whether the step from `earlier` to these settings can cause this preemption."""
        paths = {path for queue in queues for path in path_and_ancestors(queue)}
        pairs = [(earlier.queue(path), self.queue(path)) for path in paths]
        if cause == PreemptionCause.QUOTA:
            turned_on = self._switches.quotapreemptionenabled and not earlier._switches.quotapreemptionenabled
            return bool(turned_on) or any(
                _is_lowered(max_of(old), max_of(new)) or _differ(old, new, _QUOTA_PROPERTIES)
                for old, new in pairs
            )
        turned_on = earlier._switches.enabled is False and self._switches.enabled is not False
        return turned_on or any(
            guaranteed_of(old) != guaranteed_of(new) or _differ(old, new, _DEMAND_PROPERTIES)
            for old, new in pairs
        )

    def explains(self, path: str, cause: PreemptionCause, maximum: Amounts, guaranteed: Amounts) -> bool:
        """Return whether a configured queue's live amounts are these settings', and not an outside edit's."""
        queue = self.queue(path)
        if cause == PreemptionCause.DEMAND:
            return guaranteed_of(queue) == guaranteed
        return path == ROOT or max_of(queue) == maximum  # the root's is the size of the cluster


def _is_lowered(old: Amounts, new: Amounts) -> bool:
    return any(name not in old or amount < old[name] for name, amount in new.items())


def _differ(old: QueueConfig, new: QueueConfig, properties: Iterable[str]) -> bool:
    return any(old.properties.get(name) != new.properties.get(name) for name in properties)
