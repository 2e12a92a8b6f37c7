"""What the forms write, what they refuse, and what they do once they are stale."""

import pytest

from tests.policy.conftest import (
    EXAMPLES,
    edit_urls,
    errors,
    limit_url,
    opened,
    policy_with,
    queue,
    submit,
    tree,
    values_of,
)
from tests.support.drafts import draft_of, rows, set_draft
from ykconsole.policy import draft


def test_saving_a_form_keeps_what_it_cannot_spell(client_as):
    odd = {
        "name": "Odd",
        "submitacl": "* ",
        "resources": {"guaranteed": {}},
        "childtemplate": {},
        "properties": {"preemption.policy": "FENCE", "other": "a=b, c"},
        "limits": [{"users": ["a"], "maxresources": {"items": "1"}}],
    }
    policy = tree(odd, preemption={}, placementrules=[{"name": "Provided", "filter": {"type": "Deny"}}])
    set_draft(policy, "editor")
    client = client_as("editor")
    for url in [*edit_urls(), limit_url(queue("root.Odd"))]:
        assert submit(client, url).status_code == 302, url
    assert draft_of("editor").policy == policy


def test_an_override_is_written_from_friendly_fields(client):
    typed = {
        "name": "batch",
        "namespace_labels": "tier in (a,b), team=x",
        "pattern": "^t-",
        "cpu_limit": "200",
    }
    submit(client, "/overrides/add/", **typed)
    selector = {
        "matchLabels": {"team": "x"},
        "matchExpressions": [{"key": "tier", "operator": "In", "values": ["a", "b"]}],
        "pattern": "^t-",
    }
    override = {"name": "batch", "namespaceSelector": selector, "limitCPUToMemoryPercent": 200, "gangs": True}
    assert draft_of("editor").policy == policy_with(overrides=[override])
    submit(client, f"/overrides/{rows('override')[0].pk}/", namespace_labels="", cpu_limit="")
    assert draft_of("editor").policy == policy_with(
        overrides=[{"name": "batch", "namespaceSelector": {"pattern": "^t-"}, "gangs": True}]
    )
    assert opened(client, "/overrides/add/")["priority"] == 110


def test_a_queue_is_written_from_friendly_fields(client):
    set_draft(tree(), "editor")
    typed = {
        "name": "a",
        "parent": "on",
        "max_vcore": "8",
        "max_other": "nvidia.com/gpu = 2",
        "submit_groups": "dev, ops",
        "admin_users": "lead",
        "preemption_policy": "fence",
        "properties": "x=1\r\ny=2",
        "child_max_memory": "1Gi",
    }
    submit(client, f"/queues/{queue('root').pk}/add/", **typed)
    assert draft_of("editor").policy == tree(
        {
            "name": "a",
            "parent": True,
            "resources": {"max": {"vcore": "8", "nvidia.com/gpu": "2"}},
            "submitacl": " dev,ops",
            "adminacl": "lead",
            "properties": {"preemption.policy": "fence", "x": "1", "y": "2"},
            "childtemplate": {"resources": {"max": {"memory": "1Gi"}}},
        }
    )


def test_a_rule_gains_and_loses_its_parents(client):
    set_draft(tree(), "editor")
    parents = {"parent_name": "tag", "parent_value": "namespace", "parent_parent_name": "provided"}
    submit(client, "/rules/add/", name="user", filter="deny", users="^a{1,2}$", **parents)
    rule = {"name": "user", "filter": {"type": "deny", "users": ["^a{1,2}$"]}}
    chain = {"name": "tag", "value": "namespace", "parent": {"name": "provided"}}
    assert draft_of("editor").policy == tree(placementrules=[rule | {"parent": chain}])
    submit(client, f"/rules/{rows('rule')[0].pk}/", parent_name="")
    assert draft_of("editor").policy == tree(placementrules=[rule])


def test_a_partition_is_tuned(client):
    set_draft(tree(), "editor")
    url = f"/queues/partitions/{rows('partition')[0].pk}/"
    submit(client, url, sorting="binpacking", weights="vcore=2.5", preemption="")
    sorting = {"type": "binpacking", "resourceweights": {"vcore": 2.5}}
    assert draft_of("editor").policy == tree(nodesortpolicy=sorting, preemption={"enabled": False})


def test_a_named_limit_goes_before_the_one_for_everybody_else(client, sample):
    url = f"/queues/{queue('root.analytics').pk}/limits/"
    submit(client, f"{url}add/", users="tenant-a, tenant-b", max_vcore="4")
    assert [limit.users for limit in queue("root.analytics").part.limits] == [
        ("tenant-a", "tenant-b"),
        ("*",),
    ]
    url = limit_url(queue("root.analytics"))
    assert list(errors(submit(client, url, max_vcore="0.5"))) == ["max_vcore"]
    submit(client, f"{url}delete/")
    assert draft_of("editor").policy == sample
    assert client.get(url).status_code == 404


@pytest.mark.parametrize(
    ("url", "typed", "field"),
    [
        ("/overrides/add/", {"name": "a", "memory_request": "101"}, "memory_request"),
        ("/overrides/add/", {"name": "a", "pattern": "(?<=a)b"}, "pattern"),
        ("/overrides/add/", {"name": "a", "pod_labels": "a in b"}, "pod_labels"),
        ("/overrides/add/", {"name": "a", "priority": "10"}, "priority"),
        ("/overrides/add/", {"name": "a", "priority": "9" * 40}, "priority"),
        ("/patterns/add/", {"pattern": "*"}, "pattern"),
        ("/patterns/add/", {"pattern": "a", "list": "black"}, "list"),
        ("/rules/add/", {"name": "user", "parent_name": "tag"}, "parent_value"),
        ("/rules/add/", {"name": "user", "parent_value": "namespace"}, "parent_name"),
        ("/queues/partitions/add/", {"name": "a", "weights": "vcore=much"}, "weights"),
        ("/queues/{root}/add/", {"name": "a", "max_memory": "1.5Gi"}, "max_memory"),
        ("/queues/{root}/add/", {"name": "a", "max_other": "pods=many"}, "max_other"),
        ("/queues/{root}/add/", {"name": "a", "max_other": "pods"}, "max_other"),
        ("/queues/{root}/add/", {"name": "a", "submit_groups": "site reliability"}, "submit_groups"),
        ("/queues/{root}/add/", {"name": "a", "parent_id": "root.nowhere"}, "parent_id"),
        ("/queues/{root}/", {"max_vcore": "4"}, "max_vcore"),
        ("/import/", {"text": "partitions:\n- nme: default"}, "text"),
    ],
)
def test_a_refused_form_keeps_what_was_typed_and_marks_the_field(client, sample, url, typed, field):
    response = submit(client, url.format(root=queue("root").pk), **typed)
    assert list(errors(response)) == [field]
    assert {name: response.context["form"][name].value() for name in typed} == typed
    assert draft_of("editor").policy == sample


def test_a_rule_of_the_whole_tree_refuses_with_the_cause_and_then_offers_a_way_through(client, sample):
    url = f"/queues/{queue('root.services.frontend').pk}/"
    assert b"Keep this change anyway" not in client.get(url).content
    refused = submit(client, url, guaranteed_vcore="30")
    assert "root.services" in errors(refused)["__all__"][0]
    assert b"Keep this change anyway" in refused.content
    assert draft_of("editor").policy == sample

    submit(client, url, guaranteed_vcore="30", allow_errors="on")
    page = client.get("/queues/").text
    assert "6 cores too much" in page
    assert "Problems in the draft" in page
    submit(client, f"/queues/{queue('root.services').pk}/", guaranteed_vcore="60")
    assert draft_of("editor").findings == []


def test_a_warning_is_shown_after_saving(client, sample):
    url = f"/queues/{queue('root.sandbox').pk}/"
    saved = client.post(url, opened(client, url) | {"max_other": "cpu=4"}, follow=True)
    assert [message.level_tag for message in saved.context["messages"]] == ["warning", "success"]
    assert "vcore" in str(next(iter(saved.context["messages"])))


def test_a_stale_form_is_merged_and_shows_a_clash_before_overwriting_it(client, sample):
    url = f"/overrides/{rows('override')[0].pk}/"
    late = opened(client, url)
    submit(client, url, memory_request="70", cpu_limit="150")
    assert client.post(url, late | {"description": "mine", "cpu_limit": " 150"}).status_code == 302
    conflict = client.post(url, late | {"memory_request": "60"})
    assert errors(conflict)["memory_request"] == ["Saved now: 70"]
    assert rows("override")[0].part.memory_request_to_limit_percent == 70
    client.post(url, values_of(conflict))
    saved = rows("override")[0].part
    assert (saved.description, saved.memory_request_to_limit_percent, saved.limit_cpu_to_memory_percent) == (
        "mine",
        60,
        150,
    )


def test_a_form_signed_with_another_key_must_be_looked_at_again(client, sample):
    url = f"/overrides/{rows('override')[0].pk}/"
    refused = client.post(url, opened(client, url) | {"opened": "x:y", "description": "mine"})
    assert "Look at it again" in errors(refused)["__all__"][0]
    assert client.post(url, values_of(refused)).status_code == 302


@pytest.mark.parametrize("holder", ["partition", "root", "both"])
def test_a_partition_and_its_root_show_and_edit_the_same_limits(client, holder):
    def policy(*users):
        limits = {"limits": [{"users": [user], "maxapplications": 1} for user in users]}
        root = {"name": "root"} | (limits if holder != "partition" else {})
        return policy_with(
            scheduler={"partitions": [{"queues": [root]} | (limits if holder != "root" else {})]}
        )

    set_draft(policy("a"), "editor")
    pages = f"/queues/{queue('root').pk}/", f"/queues/partitions/{rows('partition')[0].pk}/"
    for page, user in zip(pages, "bc", strict=True):
        assert "Users a" in client.get(page).text
        submit(client, f"{page}limits/add/", users=user, maxapplications=1)
    assert draft_of("editor").policy == policy("a", "b", "c")
    assert "3 limits" in client.get("/queues/").text


@pytest.mark.parametrize(
    ("typed", "warning"),
    [
        ({"priority": 1}, "changes nothing, but selects every pod"),
        ({"priority": 1, "pattern": ".*", "cpu_limit": 100}, "first: selects every pod"),
        ({"namespace_labels": "tier=a, tier!=a"}, "namespaceSelector: can match nothing"),
        ({"pod_labels": "a in (x), a in (y)"}, "podSelector: can match nothing"),
        ({"pod_labels": "a, !a"}, "podSelector: can match nothing"),
        ({"pattern": "^Team_.*"}, "no namespace has 'T' in its name"),
        ({"pattern": "(?i)^Team", "pod_labels": "a in (x,y), a notin (x), !b"}, ""),
        ({"priority": 1, "mode": "audit"}, ""),
        ({}, ""),
    ],
)
def test_an_override_that_matches_nothing_or_shadows_the_rest_is_saved_with_a_warning(
    client, sample, typed, warning
):
    saved = client.post(
        "/overrides/add/", opened(client, "/overrides/add/") | {"name": "first"} | typed, follow=True
    )
    *warnings, success = map(str, saved.context["messages"])
    assert success.startswith("Saved")
    assert [warning in each for each in warnings] == [True] * bool(warning)


@pytest.mark.parametrize("url", ["/queues/{services}/delete/", "/queues/remove/", "/discard/", "/import/"])
def test_nothing_sweeps_away_a_queue_that_was_added_after_the_page_was_opened(client, sample, url):
    services = queue("root.services").pk
    url = url.format(services=services)
    late = opened(client, url) | {"text": (EXAMPLES / "queues.yaml").read_text()}
    submit(client, f"/queues/{services}/add/", name="new")
    assert "Somebody changed this" in errors(client.post(url, late))["__all__"][0]
    assert queue("root.services.new")


def test_rules_are_not_reordered_from_a_stale_list(client):
    set_draft(
        tree(placementrules=[{"name": "provided"}, {"name": "user"}, {"name": "tag", "value": "namespace"}]),
        "editor",
    )
    order, rules = client.get("/rules/").context["order"], rows("rule")
    client.post("/rules/", {"order": order, "rule": rules[2].pk, "position": 0})
    stale = client.post("/rules/", {"order": order, "rule": rules[1].pk, "position": 0})
    assert "Somebody changed the rules" in stale.text
    assert rows("rule") == [rules[2], rules[0], rules[1]]


@pytest.mark.parametrize(
    ("url", "field"),
    [
        ("/overrides/{override}/", "description"),
        ("/queues/{queue}/", "parent_id"),
        ("/queues/{queue}/add/", "name"),
        ("{limit}", "users"),
        ("/rules/{rule}/", "parent_parent_parent_value"),
        ("/queues/{queue}/delete/", None),
        ("{limit}delete/", None),
    ],
)
def test_a_form_whose_row_was_deleted_keeps_what_was_typed(client, sample, url, field):
    chained = next(row for row in rows("rule") if row.part.parent)
    url = url.format(
        override=rows("override")[0].pk,
        queue=queue("root.analytics").pk,
        rule=chained.pk,
        limit=limit_url(queue("root.analytics")),
    )
    sent = {each.name: each.value() or "" for each in client.get(url).context["form"]}
    sent |= {field: "typed-by-hand"} if field else {}
    draft.discard_draft(draft_of("editor"))
    response = client.post(url, sent)
    assert response.status_code == 404
    assert "Somebody deleted this" in response.text
    assert ('value="typed-by-hand"' in response.text) == bool(field)
    assert draft_of("editor").policy == policy_with()


def test_text_of_several_lines_survives_an_edit_of_another_field(client):
    override = {"name": "a", "description": " one\ntwo\n"}
    set_draft(policy_with(overrides=[override]), "editor")
    submit(client, f"/overrides/{rows('override')[0].pk}/", description=" onetwo", priority=3)
    assert draft_of("editor").policy == policy_with(overrides=[override | {"priority": 3}])


def test_ignored_schedulers_are_shown_with_their_default_and_can_be_emptied(client):
    assert "fargate-scheduler" in client.get("/settings/").text
    assert (
        submit(client, "/settings/", ignored_schedulers="volcano\r\n kai-scheduler \r\n").status_code == 302
    )
    assert draft_of("editor").policy.routing.ignored_schedulers == ("volcano", "kai-scheduler")
    assert submit(client, "/settings/", ignored_schedulers="").status_code == 302
    assert draft_of("editor").policy.routing.ignored_schedulers == ()


def test_only_an_admin_lists_operators_and_their_patterns_are_checked(client_as):
    submit(client_as("editor"), "/settings/", operators="^spark$")
    assert draft_of("editor").policy.identity.operators == ()
    admin = client_as("admin")
    assert list(errors(submit(admin, "/settings/", operators="^("))) == ["operators"]
    assert submit(admin, "/settings/", operators="^spark$").status_code == 302
    assert draft_of("admin").policy.identity.operators == ("^spark$",)
