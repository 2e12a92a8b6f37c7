"""A pod as the Kubernetes API sends it, decoded into only the fields that the mirror needs."""

from datetime import datetime, timedelta
from typing import Any

import msgspec
from msgspec import Raw, field

from ykconsole.engine.k8s.objects import PartialObject
from ykconsole.engine.k8s.scheduling import SchedulingSpec
from ykconsole.engine.k8s.status import PodStatus


class _ManagedFieldsEntry(PartialObject):
    fields_v1: dict[str, Any] = {}
    subresource: str = ""
    time: datetime | None = None


_read_managed_fields = msgspec.json.Decoder(list[_ManagedFieldsEntry]).decode


class _PodOwnerReference(PartialObject):
    kind: str
    name: str
    controller: bool | None = None


class _MirroredPodMetadata(PartialObject):
    uid: str
    name: str
    namespace: str
    creation_timestamp: datetime
    resource_version: str = ""
    generation: int = 1
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[_PodOwnerReference, ...] = ()
    managed_fields: Raw = Raw(b"[]")


class PodObject(PartialObject):
    metadata: _MirroredPodMetadata
    spec: SchedulingSpec
    status: PodStatus = field(default_factory=PodStatus)

    @property
    def controller(self) -> str:
        """Kind/name of the object that controls it, or ""."""
        owners = self.metadata.owner_references
        return next((f"{owner.kind}/{owner.name}" for owner in owners if owner.controller), "")

    @property
    def has_managed_node_name(self) -> bool:
        """Whether a client wrote the nodeName, which is then its creator. A Binding adds no managed field."""
        fields = bytes(self.metadata.managed_fields)
        return b'"f:nodeName"' in fields and any(
            "f:nodeName" in entry.fields_v1.get("f:spec", ()) for entry in _read_managed_fields(fields)
        )

    @property
    def status_written_at(self) -> datetime | None:
        entries = _read_managed_fields(self.metadata.managed_fields)
        return max(
            (each.time for each in entries if each.time and each.subresource == "status"), default=None
        )

    @property
    def deletion_requested_at(self) -> datetime | None:
        deadline, grace = self.metadata.deletion_timestamp, self.metadata.deletion_grace_period_seconds
        created_at = self.metadata.creation_timestamp
        if deadline and not 0 <= grace <= (deadline - created_at).total_seconds() + 1:
            return created_at  # a grace period of centuries overflows in the API server
        return deadline and deadline - timedelta(seconds=grace)
