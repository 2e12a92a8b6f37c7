"""Form fields for a map of resources: one for each that the cluster's nodes have, and one for the rest."""

from typing import Any

from django import forms

from ykconsole.common import html
from ykconsole.common.resource_columns import MAX_COLUMNS, other_names
from ykconsole.engine.queues.amounts import VCORE, Amounts
from ykconsole.policy.forms.fields import KeyPath, KeyValueField, StringField
from ykconsole.policy.signals import offering_resources

_MAIN_LABELS = {VCORE: "CPU", "memory": "memory"}
# Nodes list these among their resources, but no pod can ask for them.
_VOLUME_LIMITS = "attachable-volumes-"


class OfferedResources:
    def __init__(self, form: forms.BaseForm) -> None:
        self.totals: Amounts = {}
        answers: list[Any] = offering_resources.send(type(form))
        for _, amounts in answers:
            self.totals |= {
                name: each for name, each in amounts.items() if not name.startswith(_VOLUME_LIMITS)
            }
        # A submitted form keeps the fields that it was opened with. Otherwise a node pool that came or went
        # meanwhile would make a saved bound look as if it had been emptied.
        submitted = dict.fromkeys(key.partition(":")[2] for key in form.data)
        others = [name for name in submitted if name and name not in _MAIN_LABELS][:MAX_COLUMNS]
        self.names = [*_MAIN_LABELS, *(others if form.is_bound else other_names([self.totals]))]

    def fields(
        self, prefix: str, path: KeyPath, label: str, with_totals: bool = False
    ) -> dict[str, forms.Field]:
        fields: dict[str, forms.Field] = {}
        for name in self.names:
            total = with_totals and self.totals.get(name)
            fields[f"{prefix}{'_' if name in _MAIN_LABELS else ':'}{name}"] = StringField(
                (*path, name),
                f"{label} {_MAIN_LABELS.get(name, name)}",
                width=6,
                placeholder=f"The nodes have {html.amount(name, total)}" if total else "",
            )
        fields[f"{prefix}_other"] = KeyValueField(
            path, f"{label}, other", width=6, exclude=self.names, placeholder="example.com/fpga=2"
        )
        return fields
