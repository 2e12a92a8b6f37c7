"""Merging two people's edits of a policy, field by field."""

import itertools

import msgspec
import pytest

from ykconsole.engine.policy import edits
from ykconsole.engine.policy.document import Policy
from ykconsole.engine.policy.merge import merge, merge_fields
from ykconsole.engine.policy.outline import VALUE_TYPES, Outline

IDS = itertools.count(1)


def policy(*queues, rules=(), **spec):
    partition = {
        "queues": [{"name": "root", "queues": queues}],
        "placementrules": [{"name": "fixed", "value": name} for name in rules],
    }
    return msgspec.convert({"scheduler": {"partitions": [partition]}, **spec}, Policy)


def q(name, *children, **fields):
    return {"name": name, "queues": children, **fields}


def outline(document, *known):
    return Outline.like(document, known, IDS)


def key(of, path):
    return next(each for each in of.listed("queue") if of.name(each) == f"root.{path}")


def put(of, path, under=None, **fields):
    part = of.parts[key(of, path)]
    value = msgspec.convert(msgspec.to_builtins(part.value) | fields, VALUE_TYPES["queue"])
    return edits.put(of, key(of, path), value, key(of, under) if under else part.parent)


def both_ways(base, mine, theirs):
    """The clashes, and the policy with mine kept and with theirs."""
    with_mine, clashes = merge(base, mine, theirs)
    with_theirs, _ = merge(base, mine, theirs, {clash.id for clash in clashes})
    return list(map(str, clashes)), with_mine.policy, with_theirs.policy


def test_an_edit_follows_a_queue_that_the_other_renamed_and_moved():
    base = outline(policy(q("a"), q("b")))
    merged, clashes = merge(base, put(base, "a", maxapplications=3), put(base, "a", "b", name="z"))
    assert (merged.policy, clashes) == (policy(q("b", q("z", maxapplications=3))), [])


def test_only_the_field_that_both_changed_clashes():
    def sized(cpu, memory, **fields):
        return policy(q("a", resources={"max": {"vcore": cpu, "memory": memory}}, **fields))

    base = outline(sized("1", "1"))
    mine, theirs = outline(sized("2", "2"), base), outline(sized("3", "1", parent=True), base)
    assert both_ways(base, mine, theirs) == (
        ["queue root.a: resources.max.vcore"],
        sized("2", "2", parent=True),
        sized("3", "2", parent=True),
    )


@pytest.mark.parametrize("edited", [policy(q("a", q("x", parent=True))), policy(q("a", q("x", q("new"))))])
def test_removing_a_branch_clashes_with_any_edit_in_it(edited):
    base = outline(policy(q("a", q("x"))))
    removed, kept = edits.remove(base, key(base, "a")), outline(edited, base)
    assert both_ways(base, removed, kept) == (["queue root.a"], policy(), edited)
    assert both_ways(base, kept, removed) == (["queue root.a"], edited, policy())


def test_moving_two_queues_below_each_other_clashes():
    base = outline(policy(q("a"), q("b")))
    [clash], *results = both_ways(base, put(base, "a", "b"), put(base, "b", "a"))
    assert clash.endswith("parent queue")
    assert results == [policy(q("b", q("a"))), policy(q("a", q("b")))]


def test_an_edit_finds_a_queue_that_was_removed_and_put_back():
    base = outline(policy(q("a", q("x"))))
    merged, clashes = merge(base, put(base, "a.x", parent=True), outline(base.policy))
    assert (merged.policy, clashes) == (policy(q("a", q("x", parent=True))), [])


def test_what_both_added_under_one_name_is_one_part():
    base = outline(Policy())
    mine = outline(
        policy(q("a", q("x"), parent=True), overrides=[{"name": "o", "priority": 1, "mode": "audit"}])
    )
    theirs = outline(policy(q("a", q("y")), overrides=[{"name": "o", "priority": 2}]))
    clashes, with_mine, _ = both_ways(base, mine, theirs)
    assert clashes == ["override o: priority"]
    assert with_mine == policy(
        q("a", q("y"), q("x"), parent=True), overrides=[{"name": "o", "priority": 1, "mode": "audit"}]
    )


@pytest.mark.parametrize(
    ("mine", "theirs", "merged", "clashes"),
    [
        ("xabc", "abcy", "xabcy", 0),
        ("cab", "ayb", "ayb", 0),
        ("bac", "abyc", "bayc", 0),
        ("bac", "acb", "bac", 1),
    ],
)
def test_rules_keep_the_order_that_each_side_gave_them(mine, theirs, merged, clashes):
    base = outline(policy(rules="abc"))
    result, found = merge(base, outline(policy(rules=mine), base), outline(policy(rules=theirs), base))
    assert (result.policy, len(found)) == (policy(rules=merged), clashes)


def test_limits_merge_by_whom_they_apply_to_and_the_wildcard_stays_last():
    def limits(**counts):
        return {
            "limits": [
                {"users": [name.replace("all", "*")], "maxapplications": n} for name, n in counts.items()
            ]
        }

    assert merge_fields(limits(a=1, b=1), limits(b=2, c=1), limits(a=1, b=1, all=1)) == (
        limits(b=2, c=1, all=1),
        [],
    )
    _, [clash] = merge_fields(limits(a=1), limits(), limits(a=2))
    assert clash.field == "limits[users a]"
