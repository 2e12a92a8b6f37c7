"""The list of teams, a team's page, and how it gets started."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

from django.http import Http404
from django.urls import reverse, reverse_lazy
from django.views.generic import TemplateView

from ykconsole.accounts.roles import Actor, actor_of
from ykconsole.common import html
from ykconsole.common.tables import Column
from ykconsole.common.views import Action, TableView
from ykconsole.engine.policy import onboarding
from ykconsole.engine.policy.delegation import find_queue
from ykconsole.engine.policy.document import People, TeamSpec
from ykconsole.engine.policy.teams import TeamDirectory
from ykconsole.engine.queues.amounts import Amounts
from ykconsole.engine.queues.tree import guaranteed_of, max_of
from ykconsole.engine.yaml.manifests import read_workload
from ykconsole.explain.live import explain_live
from ykconsole.explain.views.explain import parts_context
from ykconsole.policy.draft import open_draft, requested_draft
from ykconsole.policy.published import published_teams
from ykconsole.policy.rows import Row
from ykconsole.teams.directory import team_or_404, visible_teams
from ykconsole.workloads import mirror, reports, tables, usage, usage_tables
from ykconsole.workloads.models import Preemption, SchedulerQueue
from ykconsole.workloads.scope import visible
from ykconsole.workloads.views.preemptions import PreemptionListView

ROWS_SHOWN, QUEUES_SHOWN = 10, 100


def _people(people: People) -> str:
    return ", ".join(
        [*(f"group {name}" for name in people.groups), *(f"user {name}" for name in people.users)]
    )


class TeamListView(TableView):
    title = "Teams"
    intro = "A team's members see only its own work. Its leads also run the queues below its queue."
    actions = [
        Action("Add for an existing queue", reverse_lazy("teams:add"), role="admin", primary=False),
        Action("Onboard a team", reverse_lazy("teams:onboard"), role="admin"),
    ]
    search_fields = ["name", "queue"]
    empty_title = "No teams yet"
    empty_text = "An admin onboards one with a single form. It appears here once it is published."
    columns = [
        Column(
            "Team", "name", lambda team: html.link(reverse("teams:team", args=[team.name]), team.name), "name"
        ),
        Column("Queue", "queue", sort="queue"),
        Column("Namespaces", lambda team: ", ".join(team.namespaces)),
        Column("Members", lambda team: _people(team.members)),
        Column("Leads", lambda team: _people(team.leads)),
    ]

    def get_rows(self) -> list[TeamSpec]:
        return visible_teams(actor_of(self.request))


def _table(columns: Sequence[Column], rows: Iterable[Any]) -> dict[str, Any]:
    return {"columns": columns, "rows": [[(c.render(row), c.numeric) for c in columns] for row in rows]}


def _maximum(amounts: Amounts) -> str:
    """A missing resource has no limit, and one at zero cannot be used at all."""
    limits = (f"{html.resource_label(name)} {html.amount(name, most)}" for name, most in amounts.items())
    return ", ".join(limits) or "None of its own"


def _configured_queues(actor: Actor, team: TeamSpec) -> dict[str, Any]:
    draft = open_draft(actor)
    top = find_queue(draft.outline, team.queue)
    rows = [Row(draft, key) for key in (top, *draft.outline.below(top))] if top else []
    columns = [
        Column("Queue", "path", lambda row: html.link(reverse("policy:queue", args=[row.pk]), row.path)),
        Column("Guaranteed", lambda row: html.amounts(guaranteed_of(row.part))),
        Column("Max", lambda row: _maximum(max_of(row.part))),
        Column(
            "",
            cell=lambda row: html.button(
                reverse("policy:queue-add", args=[row.pk]), "Add a queue below", row
            ),
            numeric=True,
        ),
    ]
    return _table(columns, rows)


class TeamDetailView(TemplateView):
    """Everybody gets the page as a member of only this team does."""

    template_name = "teams/team.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        actor = actor_of(self.request)
        team = team_or_404(actor, kwargs["name"])
        member = actor.as_member_of(published_teams(), team.name)
        waits = usage.waits_by_queue(usage.as_of() - timedelta(days=1), member)
        queues = visible(member, SchedulerQueue.objects.order_by("path"))[:QUEUES_SHOWN]
        waiting = visible(member, reports.waiting_pods())
        preempted = visible(member, Preemption.objects.order_by("-at", "uid"))
        may_edit = actor.is_editor or actor.team_roles.get(team.name) == "lead"
        return super().get_context_data(
            team=team,
            members=_people(team.members),
            leads=_people(team.leads),
            usage=_table(usage_tables.queue_columns(lambda queue: waits[queue.path], {}), queues),
            waiting=_table(tables.PENDING_POD_COLUMNS, waiting[:ROWS_SHOWN]),
            waiting_count=waiting.count(),
            preempted=_table(
                [c for c in PreemptionListView.columns if c.value != "revision"], preempted[:ROWS_SHOWN]
            ),
            configured=_configured_queues(actor, team) if may_edit else None,
        )


class GettingStartedView(TemplateView):
    """With `?change`, it is about a team that is not published yet."""

    template_name = "teams/start.html"
    costly_methods = {"GET"}

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        actor = actor_of(self.request)
        draft = (
            requested_draft(self.request) if "change" in self.request.GET and not actor.is_scoped else None
        )
        directory = TeamDirectory(draft.valid_policy().teams) if draft else published_teams()
        team = directory.by_name.get(kwargs["name"]) if draft else team_or_404(actor, kwargs["name"])
        if not team:
            raise Http404
        context: dict[str, Any] = {"team": team, "draft": draft}
        if namespaces := onboarding.example_namespaces(directory, team):
            job = onboarding.first_job(namespaces[0])
            # One that exists may have labels and annotations, which a manifest would replace.
            new = [] if mirror.namespaces(namespaces[:1]) else [onboarding.namespace_manifest(namespaces[0])]
            manifests = read_workload("", "---\n".join([*new, job]))
            user = next(iter(team.members.users), "member")
            result = explain_live(manifests, user, team.members.groups, "", draft, actor=actor)
            context |= {"manifests": onboarding.cluster_manifests(team, namespaces), "job": job}
            context["parts"] = parts_context(result)
        return super().get_context_data(**context)
