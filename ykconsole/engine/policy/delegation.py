"""What a team sees of a policy, and which edits its leads may make and publish."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from ykconsole.engine.policy.document import Identity, OverrideSpec, TeamSpec
from ykconsole.engine.policy.findings import Finding, findings_of
from ykconsole.engine.policy.outline import IDENTITY, ROUTING, SCHEDULER, Key, Kind, Outline, Part
from ykconsole.engine.policy.teams import TeamDirectory, may_overlap
from ykconsole.engine.problems import Problem
from ykconsole.engine.queues.acl import Acl, parse_acl
from ykconsole.engine.queues.amounts import Amounts, add_to
from ykconsole.engine.queues.model import ChildTemplate, PartitionConfig, QueueConfig
from ykconsole.engine.queues.names import DEFAULT_PARTITION, ROOT, path_and_ancestors
from ykconsole.engine.queues.tree import guaranteed_of, partition_name, rules_of

# These order a queue's own applications. Any other may change who is served or preempted outside it.
LOCAL_PROPERTIES = (
    "application.sort.policy",
    "application.sort.priority",
    "application.unschedasks.backoff",
    "application.unschedasks.backoff.delay",
)
# The size of the whole policy is limited, and one team must not use that up.
MAX_PARTS: dict[Kind, int] = {"override": 25, "queue": 200}
OUTSIDE_CONFLICT = "conflicts with a part of the policy outside your team; an editor can see which"


def find_queue(outline: Outline, path: str) -> Key | None:
    """Return the queue of the default partition that has this full name."""
    partitions = outline.listed("partition")
    key = next((k for k in partitions if partition_name(outline.parts[k].value) == DEFAULT_PARTITION), None)
    for name in path.lower().split("."):
        children = outline.children(key, "queue") if key else ()
        key = next((each for each in children if outline.parts[each].value.name.lower() == name), None)
    return key


class Delegation:
    """The parts of a policy that belong to some teams: their queues, and overrides that reach only them."""

    def __init__(self, directory: TeamDirectory, names: Collection[str]) -> None:
        self._directory = directory
        self._teams = [directory.by_name[name] for name in sorted(names) if name in directory.by_name]

    def _owns(self, override: OverrideSpec) -> bool:
        pattern = override.namespace_selector.pattern
        confined = any(self._directory.confines(team, pattern) for team in self._teams)
        return confined and not override.force_selinux_relabel

    def _tops(self, outline: Outline) -> dict[Key, TeamSpec]:
        return {key: team for team in self._teams if (key := find_queue(outline, team.queue))}

    def parts(self, base: Outline, draft: Outline) -> set[Key]:
        """Return the teams' parts in a draft of `base`. An override that the draft adds is a proposal."""
        overrides = (
            key
            for key in draft.children(None, "override")
            if key not in base.parts or self._owns(base.parts[key].value)
        )
        return {*overrides, *(key for top in self._tops(draft) for key in (top, *draft.below(top)))}

    def refusal(self, base: Outline, before: Outline, after: Outline) -> str:
        """Return why a lead may not even propose the step from `before` to `after`, or ""."""
        edits, old, new = after.edits_since(before), self.parts(base, before), self.parts(base, after)
        if self._tops(before) != self._tops(after):
            return "Only an admin can rename, move or delete a team's queue."
        for key, part in edits.parts.items():
            if key[0] == "schedule" and any(kind == "queue" for kind, _ in edits.parts):
                return "A schedule names that queue or one below it, so only an editor can rename or move it."
            if (key in before.parts and key not in old) or (part and key not in new):
                return "A lead can change only the team's queues and overrides."
            if part and key[0] == "override" and part.value.force_selinux_relabel:
                return "A lead cannot force SELinux relabelling."
        if any(kind != "override" and parent not in old | new for parent, kind in edits.order):
            return "A lead can change only the team's queues and overrides."
        return ""

    def beyond_bounds(self, before: Outline, after: Outline) -> list[str]:
        """Return what in this step needs an editor's approval. It names only the teams' own parts."""
        if refusal := self.refusal(before, before, after):
            return [refusal]
        edited = after.edits_since(before).parts
        found = [
            f"Override {part.value.name} {cause}."
            for key, part in edited.items()
            if part and key[0] == "override" and (cause := self._override_cause(part.value, after))
        ]
        for top, team in self._tops(after).items():
            found += _queue_causes(team, top, before, after, edited)
        had, has = (Counter(kind for kind, _ in self.parts(before, side)) for side in (before, after))
        found += (
            f"It gives the team more than {most} {kind}s."
            for kind, most in MAX_PARTS.items()
            if has[kind] > max(had[kind], most * len(self._teams))
        )
        return list(dict.fromkeys(found))

    def _override_cause(self, override: OverrideSpec, outline: Outline) -> str:
        if not self._owns(override):
            return "has a namespace pattern that may reach beyond the team, now or later"
        pattern = override.namespace_selector.pattern
        shadowed = [
            other.priority
            for other in outline.policy.overrides
            if other.priority > override.priority
            and may_overlap(pattern, other.namespace_selector.pattern)
            and not self._owns(other)
        ]
        if shadowed and override.mode == "enforce":
            return f"comes before an override of the platform; a priority above {max(shadowed)} does not"
        return ""


def bears_on(path: str, queues: Iterable[str]) -> bool:
    """Return whether the path is one of these queues, or is above or below one."""
    lower = path.lower()
    return any(
        lower in path_and_ancestors(each.lower()) or lower.startswith(f"{each.lower()}.") for each in queues
    )


def pruned(outline: Outline, own: Collection[Key]) -> Outline:
    """Return only these parts, the names and bounds of the queues above them, and the schedules of either."""
    parts = {ROUTING: outline.parts[ROUTING], IDENTITY: Part(Identity())}
    tops = [outline.name(key) for key in own if key[0] == "queue" and outline.parts[key].parent not in own]
    for key in outline.children(None, "schedule"):
        if bears_on(outline.parts[key].value.queue, tops):
            parts[key] = outline.parts[key]
    for key in {above for each in own for above in outline.lineage(each)}:
        part = parts[key] = outline.parts[key]
        if key in own or key == SCHEDULER:
            continue
        if key[0] == "partition":
            parts[key] = replace(part, value=PartitionConfig(name=part.value.name, queues=()))
        else:
            bounds = {"resources": part.value.resources, "maxapplications": part.value.maxapplications}
            parts[key] = replace(part, value=QueueConfig(name=part.value.name, **bounds))
    groups = {(part.parent, key[0]) for key, part in parts.items()}
    return Outline(parts, {g: tuple(key for key in outline.children(*g) if key in parts) for g in groups})


def _is_schedule_error(finding: Finding) -> bool:
    return bool(finding.is_error and finding.key and finding.key[0] == "schedule")


def own_findings(findings: Sequence[Finding], outline: Outline, own: Collection[Key]) -> list[Finding]:
    """Return the findings that a team may read.

    A message is kept only if the pruned policy gives it too, because then it holds nothing from outside.
    """
    findings = [each for each in findings if each.is_error or each.key in own]
    local = findings_of(pruned(outline, own)) if findings else []
    readable = {(each.key, each.field, each.message): each for each in local}
    found: dict[Finding, None] = {}
    # An error of a combination names all of it, so it reads otherwise without other teams' schedules.
    if any(map(_is_schedule_error, findings)) and (scheduled := list(filter(_is_schedule_error, local))):
        found = {Finding(Problem("", str(each))): None for each in scheduled}
        findings = [each for each in findings if not _is_schedule_error(each)]
    for each in findings:
        if same := readable.get((each.key, each.field, each.message)):
            found[same] = None
        elif each.is_error:
            found[_without_names(each, each.key in own)] = None
    return list(found)


def _without_names(error: Finding, is_own: bool) -> Finding:
    """Say as much of an error that involves the rest of the policy as a lead needs to correct it."""
    kind = error.key and error.key[0]
    if kind == "override" and error.field in ("name", "priority"):
        cause = f"An override outside your team has that {error.field}; choose another"
    elif kind == "rule":
        cause = "A placement rule needs a queue to stay as it is; only an editor can change the rules"
    else:
        cause = f"This {OUTSIDE_CONFLICT}"
    return replace(error, problem=Problem(error.field, cause)) if is_own else Finding(Problem("", cause))


def _queue_causes(
    team: TeamSpec, top: Key, before: Outline, after: Outline, edited: Mapping[Key, Part | None]
) -> Iterator[str]:
    old_top, new_top = before.parts[top].value, after.parts[top].value
    if replace(old_top, parent=True) != replace(new_top, parent=True):
        yield f"It changes the settings of the team's own queue, {team.queue}."
    above = [after.parts[key].value for key in after.lineage(top)[1:]]
    has_group_limits = any(limit.groups for each in above for limit in each.limits)
    for key in filter(edited.__contains__, after.below(top)):
        old, new = before.parts[key].value if key in before.parts else QueueConfig(), after.parts[key].value
        causes = list(_setting_causes(team, old, new))
        if has_group_limits and _group_limits(old) != _group_limits(new):
            # The scheduler charges an application to one group only: the first with a limit, from the leaf.
            causes.append("has group limits, which may take the place of those above it")
        if key in before.parts and _inherited(before, key) != _inherited(after, key):
            causes.append("moves to where other access lists or preemption and priority properties apply")
        yield from (f"Queue {after.name(key)} {cause}." for cause in causes)

    allowed, promised = guaranteed_of(new_top), _promised_below(before, top)
    for name, amount in _promised_below(after, top).items():
        if amount > max(allowed.get(name, 0), promised.get(name, 0)):
            yield f"The queues below {team.queue} are guaranteed more {name} than the team is."

    old_leaves, new_leaves = (_leafness(side, top) for side in (before, after))
    rules = rules_of(after.parts[key].value for key in after.listed("rule"))
    named = {rule.value.lower() for rule in rules if rule.name.lower() == "fixed"}
    for path, was_leaf in old_leaves.items():
        if named.isdisjoint((path, path.removeprefix(f"{ROOT}."), path.rpartition(".")[2])):
            continue
        if path not in new_leaves:
            yield f"Queue {path} is renamed, moved or deleted, and a placement rule names it."
        elif was_leaf and not new_leaves[path]:
            yield f"Queue {path} becomes a parent, which takes no application, and a placement rule names it."


def _leafness(outline: Outline, top: Key) -> dict[str, bool]:
    """Return whether each queue from `top` down is a leaf, by its full name."""
    return {
        outline.name(key).lower(): not (outline.parts[key].value.parent or outline.children(key, "queue"))
        for key in (top, *outline.below(top))
    }


def _setting_causes(team: TeamSpec, old: QueueConfig, new: QueueConfig) -> Iterator[str]:
    for was, now in (_acl(old.submitacl), _acl(new.submitacl)), (_acl(old.adminacl), _acl(new.adminacl)):
        widens = now.everyone or now.users - was.users or now.groups - was.groups - {team.group}
        if widens and not was.everyone:
            yield f"has an access list that lets in more than the group {team.group}"
    templates = old.childtemplate or ChildTemplate(), new.childtemplate or ChildTemplate()
    if _far_reaching(old) != _far_reaching(new) or _far_reaching(templates[0]) != _far_reaching(templates[1]):
        yield "changes a property that may affect priority or preemption outside the team"
    if guaranteed_of(templates[1]) not in ({}, guaranteed_of(templates[0])):
        yield "has a child template with a guarantee, which any number of queues can get"


def _acl(text: str) -> Acl:
    try:
        return parse_acl(text)
    except ValueError:  # the validator reports it
        return Acl()


def _far_reaching(queue: QueueConfig | ChildTemplate) -> dict[str, str]:
    return {name: value for name, value in queue.properties.items() if name not in LOCAL_PROPERTIES}


def _group_limits(queue: QueueConfig) -> list[tuple[str, ...]]:
    return [limit.groups for limit in queue.limits if limit.groups]


def _inherited(outline: Outline, key: Key) -> list[Key]:
    """Return the queues above this one whose access lists or far-reaching properties bear on it."""
    above = ((each, outline.parts[each].value) for each in outline.lineage(key)[2:-1])
    return [each for each, queue in above if queue.submitacl or queue.adminacl or _far_reaching(queue)]


def _promised_below(outline: Outline, key: Key) -> Amounts:
    """Add up the guarantees below a queue. A child counts for its own or its children's, if that is more."""
    total: Amounts = {}
    for child in outline.children(key, "queue"):
        own, below = guaranteed_of(outline.parts[child].value), _promised_below(outline, child)
        add_to(total, {name: max(own.get(name, 0), below.get(name, 0)) for name in own | below})
    return total
