"""Reading and rewriting the CPU and memory in a task-groups annotation that the scheduler accepts."""

import json
from collections.abc import Sequence
from typing import Any

from ykconsole.engine.k8s.resources import RESOURCES
from ykconsole.engine.queues.go_json import read_json

Quantities = dict[str, str]  # by resource


def _min_resource(group: Any) -> list[tuple[str, Any]]:
    return [
        pair
        for key, pairs in group
        if key.casefold() == "minresource" and type(pairs) is tuple
        for pair in pairs
    ]


def reservations_in(task_groups: str) -> list[Quantities]:
    """Return the CPU and memory of each group."""
    return [
        {name: str(amount or 0).strip() for name, amount in _min_resource(group) if name in RESOURCES}
        for group in read_json(task_groups)
    ]


def with_reservations(task_groups: str, reservations: Sequence[Quantities]) -> str:
    """Return the annotation with these amounts. Its other fields stay, in their order."""

    def rewritten(key: str, value: Any, amounts: Quantities) -> Any:
        if key.casefold() != "minresource" or type(value) is not tuple:
            return value
        return tuple((name, amounts.get(name, amount)) for name, amount in value)

    return _json(
        [
            tuple((key, rewritten(key, value, amounts)) for key, value in group)
            for group, amounts in zip(read_json(task_groups), reservations, strict=True)
        ]
    )


def _json(value: Any) -> str:
    """Write what `read_json` returned. A repeated key stays, because Go merges some of them."""
    if type(value) is tuple:
        return "{" + ",".join(f"{json.dumps(key)}:{_json(item)}" for key, item in value) + "}"
    if type(value) is list:
        return "[" + ",".join(map(_json, value)) + "]"
    return json.dumps(value, allow_nan=False)
