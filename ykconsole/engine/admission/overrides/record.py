"""The annotation that records which override changed a pod, and the pod's original sizes.

Tenants can write this annotation too. So an original value is trusted only if the override turns it into the
value that the pod has now.
"""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from ykconsole.engine.admission.overrides.gang_resizer import GangResizer, with_pod_requests
from ykconsole.engine.admission.overrides.resizer import Resizer
from ykconsole.engine.admission.overrides.sizes import Sizes, resized, sizes_of
from ykconsole.engine.admission.overrides.task_groups import Quantities
from ykconsole.engine.k8s.objects import ResourceRequirements, Spec
from ykconsole.engine.k8s.quantity import millis
from ykconsole.engine.k8s.resources import RESOURCES, Resource, container_totals, containers_of

RECORD_ANNOTATION = "ykconsole/override"


class OverrideRecord(Struct, omit_defaults=True, rename="camel", gc=False):
    revision: int
    override: str = ""
    original: dict[str, Sizes] = {}  # by container
    # Pod-level requests that were not submitted, and that the API server derives from our values.
    derived: tuple[Resource, ...] = ()
    audit: dict[str, dict[str, Sizes]] = {}  # what each audit override would have set
    # What a gang member submitted besides its containers.
    pod_requests: Quantities | None = None
    task_groups: tuple[Quantities, ...] = ()
    gang_left_alone: str = ""  # why, although the override has `gangs`


_decoder = msgspec.json.Decoder(OverrideRecord)
_encoder = msgspec.json.Encoder()


def write_record(record: OverrideRecord) -> str:
    return _encoder.encode(record).decode()


def read_record(annotations: Mapping[str, str] | None) -> OverrideRecord | None:
    if not annotations or RECORD_ANNOTATION not in annotations:
        return None
    try:
        record = _decoder.decode(annotations[RECORD_ANNOTATION])
        texts = [text for sizes in record.original.values() for text in msgspec.structs.astuple(sizes)]
        texts += (
            text for amounts in (record.pod_requests or {}, *record.task_groups) for text in amounts.values()
        )
        if any(text is not None and millis(text) < 0 for text in texts):
            return None
    except (ValueError, RecursionError):
        return None
    return record


def as_submitted(spec: Spec, record: OverrideRecord, resizer: Resizer) -> Spec:
    """Return the pod as it was before `resizer` changed it, using only the trusted parts of the record."""
    # A container that was injected later did not affect the recorded result.
    recorded = msgspec.structs.replace(
        spec,
        init_containers=[c for c in spec.init_containers or () if c.name in record.original],
        containers=[c for c in spec.containers or () if c.name in record.original],
    )
    if record.derived and spec.resources and spec.resources.requests:
        totals = container_totals(recorded)
        submitted = {
            name: text
            for name, text in spec.resources.requests.items()
            if name not in record.derived or millis(text) != totals.get(name)
        }
        recorded.resources = ResourceRequirements(requests=submitted, limits=spec.resources.limits)

    if record.pod_requests and isinstance(resizer, GangResizer):
        claimed = with_pod_requests(recorded, record.pod_requests)
        present = (spec.resources and spec.resources.requests) or {}
        trusted = {
            name: record.pod_requests[name]
            for name, text in resizer.pod_requests(claimed).items()
            if name in record.pod_requests and name in present and millis(text) == millis(present[name])
        }
        recorded = with_pod_requests(recorded, trusted)

    containers = containers_of(recorded)
    originals = [record.original[container.name] for container in containers]
    restored = {}
    for container, original, result in zip(
        containers, originals, resizer.resize(recorded, originals), strict=True
    ):
        sizes = sizes_of(container.resources)
        for resource in RESOURCES:
            if sizes.amounts(resource) == result.amounts(resource):
                sizes = sizes.with_resource(resource, *original.request_and_limit(resource))
        restored[container.name] = resized(container, sizes)
    return msgspec.structs.replace(
        recorded,
        init_containers=[restored.get(c.name, c) for c in spec.init_containers or ()],
        containers=[restored.get(c.name, c) for c in spec.containers or ()],
    )


def submitted_reservations(
    present: list[Quantities], record: OverrideRecord | None, resizer: GangResizer
) -> list[Quantities]:
    """Return the task groups' amounts as they were before `resizer` changed them."""
    if not record or len(record.task_groups) != len(present):
        return present
    pairs = zip(record.task_groups, present, strict=True)
    return [original if resizer.reservation(original) == now else now for original, now in pairs]
