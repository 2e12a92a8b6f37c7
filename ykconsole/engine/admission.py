"""The answer to one admission request. The webhook, explain and impact all come through here."""

from collections.abc import Mapping

from msgspec import Struct

from ykconsole.engine import identity, routing
from ykconsole.engine.objects import USER_INFO, USERNAME, Metadata, Object, Request, Spec, Step, UserInfo
from ykconsole.engine.overrides.plan import Plan, patch_resources, plan_overrides
from ykconsole.engine.overrides.record import RECORD, write_record
from ykconsole.engine.overrides.selinux import relabel
from ykconsole.engine.patches import Edits, Operation, annotations_fit, edit_metadata
from ykconsole.engine.queues.application import application_of
from ykconsole.engine.queues.placement import Placement
from ykconsole.engine.scope import Rules, Scope

MIRROR = "kubernetes.io/config.mirror"

NO_ROOM = "ykconsole added no annotation and applied no override: annotations would pass 256 KiB"
UNKNOWN_NAMESPACE = "ykconsole could not read the namespace in time, so it applied no resource override"
RESTORED = "ykconsole kept the original YuniKorn identity: it cannot be changed after creation"

_USE_YUNIKORN = Operation("add", "/spec/schedulerName", routing.SCHEDULER_NAME)
_NO_METADATA, _NO_SPEC = Metadata(), Spec()
_NOTHING: Mapping[str, str] = {}


class Decision(Struct, gc=False):
    patch: list[Operation] = []
    warnings: list[str] = []
    refusal: str = ""
    plan: Plan | None = None  # for a new pod that an override selects
    placement: Placement | None = None  # for a new YuniKorn pod, if the policy has a scheduler section

    @property
    def outcome(self) -> str:
        return "refused" if self.refusal else "patched" if self.patch else "unchanged"


def is_claim(request: Request, rules: Rules) -> bool:
    """Whether an untrusted caller is adding, changing or removing an identity."""
    return (
        rules.checks_identity
        and identity.changes_identity(request)
        and not rules.trust.covers(request.user_info)
    )


def admit(request: Request, scope: Scope, steps: list[Step] | None = None) -> Decision:
    """Pass a list as `steps` to have each reason appended to it."""
    kind, rules = request.kind.kind, scope.rules
    if scope.left_alone or kind not in identity.TEMPLATE_PATHS:
        return Decision()
    target = request.object if kind == "Pod" else identity.template_of(kind, request.object)
    if target is None:
        return Decision()
    if kind == "ReplicaSet" and rules.trust.controllers.matching(request.user_info.username):
        # A changed template would make its Deployment create ReplicaSets without end.
        _note(steps, "identity", "A ReplicaSet from Kubernetes' own controller is never changed")
        return Decision()
    if request.operation != "CREATE":
        return _keep_identity(request, target) if is_claim(request, rules) else Decision()

    metadata = target.metadata or _NO_METADATA
    labels, annotations = metadata.labels or _NOTHING, metadata.annotations or _NOTHING
    claimed = (USER_INFO in annotations or USERNAME in labels) and is_claim(request, rules)
    if claimed and (refusal := identity.false_claim(labels, annotations, request.user_info)):
        _note(steps, "identity", f"Refused: {refusal}")
        return Decision(refusal=refusal)
    if kind == "Binding":
        # Its metadata is copied over the pod's.
        return _keep_identity(request, target) if claimed else Decision()

    is_pod = kind == "Pod"
    exempt = MIRROR in annotations if is_pod else _is_a_controllers_replica_set(request, rules)
    # The caller's own text never passes: it may name other groups, or hide a second user.
    stamp = claimed or (
        scope.routed and rules.checks_identity and not exempt and USER_INFO not in annotations
    )
    annotation_edits: Edits = {USER_INFO: identity.stamp_of(request.user_info)} if stamp else {}
    if steps is not None:
        steps.append(Step("identity", _identity_reason(scope, annotations, claimed, annotation_edits)))

    decision = Decision([], [])
    label_edits: Edits = {}
    if is_pod and exempt:
        _note(steps, "routing", "Mirror pods are left alone")
    elif is_pod:
        spec = target.spec or _NO_SPEC
        if scope.routed:
            label_edits = _route(decision, spec, labels, annotations, annotation_edits, scope, steps)
        if scope.candidates:
            _override(decision, spec, labels, annotations, label_edits, annotation_edits, scope, steps)
        elif not scope.namespace.known:
            decision.warnings.append(UNKNOWN_NAMESPACE)

    if annotation_edits and not annotations_fit(annotations, annotation_edits):
        # Without its record, an override would compound on a second pass.
        patch = [operation for operation in decision.patch if operation is _USE_YUNIKORN]
        decision = Decision(patch, [NO_ROOM])
        annotation_edits = {USER_INFO: annotation_edits[USER_INFO]} if claimed else {}
        if claimed and not annotations_fit(annotations, annotation_edits):
            annotation_edits = {USER_INFO: None}
    edit_metadata(
        decision.patch, identity.TEMPLATE_PATHS[kind], target.metadata, label_edits, annotation_edits
    )

    if rules.placer and is_pod and not exempt and scope.namespace.known:
        stamped = request.user_info if USER_INFO in annotation_edits else None
        _place(decision, target.spec or _NO_SPEC, labels, annotations, stamped, scope, steps)
    return decision


def _note(steps: list[Step] | None, stage: str, message: str) -> None:
    if steps is not None:
        steps.append(Step(stage, message))


def _is_a_controllers_replica_set(request: Request, rules: Rules) -> bool:
    """The caller must be trusted too: anyone can write an owner, to have their pods run as a controller."""
    metadata = request.object.metadata if request.object and request.kind.kind == "ReplicaSet" else None
    owners = (metadata and metadata.owner_references) or ()
    return any(owner.controller for owner in owners) and rules.trust.covers(request.user_info)


def _identity_reason(scope: Scope, annotations: Mapping[str, str], claimed: bool, edits: Edits) -> str:
    if claimed:
        return f"The stated identity names the caller, and is replaced by {edits[USER_INFO]}"
    if edits:
        return f"Stamped with the caller: {edits[USER_INFO]}"
    if not scope.rules.checks_identity:
        return "Identity is neither checked nor stamped: " + (
            "bypassAuth is on" if scope.rules.routes else "routing is off"
        )
    if USER_INFO in annotations:
        return f"The caller is trusted, so the stated identity stays: {annotations[USER_INFO]}"
    return "No identity is stated, and none is stamped here"


def _keep_identity(request: Request, target: Object) -> Decision:
    kind = request.kind.kind
    stamp, name = identity.stated_identity(identity.template_of(kind, request.old_object))
    # Tools that replace a whole object drop the stamp without meaning to; that needs no warning.
    deliberate = any(
        new not in (None, old)
        for new, old in zip(identity.stated_identity(target), (stamp, name), strict=True)
    )
    decision = Decision([], [RESTORED] if deliberate else [])
    edit_metadata(
        decision.patch, identity.TEMPLATE_PATHS[kind], target.metadata, {USERNAME: name}, {USER_INFO: stamp}
    )
    return decision


def _route(
    decision: Decision,
    spec: Spec,
    labels: Mapping[str, str],
    annotations: Mapping[str, str],
    annotation_edits: Edits,
    scope: Scope,
    steps: list[Step] | None,
) -> Edits:
    if spec.scheduler_name != routing.SCHEDULER_NAME:
        decision.patch.append(_USE_YUNIKORN)
    label_edits: Edits = {}
    if scope.labelled:
        label_edits = routing.label_edits(labels, annotations, scope.app_id)
        if annotations.get(routing.ALLOW_PREEMPTION) not in ("true", "false"):
            forbidden = spec.priority_class_name in scope.rules.no_preemption
            annotation_edits[routing.ALLOW_PREEMPTION] = "false" if forbidden else "true"
    else:
        annotation_edits[routing.IGNORE_APPLICATION] = "true"
    if steps is not None:
        steps.append(Step("routing", f"The scheduler is {routing.SCHEDULER_NAME}"))
        steps += (Step("routing", f"Label {key} is {value}") for key, value in label_edits.items())
        added = {key: value for key, value in annotation_edits.items() if key != USER_INFO}
        steps += (Step("routing", f"Annotation {key} is {value}") for key, value in added.items())
    return label_edits


def _override(
    decision: Decision,
    spec: Spec,
    labels: Mapping[str, str],
    annotations: Mapping[str, str],
    label_edits: Edits,
    annotation_edits: Edits,
    scope: Scope,
    steps: list[Step] | None,
) -> None:
    candidates = scope.candidates
    assert candidates
    if candidates.label_keys:
        labels = routing.without_our_labels(labels, label_edits, scope.app_id)
    choice = candidates.choose(labels) if steps is None else candidates.choose_among(labels, steps)
    if not choice.enforced and not choice.audited:
        return
    try:
        decision.plan = plan = plan_overrides(spec, annotations, choice, scope.rules.revision, steps)
    except ValueError as cause:
        # An absurd pod must not escape routing as well, as it would through an internal error.
        decision.warnings.append(f"ykconsole applied no resource override: {cause}")
        return
    patch_resources(decision.patch, spec, plan)
    if plan.record or RECORD in annotations:
        annotation_edits[RECORD] = write_record(plan.record) if plan.record else None
    if choice.enforced and choice.enforced.override.force_selinux_relabel:
        relabel(decision.patch, spec, labels, scope.namespace, steps)


def _place(
    decision: Decision,
    spec: Spec,
    labels: Mapping[str, str],
    annotations: Mapping[str, str],
    stamped: UserInfo | None,
    scope: Scope,
    steps: list[Step] | None,
) -> None:
    placer = scope.rules.placer
    if not placer or not (scope.routed or spec.scheduler_name == routing.SCHEDULER_NAME):
        return
    secrets = ",".join(secret.name for secret in spec.image_pull_secrets) if spec.image_pull_secrets else ""
    user = (stamped.username, stamped.groups or ()) if stamped else None
    application = application_of(scope.namespace, labels, annotations, spec.node_name, secrets, user)
    decision.placement = placement = placer.place(application, steps)
    if placement.queue is None:
        decision.warnings.append(f"YuniKorn will reject a new application for this pod: {placement.reason}")
