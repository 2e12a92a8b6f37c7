"""Admitting a new pod or workload: identity, routing, the application id, the override and placement.

We never change the value of a label, because a pod that no longer matches its workload's selector is
replaced without end. The exceptions are labels that would make the pod run as somebody else.
"""

from collections.abc import Mapping

from msgspec import Struct

from ykconsole.engine.admission import application_ids as ids
from ykconsole.engine.admission import routing
from ykconsole.engine.admission.application_ids import APP_ID, GENERATED_ID_REMOVED, ID_LABELS, OLD_APP_ID
from ykconsole.engine.admission.compiled_policy import NamespacePolicy
from ykconsole.engine.admission.decision import Decision, no_room_for
from ykconsole.engine.admission.gangs import GANG_ANNOTATIONS, gang_warnings
from ykconsole.engine.admission.identity import names_only, service_account, stamp_of
from ykconsole.engine.admission.overrides.plan import OverridePlan, patch_resources, plan_overrides
from ykconsole.engine.admission.overrides.record import RECORD_ANNOTATION, write_record
from ykconsole.engine.admission.overrides.selinux import relabel
from ykconsole.engine.admission.static_pods import STATIC_POD_ANNOTATION, is_node
from ykconsole.engine.admission.templates import (
    TEMPLATE_PATHS,
    excludes,
    is_controlled,
    labels_and_annotations,
    selects_by,
)
from ykconsole.engine.admission.warnings import (
    may_exceed,
    placement_warnings,
    request_or_nothing,
    template_warnings,
)
from ykconsole.engine.k8s.objects import TASK_GROUPS, USER_INFO, USERNAME, Object, ObjectMeta, Spec, UserInfo
from ykconsole.engine.k8s.patches import Edits, Operation, annotations_fit, edit_metadata
from ykconsole.engine.queues.amounts import Amounts
from ykconsole.engine.queues.application import application_of, read_user, requested_queue, stated_user
from ykconsole.engine.queues.screening import PlacementScreen
from ykconsole.engine.steps import Step

NO_ROOM = "ykconsole applied no override and added only essential annotations: they would pass 256 KiB"
UNKNOWN_NAMESPACE = "ykconsole could not read the namespace in time, so it applied no resource override"

_USE_YUNIKORN = Operation("add", "/spec/schedulerName", routing.SCHEDULER_NAME)
_NO_METADATA, _NO_SPEC = ObjectMeta(), Spec()
_EMPTY: Mapping[str, str] = {}


def admit_pod(
    pod: Object, caller: UserInfo, namespace_policy: NamespacePolicy, steps: list[Step] | None
) -> Decision:
    policy, spec, metadata = namespace_policy.policy, pod.spec or _NO_SPEC, pod.metadata or _NO_METADATA
    labels, annotations = metadata.labels or _EMPTY, metadata.annotations or _EMPTY
    new = _Creation(
        "Pod", pod, caller, namespace_policy, spec, labels, annotations, steps, Decision(), {}, {}
    )
    exempt = (STATIC_POD_ANNOTATION in annotations and is_node(caller)) or pod.spec is None
    routed = not exempt and namespace_policy.routes(spec)

    new.identify(routed)
    if routed:
        new.route()
    elif steps is not None and (exempt or namespace_policy.routed):
        subject = "Static pods" if exempt else f"Pods for the scheduler {spec.scheduler_name}"
        steps.append(Step("routing", f"{subject} are left alone"))
    for_yunikorn = routed or (not exempt and spec.scheduler_name == routing.SCHEDULER_NAME)
    if for_yunikorn and policy.teams.groups and policy.checks_identity:
        new.join_team()
    if for_yunikorn and policy.routes:
        new.assign_application(routed)
        if new.decision.refusal:
            return new.decision
    if steps is not None and routed:
        new.describe_routing(steps)
    if not exempt:
        if namespace_policy.candidates:
            new.override()
        elif not namespace_policy.namespace.known:
            new.decision.warnings.append(UNKNOWN_NAMESPACE)
    if not new.finish(pod):
        return new.decision
    if for_yunikorn and policy.screen and namespace_policy.namespace.known:
        new.check_placement(policy.screen)
    if annotations and for_yunikorn and not GANG_ANNOTATIONS.isdisjoint(annotations):
        new.decision.warnings += gang_warnings(
            new.admitted_annotations(), new.request(), namespace_policy.namespace
        )
    return new.decision


def admit_workload(
    kind: str,
    workload: Object,
    template: Object,
    caller: UserInfo,
    namespace_policy: NamespacePolicy,
    steps: list[Step] | None,
) -> Decision:
    """Stamp the template. Its pods are routed and overridden one by one, as they are created."""
    policy, spec = namespace_policy.policy, template.spec or _NO_SPEC
    labels, annotations = labels_and_annotations(template)
    new = _Creation(
        kind, workload, caller, namespace_policy, spec, labels, annotations, steps, Decision(), {}, {}
    )
    routed = namespace_policy.routes(spec)
    name = namespace_policy.namespace.name
    reserved = [key for key in ID_LABELS if policy.routes and ids.is_reserved(labels.get(key), name)]
    added = routing.added_labels(labels, annotations) if routed and namespace_policy.labelled else {}
    if refusal := _selector_conflict(workload, reserved, added):
        return Decision(refusal=refusal)
    # The owner of such a ReplicaSet compares its template. Anyone can write an owner, so that is not enough.
    is_copy = kind == "ReplicaSet" and is_controlled(workload) and policy.trust.covers(caller)
    new.identify(routed and not is_copy)
    if reserved and not is_copy:
        new.label_edits |= dict.fromkeys(reserved)
        new.decision.warnings.append(GENERATED_ID_REMOVED)
    if routed:
        new.warn_of_other_scheduler()
    if routed or spec.scheduler_name == routing.SCHEDULER_NAME:
        new.decision.warnings += template_warnings(kind, workload, template, namespace_policy, new.user)
    new.finish(template)
    return new.decision


def _selector_conflict(workload: Object, reserved: list[str], added: Mapping[str, str]) -> str:
    """Return why the workload's pods would not match its selector once they are admitted, or ""."""
    for key in reserved:
        if selects_by(workload, key):
            return (
                f"the selector uses the label {key}, whose value is a generated application id. Its pods "
                "would get ids of their own and no longer match. Remove the label, or choose another id"
            )
    for key, value in added.items():
        if excludes(workload, key, value):
            return (
                f"the selector excludes the label {key}, which routing adds to each pod. "
                "Its pods would no longer match. Remove that term from the selector"
            )
    return ""


class _Creation(Struct, gc=False):
    """A new pod or template as it was submitted, and what the stages have decided for it so far."""

    kind: str
    submitted: Object  # the pod, or the whole workload
    caller: UserInfo
    namespace_policy: NamespacePolicy
    spec: Spec
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    steps: list[Step] | None
    decision: Decision
    label_edits: Edits
    annotation_edits: Edits
    user: tuple[str, tuple[str, ...]] | None = None  # with its groups, if we write the stamp
    plan: OverridePlan | None = None

    def identify(self, needs_stamp: bool) -> None:
        """Write the stamp if it is needed and missing, or if the stated identity cannot be believed."""
        policy, caller = self.namespace_policy.policy, self.caller
        stated, label = self.annotations.get(USER_INFO), self.labels.get(USERNAME, caller.username)
        if not policy.checks_identity:
            if self.steps is not None:
                cause = "bypassAuth is on" if policy.routes else "routing is off"
                self.steps.append(Step("identity", f"Identity is neither checked nor stamped: {cause}"))
            return
        trust = policy.trust
        claimed = (stated is not None or label != caller.username) and not trust.covers(caller)
        for_others = trust.acts_for_others(caller.username)
        if not claimed:
            # A stamp that names a controller says only that the workload had none.
            believed = stated and not (
                for_others and trust.creators_for_others.matching(read_user(stated)[0])
            )
            # A template needs no stamp from a controller or operator: its pods get their own.
            if believed or not needs_stamp or (for_others and self.kind != "Pod"):
                if self.steps is not None:
                    kept = f"The caller is trusted, so the stated identity stays: {stated}"
                    self.steps.append(
                        Step(
                            "identity", kept if stated else "No identity is stated, and none is stamped here"
                        )
                    )
                return

        namespace = self.namespace_policy.namespace.name
        user = service_account(namespace, self.spec.service_account_name) if for_others else caller
        self.user = user.username, user.groups or ()
        # The caller's own text never passes: it may name other groups, or hide a second user.
        self.annotation_edits[USER_INFO] = stamp = stamp_of(user)
        if claimed:
            self._drop_claim(stated, label, user.username)
        if self.steps is not None:
            whose = (
                "its own ServiceAccount, as the caller creates pods for others"
                if for_others
                else "the caller"
            )
            replaced = "The stated identity is not trusted. " if claimed else ""
            self.steps.append(Step("identity", f"{replaced}Stamped with {whose}: {stamp}"))

    def join_team(self) -> None:
        """Only a pod gets its team's group, so a change of teams restarts no workload."""
        name, groups = self.user or stated_user(self.labels, self.annotations)
        if (wanted := self.namespace_policy.with_team_group(name, groups)) != groups:
            self.user = name, wanted
            self.annotation_edits[USER_INFO] = stamp_of(UserInfo(name, wanted))
            if self.steps is not None:
                note = f"A team's group comes only from the namespace, so the groups are {', '.join(wanted)}"
                self.steps.append(Step("identity", note))

    def _drop_claim(self, stated: str | None, label: str, username: str) -> None:
        foreign_label = label != self.caller.username
        if foreign_label or (stated is not None and not names_only(stated, username)):
            self.decision.warnings.append(
                f"ykconsole replaced the stated YuniKorn identity, so this runs as {username}. "
                "Only a trusted caller can keep another user's"
            )
        # A label that a selector may use must stay. The scheduler ignores it beside a stamp.
        is_selected = (
            is_controlled(self.submitted) if self.kind == "Pod" else selects_by(self.submitted, USERNAME)
        )
        if foreign_label and not is_selected:
            self.label_edits[USERNAME] = None

    def warn_of_other_scheduler(self) -> None:
        name = self.spec.scheduler_name
        if name != routing.SCHEDULER_NAME and name not in routing.DEFAULT_SCHEDULERS:
            self.decision.warnings.append(
                f"ykconsole changes the scheduler from {name[:63]} to {routing.SCHEDULER_NAME}. "
                "To keep it, an administrator can add it to routing.ignoredSchedulers"
            )

    def route(self) -> None:
        namespace_policy, edits = self.namespace_policy, self.annotation_edits
        if self.spec.scheduler_name != routing.SCHEDULER_NAME:
            self.decision.patch.append(_USE_YUNIKORN)
            self.warn_of_other_scheduler()
        if not namespace_policy.labelled:
            edits[routing.IGNORE_APPLICATION] = "true"
            return
        for original, copy in routing.LABEL_COPIES:
            if (value := self.labels.get(original)) and copy not in self.labels:
                self.label_edits[copy] = value
        if self.annotations.get(routing.ALLOW_PREEMPTION) not in ("true", "false"):
            forbidden = self.spec.priority_class_name in namespace_policy.policy.no_preemption
            edits[routing.ALLOW_PREEMPTION] = "false" if forbidden else "true"

    def assign_application(self, routed: bool) -> None:
        """Give the pod its own generated id if it names no id, or a generated one that is not its own."""
        namespace_policy, labels, annotations = self.namespace_policy, self.labels, self.annotations
        named = ids.application_id("", labels, annotations)
        if not (named or routed) or self.caller.username == namespace_policy.policy.trust.scheduler:
            return  # a placeholder belongs to the application that the scheduler names
        own = ids.generated_id(
            namespace_policy.namespace.name,
            (self.user or stated_user(labels, annotations))[0],
            requested_queue(labels, annotations),
            namespace_policy.policy.routing.generate_unique_app_id,
        )
        if named:
            self._replace_generated_ids(own)
        elif namespace_policy.labelled and APP_ID not in labels:
            self.label_edits[APP_ID] = own
            if OLD_APP_ID not in labels:
                self.label_edits[OLD_APP_ID] = own
        else:
            self.annotation_edits[APP_ID] = own

    def _replace_generated_ids(self, own: str) -> None:
        # An older workload may select its pods by the id that its whole namespace used to share.
        shared = is_controlled(self.submitted) and ids.namespace_wide_id(self.namespace_policy.namespace.name)
        replaced = ""
        for present, edits, keys in (
            (self.labels, self.label_edits, ID_LABELS),
            (self.annotations, self.annotation_edits, (APP_ID,)),
        ):
            for key in keys:
                if (
                    (app_id := edits.get(key) or present.get(key))
                    and app_id not in (own, shared)
                    and ids.is_generated(app_id)
                ):
                    edits[key], replaced = own, app_id
        relabelled = any(key in self.labels and key in self.label_edits for key in ID_LABELS)
        if relabelled and self.namespace_policy.policy.trust.controllers.matching(self.caller.username):
            # The selector may use the label. Then the controller would replace the pod without end.
            self.decision = Decision(
                refusal=f"{replaced[:63]} is a generated application id of another namespace, user or queue. "
                "Remove that label from the workload's template"
            )
        elif replaced:
            self.decision.warnings.append(
                f"ykconsole changed the application id from {replaced[:63]} to {own}: "
                "a generated id belongs to one namespace, user and queue"
            )

    def describe_routing(self, steps: list[Step]) -> None:
        facts = [f"The scheduler is {routing.SCHEDULER_NAME}"]
        for what, edits in (("Label", self.label_edits), ("Annotation", self.annotation_edits)):
            facts += (
                f"{what} {key} is {value}" for key, value in edits.items() if value and key != USER_INFO
            )
        steps += (Step("routing", fact) for fact in facts)

    def override(self) -> None:
        spec, steps, decision = self.spec, self.steps, self.decision
        choice = self.namespace_policy.choose_override(self.labels, steps)
        if not choice.enforced and not choice.audited:
            return
        try:
            plan = plan_overrides(
                spec, self.annotations, choice, self.namespace_policy.policy.revision, steps
            )
        except ValueError as cause:
            # As an internal error, this would let the pod escape routing too.
            decision.warnings.append(f"ykconsole applied no resource override: {cause}")
            return
        self.plan = plan
        patch_resources(decision.patch, spec, plan)
        if plan.record or RECORD_ANNOTATION in self.annotations:
            self.annotation_edits[RECORD_ANNOTATION] = write_record(plan.record) if plan.record else None
        if gang := plan.gang:
            decision.warnings += filter(None, [gang.warning])
            if gang.task_groups:
                self.annotation_edits[TASK_GROUPS] = gang.task_groups
        if choice.enforced and choice.enforced.override.force_selinux_relabel:
            relabel(decision.patch, spec, self.labels, self.namespace_policy.namespace, steps)

    def finish(self, target: Object) -> bool:
        """Add the edits of labels and annotations to the patch. Return False if the object is refused."""
        edits = self.annotation_edits
        if edits and not annotations_fit(self.annotations, edits):
            edits = {key: edits[key] for key in (USER_INFO, APP_ID) if key in edits}
            if edits and not annotations_fit(self.annotations, edits):
                self.decision = no_room_for(next(iter(edits)))
                return False
            # Without its record, an override would be applied twice in a second pass.
            self.decision.patch = [
                operation for operation in self.decision.patch if operation is _USE_YUNIKORN
            ]
            self.decision.warnings.append(NO_ROOM)
            self.plan = None
        edit_metadata(
            self.decision.patch, TEMPLATE_PATHS[self.kind], target.metadata, self.label_edits, edits
        )
        return True

    def check_placement(self, screen: PlacementScreen) -> None:
        spec, labels, annotations, namespace = (
            self.spec,
            self.labels,
            self.annotations,
            self.namespace_policy.namespace,
        )
        identity = self.user or stated_user(labels, annotations)
        if not spec.node_name and TASK_GROUPS not in annotations:
            bound = screen.bound(namespace, labels, annotations, identity)
            if bound is not None and not (bound and may_exceed(bound, spec, self.plan)):
                return
        application = application_of(
            namespace, labels, self.admitted_annotations(), spec.node_name, spec.secret_names, identity
        )
        self.decision.warnings += placement_warnings(screen.placer, application, self.request, "this pod")

    def admitted_annotations(self) -> Mapping[str, str]:
        return self.plan.annotations(self.annotations) if self.plan else self.annotations

    def request(self) -> Amounts:
        return request_or_nothing(self.plan.result() if self.plan else self.spec)
