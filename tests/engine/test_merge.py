"""Merging two people's edits of a policy, field by field."""

import itertools
import random
from contextlib import suppress

import msgspec
import pytest

from ykconsole.engine.policy import edits
from ykconsole.engine.policy.document import Policy
from ykconsole.engine.policy.merge import merge, merge_fields
from ykconsole.engine.policy.outline import VALUE_TYPES, Outline
from ykconsole.engine.problems import Invalid

IDS = itertools.count(1)


def policy(*queues, rules=(), **spec):
    partition = {
        "queues": [{"name": "root", "queues": queues}],
        "placementrules": [r(rule) if isinstance(rule, str) else rule for rule in rules],
    }
    return msgspec.convert({"scheduler": {"partitions": [partition]}, **spec}, Policy)


def r(value, **fields):
    return {"name": "fixed", "value": value, **fields}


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


def test_the_id_of_a_clash_over_a_branch_changes_with_the_edits_in_it():
    base = outline(policy(q("a", q("x"))))
    removed = edits.remove(base, key(base, "a"))
    [first], [second] = (merge(base, removed, put(base, "a.x", maxapplications=n))[1] for n in (1, 2))
    assert first.id != second.id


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


@pytest.mark.parametrize(
    ("mine", "theirs", "clash"),
    [
        ("ac", ["a", r("b", filter={"users": ["u"]}), "c"], ""),
        ("ac", ["a", "new", r("b", create=True), "c"], ""),
        ("ac", [r("b", create=True), "a", "c"], ""),
        (["a", r("b", parent=r("p")), "c"], ["a", r("b", parent=r("q")), "c"], "parent.value"),
        ("axc", "ayc", "value"),
        (["a", {"name": "user"}, "c"], ["a", r("b", create=True), "c"], ""),
    ],
)
def test_edits_of_one_rule_in_two_files_clash(mine, theirs, clash):
    base = outline(policy(rules="abc"))
    merged, clashes = merge(base, outline(policy(rules=mine), base), outline(policy(rules=theirs), base))
    assert [each.field for each in clashes] == [clash]
    assert [
        rule for rule in merged.policy.scheduler.partitions[0].placementrules if rule.value != "new"
    ] == list(policy(rules=mine).scheduler.partitions[0].placementrules)


@pytest.mark.parametrize(("mine", "theirs"), [("b", "c"), ("", "c"), ("b", "")])
def test_giving_one_limit_to_different_users_clashes_and_keeps_other_edits(mine, theirs):
    def limited(users, count):
        limits = [{"users": [user], "maxapplications": 1} for user in users]
        return policy(q("a", limits=[{"users": ["z"], "maxapplications": count}, *limits]))

    base = outline(limited("a", 1))
    assert both_ways(base, outline(limited(mine, 2), base), outline(limited(theirs, 1), base)) == (
        ["queue root.a: limits[users a]"],
        limited(mine, 2),
        limited(theirs, 2),
    )


def scrambled(of, chance):
    """The outline after a few edits of any kind. Names repeat, so that both sides often add the same."""
    for _ in range(chance.randrange(5)):
        queues, rules = of.listed("queue"), of.listed("rule")
        name, action = chance.choice("abc"), chance.randrange(8)
        if not queues or action == 0:
            of = outline(policy(q(name, q("a")), q("d"), rules=name + "z"), *chance.choice([[], [of]]))
        elif action == 1:
            of = edits.remove(of, chance.choice([*queues[1:], *rules, *of.listed("partition")]))
        elif action == 2:
            rule = chance.choice([*rules, ("rule", next(IDS))])
            value = VALUE_TYPES["rule"](name=name)
            of = edits.put(of, rule, value, of.listed("partition")[0], chance.randrange(3))
        else:
            queue = chance.choice([*queues[1:], ("queue", next(IDS))])
            value = VALUE_TYPES["queue"](name=name, maxapplications=chance.randrange(2))
            with suppress(Invalid):
                of = edits.put_queue(of, queue, value, chance.choice(queues), chance.choice([None, 0]))
    return of


def test_any_merge_with_any_choices_is_a_whole_policy():
    chance = random.Random(1)
    for _ in range(1500):
        base = scrambled(outline(policy(q("a", q("b")), q("c"), rules="xy")), chance)
        mine, theirs = scrambled(base, chance), scrambled(base, chance)
        assert merge(base, mine, base)[0].policy == merge(base, base, mine)[0].policy == mine.policy
        _, clashes = merge(base, mine, theirs)
        merged, _ = merge(base, mine, theirs, {clash.id for clash in clashes if chance.random() < 0.5})
        assert Outline.with_ids(merged.policy, merged.ids).parts == merged.parts
        assert theirs.with_edits(merged.edits_since(theirs)).policy == merged.policy
