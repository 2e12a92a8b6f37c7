"""The dashboard and the namespace pages."""

from datetime import timedelta

import pytest
from django.utils import timezone

from tests.support.console import ADMIN, policy, report_replica
from tests.support.drafts import draft_of, set_draft
from ykconsole.changes import publishing
from ykconsole.delivery.models import TaskRun
from ykconsole.workloads.models import Source


def concerns(client):
    return [concern.title for concern in client.get("/").context["concerns"]]


def test_all_is_well_only_while_a_worker_and_a_replica_report(client_as):
    client = client_as("viewer")
    assert concerns(client) == ["No worker is delivering"]
    report_replica(reviews_per_second=12.5, certificate_expires_at=timezone.now() + timedelta(days=30))
    assert all(words in client.get("/").text for words in ("All is well", "12.5/s", "in 29d"))
    TaskRun.objects.update(ended_at=timezone.now() - timedelta(minutes=5))
    assert concerns(client) == ["No worker is delivering"]


@pytest.mark.parametrize(
    ("facts", "title"),
    [
        ({"ready": False}, "No webhook replica is ready"),
        ({"seen_at": timedelta(minutes=-2)}, "No webhook replica is ready"),
        ({"policy_error": "corrupt"}, "Replica one has a fault"),
        ({"has_cluster": True, "reach_error": "connection refused"}, "Replica one has a fault"),
        ({"certificate_expires_at": timedelta(days=3, minutes=30)}, "A served certificate expires in 3d"),
        ({"certificate_expires_at": timedelta(days=-1)}, "A served certificate has expired"),
        ({"errors": 1, "last_error_at": timedelta(minutes=-1)}, "The webhook has had errors"),
        ({"errors": 1, "last_error_at": timedelta(days=-1)}, None),
        ({"routing_yields_to": "other-webhook"}, "Standing down from routing and identity"),
    ],
)
def test_a_replicas_trouble_is_named(client_as, facts, title):
    now = timezone.now()
    report_replica(
        **{name: now + value if isinstance(value, timedelta) else value for name, value in facts.items()}
    )
    assert concerns(client_as("viewer")) == ([title] if title else [])


def test_a_revision_that_is_only_saved_is_not_called_well(client_as):
    report_replica()
    publishing.apply(policy(routing={"enabled": True}), ADMIN)
    assert "Revision 1 is not loaded (policy)" in concerns(client_as("viewer"))


def test_stuck_applications_come_with_their_reason(sample, client_as):
    page = client_as("viewer").get("/").text
    assert all(
        words in page for words in ("waiting for over 10m", "train-embeddings", "No node is large enough")
    )


def test_the_guide_follows_a_new_install_and_then_goes(client_as):
    def states():
        return [stage.state for stage in client_as("admin").get("/").context["stages"]]

    overrides = [{"name": "trial", "mode": "audit", "cpuRequestToLimitPercent": 50}]
    assert states() == ["", "", "", ""]
    publishing.apply(policy(overrides=overrides), ADMIN)
    set_draft(policy(overrides=overrides, routing={"enabled": True}), "admin")
    assert states() == ["published", "", "published", "drafted"]
    publishing.publish(ADMIN, "", draft_of("admin").digest)
    assert states() == []


def test_all_is_well_says_what_was_not_checked(client_as):
    report_replica()
    Source.objects.create(name=Source.PODS, fresh_at=timezone.now())
    assert "Applications and queues are not checked" in client_as("viewer").get("/").text
    Source.objects.create(name=Source.SCHEDULER, fresh_at=timezone.now())
    assert "not checked" not in client_as("viewer").get("/").text
