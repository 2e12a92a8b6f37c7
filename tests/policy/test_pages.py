"""The policy pages: import and export, markup, and long lists."""

from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.policy.conftest import ADMIN, EXAMPLES, edit_urls, errors, policy_with, queue, submit
from tests.support.drafts import draft_of, set_draft
from ykconsole.changes import publishing
from ykconsole.engine.policy.files import apply_files
from ykconsole.policy.published import newest_revision
from ykconsole.policy.views.tree import TREE_PAGE_SIZE

MARKUP = "<img src=x onerror=alert(1)>"


def test_an_editor_cannot_reach_identity_through_the_form_or_an_import(client):
    submit(client, "/settings/", enabled="on", bypass_auth="on", system_users=".*")
    assert draft_of("editor").policy == policy_with(routing={"enabled": True})
    text = "{apiVersion: ykconsole/v1, kind: Policy, spec: {identity: {bypassAuth: true}}}"
    assert "admin role" in errors(submit(client, "/import/", text=text))["__all__"][0]


def test_an_upload_goes_into_the_draft_and_exports_as_it_came(client):
    content = (EXAMPLES / "queues.yaml").read_bytes()
    submit(client, "/import/", file=SimpleUploadedFile("queues.yaml", content))
    expected = apply_files(policy_with(), [("", content)]).policy
    assert newest_revision() is None
    for url in ("/export/", "/export/?queues"):
        assert apply_files(policy_with(), [("", client.get(url).content)]).policy == expected
    assert client.get("/export/?published&queues").status_code == 409
    page = client.get("/import/").text
    assert ("?&amp;queues" in page, "?published&amp;queues" in page) == (True, False)


def test_markup_stays_text_everywhere(client):
    names = {"users": [MARKUP], "groups": [MARKUP]}
    marked = {"name": MARKUP, "resources": {"max": {MARKUP: "1"}}, "parent": True, "limits": [names]}
    rule = {"name": MARKUP, "value": MARKUP, "filter": names}
    policy = policy_with(
        overrides=[{"name": MARKUP, "description": MARKUP, "namespaceSelector": {"pattern": MARKUP}}],
        namespacePatterns=[{"pattern": MARKUP, "description": MARKUP}],
        identity={"externalUsers": [MARKUP]},
        scheduler={"partitions": [{"name": MARKUP, "queues": [marked], "placementrules": [rule]}]},
    )
    set_draft(policy, "editor", allow_errors=True)
    lists = ["/overrides/", "/patterns/", "/queues/", "/queues/?q=img", "/rules/", "/queues/partitions/"]
    confirmations = [f"{url}delete/" for url in edit_urls()[1:]]
    for url in lists + edit_urls() + confirmations:
        response = client.get(url)
        assert response.status_code == 200
        assert "<img src=x" not in response.text, url
    assert all("&lt;img src=x" in client.get(url).text for url in lists)


def many(count):
    queues = [
        {"name": f"q{n}", "resources": {"max": {"cpu": "1"}}, "queues": [{"name": "x"}]} for n in range(count)
    ]
    rules = [{"name": "fixed", "value": f"root.q{n}.x"} for n in range(count)]
    return policy_with(
        overrides=[{"name": f"o{n}", "priority": n} for n in range(count)],
        namespacePatterns=[{"pattern": f"^p{n}$"} for n in range(count)],
        scheduler={"partitions": [{"name": "default", "queues": queues, "placementrules": rules}]},
    )


def test_no_query_count_grows_with_the_rows(client):
    def counts(rows):
        publishing.apply(many(rows), ADMIN)
        pages = [
            "overrides",
            "patterns",
            "queues",
            "rules",
            "queues/partitions",
            f"queues/{queue('root.q0').pk}",
        ]
        lists = [
            "overrides",
            "namespace-patterns",
            "queues",
            "placement-rules",
            "partitions",
            "revisions",
            "draft",
        ]
        found = {}
        for url in [*(f"/{page}/" for page in pages), *(f"/api/v1/{name}" for name in lists)]:
            with CaptureQueriesContext(connection) as queries:
                assert client.get(url).status_code == 200
            found[url] = len(queries)
        return found

    assert counts(2) == counts(40)


def test_a_wide_tree_is_shown_a_page_at_a_time_and_any_queue_can_be_reached(client):
    set_draft(many(3 * TREE_PAGE_SIZE), "editor")

    def paths(url):
        return [line.queue.path for line in client.get(url).context["lines"] if hasattr(line, "queue")]

    assert len(paths("/queues/")) <= 60
    last = f"root.q{3 * TREE_PAGE_SIZE - 1}"
    assert last in paths(f"/queues/lines/?parent={queue('root').pk}&depth=1&offset={2 * TREE_PAGE_SIZE}")
    assert last in paths(f"/queues/?show={queue(last).pk}")
    assert paths(f"/queues/?top={queue(last).pk}") == paths(f"/queues/?q={last}") == [last, f"{last}.x"]
    assert paths(f"/queues/?top=x&show={'9' * 30}") == paths("/queues/")
