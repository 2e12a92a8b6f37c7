import pytest
from django.core.exceptions import PermissionDenied

from tests.policy.conftest import ADMIN, EDITOR, EXAMPLES, VIEWER, policy_with
from tests.support.drafts import draft_of, set_draft
from ykconsole.accounts.models import AuditEntry
from ykconsole.changes import publishing
from ykconsole.common.errors import Conflict
from ykconsole.engine.policy import validation
from ykconsole.engine.policy.document import Policy, digest
from ykconsole.engine.problems import Invalid, Problem
from ykconsole.policy import edits, signals
from ykconsole.policy.models import Change, ImmutableRevisionError, Revision
from ykconsole.policy.published import newest_revision

pytestmark = pytest.mark.django_db

ONE, TWO, THREE = (policy_with(overrides=[{"name": name}]) for name in ("one", "two", "three"))


@pytest.fixture
def listen():
    connected = []

    def connect(signal, receiver):
        signal.connect(receiver)
        connected.append((signal, receiver))

    yield connect
    for signal, receiver in connected:
        signal.disconnect(receiver)


def test_publishing_stores_the_reviewed_draft_and_announces_it_on_commit(
    listen, django_capture_on_commit_callbacks
):
    announced = []
    listen(signals.revision_published, lambda revision, **_: announced.append(revision.number))
    set_draft(ONE, "editor")
    with django_capture_on_commit_callbacks(execute=True):
        publishing.publish(EDITOR, "first", digest(ONE))
        assert announced == []
    stored = Revision.objects.get()
    assert (stored.number, stored.author, stored.message, stored.policy) == (1, "editor", "first", ONE)
    assert announced == [1]
    assert AuditEntry.objects.filter(action="revision.publish", target="revision 1").exists()


def test_a_draft_that_changed_after_review_is_not_published():
    set_draft(TWO, "editor")
    with pytest.raises(Conflict):
        publishing.publish(EDITOR, "", digest(ONE))
    assert newest_revision() is None


def test_an_invalid_draft_is_not_published():
    broken = policy_with(namespacePatterns=[{"pattern": "("}])
    set_draft(broken, "editor", allow_errors=True)
    with pytest.raises(Invalid):
        publishing.publish(EDITOR, "", digest(broken))
    assert newest_revision() is None


def test_a_veto_leaves_draft_and_history_alone(listen):
    def veto(**_):
        raise Invalid([Problem("", "not now")])

    listen(signals.publishing, veto)
    with pytest.raises(Invalid, match="not now"):
        publishing.apply(ONE, EDITOR)
    assert (newest_revision(), draft_of("editor").policy) == (None, Policy())


def test_a_revision_cannot_change():
    revision = publishing.apply(ONE, EDITOR).revision
    for attempt in (revision.save, revision.delete, Revision.objects.all().delete, Revision.objects.update):
        with pytest.raises(ImmutableRevisionError):
            attempt()


def test_applying_the_same_again_makes_no_revision_and_spares_the_draft():
    assert publishing.apply(ONE, EDITOR).created
    assert not publishing.publish(EDITOR, "", digest(ONE)).created
    set_draft(TWO, "editor")
    again = publishing.apply(ONE, EDITOR)
    assert (again.created, again.revision.number, draft_of("editor").policy) == (False, 1, TWO)


@pytest.mark.parametrize(
    "publish",
    [lambda **o: publishing.apply(ONE, EDITOR, **o), lambda **o: publishing.rollback(1, EDITOR, **o)],
)
def test_applying_and_rolling_back_leave_open_changes_alone_and_discard_only_ones_own(publish):
    publishing.apply(ONE, EDITOR)
    publishing.apply(TWO, EDITOR)
    set_draft(policy_with(overrides=[{"name": "two"}], routing={"enabled": True}), "editor", "admin")
    assert publish().revision.number == 3
    merged = policy_with(overrides=[{"name": "one"}], routing={"enabled": True})
    assert (draft_of("editor").policy, draft_of("admin").policy) == (merged, merged)
    publish(discard_draft=True)
    assert (draft_of("editor").policy, draft_of("admin").policy) == (ONE, merged)


def test_applying_what_the_draft_holds_closes_its_change():
    set_draft(ONE, "editor")
    assert publishing.apply(ONE, EDITOR).created
    assert not Change.objects.exists()


def test_files_are_laid_over_the_published_policy():
    publishing.apply(ONE, EDITOR)
    publishing.apply_files([("queues.yaml", (EXAMPLES / "queues.yaml").read_bytes())], EDITOR)
    published = publishing.published_policy()
    assert published.overrides == ONE.overrides
    assert published.scheduler.partitions[0].name == "default"


def test_rollback_needs_a_real_revision_and_the_newest_that_was_seen():
    publishing.apply(ONE, EDITOR)
    publishing.apply(TWO, EDITOR)
    with pytest.raises(Invalid, match="no revision 9"):
        publishing.rollback(9, EDITOR)
    with pytest.raises(Conflict, match="revision 2"):
        publishing.rollback(1, EDITOR, expected_latest=1)
    with pytest.raises(PermissionDenied):
        publishing.rollback(1, VIEWER)


def relabelling(**changes):
    override = {"name": "storage", "forceSelinuxRelabel": True, "namespaceSelector": {"pattern": "^a$"}}
    return policy_with(overrides=[override | changes])


def by_publish(policy, actor):
    set_draft(policy, actor.name)
    return publishing.publish(actor, "", digest(policy))


def by_rollback(_, actor):
    return publishing.rollback(1, actor)


@pytest.mark.parametrize("route", [by_publish, by_rollback, publishing.apply])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (Policy(), policy_with(identity={"bypassAuth": True})),
        (policy_with(identity={"externalGroups": ["^ci$"]}), Policy()),
        (relabelling(forceSelinuxRelabel=False), relabelling()),
        (relabelling(), relabelling(namespaceSelector={})),
        (relabelling(podSelector={"matchLabels": {"a": "b"}}), relabelling()),
        (relabelling(mode="audit"), relabelling()),
    ],
)
def test_only_an_admin_publishes_identity_or_relabelling_by_any_route(route, before, after):
    publishing.apply(after, ADMIN)
    publishing.apply(before, ADMIN)
    with pytest.raises(PermissionDenied, match="admin role"):
        route(after, EDITOR)
    assert publishing.published_policy() == before
    assert route(after, ADMIN).revision.policy == after


def test_an_editor_may_tune_the_percentages_of_an_override_that_relabels():
    publishing.apply(relabelling(), ADMIN)
    assert publishing.apply(relabelling(cpuRequestToLimitPercent=10), EDITOR).created


def test_a_tree_is_validated_once_until_it_changes(db, monkeypatch):
    checked, check = [], validation.check_scheduler
    monkeypatch.setattr(validation, "check_scheduler", lambda config: checked.append(config) or check(config))
    text = "partitions: [{name: default, queues: [{name: once, resources: {max: {%s: 1}}}]}]"
    warnings = publishing.apply_files([("", (text % "cpu").encode())], ADMIN).warnings
    edits.save_settings(draft_of("editor"), {"routing": {"enabled": True}})
    kept = publishing.publish(EDITOR, "", draft_of("editor").digest).policy_warnings
    assert len(checked) == 1
    assert {problem.path for problem in kept} == {f"spec.scheduler.{problem.path}" for problem in warnings}
    mended = publishing.apply_files([("", (text % "vcore").encode())], ADMIN).warnings
    assert (len(checked), len(mended)) == (2, len(warnings) - 1)
