"""Which fields of the policy the impact accounts for. A change to any other makes the verdict unknown."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from ykconsole.engine.forecast.cluster import queues_by_name
from ykconsole.engine.k8s.selectors import Requirement, Selector
from ykconsole.engine.policy import document
from ykconsole.engine.policy.document import NamespacePatternSpec, OverrideSpec, Policy
from ykconsole.engine.queues import model
from ykconsole.engine.queues.model import PartitionConfig, QueueConfig
from ykconsole.engine.queues.properties import PROPERTIES
from ykconsole.engine.queues.tree import default_partition

Fields = dict[type[Struct], str]  # the names of fields, separated by spaces

# The replay works out what a change to these does.
MODELLED: Fields = {
    Policy: "overrides namespace_patterns routing identity scheduler teams schedules",
    document.TeamSpec: "name namespaces",
    document.ScheduleSpec: "queue days start end time_zone resources max_applications",
    OverrideSpec: (
        "priority mode namespace_selector pod_selector memory_request_to_limit_percent "
        "limit_cpu_to_memory_percent cpu_request_to_limit_percent cpu_request_to_request_percent "
        "skip_guaranteed gangs"
    ),
    Selector: "match_labels match_expressions",
    document.NamespaceSelector: "match_labels match_expressions pattern",
    Requirement: "key operator values",
    NamespacePatternSpec: "pattern list",
    document.Routing: "enabled generate_unique_app_id ignored_schedulers",
    document.Identity: "bypass_auth trust_controllers",
    model.SchedulerConfig: "partitions",
    PartitionConfig: "name placementrules preemption limits queues",
    model.Preemption: "enabled quotapreemptionenabled",
    model.PlacementRuleConfig: "name value create filter parent",
    model.Filter: "type users groups",
    QueueConfig: (
        "name parent resources maxapplications properties submitacl adminacl childtemplate limits queues"
    ),
    model.QueueResources: "guaranteed max",
    model.ChildTemplate: "maxapplications properties resources",
    model.Limit: "users groups maxresources maxapplications",
}
# These stop no pod. Node sorting decides only which of the nodes with room is chosen.
HARMLESS: Fields = {
    OverrideSpec: "name description",
    NamespacePatternSpec: "description",
    document.ScheduleSpec: "name description",
    PartitionConfig: "nodesortpolicy",
    model.NodeSortPolicy: "type resourceweights",
    model.Limit: "limit",
    document.TeamSpec: "queue members leads",
    document.People: "users groups",
}
# These can stop pods in ways that the mirror cannot show. The verdict says why.
_UNKNOWN_CREATORS = "a pod does not record who created it"
UNCHECKED: dict[tuple[type[Struct], str], str] = {
    (OverrideSpec, "force_selinux_relabel"): "we cannot tell what its pods may do with their volumes",
    (document.Identity, "system_users"): _UNKNOWN_CREATORS,
    (document.Identity, "external_users"): _UNKNOWN_CREATORS,
    (document.Identity, "external_groups"): _UNKNOWN_CREATORS,
    (document.Identity, "operators"): _UNKNOWN_CREATORS,
    (PartitionConfig, "usergroupresolver"): "we cannot ask it for a user's groups",
    (model.UserGroupResolver, "type"): "we cannot ask it for a user's groups",
}


def is_accounted_for(kind: type[Struct], field: str) -> bool:
    return field in f"{MODELLED.get(kind, '')} {HARMLESS.get(kind, '')}".split()


def unchecked_changes(old: Policy, new: Policy) -> list[str]:
    """Return a line for each changed field that is neither modelled nor harmless."""
    partitions = [
        (each.scheduler and default_partition(each.scheduler)) or PartitionConfig() for each in (old, new)
    ]
    pairs: list[tuple[Any, Any]] = [
        (old.routing, new.routing),
        (partitions[0], partitions[new.scheduler is not None]),
    ]
    pairs += [(old.identity, new.identity)] if new.routing.enabled else []
    overrides = [{each.name: each for each in policy.overrides} for policy in (old, new)]
    pairs += [
        (overrides[0].get(name) or OverrideSpec(name=name), overrides[1].get(name) or OverrideSpec(name=name))
        for name in overrides[0] | overrides[1]
    ]
    found = [line for before, after in pairs for line in _unaccounted(before, after)]
    if new.scheduler and new.scheduler != old.scheduler:
        queues = queues_by_name(old.scheduler)
        for name, queue in queues_by_name(new.scheduler).items():
            earlier = queues.get(name, _NO_QUEUE)
            found += (
                _unknown_properties(name, earlier.properties, queue.properties) if queue.properties else ()
            )
    return list(dict.fromkeys(found))


_NO_QUEUE = QueueConfig()


def _unaccounted(old: Struct, new: Struct) -> Iterator[str]:
    kind = type(new)
    names: Sequence[tuple[str, str]] = list(
        zip(kind.__struct_fields__, kind.__struct_encode_fields__, strict=True)
    )
    for field, name in names if old != new else ():
        if not is_accounted_for(kind, field) and getattr(old, field) != getattr(new, field):
            yield f"the change to {name}: {UNCHECKED.get((kind, field), 'we have no model of it')}"


def _unknown_properties(queue: str, old: dict[str, str], new: dict[str, str]) -> Iterator[str]:
    for name, value in new.items():
        if name not in PROPERTIES and old.get(name) != value:
            yield f"the property {name[:80]} of {queue}: we have no model of it"
