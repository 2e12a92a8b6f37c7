"""The parts of a draft, as the rows that pages and the API list and edit."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.http import Http404

from ykconsole.engine.policy import edits
from ykconsole.engine.policy.findings import Finding
from ykconsole.engine.policy.merge import plain_fields
from ykconsole.engine.policy.outline import NESTED, VALUE_TYPES, Key, Kind
from ykconsole.engine.problems import Problem, raise_on_errors
from ykconsole.policy.draft import Draft, new_part_ids, store
from ykconsole.policy.serialization import read_part


@dataclass
class Row:
    draft: Draft = field(compare=False, repr=False)
    key: Key

    def __str__(self) -> str:
        return self.draft.outline.name(self.key)

    @property
    def pk(self) -> int:
        return self.key[1]

    @property
    def part(self) -> Any:
        return self.draft.outline.parts[self.key].value

    @property
    def label(self) -> str:
        return self.draft.outline.label(self.key)

    @property
    def path(self) -> str:
        return str(self)

    @property
    def position(self) -> int:
        return self.draft.outline.position(self.key)

    @property
    def parent_key(self) -> Key | None:
        return self.draft.outline.parts[self.key].parent

    @property
    def parent(self) -> "Row | None":
        """Return the queue above this one."""
        return Row(self.draft, ("queue", self.parent_id)) if self.parent_id else None

    @property
    def parent_id(self) -> int | None:
        key = self.parent_key
        return key[1] if key and key[0] == "queue" else None

    @cached_property
    def partition(self) -> "Row":
        return Row(self.draft, self.draft.outline.lineage(self.key)[1])

    @property
    def partition_id(self) -> int:
        return self.partition.pk

    @property
    def root(self) -> "Row":
        return self.partition.children("queue")[0]

    @property
    def findings(self) -> list[Finding]:
        return self.draft.findings_by_part.get(self.key, [])

    def children(self, kind: Kind) -> list["Row"]:
        return [Row(self.draft, key) for key in self.draft.outline.children(self.key, kind)]

    def fields(self) -> dict[str, Any]:
        return fields_of(self.key[0], self.part)


def fields_of(kind: Kind, value: Any) -> dict[str, Any]:
    """Return a part as plain data, without the keys that have rows of their own."""
    return {name: item for name, item in plain_fields(value).items() if name not in NESTED.get(kind, ())}


def rows_of(draft: Draft, kind: Kind) -> list[Row]:
    return [Row(draft, key) for key in draft.outline.listed(kind) if draft.shows(key)]


def find_row(draft: Draft, kind: Kind, pk: int) -> Row | None:
    return Row(draft, (kind, pk)) if draft.shows((kind, pk)) else None


def row_or_404(draft: Draft, kind: Kind, pk: int) -> Row:
    if row := find_row(draft, kind, pk):
        return row
    raise Http404


def default_partition(draft: Draft) -> Row | None:
    """Return the partition named `default`, which YuniKorn uses on Kubernetes, or else the first one."""
    return min(rows_of(draft, "partition"), key=lambda row: str(row).lower() != "default", default=None)


def save_row(
    draft: Draft,
    kind: Kind,
    pk: int | None,
    data: Any,
    parent: Key | None = None,
    position: int | None = None,
    allow_errors: bool = False,
) -> Row:
    """Add a row, or change the one with the id `pk`, and return it. `data` is as decoded from JSON.

    Without a `parent`, the row stays under the one that it has. Open the draft under the lock.
    """
    value = read_part(data, VALUE_TYPES[kind])
    nested = NESTED.get(kind, ())
    raise_on_errors(Problem(name, "are added and changed one at a time") for name in nested if name in data)
    outline, new_ids = draft.outline, new_part_ids()
    key = kind, pk or next(new_ids)
    parent = parent or (outline.parts[key].parent if pk else None)
    if kind == "partition":
        edited = edits.put_partition(outline, key, value, new_ids, position)
    elif kind == "queue" and parent:
        edited = edits.put_queue(outline, key, value, parent, position)
    else:
        edited = edits.put(outline, key, value, parent, position)
    saved = store(draft, edited, f"{kind}.{'update' if pk else 'create'}", key, allow_errors=allow_errors)
    if key in saved.outline.parts:
        return Row(saved, key)
    # The edit made the draft the published policy again, in which this part has another id.
    return Row(saved, saved.outline.listed(kind)[edited.listed(kind).index(key)])


def delete_row(row: Row, allow_errors: bool = False) -> Draft:
    edited = edits.remove(row.draft.outline, row.key)
    return store(row.draft, edited, f"{row.key[0]}.delete", row.key, allow_errors=allow_errors)
