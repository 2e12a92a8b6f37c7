"""What others wrote to a real API server is drift, until it is adopted or overwritten."""

import json
import re
import sys

import msgspec
import pytest
from django.core.exceptions import PermissionDenied

from tests.delivery.cluster import (
    ADMIN,
    CONFIGS,
    DEFAULTS,
    POLICY,
    ROUTING,
    as_text,
    leaves,
    packed,
    publish,
    publish_draft,
    queues,
)
from tests.support.drafts import draft_of, set_draft
from ykconsole.accounts.models import AuditEntry
from ykconsole.accounts.roles import Actor
from ykconsole.changes import publishing
from ykconsole.common.errors import Conflict
from ykconsole.delivery import drift, targets
from ykconsole.engine.policy import published
from ykconsole.engine.policy.document import Policy
from ykconsole.policy import draft


def from_another_database(cluster, number, **spec):
    content = published.encode(number, msgspec.convert(spec, Policy))
    cluster.put(POLICY, {published.POLICY_FILE: content.decode()})


@pytest.mark.parametrize(
    ("name", "body"),
    [
        (CONFIGS, {"data": {"queues.yaml": as_text(queues("theirs"))}}),
        (DEFAULTS, {"data": {"queues.yaml": as_text(queues("theirs"))}}),
        (CONFIGS, {"binaryData": {"queues.yaml.gz": packed(as_text(queues("theirs")))}}),
        (CONFIGS, {"data": {"service.policyGroup": "blue", "blue.yaml": as_text(queues("theirs"))}}),
    ],
    ids=["configs", "defaults", "compressed", "policy group"],
)
def test_queues_that_were_never_imported_survive_a_publish(cluster, name, body):
    cluster.put(name, **body)
    before = cluster.read(CONFIGS), cluster.read(DEFAULTS)
    publish(scheduler=queues("ours"))
    found = cluster.drift("queues")
    assert (cluster.read(CONFIGS), cluster.read(DEFAULTS)) == before
    assert "never imported" in found.reason
    assert name in found.location
    assert re.findall(r"^([+-]) +- name: (\w+)$", found.diff, re.MULTILINE) == [
        ("-", "theirs"),
        ("+", "ours"),
    ]
    assert cluster.live_revision() == 1, "drift in the queues does not hold up admission"


def audited(action):
    return list(AuditEntry.objects.filter(action=action).values_list("actor", "detail"))


@pytest.fixture
def first(cluster):
    """Both ConfigMaps as they were with revision 1. They now have revision 2."""
    publish(scheduler=queues("old"))
    cluster.deliver()
    data = {name: cluster.read(name)["data"] for name in (POLICY, CONFIGS)}
    publish(scheduler=queues("new"))
    cluster.deliver()
    return data


@pytest.mark.parametrize("then_publish", [False, True])
@pytest.mark.parametrize("edit", ["queues", "queues and marker", "policy"])
def test_an_edit_that_equals_an_earlier_revision_is_drift(cluster, first, edit, then_publish):
    target = edit.split()[0]
    name = POLICY if target == "policy" else CONFIGS
    cluster.put(name, {"queues.yaml": as_text(queues("old"))} if edit == "queues" else first[name])
    edited = cluster.read(name)
    if then_publish:
        publish(scheduler=queues("newer"))
    assert [cluster.deliver()[target].state for _ in range(3)] == ["drift"] * 3
    found = cluster.drift(target)
    assert (cluster.read(name), audited("drift.detect")) == (edited, [("the worker", found.reason)])
    assert "to what revision 1 has" in found.reason

    drift.overwrite(target, found.seen, ADMIN)
    assert cluster.deliver()[target].state == "written"
    cluster.put(name, edited["data"])
    assert (cluster.deliver()[target].state, len(audited("drift.detect"))) == ("drift", 2)


def after_our_write(monkeypatch, action):
    write, actions = targets._write_keys, [action]

    def write_and_act(kube, namespace, name, *rest):
        write(kube, namespace, name, *rest)
        if name == CONFIGS and actions:
            actions.pop()()

    monkeypatch.setattr(targets, "_write_keys", write_and_act)


def test_a_tool_that_reverts_before_we_read_back_is_drift_and_not_a_fight(cluster, first, monkeypatch):
    before = cluster.read(CONFIGS)["data"]
    publish(scheduler=queues("newer"))
    after_our_write(monkeypatch, lambda: cluster.put(CONFIGS, before))
    assert (cluster.deliver()["queues"].state, cluster.live_queues()) == ("drift", ["new"])


@pytest.mark.parametrize(
    ("reverted", "expected"), [(False, ("written", ["last"])), (True, ("drift", ["new"]))]
)
def test_a_write_that_a_worker_did_not_live_to_record(cluster, first, monkeypatch, reverted, expected):
    publish(scheduler=queues("newer"))
    after_our_write(monkeypatch, sys.exit)
    with pytest.raises(SystemExit):
        cluster.deliver()
    if reverted:
        cluster.put(CONFIGS, {"queues.yaml": as_text(queues("new"))})
    publish(scheduler=queues("last"))
    assert (cluster.deliver()["queues"].state, cluster.live_queues()) == expected


@pytest.mark.parametrize("store", [targets.PolicyConfigMapStore, targets.QueuesConfigMapStore])
def test_what_another_worker_has_just_replaced_is_not_drift(cluster, first, monkeypatch, store):
    read, others = store.read, [lambda: (publish(scheduler=queues("newer")), cluster.deliver())]

    def read_slowly(self):
        observed = read(self)
        if others:
            others.pop()()
        return observed

    monkeypatch.setattr(store, "read", read_slowly)
    assert [target.state for target in cluster.deliver().values()] == ["written", "written"]
    assert audited("drift.detect") == []


@pytest.mark.parametrize("defaults", [{}, {"queues.yaml": as_text(queues("old"))}])
def test_a_deletion_is_repaired_and_audited_once(cluster, first, defaults):
    cluster.put(DEFAULTS, defaults)
    for _ in range(2):
        cluster.remove(CONFIGS)
        assert (cluster.deliver()["queues"].state, cluster.live_queues()) == ("written", ["new"])
    assert len(audited("drift.repair")) == 1


def test_overwrite_applies_once_and_only_to_what_was_seen(cluster):
    publish(scheduler=queues("ours"))
    cluster.deliver()
    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("first"))})
    first = cluster.drift("queues")
    with pytest.raises(PermissionDenied):
        drift.overwrite("queues", first.seen, Actor("editor", "editor"))
    drift.overwrite("queues", first.seen, ADMIN)
    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("second"))})
    second = cluster.drift("queues")
    assert cluster.live_queues() == ["second"]
    with pytest.raises(Conflict, match="changed since you looked"):
        drift.overwrite("queues", first.seen, ADMIN)

    drift.overwrite("queues", second.seen, ADMIN)
    assert (cluster.deliver()["queues"].state, cluster.live_queues()) == ("written", ["ours"])
    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("second"))})
    assert (cluster.deliver()["queues"].state, cluster.live_queues()) == ("drift", ["second"])


def test_adopted_queues_stay_until_the_draft_is_published(cluster):
    publish(scheduler=queues("ours"))
    cluster.deliver()
    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("theirs"))})
    drift.adopt("queues", cluster.drift("queues").seen, ADMIN)
    assert leaves(draft_of("admin").policy.scheduler) == ["theirs"]
    assert "by admin. Publish or discard" in cluster.deliver()["queues"].cause
    assert (drift.drifts(), cluster.live_queues()) == ([], ["theirs"])

    draft.import_files(draft_of("admin"), [("queues.yaml", as_text(queues("theirs", "more")))])
    publish_draft()
    assert (cluster.deliver()["queues"].state, cluster.live_queues()) == ("written", ["theirs", "more"])


def test_discarding_the_draft_undoes_an_adoption(cluster):
    publish(scheduler=queues("ours"))
    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("theirs"))})
    drift.adopt("queues", cluster.drift("queues").seen, ADMIN)
    draft.discard_draft(draft_of("admin"))
    publish(scheduler=queues("ours"), routing=ROUTING)
    assert (cluster.deliver()["queues"].state, cluster.live_queues()) == ("drift", ["theirs"])


def test_only_the_change_that_adopted_drift_may_overwrite_it(cluster, client_as):
    publish(scheduler=queues("ours"))
    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("theirs"))})
    drift.adopt("queues", cluster.drift("queues").seen, ADMIN)
    draft.import_files(draft_of("admin"), [("queues.yaml", as_text(queues("theirs", "more")))])
    assert "Drift in" not in client_as("admin").get("/review/").text

    set_draft(msgspec.convert({"routing": ROUTING, "scheduler": queues("ours")}, Policy), "editor")
    assert "Drift in" in client_as("editor").get("/review/").text
    outcome = publishing.publish(Actor("editor", "editor"), "", draft_of("editor").digest)
    assert any("has drifted" in warning.message for warning in outcome.warnings)
    assert (cluster.deliver()["queues"].stuck, cluster.live_queues()) == (True, ["theirs"])
    publish_draft()
    assert (cluster.deliver()["queues"].state, cluster.live_queues()) == ("written", ["theirs", "more"])


def test_adopted_drift_that_is_edited_back_is_drift_again_and_can_be_overwritten(cluster):
    publish(scheduler=queues("ours"))
    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("theirs"))})
    drift.adopt("queues", cluster.drift("queues").seen, ADMIN)
    draft.import_files(draft_of("admin"), [("queues.yaml", as_text(queues("ours")))])
    drift.overwrite("queues", cluster.drift("queues").seen, ADMIN)
    assert (cluster.deliver()["queues"].state, cluster.live_queues()) == ("written", ["ours"])


def test_adopting_keeps_other_edits_and_asks_before_it_loses_one(cluster):
    publish(scheduler=queues("ours"))
    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("theirs"))})
    set_draft(msgspec.convert({"routing": ROUTING, "scheduler": queues("edited")}, Policy), "admin")
    seen = cluster.drift("queues").seen
    with pytest.raises(Conflict, match=r"unpublished edits.*edited"):
        drift.adopt("queues", seen, ADMIN)
    drift.adopt("queues", seen, ADMIN, discard_draft=True)
    assert (draft_of("admin").policy.routing.enabled, leaves(draft_of("admin").policy.scheduler)) == (
        True,
        ["theirs"],
    )


def test_an_empty_database_overwrites_nothing_and_can_adopt_the_live_policy(cluster):
    from_another_database(cluster, 9, routing=ROUTING, scheduler=queues("live"))
    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("live")), "ykconsole.revision": "9"})
    found = cluster.drift("policy")
    assert "revision 9, which this database does not have" in found.reason
    assert not found.can_overwrite
    assert not AuditEntry.objects.exists(), "or a restore would be refused"

    drift.adopt("policy", found.seen, ADMIN)
    publish_draft()
    assert [target.state for target in cluster.deliver().values()] == ["written", "written"]
    publish(routing=ROUTING, scheduler=queues("next"))
    cluster.deliver()
    assert (cluster.live_revision(), cluster.live_queues()) == (2, ["next"])


def test_a_restored_database_overwrites_nothing_even_if_it_knows_the_content(cluster):
    publish(scheduler=queues("a"))
    publish(scheduler=queues("b"))
    # After the backup, somebody rolled back to revision 1.
    from_another_database(cluster, 3, scheduler=queues("a"))
    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("a")), "ykconsole.revision": "3"})
    assert [target.state for target in cluster.deliver().values()] == ["drift", "drift"]
    assert (cluster.live_revision(), cluster.live_queues()) == (3, ["a"])


@pytest.mark.parametrize(
    ("name", "body"),
    [
        (POLICY, {"data": {"policy.json": "{not json\0"}}),
        (
            POLICY,
            {"data": {"policy.json": json.dumps({"format": 2, "revision": 1, "digest": "", "policy": {}})}},
        ),
        (POLICY, {"binaryData": {"policy.json.gz": "AAAA"}}),
        (CONFIGS, {"data": {"queues.yaml": "partitions: {{"}}),
    ],
    ids=["damaged", "newer format", "bad gzip", "bad YAML"],
)
def test_what_cannot_be_read_is_drift_that_can_only_be_overwritten(cluster, name, body):
    target = "policy" if name == POLICY else "queues"
    cluster.put(name, **body)
    publish(scheduler=queues("a"))
    found = cluster.drift(target)
    assert "cannot be read" in found.reason
    with pytest.raises(Conflict, match="cannot be adopted"):
        drift.adopt(target, found.seen, ADMIN)
    drift.overwrite(target, found.seen, ADMIN)
    cluster.deliver()
    assert (cluster.live_revision(), cluster.live_queues()) == (1, ["a"])


def test_drift_through_the_api(cluster, api_as):
    publish(scheduler=queues("ours"))
    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("theirs"))})
    cluster.deliver()
    [found] = api_as("viewer").get("/api/v1/drift").json()["results"]
    order, admin = {"target": "queues", "action": "overwrite", "seen": found["seen"]}, api_as("admin")
    assert api_as("editor").post("/api/v1/drift", order).status_code == 403
    assert admin.post("/api/v1/drift", order | {"seen": "other"}).status_code == 409
    assert admin.post("/api/v1/drift", order | {"target": "policy"}).status_code == 409
    assert admin.post("/api/v1/drift", order | {"action": "ignore"}).status_code == 400
    assert (cluster.deliver()["queues"].state, cluster.live_queues()) == ("drift", ["theirs"])
    assert admin.post("/api/v1/drift", order).json()["state"] == "saved"
    assert (cluster.deliver()["queues"].state, cluster.live_queues()) == ("written", ["ours"])


@pytest.mark.parametrize(("live", "warned"), [({}, 0), ({"maxapplications": 9}, 1)])
def test_adopting_keeps_what_was_published_but_not_delivered(cluster, first, live, warned):
    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("new", "on-call", **live))})
    publish(scheduler=queues("new", "colleague", maxapplications=5))
    problems = drift.adopt("queues", cluster.drift("queues").seen, ADMIN)
    assert sum("published after revision 2" in problem.message for problem in problems) == warned
    [new, *_] = publish_draft().revision.policy.scheduler.partitions[0].queues[0].queues
    cluster.deliver()
    assert sorted(cluster.live_queues()) == ["colleague", "new", "on-call"]
    assert new.maxapplications == live.get("maxapplications", 5)


def test_drift_that_an_undelivered_revision_already_has_is_overwritten(cluster, first):
    cluster.put(CONFIGS, {"queues.yaml": as_text(queues("new", "on-call"))})
    publish(scheduler=queues("new", "on-call", "colleague"))
    with pytest.raises(Conflict, match="revision 3 already has this edit"):
        drift.adopt("queues", cluster.drift("queues").seen, ADMIN)
