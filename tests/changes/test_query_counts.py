"""The pages that sum up the cluster or the history make a fixed number of queries."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.support.console import ADMIN, policy
from tests.support.drafts import draft_of, set_draft
from ykconsole.changes import publishing
from ykconsole.policy.published import published_policy
from ykconsole.workloads.models import Application, LimitRange, Namespace, Pod, ResourceQuota

pytestmark = pytest.mark.slow

PAGES = (
    *("/", "/namespaces/", "/namespaces/etl/", "/review/", "/review/banner/", "/pattern-matches/?pattern=."),
    *("/changes/", "/revisions/", "/revisions/2/", "/revisions/2/rollback/"),
    *("/review/impact/", "/review/impact/resized/", "/review/impact/clamps/", "/api/v1/draft/impact"),
)


def test_no_query_count_grows_with_the_rows(sample, client_as):
    client = client_as("editor")

    def counts():
        found = {}
        for url in PAGES:
            client.get(url)
            with CaptureQueriesContext(connection) as queries:
                assert client.get(url).status_code == 200
            found[url] = len(queries)
        return found

    edited = draft_of("admin").policy
    published = published_policy()
    for number in range(8):
        publishing.apply(policy(namespacePatterns=[{"pattern": str(number)}]), ADMIN, discard_draft=True)
    publishing.apply(published, ADMIN)
    set_draft(edited, "editor")
    many = counts()
    for model in Pod, Application, LimitRange, ResourceQuota:
        model.objects.exclude(namespace="etl").delete()
    Namespace.objects.exclude(name="etl").delete()
    with connection.cursor() as cursor:  # nothing else may remove a revision
        cursor.execute("DELETE FROM policy_revision WHERE number BETWEEN 5 AND 12")
    assert {url: many[url] for url, few in counts().items() if many[url] > few} == {}
