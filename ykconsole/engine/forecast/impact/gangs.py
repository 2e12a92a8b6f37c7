"""What a change does to gangs as a whole: their task groups, and those that it would catch midway."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress

from ykconsole.engine.admission.compiled_policy import NamespacePolicy
from ykconsole.engine.admission.gangs import is_gang, is_placeholder
from ykconsole.engine.admission.overrides.gang_resizer import GangResizer, for_gang
from ykconsole.engine.admission.overrides.plan import plan_overrides
from ykconsole.engine.admission.overrides.record import RECORD_ANNOTATION, read_record
from ykconsole.engine.admission.overrides.task_groups import with_reservations
from ykconsole.engine.forecast.cluster import StoredPod
from ykconsole.engine.forecast.impact.batches import NamespaceReplay, PodBatch, read_strings
from ykconsole.engine.forecast.impact.report import CaughtGang
from ykconsole.engine.forecast.impact.sizing import read_spec
from ykconsole.engine.k8s.objects import TASK_GROUPS
from ykconsole.engine.k8s.resources import RESOURCES
from ykconsole.engine.queues.task_groups import read_gang


def gang_percents(namespace_policy: NamespacePolicy) -> Mapping[str, int]:
    """Return how much of each resource the namespace's gangs keep. No pod's labels affect that."""
    resizer = for_gang(namespace_policy.choose_override({})).enforced
    percents = resizer.percents if isinstance(resizer, GangResizer) else {}
    return {name: percents.get(name, 100) for name in RESOURCES}


def resizes_gangs(namespace_replay: NamespaceReplay) -> bool:
    return gang_percents(namespace_replay.before) != gang_percents(namespace_replay.after)


def readmitted_annotations(pod: StoredPod, namespace_policy: NamespacePolicy) -> Mapping[str, str]:
    """Return the pod's annotations, with the task groups that it would get if it were created again."""
    annotations = read_strings(pod.annotations)
    if not (task_groups := annotations.get(TASK_GROUPS)) or not (groups := read_gang(task_groups).groups):
        return annotations
    with suppress(ValueError, RecursionError):  # the pod exceeds our limits
        if (record := read_record(annotations)) and len(record.task_groups) == len(groups):
            annotations[TASK_GROUPS] = with_reservations(task_groups, record.task_groups)
        annotations.pop(RECORD_ANNOTATION, None)
        choice = namespace_policy.choose_override({})
        return plan_overrides(read_spec(pod.submitted), annotations, choice, 0).annotations(annotations)
    return annotations


def caught_gangs(namespace: str, namespace_replay: NamespaceReplay) -> Iterator[CaughtGang]:
    """Yield the gangs whose placeholders have the old size, and whose later members would get the new one."""
    gangs: dict[str, list[PodBatch]] = defaultdict(list)
    for batch in namespace_replay.batches.values():
        pod = batch.oldest
        if "task-group" in pod.annotations and batch.members and pod.app_id:
            gangs[pod.app_id] += [batch] if is_gang(read_strings(pod.annotations)) else []
    if not gangs or not resizes_gangs(namespace_replay):
        return
    before, after = gang_percents(namespace_replay.before), gang_percents(namespace_replay.after)
    breaks = any(after[name] > before[name] for name in RESOURCES)
    shares = " and ".join(
        f"{after[name]}% of their {'CPU' if name == 'cpu' else name} instead of {before[name]}%"
        for name in RESOURCES
        if after[name] != before[name]
    )
    then = "YuniKorn would drop the placeholders that they outgrow" if breaks else "They still fit"
    for app_id, batches in sorted(gangs.items()):
        placeholders = waiting = 0
        for batch in batches:
            if is_placeholder(read_strings(batch.oldest.annotations)):
                placeholders += len(batch.members)
            elif not batch.oldest.node:
                waiting += len(batch.members)
        if placeholders or waiting:
            message = f"Later members would request {shares}. {then}."
            yield CaughtGang(app_id, namespace, placeholders, waiting, breaks, message)
