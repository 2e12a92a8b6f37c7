"""Open changes with their edits, and the published revisions.

Rules about values live in the engine's types and its validator. Only `draft.store` writes a change's edits.
"""

import hashlib
from typing import Any, ClassVar, NoReturn, Self

import msgspec
from django.db import models
from msgspec import Struct
from msgspec.structs import asdict

from ykconsole.common.fields import ValueField
from ykconsole.engine.k8s.selectors import Selector
from ykconsole.engine.policy import document
from ykconsole.engine.policy.document import Policy
from ykconsole.engine.policy.outline import VALUE_TYPES, Edits, Group, Key, Kind, Part
from ykconsole.engine.queues.model import PlacementRuleConfig


def version_of(*values: object) -> str:
    """Return a hash of the values, for ETags and for detecting concurrent edits.

    It depends only on the content, so importing the same content again does not invalidate an open form.
    """
    return hashlib.sha256(msgspec.json.encode(values, order="deterministic")).hexdigest()[:32]


class ChangeControl(models.Model):
    """The single row that every edit and every publish locks.

    The approval setting is here and not in the policy, so that no import or rollback can switch it off.
    """

    require_approval = models.BooleanField(default=False)
    last_part_id = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(pk=1), name="policy_one_change_control")]

    def __str__(self) -> str:
        return "change control"


class TreeEdits(Struct):
    """The edits that have no table: queues, partitions, settings, removals and order."""

    parts: list[tuple[Key, Part | None]] = []
    order: list[tuple[Group, tuple[Key, ...]]] = []


class Change(models.Model):
    """Edits of the revision `base`. It is deleted when it is published or discarded."""

    title = models.TextField(blank=True)
    summary = models.TextField(blank=True)  # names what was edited; empty if nothing was
    author = models.TextField()
    # Whether the author's requests work on this change when they name none.
    is_current = models.BooleanField(default=False)
    editors = ValueField[list[str]](list[str], default=list)  # everybody who has worked on it
    approver = models.TextField(blank=True)
    base = models.PositiveIntegerField(default=0)
    digest = models.CharField(max_length=64)  # of the base with the edits
    tree_edits = ValueField[TreeEdits](TreeEdits, default=TreeEdits)
    # The hash of the live content that it adopted, by delivery target. Publishing it may overwrite that.
    adopted = ValueField[dict[str, str]](dict[str, str], default=dict)
    rollback_to = models.PositiveIntegerField(null=True)
    edited_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["author"], condition=models.Q(is_current=True), name="policy_one_current_change"
            )
        ]

    def __str__(self) -> str:
        return f"change {self.pk}"

    @property
    def heading(self) -> str:
        return self.title or self.summary or "No edits yet"

    def read_edits(self) -> Edits:
        parts = dict(self.tree_edits.parts)
        for key, part in parts.items():
            if part:
                parts[key] = msgspec.structs.replace(
                    part, value=msgspec.convert(part.value, VALUE_TYPES[key[0]])
                )
        for model in EDITED_MODELS.values():
            parts |= {
                (model.kind, row.part_id): row.part for row in model._default_manager.filter(change=self)
            }
        return Edits(parts, dict(self.tree_edits.order))

    def save_edits(self, edits: Edits) -> None:
        """Save the change, with these edits in place of its earlier ones."""
        others = [(key, part) for key, part in edits.parts.items() if not (part and key[0] in EDITED_MODELS)]
        self.tree_edits = TreeEdits(others, list(edits.order.items()))
        self.save()
        for kind, model in EDITED_MODELS.items():
            model._default_manager.filter(change=self).delete()
            model._default_manager.bulk_create(
                model.of(part, change=self, part_id=key[1])
                for key, part in edits.parts.items()
                if part and key[0] == kind
            )


class EditedPart(models.Model):
    """A part of the policy as one change has added or edited it."""

    kind: ClassVar[Kind]

    change = models.ForeignKey(Change, models.CASCADE, related_name="+")
    part_id = models.BigIntegerField()  # the id that pages and the API show

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self.kind} {self.part_id}"

    @classmethod
    def of(cls, part: Part, **columns: Any) -> Self:
        return cls(**asdict(part.value), **columns)

    @property
    def part(self) -> Part:
        value_type = VALUE_TYPES[self.kind]
        return Part(value_type(**{name: getattr(self, name) for name in value_type.__struct_fields__}))


class Override(EditedPart):
    kind = "override"

    name = models.TextField()
    description = models.TextField(blank=True)
    priority = models.IntegerField()
    mode = models.TextField()
    namespace_selector = ValueField[document.NamespaceSelector](document.NamespaceSelector)
    pod_selector = ValueField[Selector](Selector)
    memory_request_to_limit_percent = models.IntegerField()
    limit_cpu_to_memory_percent = models.IntegerField()
    cpu_request_to_limit_percent = models.IntegerField()
    cpu_request_to_request_percent = models.IntegerField()
    force_selinux_relabel = models.BooleanField()
    skip_guaranteed = models.BooleanField()
    gangs = models.BooleanField(db_default=False)


class NamespacePattern(EditedPart):
    kind = "pattern"

    pattern = models.TextField()
    list = models.TextField()
    description = models.TextField(blank=True)


class PlacementRule(EditedPart):
    """A top-level rule with its chain of parents."""

    kind = "rule"

    partition_part_id = models.BigIntegerField()
    settings = ValueField[PlacementRuleConfig](PlacementRuleConfig)

    @classmethod
    def of(cls, part: Part, **columns: Any) -> Self:
        assert part.parent
        return cls(settings=part.value, partition_part_id=part.parent[1], **columns)

    @property
    def part(self) -> Part:
        return Part(self.settings, ("partition", self.partition_part_id))


EDITED_MODELS: dict[Kind, type[EditedPart]] = {
    model.kind: model for model in (Override, NamespacePattern, PlacementRule)
}


class ImmutableRevisionError(TypeError):
    def __init__(self) -> None:
        super().__init__("A revision never changes; publish a new one")


class RevisionQuerySet(models.QuerySet["Revision"]):
    def update(self, **_: Any) -> NoReturn:
        raise ImmutableRevisionError

    def delete(self) -> NoReturn:
        raise ImmutableRevisionError


class RevisionManager(models.Manager["Revision"]):
    def get_queryset(self) -> RevisionQuerySet:
        return RevisionQuerySet(self.model).defer("document", "ids")


class Revision(models.Model):
    """A published policy. Queries defer `document`, so it is loaded only when `policy` is first read."""

    number = models.PositiveIntegerField(primary_key=True)
    document = ValueField[Policy](Policy)
    digest = models.CharField(max_length=64, db_index=True)
    author = models.TextField()
    message = models.TextField(blank=True)
    ids = ValueField[list[int]](list[int], default=list)  # of the document's parts; see `Outline.ids`
    publisher = models.TextField(blank=True)  # if it is not the author
    approver = models.TextField(blank=True)
    override_reason = models.TextField(blank=True)  # why an admin published it without approval
    rollback_to = models.PositiveIntegerField(null=True)
    created_at = models.DateTimeField(auto_now_add=True)

    objects = RevisionManager()

    class Meta:
        ordering = ["-number"]

    def __str__(self) -> str:
        return f"revision {self.number}" if self.number else "nothing published"

    def save(self, *args: Any, **options: Any) -> None:
        if not self._state.adding:
            raise ImmutableRevisionError
        options["force_insert"] = True
        super().save(*args, **options)

    def delete(self, *_: Any, **__: Any) -> NoReturn:
        raise ImmutableRevisionError

    @property
    def policy(self) -> Policy:
        return self.document
