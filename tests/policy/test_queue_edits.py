import pytest

from tests.policy.conftest import policy_with, queue, save, tree
from tests.support.drafts import draft_of, rows, set_draft
from ykconsole.engine.problems import Invalid
from ykconsole.engine.queues.validation import MAX_LEVELS
from ykconsole.policy import draft
from ykconsole.policy.rows import delete_row

pytestmark = pytest.mark.django_db


def guaranteed(name, cores, *queues):
    return {"name": name, "resources": {"guaranteed": {"vcore": str(cores)}}} | (
        {"queues": queues} if queues else {}
    )


def change(path, data, parent=None, **options):
    save("queue", data, queue(path), parent=parent and queue(parent).key, **options)


def paths():
    return sorted(row.path for row in rows("queue"))


def test_moving_and_renaming_takes_the_subtree_along():
    set_draft(tree({"name": "a", "queues": [{"name": "x"}]}, {"name": "ab"}, {"name": "c"}), "editor")
    change("root.a", {"name": "z"}, parent="root.c")
    assert paths() == ["root", "root.ab", "root.c", "root.c.z", "root.c.z.x"]
    moved = {"name": "c", "queues": [{"name": "z", "queues": [{"name": "x"}]}]}
    assert draft_of("editor").policy == tree({"name": "ab"}, moved)
    assert (queue("root.ab").position, queue("root.c").position) == (0, 1)
    change("root.c", {"name": "c"}, position=0)
    assert draft_of("editor").policy == tree(moved, {"name": "ab"})
    delete_row(queue("root.c"))
    assert paths() == ["root", "root.ab"]


@pytest.mark.parametrize(
    ("path", "data", "parent", "cause"),
    [
        ("root.a", {"name": "a"}, "root.a.x", "below itself"),
        ("root", {"name": "root"}, "root.a", "cannot be moved"),
        ("root", {"name": "top"}, None, "always named root"),
        ("root.a", {"name": "a.b"}, None, "^name: "),
        ("root.a", {"name": "a", "resources": {"max": {"memory": "1.5Gi"}}}, None, "^resources.max.memory: "),
        ("root.a", {"name": "a", "queues": []}, None, "^queues: "),
    ],
)
def test_a_queue_that_is_wrong_in_itself_is_refused_even_when_errors_are_allowed(path, data, parent, cause):
    before = tree({"name": "a", "queues": [{"name": "x"}]})
    set_draft(before, "editor")
    with pytest.raises(Invalid, match=cause):
        change(path, data, parent, allow_errors=True)
    assert draft_of("editor").policy == before


def test_the_tree_cannot_be_made_too_deep():
    chain = {"name": "q"}
    for _ in range(MAX_LEVELS - 2):
        chain = {"name": "q", "queues": [chain]}
    set_draft(tree(chain, {"name": "other"}), "editor")
    with pytest.raises(Invalid, match="levels deep"):
        change("root.q", {"name": "q"}, "root.other", allow_errors=True)


def test_breaking_a_rule_of_the_whole_tree_names_the_queue_that_it_breaks():
    before = tree(guaranteed("a", 4, guaranteed("x", 3)))
    set_draft(before, "editor")
    with pytest.raises(draft.BreaksDraft, match=r"root\.a"):
        save("queue", guaranteed("y", 2), parent=queue("root.a").key)
    assert draft_of("editor").policy == before


def test_a_change_with_no_valid_order_can_pass_through_an_invalid_draft():
    set_draft(tree({"name": "old"}, placementrules=[{"name": "fixed", "value": "root.old"}]), "editor")
    with pytest.raises(draft.BreaksDraft, match="placement rule 1"):
        change("root.old", {"name": "new"})
    change("root.old", {"name": "new"}, allow_errors=True)
    assert [finding.key[0] for finding in draft_of("editor").findings if finding.is_error] == ["rule"]
    save("queue", {"name": "unrelated"}, parent=queue("root").key)
    save("rule", {"name": "fixed", "value": "root.new"}, rows("rule")[0])
    assert not any(finding.is_error for finding in draft_of("editor").findings)


def test_twins_in_a_broken_draft_keep_their_own_children():
    twins = [{"name": "a", "queues": [{"name": child}]} for child in "xy"]
    set_draft(tree(*twins), "editor", allow_errors=True)
    save("queue", {"name": "b"}, queue("root.a.y").parent)
    assert paths() == ["root", "root.a", "root.a.x", "root.b", "root.b.y"]


def with_top_level(*queues):
    return policy_with(scheduler={"partitions": [{"name": "default", "queues": queues}]})


def test_an_implicit_root_stays_implicit_until_it_has_to_be_written():
    set_draft(with_top_level({"name": "a"}), "editor")
    save("queue", {"name": "root"}, parent=queue("root").key)
    assert draft_of("editor").policy == with_top_level({"name": "a"}, {"name": "root"})
    # Left alone at the top, root.root would be taken for the root.
    delete_row(queue("root.a"))
    assert draft_of("editor").policy == tree({"name": "root"})


def test_an_implicit_root_can_be_given_settings():
    set_draft(with_top_level({"name": "a"}), "editor")
    change("root", {"name": "root", "submitacl": "*"})
    assert draft_of("editor").policy == with_top_level(
        {"name": "root", "submitacl": "*", "queues": [{"name": "a"}]}
    )
