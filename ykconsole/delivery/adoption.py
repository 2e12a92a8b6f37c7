"""Copies the settings of a cluster's YuniKorn and OpenShift overrides into the draft."""

from http import HTTPStatus

from msgspec import Struct
from msgspec.structs import replace

from ykconsole.accounts import audit
from ykconsole.accounts.roles import Actor, Role, require_role
from ykconsole.clients.kubernetes import ClusterError, KubernetesClient, NotFound, connect
from ykconsole.common.errors import Conflict, Unavailable
from ykconsole.config.environment import Environment
from ykconsole.delivery.drift import take_into_draft
from ykconsole.delivery.models import QUEUES
from ykconsole.delivery.targets import QueuesConfigMapStore
from ykconsole.engine.policy.document import OverrideSpec
from ykconsole.engine.policy.files import apply_objects
from ykconsole.engine.policy.resource_overrides import GROUP, KIND, read_override, with_overrides
from ykconsole.engine.problems import Invalid, Problem
from ykconsole.engine.queues import configmaps
from ykconsole.engine.queues.semantic_hash import semantic_hash
from ykconsole.engine.queues.text import parse_queues
from ykconsole.engine.yaml.manifests import Manifest
from ykconsole.engine.yaml.nodes import from_plain
from ykconsole.policy import draft

CRO_PATH = "/apis/operator.autoscaling.openshift.io/v1/clusterresourceoverrides/cluster"
RESOURCE_OVERRIDES_PATH = f"/apis/{GROUP}/v1/resourceoverrides"


class NothingToAdopt(Conflict):
    """The cluster has neither YuniKorn's settings nor any of OpenShift's overrides."""

    code = "nothing_to_adopt"


class Adoption(Struct):
    adopted: list[str]  # what was found, in words
    problems: list[Problem]  # in the new draft; errors must be fixed before it can be published


def adopt_cluster(environment: Environment, actor: Actor, discard_draft: bool = False) -> Adoption:
    """Merge the cluster's current settings into the actor's draft. Nothing is published or delivered."""
    require_role(actor, Role.ADMIN, "adopt a cluster")
    namespace = environment.deployment.yunikorn_namespace
    try:
        if (kube := connect(environment)) is None:
            raise Conflict("There is no cluster to adopt: ykconsole was started without one.")
        maps, override = QueuesConfigMapStore(kube, namespace).read_configmaps(), kube.find(CRO_PATH)
        namespaced, left_out = _read_resource_overrides(kube)
    except ClusterError as error:
        raise Unavailable(f"The cluster cannot be read: {error}") from None

    live = configmaps.effective_config(*maps)
    keys = {key: value for key, value in live.settings.items() if key.startswith("admissionController.")}
    objects, adopted, seen_hashes = [], [], {}
    if keys:
        metadata = {"name": configmaps.CONFIGS}
        objects.append({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": keys})
        adopted.append("the admission controller's settings")
    if override:
        objects.append(override)
        adopted.append("ClusterResourceOverride cluster")
    if namespaced:
        adopted.append(f"{len(namespaced):,} {KIND}{'s' if len(namespaced) > 1 else ''}")
    # The queues are not validated here, so that invalid ones can be adopted and then fixed in the draft.
    queues = parse_queues(live.text)

    with draft.locked():
        before = draft.open_draft(actor).policy
        policy, warnings = apply_objects(before, objects) if objects else (before, [])
        policy = with_overrides(policy, namespaced)
        if live.source:
            policy, seen_hashes = replace(policy, scheduler=queues), {QUEUES: semantic_hash(queues)}
            adopted.insert(0, f"the queues in {namespace}/{live.source}")
        elif any(maps) and before.scheduler is None:
            policy = replace(policy, scheduler=queues)
            adopted.insert(0, "YuniKorn's built-in queues")
        if not adopted:
            raise NothingToAdopt(
                f"Nothing to adopt: namespace {namespace} has no YuniKorn settings, "
                "and there is no ClusterResourceOverride."
                + "".join(f" {problem}." for problem in left_out[:1])
            )
        audit.record(actor, "cluster.adopt", "draft", "; ".join(adopted))
        problems = take_into_draft(policy, seen_hashes, actor, discard_draft)
    known = {problem.message for problem in problems}
    warnings = [warning for warning in warnings if warning.message not in known]
    return Adoption(adopted, left_out + warnings + problems)


def _read_resource_overrides(kube: KubernetesClient) -> tuple[list[OverrideSpec], list[Problem]]:
    """Return the overrides of all namespaces, and a warning for whatever could not be read."""
    try:
        items = kube.list(RESOURCE_OVERRIDES_PATH)
    except NotFound:  # the cluster has no such kind
        return [], []
    except ClusterError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        message = f"none is adopted, because listing resourceoverrides.{GROUP} is forbidden"
        return [], [Problem("", message, "warning", source=f"{KIND}s")]
    overrides, warnings = [], []
    for item in items:
        source = f"{KIND} {item['metadata']['namespace']}/{item['metadata']['name']}"
        # Tenants write these, so a broken one must not stop the adoption.
        try:
            overrides.append(read_override(Manifest(from_plain(item), source, KIND)))
        except Invalid as error:
            first = error.problems[0]
            warnings.append(
                Problem("", f"is left out: {first.path}: {first.message}", "warning", source=source)
            )
    return overrides, warnings
