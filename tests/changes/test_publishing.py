"""Review, publish, history and rollback."""

import pytest

from tests.support.console import ADMIN, policy
from tests.support.drafts import draft_of, set_draft
from ykconsole.accounts.roles import Actor, Role
from ykconsole.changes import publishing
from ykconsole.changes.descriptions import changes_between
from ykconsole.demo import seeding
from ykconsole.engine.policy.files import apply_files
from ykconsole.policy import draft
from ykconsole.policy.models import Revision
from ykconsole.policy.published import newest_revision

OTHER = Actor("other-editor", Role.EDITOR)


def blacklist(*patterns):
    return policy(namespacePatterns=[{"pattern": pattern} for pattern in patterns])


def submit(client, url, **form):
    return client.post(url, {"reviewed": client.get(url).context["reviewed"], **form})


def test_the_reviewed_draft_is_published_with_author_and_message(client_as):
    client = client_as("editor")
    assert "Nothing to publish" in client.get("/review/").text
    assert not client.get("/review/banner/").text.strip()
    set_draft(blacklist("^a$"), "editor")
    assert "Unpublished changes" in client.get("/review/banner/").text
    assert "+  namespacePatterns:" in client.get("/review/diff/").text
    assert submit(client, "/review/", message="Exempt a").url == "/revisions/1/"
    newest = newest_revision()
    assert (newest.author, newest.message, newest.policy) == ("editor", "Exempt a", blacklist("^a$"))


def test_an_edit_made_during_review_is_shown_and_nothing_is_lost(client_as):
    client = client_as("editor")
    set_draft(blacklist("^mine$"), "editor")
    reviewed = client.get("/review/").context["reviewed"]
    set_draft(blacklist("^mine$", "^theirs$"), "editor")
    page = client.post("/review/", {"reviewed": reviewed, "message": "Words worth keeping"})
    assert newest_revision() is None
    assert all(words in page.text for words in ("since you looked", "^theirs$", "Words worth keeping"))
    client.post("/review/", {"reviewed": page.context["reviewed"]})
    assert newest_revision().policy == blacklist("^mine$", "^theirs$")


def test_a_message_outlives_a_draft_that_is_discarded_meanwhile(client_as):
    client = client_as("editor")
    set_draft(blacklist("^mine$"), "editor")
    reviewed = client.get("/review/").context["reviewed"]
    draft.discard_draft(draft_of("editor"))
    page = client.post("/review/", {"reviewed": reviewed, "message": "Words worth keeping"})
    assert all(words in page.text for words in ("Nothing to publish", "Words worth keeping"))


def test_an_admin_only_change_is_marked_and_refused_to_an_editor(client_as):
    set_draft(policy(identity={"bypassAuth": True}), "admin", "editor")
    page = client_as("editor").get("/review/").text
    assert "Admin only" in page
    assert 'name="message"' not in page
    submit(client_as("editor"), "/review/")
    assert newest_revision() is None
    submit(client_as("admin"), "/review/")
    assert newest_revision().policy.identity.bypass_auth


def test_the_validators_warnings_are_shown(client_as):
    queues = [{"name": "root", "queues": [{"name": "batch", "resources": {"max": {"cpu": "4"}}}]}]
    set_draft(policy(scheduler={"partitions": [{"name": "default", "queues": queues}]}), "viewer")
    assert "vcore" in client_as("viewer").get("/review/").text


def test_the_offer_to_spare_guaranteed_pods_changes_only_that(sample, client_as):
    before = draft_of("editor").policy
    client_as("editor").post("/review/skip-guaranteed/", {"override": "services-trial"})
    assert changes_between(before, draft_of("editor").policy).lines == [
        ("Override", "services-trial", "skipGuaranteed", "false", "true")
    ]
    assert client_as("editor").post("/review/skip-guaranteed/", {"override": "gone"}).status_code == 404


def test_changes_are_named_as_their_pages_name_them():
    def tree(*children):
        return {
            "partitions": [
                {
                    "name": "default",
                    "queues": [{"name": "root", "queues": [{"name": "a", "queues": children}]}],
                }
            ]
        }

    old = policy(
        scheduler=tree({"name": "b", "maxapplications": 1}), namespacePatterns=[{"pattern": "x[0-9].y"}]
    )
    wide = {"name": "c", "queues": [{"name": f"q{n}"} for n in range(500)]}
    new = policy(scheduler=tree({"name": "b", "maxapplications": 2}, wide), routing={"enabled": True})
    lines = changes_between(old, new).lines
    assert [line[:3] for line in lines] == [
        ("Blacklist", "x[0-9].y", ""),
        ("Routing", "", "enabled"),
        ("Queue", "root.a.b", "maxapplications"),
        ("Queue", "root.a.c", ""),
    ]
    assert lines[-1].after.endswith("more")
    assert lines[-1].after.count("\n") < 60


def test_any_two_revisions_are_compared_and_one_is_downloaded(sample, client_as):
    client = client_as("viewer")
    assert [line.setting for line in client.get("/revisions/4/").context["changes"].lines] == ["enabled"]
    backwards = client.get("/revisions/1/?against=2").context["changes"].lines
    assert {(line.kind, line.after) for line in backwards} == {("Override", "")}
    assert "--- revision 4" in client.get("/revisions/1/diff/?against=4").text
    saved = client.get("/revisions/2/policy.yaml").content
    assert apply_files(policy(), [("", saved)]).policy == Revision.objects.get(number=2).policy


@pytest.mark.parametrize(
    "tail", ["9/", f"{10**30}/", "1/?against=9", "1/?against=x", "1/?against=²", "9/rollback/", "9/impact/"]
)
def test_a_revision_that_does_not_exist_is_not_found(client_as, tail):
    publishing.apply(blacklist("^a$"), ADMIN)
    assert client_as("viewer").get(f"/revisions/{tail}").status_code == 404


def test_a_rollback_leaves_open_changes_alone_and_the_history_shows_where_it_went(sample, client_as):
    client, edits = client_as("editor"), changes_between(newest_revision().policy, draft_of("editor").policy)
    assert submit(client, "/revisions/3/rollback/", message="Routing broke").url == "/revisions/5/"
    assert newest_revision().digest == Revision.objects.get(number=3).digest
    assert changes_between(newest_revision().policy, draft_of("editor").policy) == edits
    assert "Back to revision 3" in client.get("/revisions/").text


def test_rollback_does_not_undo_a_revision_that_was_not_seen(client_as):
    client, url = client_as("editor"), "/revisions/1/rollback/"
    for pattern in "a", "b":
        publishing.apply(blacklist(pattern), ADMIN)
    reviewed = client.get(url).context["reviewed"]
    publishing.apply(blacklist("c"), OTHER)
    assert "other-editor has published revision 3" in client.post(url, {"reviewed": reviewed}).text
    assert newest_revision().number == 3


def test_markup_stays_text(client_as):
    markup = "<img src=x>"
    publishing.apply(blacklist(markup), Actor(markup, Role.ADMIN), markup)
    publishing.apply(blacklist("other"), ADMIN)
    set_draft(blacklist(f"{markup}2"), "admin")
    for url in (
        "/",
        "/changes/",
        "/review/",
        "/review/diff/",
        "/revisions/",
        "/revisions/1/",
        "/revisions/1/diff/",
        "/revisions/1/rollback/",
    ):
        page = client_as("admin").get(url).text
        assert "&lt;img src=x&gt;" in page, url
        assert markup not in page, url


def test_seeding_the_demo_again_keeps_what_was_published(sample):
    assert all(revision.message.startswith("Sample") for revision in Revision.objects.all())
    publishing.publish(ADMIN, "Mine", draft_of("admin").digest)
    seeding.seed()
    assert (newest_revision().message, draft_of("admin").unpublished) == ("Mine", False)
