"""What the overrides of both policies do to the pods of each namespace."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import attrgetter

from ykconsole.engine.admission.gangs import is_gang, is_placeholder
from ykconsole.engine.admission.overrides.gang_resizer import for_gang
from ykconsole.engine.admission.overrides.resizer import Resizer
from ykconsole.engine.admission.overrides.selection import NO_CHOICE, OverrideChoice
from ykconsole.engine.admission.static_pods import STATIC_POD_ANNOTATION, is_static_pod
from ykconsole.engine.admission.vpa import is_sized_by_vpa
from ykconsole.engine.forecast.cluster import Autoscaler, ClusterView
from ykconsole.engine.forecast.impact.autoscalers import is_traceable, may_be_scaled, shifts_of, targets_of
from ykconsole.engine.forecast.impact.batches import NamespaceReplay, PodBatch, read_strings, totals_of
from ykconsole.engine.forecast.impact.gangs import caught_gangs
from ykconsole.engine.forecast.impact.quotas import replay_quota
from ykconsole.engine.forecast.impact.report import (
    AuditTotals,
    Footprint,
)
from ykconsole.engine.forecast.impact.result import Impact
from ykconsole.engine.forecast.impact.sizing import Resizing, Sizer, admitted_spec, new_refusal
from ykconsole.engine.k8s.quotas import Quota

# A batch with the overrides that apply to it before and after.
_Sized = tuple[PodBatch, Resizer | None, Resizer | None]


class ResizeReplay:
    """Adds the sizes of one namespace after another to an `Impact`."""

    def __init__(self, impact: Impact, cluster: ClusterView) -> None:
        self._impact, self._cluster, self._sizer = impact, cluster, Sizer()
        self.audits: dict[str, AuditTotals] = {}

    def _choices(
        self, namespace_replay: NamespaceReplay, labels: Mapping[str, str], in_gang: bool = False
    ) -> tuple[Resizer | None, OverrideChoice]:
        old, new = (
            each.choose_override(labels) for each in (namespace_replay.before, namespace_replay.after)
        )
        if in_gang:
            old, new = for_gang(old), for_gang(new)
        return self._sizer.shared(old).enforced, self._sizer.shared(new)

    def add_namespace(self, name: str, namespace_replay: NamespaceReplay, quotas: Sequence[Quota]) -> None:
        """Size each batch of the namespace under both policies, as admission and the API server would."""
        if not (batches := [batch for batch in namespace_replay.batches.values() if batch.members]):
            return
        impact, resize = self._impact, self._sizer.resize
        lists = impact.resized, impact.qos, impact.clamps, impact.audited, impact.vpa
        starts, limit_ranges = list(map(len, lists)), namespace_replay.after.namespace.limit_ranges
        for_every_pod = None if namespace_replay.selects_pods else self._choices(namespace_replay, {})
        sized: list[_Sized] = []
        for batch in batches:
            pod, spared_from = batch.oldest, None
            old, new = for_every_pod or self._choices(namespace_replay, read_strings(pod.labels))
            if "task-group" in (text := pod.annotations) or '"vpa' in text or STATIC_POD_ANNOTATION in text:
                if in_gang := is_gang(annotations := read_strings(text)):
                    old, new = self._choices(namespace_replay, read_strings(pod.labels), in_gang)
                if is_static_pod(annotations, pod.owner) or (in_gang and is_placeholder(annotations)):
                    old, new = None, NO_CHOICE
                elif is_sized_by_vpa(annotations):
                    spared_from, old, new = None if new.enforced is old else new.enforced, None, NO_CHOICE
            batch.runs_before = batch.runs_after = len(batch.members)
            try:
                resizing = resize(pod.submitted, old, new)
                refusal = resizing.refusal
                if limit_ranges and old and resizing.resized:
                    refusal = new_refusal(pod.submitted, old, new.enforced, limit_ranges)
            except ValueError:  # the pod exceeds our limits, so the webhook admits it unchanged
                batch.before = batch.after = Footprint(pod.cpu, pod.memory, 0, 0, "Burstable")
                continue
            batch.before, batch.after = resizing.before, resizing.after
            sized.append((batch, old, new.enforced))
            if spared_from:
                impact.vpa += batch.changes(spared_from.override.name, batch.before, batch.after)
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
        if totals.resized:
            self._add_autoscalers(name, sized)
        impact.gangs += caught_gangs(name, namespace_replay)
        impact.namespaces.append(totals)
        impact.total.add(totals)

    @cached_property
    def _autoscalers(self) -> Mapping[str, list[Autoscaler]]:
        by_namespace: dict[str, list[Autoscaler]] = defaultdict(list)
        for autoscaler in self._cluster.autoscalers or ():
            by_namespace[autoscaler.namespace] += [autoscaler] if autoscaler.metrics else []
        return by_namespace

    def _add_autoscalers(self, namespace: str, sized: Sequence[_Sized]) -> None:
        impact = self._impact
        if self._cluster.autoscalers is None:
            if any(batch.resized and may_be_scaled(batch.oldest.owner) for batch, _, _ in sized):
                impact.unchecked.append(
                    "HorizontalPodAutoscalers, because the worker cannot list and watch them"
                )
            return
        if not (autoscalers := self._autoscalers.get(namespace)):
            return
        by_target = defaultdict(list)
        for each in sized:
            for target in targets_of(each[0].oldest.owner):
                by_target[target].append(each)
        for autoscaler in autoscalers:
            found = by_target.get(autoscaler.target, [])
            if any(batch.resized for batch, _, _ in found):
                pods = [
                    (len(batch.members), admitted_spec(spec, old), admitted_spec(spec, new))
                    for batch, old, new in found
                    for spec in [batch.oldest.submitted]
                ]
                impact.autoscalers += shifts_of(autoscaler, pods)
            elif not found and not is_traceable(autoscaler):
                impact.unchecked.append(
                    f"the HorizontalPodAutoscaler {namespace}/{autoscaler.name}, "
                    f"because we cannot tell which pods {autoscaler.target} has"
                )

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
