"""The policy document: everything an administrator decides, as one typed value."""

import functools
import hashlib
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, field

from ykconsole.engine.k8s.selectors import Selector
from ykconsole.engine.queues.model import QueueResources, SchedulerConfig
from ykconsole.engine.yaml.document_part import DocumentPart

API_VERSION = "ykconsole/v1"

Mode = Literal["enforce", "audit"]
PatternList = Literal["bypass", "process", "label", "noLabel"]
Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
Percent = Annotated[int, Meta(ge=0, le=100)]
Ratio = Annotated[int, Meta(ge=0, le=100_000)]
Description = Annotated[str, Meta(max_length=500)]
SchedulerName = Annotated[str, Meta(max_length=253)]
Pattern = Annotated[str, Meta(max_length=1000, description="An unanchored RE2 regular expression")]


P = TypeVar("P", bound=DocumentPart)


class NamespaceSelector(Selector, frozen=True, kw_only=True):
    """Labels and name pattern must both match."""

    pattern: Pattern = ""


class OverrideSpec(DocumentPart, frozen=True, kw_only=True):
    """Rewrites the requests and limits of new pods. A percentage of 0 turns its step off."""

    name: str
    description: Description = ""
    priority: Annotated[int, Meta(ge=0, le=1_000_000, description="Unique; the lowest number wins")] = 100
    mode: Mode = "enforce"
    namespace_selector: NamespaceSelector = NamespaceSelector()
    pod_selector: Selector = Selector()
    memory_request_to_limit_percent: Percent = 0
    limit_cpu_to_memory_percent: Ratio = field(default=0, name="limitCPUToMemoryPercent")
    cpu_request_to_limit_percent: Percent = 0
    cpu_request_to_request_percent: Percent = 0
    force_selinux_relabel: bool = False
    skip_guaranteed: bool = False
    gangs: bool = False


class NamespacePatternSpec(DocumentPart, frozen=True, kw_only=True):
    """One entry of the blacklist ("bypass"), or of the process, label or no-label list."""

    pattern: Pattern
    list: PatternList = "bypass"
    description: Description = ""


class Routing(DocumentPart, frozen=True, kw_only=True):
    """Whether pods are handed to YuniKorn, and how application ids are made."""

    enabled: bool = False
    generate_unique_app_id: bool = False
    # Fargate's pods run on no node that YuniKorn knows, so it could never place them.
    ignored_schedulers: Annotated[
        tuple[SchedulerName, ...], Meta(description="Their pods are not routed")
    ] = ("fargate-scheduler",)


class Identity(DocumentPart, frozen=True, kw_only=True):
    """Who may put another's identity on a pod."""

    bypass_auth: bool = False
    trust_controllers: bool = True
    system_users: tuple[Pattern, ...] = (
        "^system:serviceaccount:kube-system:",
        "^system:kube-controller-manager$",
    )
    external_users: tuple[Pattern, ...] = ()
    external_groups: tuple[Pattern, ...] = ()
    operators: Annotated[
        tuple[Pattern, ...], Meta(description="Accounts whose pods run as each pod's own ServiceAccount")
    ] = ()


class People(DocumentPart, frozen=True, kw_only=True):
    """Users who sign in with a password, and groups from single sign-on."""

    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()


class TeamSpec(DocumentPart, frozen=True, kw_only=True):
    """People who see only their own namespaces. Their leads also run the queues below `queue`."""

    name: str
    queue: Annotated[str, Meta(max_length=1000, description="Its full name, such as root.ml")]
    namespaces: Annotated[tuple[Pattern, ...], Meta(max_length=100)] = ()
    members: People = People()
    leads: People = People()

    @property
    def group(self) -> str:
        """The group that every pod in its namespaces carries."""
        return f"team-{self.name}"


class ScheduleSpec(DocumentPart, frozen=True, kw_only=True):
    """A recurring window in which a queue has other resources, or another application limit."""

    name: str
    description: Description = ""
    queue: Annotated[str, Meta(description="Its whole path, such as root.batch")]
    days: Annotated[tuple[Day, ...], Meta(description="On which the window opens; none is every day")] = ()
    start: Annotated[str, Meta(description="HH:MM")] = field(name="from")
    end: Annotated[str, Meta(description="HH:MM; on the next day unless it is after from")] = field(name="to")
    time_zone: Annotated[str, Meta(description="Such as Europe/Berlin")]
    resources: QueueResources | None = None
    max_applications: Annotated[int, Meta(ge=0, le=2**31 - 1, description="0 leaves it as it is")] = 0


class Policy(DocumentPart, frozen=True, kw_only=True):
    """The `spec` of a policy file."""

    overrides: tuple[OverrideSpec, ...] = ()
    namespace_patterns: tuple[NamespacePatternSpec, ...] = ()
    routing: Routing = Routing()
    identity: Identity = Identity()
    scheduler: SchedulerConfig | None = None
    teams: tuple[TeamSpec, ...] = ()
    schedules: tuple[ScheduleSpec, ...] = ()


class PolicyFile(DocumentPart, frozen=True, kw_only=True):
    """A ykconsole policy."""

    api_version: Literal["ykconsole/v1"]
    kind: Literal["Policy"]
    metadata: dict[str, Any] = {}  # tools such as kustomize need a name here; we do not read it
    spec: Policy = Policy()


def canonical_policy(policy: Policy) -> Policy:
    """Return the policy in canonical form, so that equal policies encode to the same bytes."""
    overrides = sorted(policy.overrides, key=lambda override: override.priority)
    patterns = sorted(policy.namespace_patterns, key=lambda entry: (entry.list, entry.pattern))
    return _with_default_objects(
        Policy(
            overrides=tuple(map(_with_default_objects, overrides)),
            namespace_patterns=tuple(map(_with_default_objects, patterns)),
            routing=_with_default_objects(policy.routing),
            identity=_with_default_objects(policy.identity),
            scheduler=policy.scheduler,
            teams=tuple(map(_with_default_objects, sorted(policy.teams, key=lambda team: team.name))),
            schedules=tuple(map(_with_default_objects, sorted(policy.schedules, key=lambda each: each.name))),
        )
    )


def _with_default_objects(part: P) -> P:
    """Return a copy in which each value that equals its default is the default object itself.

    msgspec omits a value only if it is identical to the default, not just equal to it.
    """
    values = ((name, getattr(part, name), default) for name, default in _defaults(type(part)))
    return type(part)(**{name: value for name, value, default in values if value != default})


@functools.cache
def _defaults(kind: type[DocumentPart]) -> list[tuple[str, Any]]:
    return [(info.name, info.default) for info in msgspec.structs.fields(kind)]


def to_data(policy: Policy) -> dict[str, Any]:
    """Return the whole document as plain JSON values."""
    spec = msgspec.json.decode(msgspec.json.encode(canonical_policy(policy), order="deterministic"))
    return {"apiVersion": API_VERSION, "kind": "Policy", "spec": spec}


def digest(policy: Policy) -> str:
    return hashlib.sha256(msgspec.json.encode(canonical_policy(policy), order="deterministic")).hexdigest()


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(PolicyFile)}
