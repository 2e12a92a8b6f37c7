"""Adds a team to a policy, with its queue, access list and placement rules."""

from collections.abc import Iterator

from msgspec.structs import replace

from ykconsole.engine.patterns import literal_prefix
from ykconsole.engine.policy import edits
from ykconsole.engine.policy.delegation import find_queue
from ykconsole.engine.policy.document import TeamSpec
from ykconsole.engine.policy.outline import Key, Outline
from ykconsole.engine.policy.teams import NAME_RULE, QUEUE_RULE, TEAM_NAME, TeamDirectory, is_below_root
from ykconsole.engine.problems import Invalid, Problem
from ykconsole.engine.queues.model import Filter, PlacementRuleConfig, QueueConfig, QueueResources
from ykconsole.engine.yaml.encoding import dump

DEFAULT_LEAF = "default"


def onboard(
    outline: Outline, team: TeamSpec, quota: QueueResources | None, new_ids: Iterator[int]
) -> Outline:
    """The team's queue is a parent from the start, so that a lead can split it while pods run."""
    # The queue, access list and rules are made from these, so a bad one would be reported there.
    if not TEAM_NAME.fullmatch(team.name):
        raise Invalid([Problem("name", NAME_RULE)])
    if not is_below_root(team.queue):
        raise Invalid([Problem("queue", QUEUE_RULE)])
    above, _, name = team.queue.rpartition(".")
    if not (parent := find_queue(outline, above)):
        raise Invalid([Problem("queue", f"there is no queue {above} to put it below")])
    if find_queue(outline, team.queue):
        cause = f"{team.queue} exists already; choose another, or use Add for an existing queue"
        raise Invalid([Problem("queue", cause)])
    top: Key = ("queue", next(new_ids))
    queue = QueueConfig(name=name, parent=True, resources=quota, submitacl=f" {team.group}")
    outline = edits.put_queue(outline, top, queue, parent)
    outline = edits.put(outline, ("queue", next(new_ids)), QueueConfig(name=DEFAULT_LEAF), top)
    partition = outline.lineage(top)[1]
    # An empty list means an implicit `provided` rule, which must be written out once there are other rules.
    implicit = [] if outline.children(partition, "rule") else [PlacementRuleConfig(name="provided")]
    for position, rule in enumerate([*placement_rules(team), *implicit]):
        outline = edits.put(outline, ("rule", next(new_ids)), rule, partition, position)
    return edits.put(outline, ("team", next(new_ids)), team)


def placement_rules(team: TeamSpec) -> list[PlacementRuleConfig]:
    """A pod gets the queue that it names, which can be just `training`, or else the team's default."""
    rule = PlacementRuleConfig(name="fixed", filter=Filter(type="allow", groups=(team.group,)))
    return [
        replace(rule, name="provided", parent=PlacementRuleConfig(name="fixed", value=team.queue)),
        replace(rule, value=f"{team.queue}.{DEFAULT_LEAF}"),
    ]


def example_namespaces(directory: TeamDirectory, team: TeamSpec) -> list[str]:
    """Return a name for each of the team's patterns, where one is easy to find."""
    starts = filter(None, map(literal_prefix, team.namespaces))
    names = (f"{start}jobs" if start.endswith("-") else start for start in starts)
    return [name for name in dict.fromkeys(names) if directory.of_namespace(name) == team]


def namespace_manifest(name: str) -> str:
    return dump({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})


def cluster_manifests(team: TeamSpec, namespaces: list[str]) -> str:
    """Return each Namespace, with a RoleBinding that lets the team's people run workloads in it."""
    rbac = "rbac.authorization.k8s.io"
    people = {"Group": team.members.groups + team.leads.groups, "User": team.members.users + team.leads.users}
    subjects = [(kind, name) for kind, names in people.items() for name in dict.fromkeys(names)]
    documents = []
    for namespace in namespaces:
        binding = {
            "apiVersion": f"{rbac}/v1",
            "kind": "RoleBinding",
            "metadata": {"name": team.group, "namespace": namespace},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "edit"},
            "subjects": [{"apiGroup": rbac, "kind": kind, "name": name} for kind, name in subjects],
        }
        documents += [namespace_manifest(namespace), dump(binding)]
    return "---\n".join(documents)


def first_job(namespace: str) -> str:
    resources = {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "128Mi"}}
    container = {"name": "main", "image": "busybox", "command": ["sleep", "30"], "resources": resources}
    return dump(
        {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": "first-job", "namespace": namespace},
            "spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}},
        }
    )
