"""Converts parts of the policy document to and from the plain values that forms and request bodies use."""

from typing import Any, TypeVar

from msgspec import Struct

from ykconsole.common.errors import Conflict
from ykconsole.engine.policy.document import Policy
from ykconsole.engine.policy.merge import plain_fields
from ykconsole.engine.problems import Invalid, Problem, raise_on_errors
from ykconsole.engine.queues.text import render
from ykconsole.engine.yaml.decoding import decode
from ykconsole.engine.yaml.nodes import from_plain

S = TypeVar("S", bound=Struct)


def field_error(path: str, message: str) -> Invalid:
    return Invalid([Problem(path, message)])


def read_part(data: Any, part_type: type[S]) -> S:
    """Decode plain data as `part_type`, with the same checks and messages as for a policy file."""
    part, problems = decode(from_plain(data), part_type)
    raise_on_errors(problems)
    assert part is not None
    return part


def settings_fields(policy: Policy) -> dict[str, Any]:
    return {"routing": plain_fields(policy.routing), "identity": plain_fields(policy.identity)}


def queues_yaml(policy: Policy) -> str:
    if policy.scheduler is None:
        raise Conflict("That policy has no scheduler section, so it has no queues.yaml.")
    return render(policy.scheduler)
