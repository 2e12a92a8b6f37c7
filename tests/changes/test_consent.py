"""A change that kills running pods is refused on every route, until somebody agrees to it."""

import json

import pytest
from msgspec.structs import replace

from tests.cli.test_commands import run
from tests.support.console import ADMIN
from tests.support.drafts import draft_of, set_draft
from ykconsole.accounts.models import AuditEntry
from ykconsole.changes import publishing
from ykconsole.changes.impact import preview
from ykconsole.common.errors import Disruptive
from ykconsole.delivery import drift
from ykconsole.delivery.models import Target
from ykconsole.engine.policy.document import digest, to_data
from ykconsole.engine.queues.text import parse_queues
from ykconsole.policy.published import published_policy, published_revision
from ykconsole.workloads.models import Application, Pod, SchedulerQueue

QUEUES = """
partitions:
  - name: default
    preemption: {quotapreemptionenabled: %s}
    queues:
      - name: root
        properties: {quota.preemption.delay: 1m}
        queues: [{name: analytics, queues: [{name: etl, resources: {max: {vcore: 1}}}]}]
"""


def with_queues(enforced):
    return replace(published_policy(), scheduler=parse_queues(QUEUES % enforced))


@pytest.fixture
def killing(sample):
    """A policy that kills pods. It is also the revision before the newest."""
    assert SchedulerQueue.objects.get(path="root.analytics.etl").cpu > 2000
    publishing.apply(with_queues("true"), ADMIN, discard_draft=True, allow_disruption=True)
    publishing.apply(with_queues("false"), ADMIN)
    return with_queues("true")


def test_the_api_refuses_and_says_what_would_be_killed(killing, client_as):
    client, body, newest = client_as("admin"), json.dumps(to_data(killing)), published_revision().number
    impact = client.post("/api/v1/policy/impact", body, "application/json").json()
    assert (impact["verdict"], impact["needsConsent"], impact["counts"]["kills"] > 0) == (
        "harmful",
        True,
        True,
    )
    refusals = [
        client.put("/api/v1/policy", body, "application/json"),
        client.post("/api/v1/revisions", {"rollbackTo": newest - 1}, "application/json"),
    ]
    set_draft(killing, "admin")
    refusals.append(client.post("/api/v1/revisions", {"digest": impact["digest"]}, "application/json"))
    assert [(each.status_code, "from root.analytics.etl after 1m" in each.text) for each in refusals] == [
        (409, True)
    ] * 3
    assert published_revision().number == newest

    assert client.put("/api/v1/policy?allow_disruption=true", body, "application/json").status_code == 200
    assert AuditEntry.objects.filter(action="revision.apply", detail__contains="Agreed to kill").count() == 2


@pytest.mark.parametrize("route", ["review", "rollback"])
def test_the_pages_need_a_tick(killing, client_as, route):
    client, newest = client_as("admin"), published_revision().number
    url = "/review/" if route == "review" else f"/revisions/{newest - 1}/rollback/"
    if route == "review":
        set_draft(killing, "admin")
    page = client.get(url)
    assert "This kills running pods." in page.text
    form = {"reviewed": page.context["reviewed"]}
    assert (client.post(url, form).status_code, published_revision().number) == (200, newest)
    assert client.post(url, form | {"allow_disruption": "on"}).status_code == 302
    assert published_policy() == killing


def test_the_commands_need_their_flag(killing):
    rollback, body = ["rollback", published_revision().number - 1], json.dumps(to_data(killing))
    for words in rollback, ["apply", "-"]:
        assert "To go ahead, add --allow-disruption." in run(*words, input=body, status=1).stderr
    comment = run("diff", "-", "-o", "markdown", "--fail-on", "harmful", input=body, status=4).stdout
    assert ("the verdict is harmful" in comment, "needs `--allow-disruption`" in comment) == (True, True)
    run("apply", "-", "--allow-disruption", "--fail-on", "harmful", input=body, status=4)
    assert "Published" in run(*rollback, "--allow-disruption").stdout


def test_overwriting_a_hand_edit_that_protects_pods_needs_consent(killing):
    publishing.apply(killing, ADMIN, allow_disruption=True)
    Target(name="queues", drift="Edited by hand.", semantic_hash="seen", content=QUEUES % "false").save()
    with pytest.raises(Disruptive):
        drift.overwrite("queues", "seen", ADMIN)
    drift.overwrite("queues", "seen", ADMIN, allow_disruption=True)
    assert AuditEntry.objects.filter(action="drift.overwrite").count() == 1


def test_lowering_an_enforced_max_blindly_needs_consent(killing):
    SchedulerQueue.objects.all().delete()
    with pytest.raises(Disruptive, match="loses whatever it uses above its max"):
        publishing.apply(killing, ADMIN)


def drifted_to(text):
    Target(name="queues", drift="Edited by hand.", semantic_hash="seen", content=text).save()


def test_undoing_an_adopted_hand_edit_needs_consent(killing):
    publishing.apply(killing, ADMIN, allow_disruption=True)
    drifted_to(QUEUES % "false")
    drift.adopt("queues", "seen", ADMIN)
    # Its queues are those of the published policy, but not those that it replaces.
    set_draft(undone := replace(killing, overrides=()), "admin")
    assert preview(undone, adopted=draft_of("admin").change.adopted).impact.kills
    with pytest.raises(Disruptive):
        publishing.publish(ADMIN, "", digest(undone))


def test_nothing_is_safe_while_the_queues_have_drifted(sample):
    first, *others = published_policy().overrides
    renamed = replace(published_policy(), overrides=(replace(first, description="New words"), *others))
    assert preview(renamed).impact.verdict == "safe"
    drifted_to(QUEUES % "false")
    assert preview(renamed).impact.verdict == "unknown"


def test_publishing_the_queues_that_the_cluster_already_has_needs_no_consent(killing):
    publishing.apply(replace(killing, scheduler=None), ADMIN)
    SchedulerQueue.objects.all().delete()
    Target(name="queues", is_managed=False, semantic_hash="seen", content=QUEUES % "true").save()
    assert publishing.apply(killing, ADMIN).created


def test_no_consent_is_needed_where_the_scheduler_runs_nothing(killing):
    for model in SchedulerQueue, Pod, Application:
        model.objects.all().delete()
    assert publishing.apply(killing, ADMIN).created
