"""Copies the settings of a cluster's YuniKorn and OpenShift overrides into the draft."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from msgspec import Struct
from msgspec.structs import replace

from ykconsole.accounts import audit
from ykconsole.accounts.roles import Actor, Role, require_role
from ykconsole.clients.kubernetes import ClusterError, Json, KubernetesClient, NotFound, connect
from ykconsole.common.errors import Conflict, Unavailable
from ykconsole.config.environment import Environment
from ykconsole.delivery import admission_keys
from ykconsole.delivery.drift import lasting_part, take_into_draft
from ykconsole.delivery.models import QUEUES
from ykconsole.delivery.targets import QueuesConfigMapStore
from ykconsole.engine.policy import upstream
from ykconsole.engine.policy.document import OverrideSpec, Policy
from ykconsole.engine.policy.published import TEMPORARY
from ykconsole.engine.policy.resource_overrides import GROUP, KIND, read_override, with_overrides
from ykconsole.engine.problems import Invalid, Problem, raise_on_errors
from ykconsole.engine.queues import configmaps
from ykconsole.engine.queues.semantic_hash import semantic_hash
from ykconsole.engine.queues.text import parse_queues
from ykconsole.engine.yaml.manifests import Manifest, with_source
from ykconsole.engine.yaml.nodes import from_plain
from ykconsole.policy import draft
from ykconsole.policy.published import outline_of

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
    keys, adopted, seen_hashes = admission_keys.keys_in(live.settings), [], {}
    usable_keys, cro, queues = _usable_keys(keys, left_out), _read_cro(override, left_out), None
    if usable_keys:
        adopted.append("the admission controller's settings")
    if cro is not None:
        adopted.append("ClusterResourceOverride cluster")
    if namespaced:
        adopted.append(f"{len(namespaced):,} {KIND}{'s' if len(namespaced) > 1 else ''}")
    # The queues are not validated here, so that invalid ones can be adopted and then fixed in the draft.
    with _left_out_if_invalid(f"ConfigMap {namespace}/{live.source} ({live.key})", left_out):
        queues = parse_queues(live.text)

    with draft.locked():
        before = draft.open_draft(actor).policy
        policy = upstream.with_admission_settings(before, usable_keys)
        policy = with_overrides(policy if cro is None else upstream.with_cro(policy, cro), namespaced)
        if live.source and queues is not None:
            lasting = lasting_part(Policy(scheduler=queues), live.settings.get(TEMPORARY, "")).scheduler
            policy, seen_hashes = replace(policy, scheduler=lasting), {QUEUES: semantic_hash(queues)}
            adopted.insert(0, f"the queues in {namespace}/{live.source}")
        elif any(maps) and not live.source and before.scheduler is None:
            policy = replace(policy, scheduler=queues)
            adopted.insert(0, "YuniKorn's built-in queues")
        if not adopted:
            raise NothingToAdopt(
                f"Nothing to adopt: namespace {namespace} has no usable YuniKorn settings, "
                "and there is no usable ClusterResourceOverride."
                + "".join(f" {problem}." for problem in left_out[:1])
            )
        admission_keys.start_watching(keys)
        audit.record(actor, "cluster.adopt", "draft", "; ".join(adopted))
        problems = take_into_draft(policy, seen_hashes, actor, discard_draft)
        removals = _removals(draft.open_draft(actor))
    return Adoption(adopted, left_out + removals + problems)


def _removals(adopted: draft.Draft) -> list[Problem]:
    """Name what is published and the draft lacks, since each list is replaced whole by the cluster's."""
    old, new = outline_of(adopted.base), adopted.outline
    names = [
        old.label(key) + (f" of the {part.value.list} list" if key[0] == "pattern" else "")
        for key, part in old.parts.items()
        if key not in new.parts and (part.parent is None or part.parent in new.parts)
    ]
    for key, field in upstream.TRUST_LISTS.items():
        was, kept = (getattr(side.policy.identity, field) for side in (old, new))
        names += (f"{entry} from {key.partition('.')[2]}" for entry in was if entry not in kept)
    return [Problem("", f"the draft removes {name}", "warning", source=str(adopted.base)) for name in names]


@contextmanager
def _left_out_if_invalid(source: str, left_out: list[Problem]) -> Iterator[None]:
    """Turn an error into a warning, so that one broken part does not stop the adoption of the others."""
    try:
        yield
    except Invalid as error:
        left_out.append(Problem("", f"is left out: {error.problems[0]}", "warning", source=source))


def _usable_keys(keys: dict[str, str], left_out: list[Problem]) -> dict[str, str]:
    """Return the keys with valid values. YuniKorn's own webhook also ignores each of the others, whole."""
    usable = {}
    for key, value in keys.items():
        with _left_out_if_invalid(key, left_out):
            left_out += with_source(raise_on_errors(upstream.check_admission_setting(key, value, "")), key)
            usable[key] = value
    return usable


def _read_cro(item: Json | None, left_out: list[Problem]) -> upstream.CroSettings | None:
    if item:
        with _left_out_if_invalid("ClusterResourceOverride cluster", left_out):
            return (
                Manifest(from_plain(item), "", "").read(upstream.CroResource).spec.pod_resource_override.spec
            )
    return None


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
    overrides: list[OverrideSpec] = []
    warnings: list[Problem] = []
    for item in items:
        source = f"{KIND} {item['metadata']['namespace']}/{item['metadata']['name']}"
        with _left_out_if_invalid(source, warnings):
            overrides.append(read_override(Manifest(from_plain(item), "", KIND)))
    return overrides, warnings
