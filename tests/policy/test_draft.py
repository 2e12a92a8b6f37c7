import pytest
from django.core.exceptions import PermissionDenied
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.policy.conftest import ADMIN, EDITOR, VIEWER, policy_with, queue, save, tree
from tests.support.drafts import draft_of, rows, set_draft
from ykconsole.accounts.models import AuditEntry
from ykconsole.changes import publishing
from ykconsole.common.errors import Conflict
from ykconsole.engine.policy import document
from ykconsole.engine.policy.outline import Outline
from ykconsole.engine.problems import Invalid
from ykconsole.engine.queues import model
from ykconsole.policy import draft, edits
from ykconsole.policy.models import Change
from ykconsole.policy.rows import delete_row

pytestmark = pytest.mark.django_db

names = st.sampled_from(["root", "Root", "a", "A", "b", "a.b", ""])
amounts = st.none() | st.dictionaries(
    st.sampled_from(["vcore", "memory"]), st.sampled_from(["1", "010", "x"])
)
limits = st.lists(st.builds(model.Limit, users=st.tuples(names), maxresources=amounts), max_size=2).map(tuple)


def queues_over(children):
    return st.builds(
        model.QueueConfig,
        name=names,
        parent=st.booleans(),
        resources=st.none() | st.builds(model.QueueResources, guaranteed=amounts, max=amounts),
        childtemplate=st.none() | st.builds(model.ChildTemplate),
        limits=limits,
        queues=st.lists(children, max_size=3).map(tuple),
    )


queues = st.recursive(st.builds(model.QueueConfig, name=names), queues_over, max_leaves=8)
rule = st.builds(
    model.PlacementRuleConfig, name=names, parent=st.none() | st.builds(model.PlacementRuleConfig)
)
partitions = st.builds(
    model.PartitionConfig,
    name=names,
    queues=st.none() | st.lists(queues, max_size=3).map(tuple),
    placementrules=st.lists(rule, max_size=3).map(tuple),
    preemption=st.none() | st.builds(model.Preemption, enabled=st.none() | st.booleans()),
    limits=limits,
)
policies = st.builds(
    document.Policy,
    overrides=st.lists(
        st.builds(document.OverrideSpec, name=names, priority=st.integers(0, 9)),
        max_size=3,
        unique_by=lambda o: o.priority,
    ).map(tuple),
    namespace_patterns=st.lists(st.builds(document.NamespacePatternSpec, pattern=names), max_size=3).map(
        tuple
    ),
    scheduler=st.none()
    | st.builds(model.SchedulerConfig, partitions=st.lists(partitions, max_size=2).map(tuple)),
)


@pytest.mark.slow
@settings(max_examples=150)
@given(policies)
def test_any_document_comes_back_from_the_rows_whatever_they_held_before(policy):
    set_draft(policy, "editor", allow_errors=True)
    stored = draft_of("editor")
    assert stored.policy == document.canonical_policy(policy)
    assert stored.digest == document.digest(policy)
    assert Outline.with_ids(stored.policy, stored.outline.ids).parts.keys() == stored.outline.parts.keys()


def test_an_import_keeps_the_ids_of_what_it_does_not_remove():
    set_draft(tree({"name": "a", "queues": [{"name": "x"}]}, {"name": "b"}), "editor")
    kept = queue("root.a.x").pk
    set_draft(tree({"name": "c"}, {"name": "a", "queues": [{"name": "x", "parent": True}]}), "editor")
    assert queue("root.a.x").pk == kept
    assert "root.b" not in map(str, rows("queue"))


def test_an_invalid_policy_changes_nothing(sample):
    with pytest.raises(Invalid, match=r"namespacePatterns\[0\].pattern"):
        set_draft(policy_with(namespacePatterns=[{"pattern": "("}]), "editor")
    assert draft_of("editor").policy == sample


@pytest.mark.parametrize(
    ("data", "path"),
    [
        ({"name": "a", "memoryRequestToLimitPercent": 101}, "memoryRequestToLimitPercent"),
        ({"name": "a", "cpuRequestToLimitPercent": 50.5}, "cpuRequestToLimitPercent"),
        ({"name": "a", "namespaceSelector": {"pattern": "(?=x)"}}, "namespaceSelector.pattern"),
        ({"name": "a", "priorty": 1}, "priorty"),
        ({"name": "later", "priority": 1}, "name"),
        ({"name": "a", "priority": 7}, "priority"),
    ],
)
def test_a_bad_override_is_refused_by_field_and_leaves_no_trace(data, path):
    before = policy_with(overrides=[{"name": "first", "priority": 5}, {"name": "later", "priority": 7}])
    set_draft(before, "editor")
    with pytest.raises(Invalid) as refusal:
        save("override", data, rows("override")[0])
    assert [problem.path for problem in refusal.value.problems] == [path]
    assert draft_of("editor").policy == before
    assert [str(row) for row in rows("override")] == ["first", "later"]
    assert AuditEntry.objects.count() == 1


def test_a_broken_draft_is_mended_one_row_at_a_time():
    set_draft(
        policy_with(namespacePatterns=[{"pattern": "("}, {"pattern": "["}]), "editor", allow_errors=True
    )
    first, second = rows("pattern")
    assert {finding.key for finding in draft_of("editor").findings} == {first.key, second.key}
    with pytest.raises(Invalid):
        save("pattern", {"pattern": "(("}, first)
    delete_row(first)
    save("pattern", {"pattern": "[a]"}, second)
    assert draft_of("editor").findings == []


def test_each_edit_is_audited_with_what_changed():
    row = save("override", {"name": "batch"})
    for _ in range(2):
        row = save("override", {"name": "batch", "mode": "audit"}, row)
    delete_row(row)
    deleted, updated, created = AuditEntry.objects.all()
    assert (created.actor, created.action, created.target) == ("editor", "override.create", "override batch")
    assert updated.detail == f'overrides[batch].mode: "enforce" → "audit"\nIn change {row.draft.change.pk}.'
    assert (deleted.action, deleted.target) == ("override.delete", "override batch")


def test_only_an_admin_edits_identity_and_a_viewer_edits_nothing():
    trusting = {"identity": {"externalUsers": ["^ci$"]}}
    for attempt in (
        lambda: edits.save_settings(draft.open_draft(EDITOR), trusting),
        lambda: draft.replace_draft(draft.open_draft(EDITOR), policy_with(**trusting)),
        lambda: save("override", {"name": "a"}, actor=VIEWER),
        lambda: draft.discard_draft(draft.open_draft(VIEWER)),
    ):
        with pytest.raises(PermissionDenied):
            attempt()
    assert not Change.objects.exists()

    edits.save_settings(draft_of("editor"), trusting)
    edits.save_settings(draft.open_draft(EDITOR), {"routing": {"enabled": True}})
    assert draft_of("editor").policy == policy_with(**trusting, routing={"enabled": True})


def test_discarding_returns_to_the_published_policy_and_spares_other_changes(sample):
    publishing.publish(EDITOR, "", document.digest(sample))
    edits.remove_scheduler(draft.open_draft(EDITOR))
    save("pattern", {"pattern": "^new$"}, actor=ADMIN)
    draft.discard_draft(draft.open_draft(EDITOR))
    assert draft_of("editor").policy == sample
    assert [change.author for change in Change.objects.all()] == ["admin"]


def test_an_edit_of_a_draft_that_was_read_without_the_lock_cannot_undo_a_later_one():
    stale = save("override", {"name": "a"}).draft
    save("pattern", {"pattern": "^later$"})
    with pytest.raises(Conflict):
        edits.save_settings(stale, {"routing": {"enabled": True}})


def test_a_new_scheduler_section_is_what_yunikorn_runs_anyway():
    edits.start_scheduler(draft_of("editor"))
    assert queue("root").part.submitacl == "*"
    assert [(rule.part.name, rule.part.value) for rule in rows("rule")] == [("tag", "namespace")]
    with pytest.raises(Conflict):
        edits.start_scheduler(draft_of("editor"))
    with pytest.raises(Invalid, match="needs a partition named default"):
        delete_row(rows("partition")[0])
    edits.remove_scheduler(draft_of("editor"))
    assert draft_of("editor").policy.scheduler is None
    assert not rows("queue")


def test_the_preset_goes_after_provided_once_and_keeps_the_other_rules():
    set_draft(tree(placementrules=[{"name": "provided"}]), "editor")
    provided = rows("rule")[0]
    for _ in range(2):
        edits.add_parent_queue_preset(rows("partition")[0])
    first, second = rows("rule")
    assert first == provided
    assert second.part.parent.value == "namespace.parentqueue"
