"""Merges two sets of edits of the same thing, field by field. Publishing and forms both use it.

`base` is what both started from. Where both changed a field to different values there is a clash, and the
result has `mine`, unless the caller chose `theirs` for that clash.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ykconsole.engine.policy.outline import VALUE_TYPES, Group, Key, Outline, Part, natural_key
from ykconsole.engine.problems import join_path
from ykconsole.engine.queues.names import WILDCARD

H = TypeVar("H", bound=Hashable)


class Clash(Struct, frozen=True):
    """One field that both sides changed. A value is null where it is not set, or was removed."""

    id: str  # names the clash when it is resolved; it changes with either side's value
    part: str  # such as "queue root.batch"
    field: str  # empty if it is about the whole part
    base: Any
    mine: Any
    theirs: Any

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.part, self.field)))


def merge_fields(base: Any, mine: Any, theirs: Any) -> tuple[Any, list[Clash]]:
    """Merge plain JSON values."""
    merger = _FieldMerger(())
    return merger.merge("", base, mine, theirs), merger.clashes


def merge(
    base: Outline, mine: Outline, theirs: Outline, keep_theirs: Collection[str] = ()
) -> tuple[Outline, list[Clash]]:
    """Merge whole policies. The result is well formed, but only validation can tell whether it is valid."""
    merger = _OutlineMerger(*_with_their_ids(base, mine, theirs), theirs, keep_theirs)
    return merger.run().with_schedules_following(merger.mine, theirs), merger.clashes


def plain_fields(value: Struct) -> dict[str, Any]:
    """Return a part's fields under their names in the document, including those that have default values."""
    fields = dict(zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True))
    plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(fields))
    return plain


def limit_name(limit: dict[str, Any]) -> str:
    """Return whom a limit applies to, which is what identifies it."""
    named = [f"{kind} {', '.join(limit[kind])}" for kind in ("users", "groups") if limit.get(kind)]
    return " and ".join(named) or "nobody"


def has_wildcard(limit: dict[str, Any]) -> bool:
    """The scheduler requires such limits to come after those for named users and groups."""
    return WILDCARD in (*limit.get("users", ()), *limit.get("groups", ()))


class _FieldMerger:
    def __init__(self, keep_theirs: Collection[str]) -> None:
        self.keep_theirs = keep_theirs
        self.clashes: list[Clash] = []
        self.subject, self.label = "", ""

    def clash(self, field: str, base: Any, mine: Any, theirs: Any, unshown: object = None) -> bool:
        """Record a clash, and return whether mine is kept. `unshown` is whatever else the choice decides."""
        values = hashlib.sha256(msgspec.json.encode((mine, theirs, unshown), order="deterministic"))
        clash_id = f"{self.subject}/{field}@{values.hexdigest()[:10]}"
        self.clashes.append(Clash(clash_id, self.label, field, base, mine, theirs))
        return clash_id not in self.keep_theirs

    def merge(self, path: str, base: Any, mine: Any, theirs: Any) -> Any:
        if mine in (base, theirs):
            return theirs
        if theirs == base:
            return mine
        sides = [base, mine, theirs]
        if all(isinstance(side, dict | None) for side in sides):
            # A limit or a parent rule that has lost some of its fields is no longer a limit or a rule.
            if not (None in (mine, theirs) and path.endswith(("]", "parent"))):
                merged = self._merge_maps(path, "{}", *(side or {} for side in sides))
                return merged or (None if None in (mine, theirs) else merged)
        elif path == "limits":
            named = [{limit_name(limit): limit for limit in side or ()} for side in sides]
            if all(len(limits) == len(side or ()) for limits, side in zip(named, sides, strict=True)):
                self._choose_successors(*named)
                return sorted(self._merge_maps(path, "[{}]", *named).values(), key=has_wildcard)
        return mine if self.clash(path, base, mine, theirs) else theirs

    def _choose_successors(self, base: dict[str, Any], mine: dict[str, Any], theirs: dict[str, Any]) -> None:
        """Editing whom a limit applies to looks like removing it and adding another.

        So if both sides removed a limit and added different ones, keep only one side's.
        """
        gone = {name: limit for name, limit in base.items() if name not in mine and name not in theirs}
        my_own, their_own = (
            {name: limit for name, limit in side.items() if name not in base and name not in other}
            for side, other in ((mine, theirs), (theirs, mine))
        )
        if (my_own or their_own) and len(gone) > len((mine.keys() & theirs.keys()) - base.keys()):
            values = (list(limits.values()) or None for limits in (gone, my_own, their_own))
            keeps_mine = self.clash(f"limits[{'; '.join(gone)}]", *values)
            for name in their_own if keeps_mine else my_own:
                del (theirs if keeps_mine else mine)[name]

    def _merge_maps(self, path: str, step: str, *sides: dict[str, Any]) -> dict[str, Any]:
        values = {
            key: self.merge(join_path(path, step.format(key)), *(side.get(key) for side in sides))
            for key in sides[2] | sides[1]
        }
        return {key: value for key, value in values.items() if value is not None}


class _OutlineMerger(_FieldMerger):
    def __init__(self, base: Outline, mine: Outline, theirs: Outline, keep_theirs: Collection[str]) -> None:
        super().__init__(keep_theirs)
        self.sides = self.base, self.mine, self.theirs = base, mine, theirs
        self.parts = theirs.parts.copy()

    def run(self) -> Outline:
        for key, part in self.mine.edits_since(self.base).parts.items():
            if part is None:
                self.parts.pop(key, None)
            elif key in self.theirs.parts:
                self.parts[key] = self._merge_part(key)
            elif key not in self.base.parts:
                self.parts[key] = part
        self._restore_removed(self.mine, self.theirs)
        self._restore_removed(self.theirs, self.mine)
        self._break_cycles()
        members: dict[Group, set[Key]] = defaultdict(set)
        for key, part in self.parts.items():
            members[part.parent, key[0]].add(key)
        merged = Outline(
            self.parts, {group: self._merge_order(group, keys) for group, keys in members.items()}
        )
        orphans = [
            key for group in members if group[0] and group[0] not in self.parts for key in members[group]
        ]
        for key in [each for orphan in orphans for each in (orphan, *merged.below(orphan))]:
            del self.parts[key]
        return Outline(
            self.parts,
            {group: keys for group, keys in merged.order.items() if keys and keys[0] in self.parts},
        )

    def _about(self, key: Key) -> None:
        self.subject = f"{key[0]}/{key[1]}"
        self.label = (self.mine if key in self.mine.parts else self.theirs).label(key)

    def _merge_part(self, key: Key) -> Part:
        base, mine, theirs = self.base.parts.get(key), self.mine.parts[key], self.theirs.parts[key]
        if theirs in (base, mine):
            return mine
        self._about(key)
        # Without a base, a default that one side left alone would clash with the other's value.
        start = base.value if base else _with_defaults(mine.value)
        values = [plain_fields(value) for value in (start, mine.value, theirs.value)]
        if key[0] == "rule" and mine.value.name != theirs.value.name:
            # The fields of one type of rule mean something else in another.
            fields = values[1] if self.clash("", *values) else values[2]
        else:
            fields = self.merge("", *values)
        if base is None or mine.parent in (base.parent, theirs.parent):
            parent = theirs.parent
        elif theirs.parent == base.parent or self._clash_of_parents(key):
            parent = mine.parent
        else:
            parent = theirs.parent
        return Part(msgspec.convert(fields, VALUE_TYPES[key[0]]), parent, mine.implicit and theirs.implicit)

    def _clash_of_parents(self, key: Key) -> bool:
        places = (side.name(side.lineage(key)[-2]) if key in side.parts else None for side in self.sides)
        return self.clash("parent queue", *places)

    def _restore_removed(self, remover: Outline, keeper: Outline) -> None:
        """Find the branches that one side removed, and in which the other changed or added something."""
        removed = {key for key in self.base.parts if key not in remover.parts and key in keeper.parts}
        tops: dict[Key, None] = {}
        for key, part in keeper.edits_since(self.base).parts.items() if removed else ():
            top = key if key in removed else self.parts[key].parent if part and key in self.parts else None
            if top in removed:
                while (parent := keeper.parts[top].parent) in removed:
                    top = parent
                tops[top] = None
        for top in tops:
            self._about(top)
            base, kept = (msgspec.to_builtins(side.parts[top].value) for side in (self.base, keeper))
            if below := [
                each for each in keeper.below(top) if keeper.parts[each] != self.base.parts.get(each)
            ]:
                kept = f"kept, with edits of {', '.join(map(keeper.label, below[:5]))}"
            values = (kept, None) if keeper is self.mine else (None, kept)
            branch = [keeper.parts[each] for each in (top, *below)]
            if self.clash("", base, values[0], values[1], branch) == (keeper is self.mine):
                self.parts |= {key: keeper.parts[key] for key in (top, *keeper.below(top)) if key in removed}

    def _break_cycles(self) -> None:
        """Each side may have moved one of two queues below the other."""
        winner: Outline | None = None
        while cycle := self._find_cycle():
            if winner is None:
                self._about(cycle[0])
                winner = self.mine if self._clash_of_parents(cycle[0]) else self.theirs
            for key in filter(winner.parts.__contains__, cycle):
                self.parts[key] = replace(self.parts[key], parent=winner.parts[key].parent)

    def _find_cycle(self) -> list[Key]:
        for start, part in self.parts.items():
            if (theirs := self.theirs.parts.get(start)) and theirs.parent != part.parent:
                trail, key = [start], part.parent
                while key in self.parts and key not in trail:
                    trail.append(key)
                    key = self.parts[key].parent
                if key == start:
                    return trail
        return []

    def _merge_order(self, group: Group, members: set[Key]) -> tuple[Key, ...]:
        base, mine, theirs = (side.children(*group) for side in self.sides)
        leading, other = theirs, mine
        if mine != base and group[0]:  # overrides and patterns have no order of their own
            shared = members.intersection(base, mine, theirs)
            was, my_order, their_order = (
                [key for key in keys if key in shared] for keys in (base, mine, theirs)
            )
            if my_order not in (was, their_order) and (
                their_order == was or self._clash_of_order(group[0], group)
            ):
                leading, other = mine, theirs
        return tuple(key for key in _interleave(leading, other) if key in members)

    def _clash_of_order(self, parent: Key, group: Group) -> bool:
        self._about(parent)
        orders = ([side.parts[key].value.name for key in side.children(*group)] for side in self.sides)
        return self.clash(f"order of {group[1]}s", *orders)


def _with_defaults(value: Struct) -> Struct:
    required = (field.name for field in msgspec.structs.fields(value) if field.required)
    return type(value)(**{name: getattr(value, name) for name in required})


def _interleave(leading: Sequence[H], other: Sequence[H]) -> Sequence[H]:
    """Return `leading`, with each item that only `other` has placed before the item that follows it there."""
    if leading == other:
        return leading
    known, waiting = set(leading), list[H]()
    before: dict[H, list[H]] = {}
    for item in other:
        if item in known:
            before[item], waiting = waiting, []
        else:
            waiting.append(item)
    return [each for item in leading for each in (*before.get(item, ()), item)] + waiting


def _with_their_ids(base: Outline, mine: Outline, theirs: Outline) -> tuple[Outline, Outline]:
    """Return `base` and `mine`, with the id of each part that `theirs` added under the same name.

    Both sides may have added it, or `theirs` may have removed it and put it back, as a rollback does.
    """
    added = {
        natural_key(key[0], part): key
        for key, part in theirs.parts.items()
        if key[1] and key not in base.parts and key not in mine.parts
    }
    twins: dict[Any, Key] = {}

    def with_twin_parent(part: Part) -> Part:
        return replace(part, parent=twins[part.parent]) if part.parent in twins else part

    def with_twins(side: Outline) -> Outline:
        parts = {twins.get(key, key): with_twin_parent(part) for key, part in side.parts.items()}
        order = {
            (twins.get(parent, parent), kind): tuple(twins.get(key, key) for key in keys)
            for (parent, kind), keys in side.order.items()
        }
        return Outline(parts, order)

    for side in (base, mine) if added else ():
        missing = (key for key in side.parts if key[1] and key not in theirs.parts)
        for _, key in sorted(
            (len(side.lineage(key)), key) for key in missing if side is base or key not in base.parts
        ):
            if twin := added.pop(natural_key(key[0], with_twin_parent(side.parts[key])), None):
                twins[key] = twin
    return (with_twins(base), with_twins(mine)) if twins else (base, mine)
