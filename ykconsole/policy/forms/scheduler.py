"""Forms for the scheduler section: partitions, queues, limits and placement rules."""

import itertools
from typing import Any

from django import forms

from ykconsole.engine.queues.properties import PROPERTIES
from ykconsole.engine.queues.validation import MAX_CHAIN
from ykconsole.policy.forms.base import FormSection, PartForm
from ykconsole.policy.forms.fields import (
    AclField,
    KeyPath,
    KeyValueLinesField,
    NameListField,
    NumberField,
    SelectField,
    StringField,
    SwitchField,
    WeightsField,
)
from ykconsole.policy.forms.resources import OfferedResources

Fields = dict[str, forms.Field]

UNITS_HELP = "Whole numbers only: 4 or 500m for CPU, 1536Mi for memory and storage, 2 for GPUs."
RULE_KINDS = {
    "provided": "provided: what the pod asks for",
    "user": "user: the submitter's name",
    "fixed": "fixed: always the same queue",
    "tag": "tag: such as the namespace",
}


def _capacity_fields(prefix: str, path: KeyPath, offered: OfferedResources) -> Fields:
    guaranteed = offered.fields(f"{prefix}guaranteed", (*path, "resources", "guaranteed"), "Guaranteed")
    maximum = offered.fields(f"{prefix}max", (*path, "resources", "max"), "Max", with_totals=True)
    side_by_side = itertools.chain(*zip(guaranteed.items(), maximum.items(), strict=True))
    return {**dict(side_by_side), f"{prefix}maxapplications": _max_applications_field(path)}


def _max_applications_field(path: KeyPath) -> NumberField:
    return NumberField(
        (*path, "maxapplications"), "Max running applications", width=6, placeholder="No limit"
    )


def _property_fields(prefix: str, path: KeyPath) -> Fields:
    fields: Fields = {}
    for key, spec in PROPERTIES.items():
        name, key_path = prefix + key.replace(".", "_"), (*path, "properties", key)
        if spec.choices:
            choices = [("", "Not set"), *((choice, choice) for choice in spec.choices)]
            fields[name] = SelectField(key_path, key, choices, f"{spec.help} Default: {spec.default}.", 6)
        else:
            fields[name] = StringField(
                key_path, key, f"{spec.help} Write {spec.form}.", 6, placeholder=spec.default
            )
    other = KeyValueLinesField(
        (*path, "properties"), "Other properties", "One name=value a line.", exclude=PROPERTIES
    )
    return fields | {f"{prefix}properties": other}


class TreeForm(PartForm):
    """A form for an edit that can make the queue tree invalid.

    `allow_errors` is shown only after a change was refused for that reason.
    """

    allow_errors = forms.BooleanField(
        required=False,
        label="Keep this change anyway",
        help_text="For a change that takes several steps. Nothing can be published until the draft is valid.",
    )


class QueueForm(TreeForm):
    def sections(self) -> list[FormSection]:
        basics: Fields = {
            "name": StringField(
                "name", "Name", "Lower case is safest: limits miss a name with capitals.", 6, required=True
            ),
            "parent_id": StringField(
                "parentId",
                "Parent queue",
                "Its full name. Change it to move this queue.",
                6,
                required=True,
                max_length=2000,
            ),
            "parent": SwitchField(
                "parent",
                "Holds queues, not applications",
                "Lets placement rules create queues below it. A queue with children is a parent anyway.",
            ),
        }
        basics["parent_id"].widget.attrs["list"] = "parent-queues"
        if self.stored and "parentId" not in self.stored:  # a root
            del basics["parent_id"]
        access: Fields = {
            "submit_users": AclField("submitacl", "Users who may submit", 0, width=6),
            "submit_groups": AclField("submitacl", "Groups that may submit", 1, width=6),
            "admin_users": AclField("adminacl", "Users who administer", 0, width=6),
            "admin_groups": AclField("adminacl", "Groups that administer", 1, width=6),
        }
        offered = OfferedResources(self)
        template, note = ("childtemplate",), "For the leaves that placement rules create below this queue."
        return [
            FormSection("", basics),
            FormSection(
                "Capacity",
                _capacity_fields("", (), offered),
                f"{UNITS_HELP} Leave a field empty for no bound.",
            ),
            FormSection(
                "Access",
                access,
                "Names with commas between, or * for everyone. Access to a queue opens every queue below it.",
            ),
            FormSection(
                "Properties", _property_fields("", ()), "Most pass down to the queues below.", folded=True
            ),
            FormSection(
                "Child template: capacity", _capacity_fields("child_", template, offered), note, folded=True
            ),
            FormSection(
                "Child template: properties", _property_fields("child_", template), note, folded=True
            ),
        ]


class LimitForm(TreeForm):
    def sections(self) -> list[FormSection]:
        subjects: Fields = {
            "limit": StringField("limit", "Description"),
            "users": NameListField("users", "Users", "Each has the limit alone; * is every other user.", 6),
            "groups": NameListField(
                "groups", "Groups", "Members share the limit; * is every other group.", 6
            ),
        }
        bounds = OfferedResources(self).fields("max", ("maxresources",), "Max", with_totals=True) | {
            "maxapplications": _max_applications_field(())
        }
        return [FormSection("", subjects), FormSection("At most", bounds, UNITS_HELP)]


class PartitionForm(PartForm):
    def sections(self) -> list[FormSection]:
        name = StringField(
            "name", "Name", "Kubernetes pods reach only the partition named default.", placeholder="default"
        )
        policies = {
            "": "Not set (fair)",
            "fair": "fair: spread pods out",
            "binpacking": "binpacking: fill nodes first",
        }
        sorting: Fields = {
            "sorting": SelectField("nodesortpolicy.type", "Policy", policies.items()),
            "weights": WeightsField(
                "nodesortpolicy.resourceweights",
                "Resource weights",
                "How much each resource counts in a node's usage. If you give any, the rest count as 0.",
                placeholder="vcore=1, memory=1",
            ),
        }
        preemption: Fields = {
            "preemption": SwitchField(
                "preemption.enabled", "Preempt pods to give queues their guarantee", default=True
            ),
            "quota_preemption": SwitchField(
                "preemption.quotapreemptionenabled",
                "Preempt pods when a queue's max is lowered",
                "Also set quota.preemption.delay on the queue. Needs YuniKorn 1.8 or later.",
            ),
        }
        resolver = SelectField(
            "usergroupresolver.type",
            "Resolver",
            {"": "None", "os": "os", "ldap": "ldap"}.items(),
            "Looks up a user's groups when a pod names none. Takes effect when the scheduler restarts.",
        )
        return [
            FormSection("", {"name": name}),
            FormSection("Node sorting", sorting),
            FormSection("Preemption", preemption),
            FormSection("Groups", {"resolver": resolver}, folded=True),
        ]


class PlacementRuleForm(PartForm):
    """Has one section for the rule, one for each parent rule, and up to two empty ones for more parents."""

    def sections(self) -> list[FormSection]:
        length = 1
        rule: Any = self.stored
        while rule := rule.get("parent"):
            length += 1
        # Somebody may have shortened the chain since the form was opened.
        submitted_length = sum(f"{'parent_' * depth}name" in self.data for depth in range(MAX_CHAIN))
        return [
            self._rule_section(depth)
            for depth in range(max(length, submitted_length, min(length + 2, MAX_CHAIN)))
        ]

    def _rule_section(self, depth: int) -> FormSection:
        path, prefix = ("parent",) * depth, "parent_" * depth
        kinds = [("", "No parent rule"), *RULE_KINDS.items()] if depth else list(RULE_KINDS.items())
        filters = {"": "Not set (allow)", "allow": "allow: only these", "deny": "deny: all but these"}
        fields: Fields = {
            "name": SelectField((*path, "name"), "Rule", kinds, width=7),
            "value": StringField((*path, "value"), "Value", "The queue of a fixed rule, or the tag.", 5),
            "create": SwitchField((*path, "create"), "Create the queue if it does not exist"),
            "filter": SelectField((*path, "filter", "type"), "Filter", filters.items(), width=4),
            "users": NameListField((*path, "filter", "users"), "Users", "Names, or one pattern.", 4),
            "groups": NameListField((*path, "filter", "groups"), "Groups", "Names, or one pattern.", 4),
        }
        fields["value"].widget.attrs["list"] = "tags"
        prefixed = {prefix + name: field for name, field in fields.items()}
        if not depth:
            return FormSection("", prefixed)
        legend = "Parent rule" if depth == 1 else f"Parent rule {depth}"
        return FormSection(
            legend, prefixed, "Names the queue that the one above goes under, instead of root.", folded=True
        )

    def clean(self) -> None:
        super().clean()
        rule: Any = self.document
        prefix = "parent_"
        while rule.get("parent"):
            # Choosing "No parent rule" drops the rest of the chain, whatever its other fields still hold.
            if f"{prefix}name" in self.changed_data and "name" not in rule["parent"]:
                del rule["parent"]
                break
            rule, prefix = rule["parent"], f"{prefix}parent_"
