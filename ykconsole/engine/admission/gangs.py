"""Recognising the pods that belong to a gang, and the mistakes that YuniKorn passes over in silence."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from msgspec.structs import replace

from ykconsole.engine.k8s.objects import TASK_GROUPS, YUNIKORN, NamespaceInfo
from ykconsole.engine.queues.amounts import Amounts, describe_amount, describe_number, parse_quantities
from ykconsole.engine.queues.application import GANG_PARAMETERS
from ykconsole.engine.queues.names import quoted
from ykconsole.engine.queues.task_groups import TaskGroup, read_gang, read_parameters

TASK_GROUP_NAME = YUNIKORN + "task-group-name"
GANG_ANNOTATIONS = frozenset({TASK_GROUPS, TASK_GROUP_NAME, GANG_PARAMETERS})
PLACEHOLDER_FLAGS = ("internal.yunikorn.apache.org/placeholder", YUNIKORN + "placeholder")

# The scheduler puts the first 20 characters of a group's name into its placeholders' names.
_fits_in_pod_name = re.compile(r"[-.a-z0-9]+").fullmatch


def is_gang(annotations: Mapping[str, str]) -> bool:
    """Return whether the pod defines a gang that the scheduler accepts, or could be a member of one."""
    if task_groups := annotations.get(TASK_GROUPS):
        return bool(read_gang(task_groups).groups)
    # Only a gang's first pod must list the groups. We keep no state, so we believe a later member.
    name = annotations.get(TASK_GROUP_NAME)
    return bool(name and _fits_in_pod_name(name[:20]))


def is_placeholder(annotations: Mapping[str, str]) -> bool:
    return "true" in map(annotations.get, PLACEHOLDER_FLAGS)


def unnameable_group(groups: tuple[TaskGroup, ...]) -> TaskGroup | None:
    """Return a group whose placeholders the API server would refuse for their names."""
    return next((group for group in groups if not _fits_in_pod_name(group.name[:20])), None)


def gang_warnings(annotations: Mapping[str, str], asked: Amounts, namespace: NamespaceInfo) -> Iterator[str]:
    """Yield the mistakes in the gang annotations of a pod that asks for this much."""
    for ignored in read_parameters(annotations.get(GANG_PARAMETERS, ""))[1]:
        yield f"YuniKorn ignores the gang parameter {ignored}"
    if not (task_groups := annotations.get(TASK_GROUPS)):
        return
    gang, name = read_gang(task_groups), annotations.get(TASK_GROUP_NAME)
    if gang.error:
        yield f"YuniKorn makes no gang, because it cannot use the annotation {TASK_GROUPS}: {gang.error}"
        return
    if gang.ignored_keys:
        yield f"YuniKorn ignores the key {quoted(gang.ignored_keys[0])} in {TASK_GROUPS}"
    if group := unnameable_group(gang.groups):
        yield (
            f"YuniKorn makes no gang, because the task group {quoted(group.name)} cannot be part of its "
            "placeholders' names. Use lower-case letters, digits and dashes"
        )
    elif not name:
        yield f"The pod has no annotation {TASK_GROUP_NAME}, so it needs room beside its gang's placeholders"
    elif not (group := gang.group(name)):
        yield f"No task group is named {quoted(name)}, so the pod needs room beside its gang's placeholders"
    elif resource := larger_resource(asked, group := with_default_requests(group, namespace)):
        reserved = describe_number(resource, group.placeholder.get(resource, 0))
        yield (
            f"The pod is larger than its placeholder: it asks for "
            f"{describe_amount(resource, asked[resource])}, "
            f"and task group {quoted(name)} reserves {reserved}. YuniKorn drops that group's placeholders"
        )


def with_default_requests(group: TaskGroup, namespace: NamespaceInfo) -> TaskGroup:
    """A placeholder is a pod like any other, so a LimitRange fills in what its group leaves out."""
    held = group.placeholder
    for item in namespace.limit_ranges:
        with suppress(ValueError):  # a quantity is out of range
            held = (parse_quantities(item.default_request) if item.type == "Container" else {}) | held
    return replace(group, placeholder=held)


def larger_resource(asked: Amounts, group: TaskGroup) -> str:
    """Return a resource of which a member asks for more than its placeholder holds, or ""."""
    return next((name for name, amount in asked.items() if amount > group.placeholder.get(name, 0)), "")
