"""Checks each new pod against the policy that was in force when the pod was created."""

import bisect
from collections.abc import Callable, Collection, Mapping
from datetime import datetime, timedelta

from msgspec import structs

from ykconsole.engine.admission.compiled_policy import CompiledPolicy
from ykconsole.engine.admission.deployment import DeploymentSettings
from ykconsole.engine.admission.overrides.record import read_record
from ykconsole.engine.applications.admission_audit import AdmissionAudit, audit_recorded_override, find_escape
from ykconsole.engine.k8s import objects
from ykconsole.policy.models import Revision
from ykconsole.timetable.models import Adjustment
from ykconsole.workloads import mirror
from ykconsole.workloads.models import LimitRange, Namespace, NamespaceVersion
from ykconsole.workloads.observe.revisions import CompiledRevisions

# A revision takes a moment to reach the webhook, and Kubernetes rounds creation times down to whole seconds.
PROPAGATION_DELAY = timedelta(seconds=2)
_ROUNDING = timedelta(seconds=1)


class AdmissionAuditor:
    """Finds out whether admission treated a pod as the policy intended.

    It caches revisions and namespaces, so use a new instance for each run of the observation task.
    """

    def __init__(self, deployment: Callable[[], DeploymentSettings]) -> None:
        self._revisions = CompiledRevisions(deployment)
        self._namespaces: dict[str, objects.NamespaceInfo] = {}
        self._earlier: dict[str, tuple[NamespaceVersion, ...]] = {}
        self._limits_changed_at: dict[str, datetime] = {}
        self._published_at: list[datetime] = []
        self._numbers: list[int] = []
        self._exemptions: dict[str, list[tuple[datetime, datetime | None]]] = {}

    def add_revision(self, number: int, published_at: datetime, policy: CompiledPolicy | None = None) -> None:
        """Record that a revision came into force. Without `policy`, it is compiled when a pod needs it."""
        self._numbers.append(number)
        self._published_at.append(published_at)
        if policy:
            self._revisions.add(number, policy)

    def prepare(self, names: Collection[str]) -> None:
        """Load any new revisions, and the namespaces of the pods that will be audited next."""
        if not names:
            return
        newer = Revision.objects.filter(number__gt=self._numbers[-1] if self._numbers else 0)
        for number, created_at in newer.order_by("number").values_list("number", "created_at"):
            self.add_revision(number, created_at)
        self._exemptions = {}
        exemptions = Adjustment.objects.filter(kind="exemption")
        for name, start, end in exemptions.values_list("namespace", "created_at", "ended_at"):
            self._exemptions.setdefault(name, []).append((start, end))
        missing = [name for name in names if name not in self._namespaces]
        if not missing:
            return
        self._namespaces |= mirror.namespaces(missing)
        self._earlier |= dict(Namespace.objects.filter(key__in=missing).values_list("name", "earlier"))
        edits = LimitRange.objects.filter(namespace__in=missing, changed_at__isnull=False).order_by(
            "changed_at"
        )
        self._limits_changed_at |= {
            name: at for name, at in edits.values_list("namespace", "changed_at") if at
        }

    def namespace(self, name: str) -> objects.NamespaceInfo:
        """Return a namespace that `prepare` has loaded."""
        return self._namespaces.get(name) or objects.NamespaceInfo(name=name, known=False)

    def clear_namespaces(self) -> None:
        self._namespaces, self._earlier, self._limits_changed_at = {}, {}, {}
        self._revisions.clear_namespaces()

    def audit(
        self,
        namespace: str,
        created_at: datetime,
        spec: objects.Spec,
        labels: Mapping[str, str],
        annotations: Mapping[str, str],
        edited: bool,
    ) -> AdmissionAudit:
        """Return which override changed the pod, or how the pod escaped the policy."""
        record, info = read_record(annotations), self.namespace(namespace)
        first = bisect.bisect(self._published_at, created_at - PROPAGATION_DELAY) - 1
        numbers = self._numbers[max(first, 0) : bisect.bisect(self._published_at, created_at + _ROUNDING)]
        if record and record.override and self._is_published(record.revision):
            namespace_policy = self._revisions.for_namespace(
                record.revision, info, may_wait=record.revision not in numbers
            )
            if result := audit_recorded_override(record, spec, labels, annotations, namespace_policy, edited):
                return result
        if first < 0:  # the pod is older than the first revision
            return AdmissionAudit()
        policies = [self._revisions.for_namespace(number, info) for number in numbers]
        possible = self._possible_namespaces(info, created_at)
        policies += [each.policy.for_namespace(other) for each in policies for other in possible]
        if self._was_exempt(namespace, created_at):
            policies += [
                each.policy.yielding_to(
                    each.policy.deployment.routing_yields_to, "an exemption"
                ).for_namespace(each.namespace)
                for each in policies
            ]
        escape = find_escape(spec, labels, annotations, policies)
        return AdmissionAudit(escape, revision=numbers[0] if escape else None)

    def _was_exempt(self, namespace: str, at: datetime) -> bool:
        return any(
            start <= at + _ROUNDING and (end is None or at - PROPAGATION_DELAY <= end)
            for start, end in self._exemptions.get(namespace, ())
        )

    def _possible_namespaces(self, now: objects.NamespaceInfo, at: datetime) -> list[objects.NamespaceInfo]:
        """Return what else the namespace may have been like at that time, if it was edited later."""
        possible = [
            structs.replace(now, labels=version.labels, annotations=version.annotations)
            for version in self._earlier.get(now.name, ())
            if at < version.until
        ]
        if at < self._limits_changed_at.get(now.name, at):
            possible += [structs.replace(each, limit_ranges=()) for each in (now, *possible)]
        return possible

    def _is_published(self, number: int) -> bool:
        position = bisect.bisect(self._numbers, number)
        return position > 0 and self._numbers[position - 1] == number
