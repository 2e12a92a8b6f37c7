"""JSON Patch operations that touch single keys, so that fields we do not know stay as they are."""

import functools
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct


class Operation(Struct, frozen=True, omit_defaults=True, gc=False):
    op: Literal["add", "remove"]  # adding to a key that exists replaces it
    path: str
    value: Any = None


# Wanted values by key; None removes the key.
Edits = dict[str, str | None]


@functools.lru_cache(maxsize=1024)
def _pointer(parent: str, key: str) -> str:
    return f"{parent}/{key.replace('~', '~0').replace('/', '~1')}"


def edit_map(patch: list[Operation], path: str, present: Mapping[str, str] | None, edits: Edits) -> None:
    """Append what turns the map at `path` from `present` (None if it is missing) into one with `edits`."""
    if present is None:
        if added := _added(edits):
            patch.append(Operation("add", path, added))
        return
    for key, value in edits.items():
        if present.get(key) != value:
            patch.append(Operation("remove" if value is None else "add", _pointer(path, key), value))


def edit_maps(patch: list[Operation], path: str, holder: object, **edits: Edits) -> None:
    """`edit_map` for the named maps of the object at `path`, which may itself be missing."""
    if holder is None:
        if maps := {name: added for name, wanted in edits.items() if (added := _added(wanted))}:
            patch.append(Operation("add", path, maps))
        return
    for name, wanted in edits.items():
        if wanted:
            edit_map(patch, f"{path}/{name}", getattr(holder, name), wanted)


def _added(edits: Edits) -> Edits:
    return (
        {key: value for key, value in edits.items() if value is not None} if None in edits.values() else edits
    )


# The API server's limit on the keys and values of one object's annotations.
MAX_ANNOTATION_BYTES = 256 << 10


def annotations_fit(annotations: Mapping[str, str], edits: Edits) -> bool:
    merged = {**annotations, **edits} if annotations else edits
    return len("".join([*merged, *filter(None, merged.values())]).encode()) <= MAX_ANNOTATION_BYTES
