"""Forms for what the webhook does: overrides, namespace patterns, routing and identity."""

from ykconsole.policy.forms.base import FormSection, PartForm
from ykconsole.policy.forms.fields import (
    LabelSelectorField,
    LineListField,
    NumberField,
    SelectField,
    StringField,
    SwitchField,
)

MODES = {"enforce": "Enforce: change pods", "audit": "Audit: only record what would change"}
LISTS = {
    "bypass": "Blacklist",
    "process": "Process",
    "label": "Label",
    "noLabel": "No label",
}
LIST_DESCRIPTIONS = {
    "bypass": "Matching namespaces get neither routing nor overrides.",
    "process": "If this list has any pattern, only matching namespaces are routed.",
    "label": "If this list has any pattern, only pods in matching namespaces get an application id.",
    "noLabel": "Pods in matching namespaces are routed, but get no application id.",
}
PATTERN_HELP = "An RE2 regular expression. It matches anywhere in the name unless you anchor it with ^ and $."


class OverrideForm(PartForm):
    def sections(self) -> list[FormSection]:
        basics = {
            "name": StringField("name", "Name", "Lower-case letters, digits and dashes.", 8, required=True),
            "priority": NumberField("priority", "Priority", "The lowest match wins.", 4, required=True),
            "description": StringField("description", "Description"),
            "mode": SelectField(
                "mode", "Mode", MODES.items(), "An audit override never hides one that enforces."
            ),
        }
        selectors = {
            "namespace_labels": LabelSelectorField(
                "namespaceSelector",
                "Namespace labels",
                "As for kubectl --selector: team=data, tier in (batch,dev), !legacy",
            ),
            "pattern": StringField("namespaceSelector.pattern", "Namespace pattern", PATTERN_HELP),
            "pod_labels": LabelSelectorField(
                "podSelector", "Pod labels", "The pod's own labels, in the same syntax."
            ),
            "skip_guaranteed": SwitchField("skipGuaranteed", "Leave pods of the Guaranteed QoS class alone"),
            "gangs": SwitchField(
                "gangs",
                "Resize gangs too",
                "Task groups and their members shrink together. With pod labels or the switch above, or "
                "under a LimitRange's minimum or ratio, gangs are left alone.",
            ),
        }
        steps = {
            "memory_request": NumberField(
                "memoryRequestToLimitPercent",
                "Memory request, % of memory limit",
                "At 50, a limit of 2Gi gives a request of 1Gi.",
                6,
            ),
            "cpu_limit": NumberField(
                "limitCPUToMemoryPercent",
                "CPU limit, % of a core per GiB of memory limit",
                "At 200, a memory limit of 1Gi gives a limit of 2 cores.",
                6,
            ),
            "cpu_request": NumberField(
                "cpuRequestToLimitPercent",
                "CPU request, % of CPU limit",
                "At 25, a limit of 2 cores gives a request of 500m.",
                6,
            ),
            "cpu_request_scale": NumberField(
                "cpuRequestToRequestPercent",
                "CPU request, % of the submitted request",
                "At 50, a request of 1 core becomes 500m.",
                6,
            ),
        }
        relabel = SwitchField(
            "forceSelinuxRelabel",
            "Skip SELinux relabelling of volumes",
            "Runs opted-in pods of opted-in namespaces as spc_t, which is unconfined. Only an admin can "
            "publish this, or a change to the selectors, priority or mode of such an override.",
        )
        return [
            FormSection("", basics),
            FormSection("Applies to", selectors, "All must match. An empty field matches everything."),
            FormSection(
                "Resources", steps, "Applied in this order to each container. An empty step is skipped."
            ),
            FormSection("SELinux", {"relabel": relabel}, folded=True),
        ]


class NamespacePatternForm(PartForm):
    def sections(self) -> list[FormSection]:
        fields = {
            "pattern": StringField(
                "pattern", "Pattern", PATTERN_HELP, required=True, placeholder="^tenant-.*-system$"
            ),
            "list": SelectField("list", "List", LISTS.items()),
            "description": StringField(
                "description", "Description", "Why it is here, for whoever reads it next."
            ),
        }
        return [FormSection("", fields)]


class SettingsForm(PartForm):
    def sections(self) -> list[FormSection]:
        routing = {
            "enabled": SwitchField(
                "routing.enabled",
                "Route pods to YuniKorn",
                "Turn this on only once YuniKorn is running: nothing else will schedule these pods.",
            ),
            "unique_ids": SwitchField(
                "routing.generateUniqueAppId",
                "Give each pod without an application id its own",
                "Otherwise such pods share one application for each namespace, user and requested queue.",
            ),
            "ignored_schedulers": LineListField(
                "routing.ignoredSchedulers",
                "Schedulers to leave alone",
                "One name a line. Pods that name any other scheduler go to YuniKorn, with a warning.",
            ),
        }
        identity = {
            "trust_controllers": SwitchField(
                "identity.trustControllers",
                "Trust system users",
                "Lets Kubernetes' controllers pass a workload's creator on to its pods.",
            ),
            "system_users": LineListField("identity.systemUsers", "System users"),
            "external_users": LineListField(
                "identity.externalUsers",
                "Other trusted users",
                "For example ^system:serviceaccount:ci:runner$",
            ),
            "external_groups": LineListField("identity.externalGroups", "Trusted groups"),
            "operators": LineListField(
                "identity.operators",
                "Operators",
                "Accounts that create pods for many teams, such as Spark's operator. Each of their pods runs "
                "as its own ServiceAccount.",
            ),
            "bypass_auth": SwitchField(
                "identity.bypassAuth",
                "Neither stamp nor check identities",
                "Anybody can then submit as anybody, which defeats access lists and user limits.",
            ),
        }
        note = (
            "Trusted callers may put anybody's identity on a pod. Write one RE2 pattern a line, anchored "
            "with ^ and $. Only admins can change these settings."
        )
        return [FormSection("Routing", routing), FormSection("Identity", identity, note)]
