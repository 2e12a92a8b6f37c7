"""What admission did to a stored pod, found by applying the policy to it again."""

from collections.abc import Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from ykconsole.engine.admission import routing
from ykconsole.engine.admission.compiled_policy import NamespacePolicy
from ykconsole.engine.admission.overrides.plan import OverridePlan, patch_resources, plan_overrides
from ykconsole.engine.admission.overrides.record import RECORD_ANNOTATION, OverrideRecord
from ykconsole.engine.admission.overrides.sizes import sizes_of, with_sizes
from ykconsole.engine.k8s.objects import (
    USER_INFO,
    Spec,
)
from ykconsole.engine.k8s.patches import Operation
from ykconsole.engine.k8s.resources import containers_of


class Escape(StrEnum):
    """How a pod got past the policy."""

    MISSED = "missed"
    GANG = "gang"
    GUARANTEED = "guaranteed"
    VPA = "vpa"
    RESIZED = "resized"
    PRESET_NODE = "preset-node"


# escape: (label, what it means)
ESCAPE_TEXTS = {
    Escape.MISSED: ("Missed admission", "The policy would have changed it, but did not. Recreate it."),
    Escape.GANG: ("Gang member", "The override that selects it leaves its gang at full size."),
    Escape.GUARANTEED: ("Guaranteed", "The override that selects it leaves Guaranteed pods alone."),
    Escape.VPA: ("Sized by VPA", "A VerticalPodAutoscaler sets its requests, so overrides leave it alone."),
    Escape.RESIZED: ("Resized afterwards", "Its resources were changed after admission."),
    Escape.PRESET_NODE: (
        "Preset node",
        "It was created with a nodeName, so no queue could hold it back. Use node affinity instead.",
    ),
}


class AdmissionAudit(Struct, frozen=True, gc=False):
    escape: str = ""
    override: str = ""  # the one that changed it
    revision: int | None = None
    submitted: Spec | None = None  # the pod before that override
    admitted: Spec | None = None  # the pod after that override, if it has been resized since


def _plan(
    spec: Spec, labels: Mapping[str, str], annotations: Mapping[str, str], namespace_policy: NamespacePolicy
) -> OverridePlan | None:
    if not namespace_policy.candidates:
        return None
    try:
        return plan_overrides(
            spec, annotations, namespace_policy.choose_override(labels), namespace_policy.policy.revision
        )
    except ValueError:  # admission leaves such a pod's resources alone
        return None


def audit_recorded_override(
    record: OverrideRecord,
    spec: Spec,
    labels: Mapping[str, str],
    annotations: Mapping[str, str],
    namespace_policy: NamespacePolicy,
    edited: bool,
) -> AdmissionAudit | None:
    """Check a pod's record that an override of this revision changed it. Return None if it is false."""
    revision = namespace_policy.policy.revision
    plan = _plan(spec, labels, annotations, namespace_policy)
    if plan and plan.record and plan.record.override:
        left_to_do: list[Operation] = []
        patch_resources(left_to_do, spec, plan)
        if not left_to_do and not (plan.gang and plan.gang.task_groups):
            return AdmissionAudit("", plan.record.override, revision, plan.submitted)
    if not edited:
        return None
    # The sizes that it has now prove nothing after a resize, so start from those that the record gives.
    present = (record.original.get(each.name) or sizes_of(each.resources) for each in containers_of(spec))
    submitted = with_sizes(spec, present)
    others = {key: text for key, text in annotations.items() if key != RECORD_ANNOTATION}
    plan = _plan(submitted, labels, others, namespace_policy)
    if not plan or not plan.record or plan.record.override != record.override:
        return None
    return AdmissionAudit(Escape.RESIZED, record.override, revision, submitted, plan.result())


def find_escape(
    spec: Spec,
    labels: Mapping[str, str],
    annotations: Mapping[str, str],
    namespace_policies: Sequence[NamespacePolicy],
) -> str:
    """Return how a pod with no true record escaped, if it did under every policy that may have applied."""
    found = {_escape(spec, labels, annotations, namespace_policy) for namespace_policy in namespace_policies}
    return found.pop() if len(found) == 1 else ""


def _escape(
    spec: Spec, labels: Mapping[str, str], annotations: Mapping[str, str], namespace_policy: NamespacePolicy
) -> str:
    unstamped = namespace_policy.policy.checks_identity and USER_INFO not in annotations
    if namespace_policy.routes(spec) and (spec.scheduler_name != routing.SCHEDULER_NAME or unstamped):
        return Escape.MISSED
    plan = _plan(spec, labels, annotations, namespace_policy)
    if plan and plan.skipped:
        return "" if plan.skipped == "placeholder" else Escape(plan.skipped)
    return Escape.MISSED if plan and plan.record and plan.record.override else ""
