"""The annotation in which the API server lists the values that it took from a LimitRange."""

import re

LIMIT_RANGER_ANNOTATION = "kubernetes.io/limit-ranger"
_ENTRY = re.compile(r" ?([^;:]*?) (request|limit) for (?:init )?container (\S+)")


def defaulted_values(annotation: str) -> set[tuple[str, str, str]]:
    """Return the container, the resource, and "request" or "limit", for each value."""
    entries = map(_ENTRY.fullmatch, annotation.removeprefix("LimitRanger plugin set:").split(";"))
    return {(found[3], name, found[2]) for found in entries if found for name in found[1].split(", ")}
