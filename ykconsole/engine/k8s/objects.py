"""The parts of Kubernetes objects that decisions read. Decoding skips every other field."""

from typing import Any

from msgspec import Struct

YUNIKORN = "yunikorn.apache.org/"
USER_INFO = YUNIKORN + "user.info"
USERNAME = YUNIKORN + "username"
QUEUE = YUNIKORN + "queue"
TASK_GROUPS = YUNIKORN + "task-groups"


class PartialObject(Struct, kw_only=True, omit_defaults=True, rename="camel", gc=False):
    pass


class OwnerReference(PartialObject):
    controller: bool | None = None


class ObjectMeta(PartialObject):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: list[OwnerReference] | None = None


class ResourceRequirements(PartialObject):
    limits: dict[str, str] | None = None
    requests: dict[str, str] | None = None


class Container(PartialObject):
    name: str = ""
    resources: ResourceRequirements | None = None
    restart_policy: str | None = None


class Volume(PartialObject):
    persistent_volume_claim: dict[str, Any] | None = None


class SecurityContext(PartialObject):
    se_linux_options: dict[str, Any] | None = None


class NamedReference(PartialObject):
    name: str = ""


class Spec(PartialObject):
    """The spec of a pod, or of a workload that holds a template."""

    containers: list[Container] | None = None
    init_containers: list[Container] | None = None
    resources: ResourceRequirements | None = None
    overhead: dict[str, str] | None = None
    scheduler_name: str = ""
    priority_class_name: str = ""
    service_account_name: str = ""
    node_name: str = ""
    active_deadline_seconds: int | None = None
    node_selector: dict[str, str] | None = None
    os: NamedReference | None = None
    image_pull_secrets: list[NamedReference] | None = None
    security_context: SecurityContext | None = None
    volumes: list[Volume] | None = None
    selector: dict[str, Any] | None = None
    template: "Object | None" = None
    job_template: "Object | None" = None

    @property
    def secret_names(self) -> str:
        """The image pull secrets, as the scheduler's tag lists them."""
        return ",".join(secret.name for secret in self.image_pull_secrets or ())


class Object(PartialObject):
    """A pod, a binding, a workload or a template."""

    metadata: ObjectMeta | None = None
    spec: Spec | None = None


class UserInfo(Struct, frozen=True, gc=False):
    username: str = ""
    groups: tuple[str, ...] | None = None


class GroupVersionKind(PartialObject):
    kind: str


class AdmissionRequest(PartialObject):
    """The `request` of an AdmissionReview."""

    uid: str
    kind: GroupVersionKind
    operation: str
    namespace: str = ""
    sub_resource: str = ""
    name: str = ""
    user_info: UserInfo = UserInfo()
    object: Object | None = None
    old_object: Object | None = None


class LimitRangeItem(PartialObject):
    """One entry of a LimitRange's `spec.limits`, as the API server stores it."""

    type: str = ""
    min: dict[str, str] = {}
    max: dict[str, str] = {}
    default: dict[str, str] = {}
    default_request: dict[str, str] = {}
    max_limit_request_ratio: dict[str, str] = {}


class NamespaceInfo(PartialObject):
    """A namespace with the entries of all its LimitRanges."""

    name: str
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    limit_ranges: tuple[LimitRangeItem, ...] = ()
    # False when only the name is known, because the namespace could not be read in time.
    known: bool = True
