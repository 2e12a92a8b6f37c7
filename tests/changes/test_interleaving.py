"""Any interleaving of two people's edits and publishes keeps both people's work, or reports the clash.

The model knows nothing of the merge. It has the facts of the published policy, such as one queue's name or
its parent, and the facts that each person has set since they last published.
"""

import itertools
import random

import pytest

API = "/api/v1"
ROWS = {
    "queues": ("name", "colour", "size"),
    "overrides": ("description", "cpuRequestToLimitPercent"),
    "placement-rules": ("value",),
}
START = {
    "overrides": [
        {"name": name, "priority": n, "namespaceSelector": {"pattern": name}} for n, name in enumerate("op")
    ],
    "scheduler": {
        "partitions": [
            {
                "queues": [
                    {"name": "root", "queues": [{"name": "a", "queues": [{"name": "x"}]}, {"name": "b"}]}
                ],
                "placementrules": [{"name": "tag", "value": tag} for tag in ("one", "two", "three")],
            }
        ]
    },
}


def facts_of(api):
    """{(kind, id, field): value} for the caller's draft."""
    facts = {}
    for kind, fields in ROWS.items():
        for row in api.get(f"{API}/{kind}").json()["results"]:
            row |= row.get("properties", {})
            facts |= {(kind, row["id"], field): row.get(field) for field in ("parentId", *fields)}
    return facts


def edit_rules_in_a_file(api, chance, number):
    file = api.get(f"{API}/draft").json()["policy"]
    rules = file["spec"]["scheduler"]["partitions"][0]["placementrules"]
    position = chance.randrange(len(rules))
    rules[position : position + 1] = [{"name": "tag", "value": f"v{number}"}] * (chance.random() < 0.8)
    ids = {key[1] for key in facts_of(api) if key[0] == "placement-rules"}
    answer = api.put(f"{API}/draft", file)
    assert {key[1] for key in facts_of(api) if key[0] == "placement-rules"} <= ids
    return answer


def edit(api, chance, numbers):
    facts = facts_of(api)
    # The root is never edited, and every value is new, so that no edit undoes another.
    rows = sorted({key[:2] for key in facts if key[0] != "queues" or facts[(*key[:2], "parentId")]})
    queues, number = sorted({pk for kind, pk, _ in facts if kind == "queues"}), next(numbers)
    kind, pk = chance.choice(rows) if rows else ("queues", None)
    url, action = f"{API}/{kind}/{pk}", chance.random()
    if kind == "placement-rules" and action > 0.4:
        return edit_rules_in_a_file(api, chance, number)
    if action < 0.15 or not pk:
        return api.post(f"{API}/queues", {"name": f"n{number}", "parentId": chance.choice(queues)})
    if action < 0.25:
        return api.delete(url + "?recursive=true" * (kind == "queues"))
    if action < 0.4 and kind == "queues":
        return api.patch(url, {"parentId": chance.choice(queues)})
    field = chance.choice(ROWS[kind])
    value = number if field.endswith("Percent") else f"v{number}"
    return api.patch(url, {"properties": {field: value}} if field in ("colour", "size") else {field: value})


def changed(old, new):
    return {
        key: new.get(key, "removed")
        for key in old | new
        if old.get(key, "removed") != new.get(key, "removed")
    }


def with_changes(facts, changes):
    return {key: value for key, value in (facts | changes).items() if value != "removed"}


def cannot_both_hold(base, mine, theirs):
    """Whether the two sets of changed facts contradict each other."""
    if any(theirs.get(key, value) != value for key, value in mine.items()):
        return True
    parents = {
        key[1]: value
        for key, value in with_changes(base, mine | theirs).items()
        if key[::2] == ("queues", "parentId")
    }
    for pk in parents:
        for _ in parents:
            pk = parents.get(pk, "missing") if pk else None
        if pk is not None:  # an orphan or a cycle
            return True
    return False


def run(seed, people, onlooker):
    chance, numbers, outcomes = random.Random(seed), itertools.count(1), []
    file = {"apiVersion": "ykconsole/v1", "kind": "Policy", "spec": START}
    for api in people:
        assert api.put(f"{API}/policy?discard_draft=true", file).status_code == 200
    published = facts_of(onlooker)
    bases, pending = dict.fromkeys(people, published), {api: {} for api in people}

    for step in [*(chance.choice(["edit", "edit", "edit", "publish"]) for _ in range(14)), "first", "second"]:
        api = people[step == "second"] if step in ("first", "second") else chance.choice(people)
        clashes = cannot_both_hold(bases[api], pending[api], changed(bases[api], published))
        draft = api.get(f"{API}/draft").json()
        assert bool(draft["clashes"]) == clashes, seed
        base = bases[api] if clashes else published
        assert facts_of(api) == with_changes(base, pending[api]), seed
        if step == "edit":
            before = facts_of(api)
            assert edit(api, chance, numbers).status_code in (200, 201, 204, 400), seed
            if (after := facts_of(api)) != before:
                bases[api], pending[api] = base, changed(base, after)
            continue
        answer = api.post(f"{API}/revisions", {"digest": draft["digest"]})
        if clashes:
            assert (answer.status_code, len(answer.json()["errors"])) == (409, len(draft["clashes"])), seed
            outcomes.append("clash")
        else:
            assert answer.status_code in (200, 201), (seed, answer.json())
            outcomes.append("merge" if pending[api] and bases[api] != published else "alone")
            published = bases[api] = with_changes(published, pending[api])
            pending[api] = {}
        assert facts_of(onlooker) == published, seed
    return outcomes


@pytest.mark.slow
def test_two_peoples_edits_are_both_published_or_the_clash_is_reported(api_as):
    people, onlooker = [api_as("editor"), api_as("admin")], api_as("viewer")
    outcomes = [outcome for seed in range(20) for outcome in run(seed, people, onlooker)]
    assert min(outcomes.count("merge"), outcomes.count("clash")) >= 5
