"""Turns the shared draft into one open change of its last editor. Every part keeps its id.

It changes only rows, because PostgreSQL cannot alter a table in the transaction that wrote to it.
"""

import itertools
import re
from collections import defaultdict

import msgspec
from django.db import migrations
from django.db.models import F, Max

from ykconsole.engine.policy.document import Policy
from ykconsole.engine.policy.outline import Outline

MODELS = {"override": "Override", "pattern": "NamespacePattern", "rule": "PlacementRule"}
EDIT_ACTIONS = r"^(draft\.replace|(override|pattern|partition|rule|queue|settings|scheduler)\..*)$"


def draft_ids(rows):
    """Return the ids of the draft's rows, in the order of `Outline.ids`."""
    ids = list(rows("Override").order_by("priority", "pk").values_list("pk", flat=True))
    ids += [pk for *_, pk in sorted(rows("NamespacePattern").values_list("list", "pattern", "pk"))]
    children = defaultdict(list)
    for pk, parent, partition in rows("Queue").order_by("position", "pk").values_list("pk", "parent", "partition"):
        children[partition, parent].append(pk)
    for partition in rows("Partition").order_by("position").values_list("pk", flat=True):
        rules = rows("PlacementRule").filter(partition=partition).order_by("position", "pk")
        ids += [partition, *rules.values_list("pk", flat=True)]
        pending = children[partition, None]
        while pending:
            ids.append(pending.pop())
            pending += reversed(children[partition, ids[-1]])
    return ids


def editors_since(apps, newest):
    """Return who has edited the draft since it was last published or discarded."""
    entries = apps.get_model("accounts", "AuditEntry").objects.all()
    if newest:
        entries = entries.filter(at__gte=newest.created_at)
    discarded = entries.filter(action="draft.discard").aggregate(last=Max("pk"))["last"] or 0
    return set(entries.filter(pk__gt=discarded, action__regex=EDIT_ACTIONS).values_list("actor", flat=True))


def move_draft(apps, _):
    def rows(model):
        return apps.get_model("policy", model).objects.all()

    draft, newest = rows("Draft").first(), rows("Revision").order_by("number").last()
    if draft is None:
        return
    number, published = (newest.number, msgspec.convert(newest.document, Policy)) if newest else (0, Policy())
    ids = draft_ids(rows)
    edited, new_ids = Outline.with_ids(msgspec.convert(draft.policy, Policy), ids), itertools.count(max([0, *ids]) + 1)
    base = Outline.like(published, [edited], new_ids)
    rows("Revision").filter(number=number).update(ids=base.ids)
    rows("ChangeControl").create(pk=1, last_part_id=next(new_ids))

    edits = edited.edits_since(base)
    # An adoption that still waits for its revision now belongs to the change, so no other can use it.
    waiting = apps.get_model("delivery", "OverwriteApproval").objects.filter(is_adoption=True, from_revision__gt=number)
    change = None
    if edited.policy != base.policy:
        editors = sorted({draft.edited_by, *editors_since(apps, newest)})
        change = rows("Change").create(
            title="The shared draft from before the upgrade",
            summary="The shared draft",
            author=draft.edited_by,
            # Commands on the database need no approval, so they must not pick up other people's edits.
            is_current=draft.edited_by != "command line" or len(editors) == 1,
            editors=editors,
            base=number,
            digest=draft.digest,
            tree_edits={
                "parts": [(key, part) for key, part in edits.parts.items() if not (part and key[0] in MODELS)],
                "order": list(edits.order.items()),
            },
            adopted=dict(waiting.values_list("target", "semantic_hash")),
            edited_at=draft.edited_at,
        )
    waiting.delete()
    for model in MODELS.values():
        # The rows that do not differ from the base do no harm, and the next edit drops them.
        rows(model).update(change=change, part_id=F("pk"))
        rows(model).filter(change=None).delete()
    rows("PlacementRule").update(partition_part_id=F("partition"))


def link_rollbacks(apps, _):
    """A rollback recorded its origin only in its default message."""
    revisions = apps.get_model("policy", "Revision").objects.all()
    digests = dict(revisions.values_list("number", "digest"))
    for number, message in list(revisions.values_list("number", "message")):
        found = re.fullmatch(r"Roll back to revision ([0-9]{1,9})", message)
        if found and digests.get(int(found[1])) == digests[number]:
            revisions.filter(number=number).update(rollback_to=int(found[1]))


class Migration(migrations.Migration):
    dependencies = [
        ("policy", "0002_changes"),
        ("accounts", "0001_initial"),
        ("delivery", "0003_refused_queues"),
    ]

    operations = [migrations.RunPython(move_draft), migrations.RunPython(link_rollbacks)]
