"""Where each application would go if it were submitted again, under both policies."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from ykconsole.engine.admission.application_ids import (
    application_id,
    generated_id,
    is_generated,
    shim_generated_id,
)
from ykconsole.engine.admission.compiled_policy import NamespacePolicy
from ykconsole.engine.admission.identity import service_account
from ykconsole.engine.admission.static_pods import is_static_pod
from ykconsole.engine.forecast.cluster import StoredPod
from ykconsole.engine.forecast.controllers import CONTROLLERS
from ykconsole.engine.forecast.impact.batches import NamespaceReplay, PodBatch, read_strings
from ykconsole.engine.forecast.impact.gangs import readmitted_annotations, resizes_gangs
from ykconsole.engine.forecast.impact.report import ApplicationChange, ClosedNamespace
from ykconsole.engine.forecast.impact.sizing import read_spec
from ykconsole.engine.k8s.objects import TASK_GROUPS, USER_INFO
from ykconsole.engine.queues.application import NOBODY, ApplicationRequest, application_of, read_user
from ykconsole.engine.queues.placement import Placement, Placer
from ykconsole.engine.steps import Step

UNKNOWN_CREATOR = f" (its pods are not stamped, so it was replayed as the user {NOBODY})"
UNKNOWN_ACCOUNT = " (its pods would run as their ServiceAccount, which was taken to be default)"
NO_STAMP = f" (with bypassAuth nothing is stamped, so it would run as {NOBODY})"
ANY_USER = "user", ("system:authenticated",)


class ReplayedApplication(Struct, gc=False):
    """One application's queue now, under the old policy and under the new policy.

    A queue is "" if it is unknown or YuniKorn does not schedule the application, and None if YuniKorn rejects
    the application.
    """

    app_id: str
    namespace_replay: NamespaceReplay
    oldest_pod: StoredPod  # the scheduler places the application by it
    batches: list[PodBatch]
    now: str = ""
    before: str | None = ""
    after: str | None = ""
    requests: tuple[ApplicationRequest, ApplicationRequest] | None = None  # if placement needed them


class Placements:
    """Places applications under both policies.

    With `takes_over`, YuniKorn's own webhook routes pods today, so the pods show what the old policy does.
    """

    def __init__(
        self, old: Placer | None, new: Placer | None, *, may_move: bool, same_users: bool, takes_over: bool
    ) -> None:
        self.old, self.new, self._may_move, self._same_users = old, new, may_move, same_users
        self._takes_over = takes_over
        self.guessed_creators = 0

    def is_routed(self, pod: StoredPod, namespace_replay: NamespaceReplay) -> tuple[bool, bool]:
        """Return whether the pod would be routed if it were created again, before and after."""
        before = bool(pod.app_id) if self._takes_over else _is_routed(pod, namespace_replay.before)
        return before, _is_routed(pod, namespace_replay.after)

    def applications_in(self, replays: Iterable[NamespaceReplay]) -> list[ReplayedApplication]:
        """Group the batches by application. Those with one generated id may get different ids next time."""
        found: dict[str, ReplayedApplication] = {}
        for namespace_replay in replays:
            for batch in namespace_replay.batches.values():
                pod = batch.oldest
                key = app_id = batch.application_before = batch.application_after = pod.app_id
                if not app_id or app_id.endswith(pod.uid) or ("-autogen" in app_id and is_generated(app_id)):
                    if not app_id and not any(self.is_routed(pod, namespace_replay)):
                        continue
                    key, app_id = self._generate_ids(batch, namespace_replay)
                if (application := found.get(key)) is None:
                    found[key] = ReplayedApplication(app_id, namespace_replay, pod, [batch])
                    continue
                application.batches.append(batch)
                if pod.created_at < application.oldest_pod.created_at:
                    application.namespace_replay, application.oldest_pod = namespace_replay, pod
        return list(found.values())

    def _generate_ids(self, batch: PodBatch, namespace_replay: NamespaceReplay) -> tuple[str, str]:
        """Set the batch's ids under both policies. Return the key of its application, and the id to show."""
        pod, before, after = batch.oldest, namespace_replay.before, namespace_replay.after
        named = not pod.app_id and application_id(
            pod.uid, read_strings(pod.labels), read_strings(pod.annotations)
        )
        if named and not is_generated(named):
            batch.application_before = batch.application_after = "" if named.endswith(pod.uid) else named
            return named, named
        shared = [
            generated_id(pod.namespace, each.user, each.queue, False)
            for each in self._requests(pod, namespace_replay)[:2]
        ]
        unique = [each.policy.routing.generate_unique_app_id for each in (before, after)]
        if self._takes_over or not before.routed:
            unique[0] = pod.app_id.endswith(pod.uid)
        # A pod may ask for an id of its own by its suffix, whatever the policy says.
        always = pod.app_id.endswith(pod.uid) and not unique[0]
        batch.application_before, batch.application_after = (
            "" if always or each else app_id for each, app_id in zip(unique, shared, strict=True)
        )
        if self._takes_over and batch.application_before:
            batch.application_before = pod.app_id
        return (
            f"{pod.app_id} {shared[1]}",
            pod.app_id or batch.application_after or shim_generated_id(pod.uid, pod.namespace, unique=True),
        )

    def _requests(
        self, pod: StoredPod, namespace_replay: NamespaceReplay
    ) -> tuple[ApplicationRequest, ApplicationRequest, str]:
        """Return what the scheduler would read before and after, and what we had to assume for after."""
        before, after = namespace_replay.before, namespace_replay.after
        stamped_today = before.policy.checks_identity or self._takes_over
        new, assumption = _request(pod, after, stamped_today)
        same = self._same_users and before.routed == after.routed and not _regrouped(pod, namespace_replay)
        return new if same else _request(pod, before, False)[0], new, assumption

    def place_all(
        self, applications: Iterable[ReplayedApplication], placed: Mapping[str, str]
    ) -> Iterator[tuple[ReplayedApplication, ApplicationChange]]:
        """Fill in each application's queues, and yield those that would move or be rejected."""
        old, new = self.old, self.new
        needs_users = any(placer and placer.limited for placer in (old, new))
        for application in applications:
            pod, namespace_replay = application.oldest_pod, application.namespace_replay
            routed_before, routed_after = self.is_routed(pod, namespace_replay)
            in_before = bool(pod.app_id) or routed_before
            # A pod that is in YuniKorn without being routed has set the scheduler name itself.
            in_after = routed_after or (bool(pod.app_id) and not routed_before)
            application.now = queue = placed.get(application.app_id, "")
            application.before, application.after = queue * in_before, queue * in_after
            # If its user and the rules, tree and access lists are unchanged, it keeps its queue.
            unmoved = new is old or not (self._may_move or TASK_GROUPS in pod.annotations)
            settled = queue and in_before and unmoved and not _regrouped(pod, namespace_replay)
            if not new or (
                settled and self._same_users and routed_before == routed_after and not needs_users
            ):
                continue
            before, after, assumption = self._requests(pod, namespace_replay)
            application.requests = before, after
            if settled and before == after and not self._takes_over:
                continue
            # YuniKorn's own webhook lets a pod join its namespace's application, whoever its user is.
            if in_before and old and not (self._takes_over and queue):
                application.before = old.place(before).queue
                application.now = queue or (pod.app_id and application.before) or ""
            if not in_after:
                continue
            placement = new.place(after)
            if placement.borrowed and old and old.swept.place(before).queue:
                placement = new.swept.place(after)
            application.after = placement.queue
            self.guessed_creators += (
                assumption == UNKNOWN_CREATOR and bool(placement.queue) and new.tells_users_apart
            )
            if application.after != application.before and (
                application.after is None or application.before != ""
            ):
                pods = sum(len(batch.members) for batch in application.batches)
                yield (
                    application,
                    ApplicationChange(
                        application.app_id,
                        pod.namespace,
                        after.user,
                        pods,
                        application.before or None,
                        application.after,
                        placement.reason + assumption,
                    ),
                )

    def plain_pod(
        self, namespace_replay: NamespaceReplay, kind: str
    ) -> tuple[Placement | None, Placement | None]:
        """Place a new pod that names no queue, before and after. None where YuniKorn would not see it."""
        before, after = namespace_replay.before, namespace_replay.after
        old, new = self.old if before.routed else None, self.new if after.routed else None
        placement = place_plain_pod(new, after, kind) if new else None
        if (
            new
            and placement
            and placement.borrowed
            and old
            and place_plain_pod(old.swept, before, kind).queue
        ):
            placement = place_plain_pod(new.swept, after, kind)
        return place_plain_pod(old, before, kind) if old else None, placement

    def closed_namespace(
        self, namespace_replay: NamespaceReplay, plain: tuple[Placement | None, Placement | None]
    ) -> ClosedNamespace | None:
        namespace = namespace_replay.after.namespace
        if self._takes_over and self.old and plain[1] and not plain[1].queue:
            plain = (
                self.old.place_privileged(application_of(namespace, None, None, identity=ANY_USER)),
                plain[1],
            )
        tried = [("A pod", plain)]
        if not self._same_users and not self._takes_over:
            tried.append(("A Deployment's pod", self.plain_pod(namespace_replay, "ReplicaSet")))
        for subject, (before, after) in tried:
            if after and not after.queue and (before is None or before.queue):
                return ClosedNamespace(
                    namespace.name, f"{subject} that names no queue is rejected: {after.reason}"
                )
        return None


def place_plain_pod(
    placer: Placer, namespace_policy: NamespacePolicy, kind: str = "", steps: list[Step] | None = None
) -> Placement:
    """Place a pod that names no queue, for any user or else for one whom the access lists let in."""
    policy, namespace = namespace_policy.policy, namespace_policy.namespace
    if not policy.checks_identity:
        return placer.place(application_of(namespace, None, None), steps)
    if kind and not policy.trust.covers(CONTROLLERS[kind]):
        account = service_account(namespace.name, "")
        return placer.place(
            application_of(namespace, None, None, identity=(account.username, account.groups or ())), steps
        )
    application = application_of(namespace, None, None, identity=ANY_USER)
    if placer.place(application).queue:
        return placer.place(application, steps)
    if steps is not None:
        steps.append(Step("placement", "Not every user may run here, so this is for one who is let in"))
    return placer.place_privileged(application, steps)


def _regrouped(pod: StoredPod, namespace_replay: NamespaceReplay) -> bool:
    """Return whether the pod's task groups change, which decides whether its gang fits a queue."""
    return TASK_GROUPS in pod.annotations and resizes_gangs(namespace_replay)


def _is_routed(pod: StoredPod, namespace_policy: NamespacePolicy) -> bool:
    if not namespace_policy.routed or pod.app_id:
        return namespace_policy.routed
    is_static = is_static_pod(read_strings(pod.annotations), pod.owner)
    return not is_static and namespace_policy.routes(read_spec(pod.submitted))


def _request(
    pod: StoredPod, namespace_policy: NamespacePolicy, stamped_today: bool
) -> tuple[ApplicationRequest, str]:
    """Return what the scheduler would read if the pod were created again, and what we had to assume."""
    annotations, policy = readmitted_annotations(pod, namespace_policy), namespace_policy.policy
    identity = read_user(stamp) if (stamp := annotations.get(USER_INFO)) else None
    assumption = ""
    if namespace_policy.routed and policy.checks_identity:
        trust, controller = policy.trust, CONTROLLERS.get(pod.owner_kind)
        loses_stamp = identity and (
            trust.acts_for_others(identity[0]) or (controller and not trust.covers(controller))
        )
        if loses_stamp or (controller and not identity):
            name = read_spec(pod.submitted).service_account_name
            account = service_account(pod.namespace, name)
            identity, assumption = (account.username, account.groups or ()), "" if name else UNKNOWN_ACCOUNT
        elif not identity:
            assumption = UNKNOWN_CREATOR
    elif namespace_policy.routed and stamped_today and identity:
        identity, assumption = (NOBODY, ()), NO_STAMP
    secrets = read_spec(pod.submitted).secret_names if "imagePullSecrets" in pod.submitted else ""
    application = application_of(
        namespace_policy.namespace,
        read_strings(pod.labels),
        annotations,
        image_pull_secrets=secrets,
        identity=identity,
    )
    return application, assumption
