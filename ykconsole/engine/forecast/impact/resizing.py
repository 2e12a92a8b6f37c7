"""What the overrides of both policies do to the pods of each namespace."""

from collections.abc import Mapping, Sequence
from operator import attrgetter

from ykconsole.engine.admission.gangs import is_gang
from ykconsole.engine.admission.overrides.resizer import Resizer
from ykconsole.engine.admission.overrides.selection import NO_CHOICE, OverrideChoice
from ykconsole.engine.admission.static_pods import STATIC_POD_ANNOTATION, is_static_pod
from ykconsole.engine.forecast.impact.batches import NamespaceReplay, PodBatch, read_strings, totals_of
from ykconsole.engine.forecast.impact.quotas import replay_quota
from ykconsole.engine.forecast.impact.report import (
    AuditTotals,
    Footprint,
)
from ykconsole.engine.forecast.impact.result import Impact
from ykconsole.engine.forecast.impact.sizing import Resizing, Sizer, new_refusal
from ykconsole.engine.k8s.quotas import Quota


class ResizeReplay:
    """Adds the sizes of one namespace after another to an `Impact`."""

    def __init__(self, impact: Impact) -> None:
        self._impact, self._sizer = impact, Sizer()
        self.audits: dict[str, AuditTotals] = {}

    def _choices(
        self, namespace_replay: NamespaceReplay, labels: Mapping[str, str]
    ) -> tuple[Resizer | None, OverrideChoice]:
        old, new = (
            each.choose_override(labels) for each in (namespace_replay.before, namespace_replay.after)
        )
        return self._sizer.shared(old).enforced, self._sizer.shared(new)

    def add_namespace(self, name: str, namespace_replay: NamespaceReplay, quotas: Sequence[Quota]) -> None:
        """Size each batch of the namespace under both policies, as admission and the API server would."""
        if not (batches := [batch for batch in namespace_replay.batches.values() if batch.members]):
            return
        impact, resize = self._impact, self._sizer.resize
        lists = impact.resized, impact.qos, impact.clamps, impact.audited
        starts, limit_ranges = list(map(len, lists)), namespace_replay.after.namespace.limit_ranges
        for_every_pod = None if namespace_replay.selects_pods else self._choices(namespace_replay, {})
        for batch in batches:
            pod, in_gang = batch.oldest, False
            old, new = for_every_pod or self._choices(namespace_replay, read_strings(pod.labels))
            if "task-group" in pod.annotations or STATIC_POD_ANNOTATION in pod.annotations:
                in_gang = is_gang(annotations := read_strings(pod.annotations))
                old, new = (None, NO_CHOICE) if is_static_pod(annotations, pod.owner) else (old, new)
            batch.runs_before = batch.runs_after = len(batch.members)
            try:
                resizing = resize(pod.submitted, old, new, in_gang)
                refusal = resizing.refusal
                if limit_ranges and old and resizing.resized:
                    refusal = new_refusal(pod.submitted, old, new.enforced, in_gang, limit_ranges)
            except ValueError:  # the pod exceeds our limits, so the webhook admits it unchanged
                batch.before = batch.after = Footprint(pod.cpu, pod.memory, 0, 0, "Burstable")
                continue
            batch.before, batch.after = resizing.before, resizing.after
            if refusal:
                impact.blocked += batch.block(batch.runs_after, f"The API server would refuse it: {refusal}.")
            if resizing.resized or resizing.clamped or resizing.audits:
                batch.resized = resizing.resized
                self._add_rows(batch, resizing, new.enforced)
        for rows, start in zip(lists, starts, strict=True):
            if len(rows) > start + 1:
                rows[start:] = sorted(rows[start:], key=attrgetter("name"))
        totals = totals_of(batches, name)
        for quota in quotas if totals.resized else ():
            impact.quotas += replay_quota(quota, batches, impact.blocked)
        impact.namespaces.append(totals)
        impact.total.add(totals)

    def _add_rows(self, batch: PodBatch, resizing: Resizing, resizer: Resizer | None) -> None:
        impact, rows = self._impact, batch.changes
        if resizing.resized:
            impact.resized += (changes := rows(resizing.override, batch.before, batch.after))
            if batch.before.qos != batch.after.qos:
                impact.qos += changes
        if resizing.clamped and resizer:
            impact.clamps += rows(resizing.override, batch.before, batch.after)
            impact.clamped.update((member[0], (batch.oldest.submitted, resizer)) for member in batch.members)
        for override, enforced in resizing.audits:
            impact.audited += rows(override, batch.after, enforced)
            audit = self.audits.get(override) or self.audits.setdefault(override, AuditTotals(override))
            audit.admitted.count(len(batch.members), batch.after.cpu, batch.after.memory, batch.oldest.other)
            audit.enforced.count(len(batch.members), enforced.cpu, enforced.memory, batch.oldest.other)
