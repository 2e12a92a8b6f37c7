import re
from typing import Any

import msgspec
from django import forms

from ykconsole.engine.patterns import split_patterns
from ykconsole.engine.policy.document import TeamSpec
from ykconsole.engine.queues.model import QueueResources
from ykconsole.policy.forms.base import FormSection, PartForm
from ykconsole.policy.forms.fields import NameListField, StringField
from ykconsole.policy.forms.resources import OfferedResources
from ykconsole.policy.forms.scheduler import UNITS_HELP
from ykconsole.policy.serialization import read_part

_NAMESPACE = re.compile(r"[-a-z0-9]+")


class TeamForm(PartForm):
    queue_help = "The full name of a queue that exists, such as root.ml."

    def sections(self) -> list[FormSection]:
        namespaces = "Names, or patterns such as ^ml-, with commas between."
        basics: dict[str, forms.Field] = {
            "name": StringField("name", "Name", "Its pods get the group team-NAME.", 6, required=True),
            "queue": StringField("queue", "Queue", self.queue_help, 6),
            "namespaces": StringField(
                "namespaces", "Namespaces", namespaces, required=True, max_length=100_000
            ),
        }
        people: dict[str, forms.Field] = {
            f"{role}_{kind}": NameListField((role, kind), f"{role.capitalize()}: {kind}", width=6)
            for role in ("members", "leads")
            for kind in ("groups", "users")
        }
        note = "Groups come from single sign-on. Users are those who sign in with a password."
        return [FormSection("", basics), FormSection("People", people, note)]

    @staticmethod
    def stored_of(team: TeamSpec) -> dict[str, Any]:
        stored: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(team))
        return stored | {"namespaces": ", ".join(team.namespaces)}

    def team(self) -> TeamSpec:
        data = {name: value for name, value in self.document.items() if name != "resources"}
        entries = split_patterns(data.get("namespaces", ""))
        patterns = [f"^{each}$" if _NAMESPACE.fullmatch(each) else each for each in entries]
        queue = data.get("queue") or f"root.{data.get('name', '')}"
        return read_part(data | {"namespaces": patterns, "queue": queue}, TeamSpec)


class OnboardingForm(TeamForm):
    queue_help = "A new queue's full name. If empty, root.NAME."

    def sections(self) -> list[FormSection]:
        offered = OfferedResources(self)
        guaranteed = offered.fields("guaranteed", ("resources", "guaranteed"), "Guaranteed")
        maximum = offered.fields("max", ("resources", "max"), "Max", with_totals=True)
        fields = dict(item for pair in zip(guaranteed.items(), maximum.items(), strict=True) for item in pair)
        return [*super().sections(), FormSection("Quota", fields, UNITS_HELP)]

    def quota(self) -> QueueResources | None:
        return (
            read_part(self.document["resources"], QueueResources) if self.document.get("resources") else None
        )
