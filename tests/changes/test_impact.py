"""Impact on pages, in the API and in the terminal."""

import csv
import gc
import html
import re

import pytest

from tests.support.console import policy
from tests.support.drafts import draft_of, set_draft
from tests.support.product import policy as policy_file
from ykconsole.changes import impact
from ykconsole.changes.impact_lists import IMPACT_LISTS
from ykconsole.common import concurrency
from ykconsole.policy.models import Revision
from ykconsole.policy.published import newest_revision
from ykconsole.workloads.models import Pod, Source


def test_every_number_opens_a_list_of_that_length(sample, client_as):
    client = client_as("viewer")
    numbers = re.findall(
        r'<a href="([^"]+)" title="[^"]+"><span[^>]+>(\d+)<', client.get("/review/impact/").text
    )
    assert len(numbers) == 16
    assert sum(int(number) > 0 for _, number in numbers) >= 5
    # The lists belong to the replay that gave the numbers, whatever the cluster has done since.
    Pod.objects.all().delete()
    for url, number in numbers:
        page = client.get(html.unescape(url))
        assert page.context["page"].paginator.count == int(number)
        lines = (
            b"".join(client.get(f"{html.unescape(url)}&format=csv").streaming_content).decode().splitlines()
        )
        assert len(list(csv.reader(lines))) == int(number) + 1


@pytest.mark.slow
@pytest.mark.parametrize("subject", ["/review", "/revisions/1"])
def test_every_list_sorts_by_each_column_and_is_searched(sample, client_as, subject):
    client = client_as("viewer")
    for name, listing in IMPACT_LISTS.items():
        url = f"{subject}/impact/{name}/?replay=sorted"
        for column in listing.columns:
            assert client.get(f"{url}&sort=-{column.sort}").status_code == 200
        assert not client.get(f"{url}&q=no-such-thing").context["rows"]


@pytest.mark.slow
def test_the_api_lists_add_up_to_the_summary(sample, api_as):
    api = api_as("viewer")
    summary = api.get("/api/v1/draft/impact").json()
    assert (summary["base"], summary["digest"]) == (4, draft_of("admin").digest)
    assert summary["total"]["now"]["pods"] == Pod.objects.filter(live=True).count()
    lists = {}
    for name, count in summary["counts"].items():
        lists[name], url = [], f"/api/v1/draft/impact/{name}?limit=20&replay={summary['replay']}"
        while url:
            page = api.get(url).json()
            lists[name], url = lists[name] + page["results"], page["next"]
        assert len(lists[name]) == count
    change = summary["total"]["after"]["cpu"] - summary["total"]["before"]["cpu"]
    assert change < 0
    assert sum(row["after"]["cpu"] - row["before"]["cpu"] for row in lists["resized"]) == change
    assert sum(row["after"]["cpu"] - row["before"]["cpu"] for row in lists["namespaces"]) == change
    assert all(any("Clamped" in reason for reason in row["reasons"]) for row in lists["clamps"])
    for kind, field in ("namespaces", "namespace"), ("queues", "queue"):
        for row in summary[kind]:
            found = api.get("/api/v1/draft/impact/resized", {field: row["name"]}).json()["results"]
            assert len(found) == row["resized"]


def test_a_file_is_previewed_without_touching_the_draft(sample, api_as):
    api, before = api_as("viewer"), draft_of("viewer").digest
    summary = api.post("/api/v1/policy/impact", policy_file()).json()
    assert summary["total"]["after"]["cpu"] == sum(
        Pod.objects.filter(live=True).values_list("original_cpu", flat=True)
    )
    lost = api.post("/api/v1/policy/impact/routing", policy_file()).json()["results"]
    assert {row["change"] for row in lost} == {"loses"}
    assert len(lost) == summary["counts"]["routing"]
    assert (draft_of("viewer").digest, newest_revision().number) == (before, 4)


def test_a_rollback_is_previewed_like_the_same_policy_in_the_draft(sample, api_as):
    api = api_as("viewer")
    rollback = api.get("/api/v1/revisions/2/impact").json()
    set_draft(Revision.objects.get(number=2).policy, "viewer")
    drafted = api.get("/api/v1/draft/impact").json()
    assert rollback["counts"]["audited"]
    assert all(rollback[key] == drafted[key] for key in ("digest", "total", "counts", "queues", "audits"))


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("draft/impact/pods", 404, "use one of kills"),
        ("draft/impact/resized?namspace=etl", 400, "namspace"),
        ("draft/impact/routing?queue=root", 400, "does not filter routing"),
        (f"revisions/{10**30}/impact", 404, ""),
    ],
)
def test_a_wrong_request_is_told_why(api_as, path, status, words):
    answer = api_as("viewer").get(f"/api/v1/{path}")
    assert answer.status_code == status
    assert words in answer.text


def test_a_bad_file_is_refused_with_its_line(api_as):
    body = "apiVersion: ykconsole/v1\nkind: Policy\nspec:\n  overides: []\n"
    answer = api_as("viewer").post("/api/v1/policy/impact", body, content_type="application/yaml")
    assert (answer.status_code, answer.json()["errors"][0]["line"]) == (400, 4)


@pytest.mark.slow
def test_stale_data_is_labelled_everywhere(sample, client_as, api_as):
    Source.objects.filter(name="pods").update(error="connection refused")
    for url in (
        "/review/impact/",
        "/review/impact/resized/",
        "/namespaces/",
        "/namespaces/etl/",
        "/pattern-matches/?pattern=e",
    ):
        assert "no longer being updated" in client_as("viewer").get(url).text
    assert "pods" in [
        source["name"] for source in api_as("viewer").get("/api/v1/draft/impact").json()["mirror"]["stale"]
    ]
    assert "is stale since" in impact.describe_impact(draft_of("admin").policy)


def test_the_terminal_gets_totals_and_what_needs_attention(sample):
    text = impact.describe_impact(draft_of("admin").policy)
    assert re.search(r"CPU requests: [\d.]+ → [\d.]+ cores \(-[\d.]+ cores\)", text)
    assert "sandbox loses routing" in text


def test_without_a_cluster_nothing_is_called_harmless(client_as):
    set_draft(policy(routing={"enabled": True}), "admin")
    assert "No cluster is connected" in client_as("viewer").get("/review/impact/").text
    assert "no cluster is connected" in impact.describe_impact(draft_of("admin").policy)


def test_a_draft_with_errors_is_not_replayed(client_as, api_as):
    set_draft(policy(namespacePatterns=[{"pattern": "("}]), "viewer", "editor", allow_errors=True)
    assert "has an error to correct first" in client_as("viewer").get("/review/impact/").text
    assert api_as("viewer").get("/api/v1/draft/impact").status_code == 400
    assert "Correct the draft" in client_as("editor").get("/review/").text


@pytest.mark.slow
def test_only_the_last_replays_stay_in_memory(sample, client_as):
    client = client_as("viewer")
    for _ in range(impact.MAX_CACHED_PREVIEWS + 3):
        client.get("/review/impact/")
    assert sum(type(each) is impact.Preview for each in gc.get_objects()) == impact.MAX_CACHED_PREVIEWS


def test_a_replay_that_fails_gives_up_its_turn(sample, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(impact, "replay", lambda _, __, cluster: next(cluster.pods_in(None)) and 1 / 0)
        with pytest.raises(ZeroDivisionError):
            impact.preview(draft_of("admin").policy)
    assert gc.isenabled()
    assert (
        impact.preview(draft_of("admin").policy).impact.total.now.pods
        == Pod.objects.filter(live=True).count()
    )


def test_publishing_does_not_wait_for_busy_previews(sample, client_as, monkeypatch):
    monkeypatch.setattr(concurrency, "costly_requests", concurrency.WaitingLine(0, 0))
    client = client_as("editor")
    assert "Try again in a moment" in client.get("/review/impact/").text
    client.post("/review/", {"reviewed": client.get("/review/").context["reviewed"]})
    assert newest_revision().number == 5


def test_searching_a_replay_does_not_wait_for_busy_previews(sample, client_as, monkeypatch):
    client, url = client_as("viewer"), "/review/impact/namespaces/"
    assert client.get(f"{url}?replay=searched").status_code == 200
    monkeypatch.setattr(concurrency, "costly_requests", concurrency.WaitingLine(0, 0))
    assert client.get(f"{url}?replay=searched&q=rep").status_code == 200
    assert client.get(f"{url}?replay=forgotten").status_code == 503
