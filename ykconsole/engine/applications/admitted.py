"""What admission did to a stored pod, found by putting the pod through it again."""

from collections.abc import Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from ykconsole.engine import routing
from ykconsole.engine.admission import MIRROR, admit
from ykconsole.engine.objects import USER_INFO, USERNAME, Kind, Metadata, Object, Request, Spec
from ykconsole.engine.overrides.plan import Plan, patch_resources
from ykconsole.engine.patches import Operation
from ykconsole.engine.scope import Scope

_UNIQUE_SUFFIX = "-uniqueautogen"


class Escape(StrEnum):
    """How a pod got past the policy."""

    MISSED = "missed"
    GANG = "gang"
    GUARANTEED = "guaranteed"
    RESIZED = "resized"
    PRESET_NODE = "preset-node"


# escape: (label, what it means)
ESCAPE_TEXTS = {
    Escape.MISSED: ("Missed admission", "The policy would have changed it, but did not. Recreate it."),
    Escape.GANG: ("Gang member", "Overrides leave gangs alone, so it keeps what it asked for."),
    Escape.GUARANTEED: ("Guaranteed", "The override that selects it leaves Guaranteed pods alone."),
    Escape.RESIZED: ("Resized afterwards", "Its resources were changed after admission."),
    Escape.PRESET_NODE: ("Preset node", "It was created with a nodeName, so no queue could hold it back."),
}


class Verdict(Struct, frozen=True, gc=False):
    escape: str = ""
    override: str = ""  # the one that changed it
    revision: int | None = None
    submitted: Spec | None = None  # the pod before that override


def application_id(uid: str, labels: Mapping[str, str], annotations: Mapping[str, str]) -> str | None:
    """The id that the shim reads from a pod; None if it has to make one up."""
    given = (
        labels.get(routing.APP_ID)
        or annotations.get(routing.APP_ID)
        or labels.get(routing.OLD_APP_ID)
        or labels.get(routing.SPARK_APP_ID)
    )
    if given and given.endswith(_UNIQUE_SUFFIX):
        return f"{given.removesuffix(_UNIQUE_SUFFIX)}-{uid}"
    return given or None


def made_up_id(uid: str, namespace: str, unique: bool) -> str:
    return (f"{namespace[:26]}-{uid}" if unique else f"yunikorn-{namespace}-autogen")[
        : routing.MAX_LABEL_LENGTH
    ]


def _plan(spec: Spec, labels: Mapping[str, str], annotations: Mapping[str, str], scope: Scope) -> Plan | None:
    if not scope.candidates:
        return None
    # The stamp on a stored pod would read as a claim.
    metadata = Metadata(
        labels={key: value for key, value in labels.items() if key != USERNAME},
        annotations={key: value for key, value in annotations.items() if key != USER_INFO},
    )
    pod = Object(metadata=metadata, spec=spec)
    return admit(Request(uid="", kind=Kind(kind="Pod"), operation="CREATE", object=pod), scope).plan


def judge_recorded(
    spec: Spec, labels: Mapping[str, str], annotations: Mapping[str, str], scope: Scope, edited: bool
) -> Verdict | None:
    """For a pod that says an override of `scope`'s revision changed it. None if nothing bears that out."""
    plan = _plan(spec, labels, annotations, scope)
    if not plan or not plan.record or not plan.record.override:
        return None
    left_to_do: list[Operation] = []
    patch_resources(left_to_do, spec, plan)
    if not left_to_do:
        return Verdict("", plan.record.override, scope.rules.revision, plan.submitted)
    return Verdict(Escape.RESIZED, plan.record.override, scope.rules.revision) if edited else None


def judge(
    spec: Spec, labels: Mapping[str, str], annotations: Mapping[str, str], scopes: Sequence[Scope]
) -> str:
    """For any other pod. It escaped only if it did under every revision that may have been in force."""
    if MIRROR in annotations:
        return ""
    found = {_escape(spec, labels, annotations, scope) for scope in scopes}
    return found.pop() if len(found) == 1 else ""


def _escape(spec: Spec, labels: Mapping[str, str], annotations: Mapping[str, str], scope: Scope) -> str:
    unstamped = scope.rules.checks_identity and USER_INFO not in annotations
    if scope.routed and (spec.scheduler_name != routing.SCHEDULER_NAME or unstamped):
        return Escape.MISSED
    plan = _plan(spec, labels, annotations, scope)
    if plan and plan.skipped:
        return Escape(plan.skipped)
    return Escape.MISSED if plan and plan.record and plan.record.override else ""
