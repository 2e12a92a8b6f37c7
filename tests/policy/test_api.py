import pytest
import yaml

from tests.policy.conftest import EXAMPLES, policy_file, policy_with, queue, tree
from tests.support.drafts import draft_of, rows, set_draft
from ykconsole.policy.published import newest_revision

API = "/api/v1"


@pytest.fixture
def api(api_as):
    return api_as("editor")


def put_file(api, path, content, **headers):
    return api.put(f"{API}/{path}", content, content_type="application/yaml", headers=headers)


def faults(response):
    assert response.status_code == 400, response.content
    return [error["path"] for error in response.json()["errors"]]


def test_the_policy_round_trips_as_json_and_yaml_and_repeats_make_no_revision(api):
    assert api.get(f"{API}/policy").json()["kind"] == "Policy"
    first = put_file(api, "policy?message=from+git", (EXAMPLES / "policy.yaml").read_bytes())
    assert (first.json()["number"], first.json()["created"], first.json()["message"]) == (1, True, "from git")

    as_json, as_yaml = api.get(f"{API}/policy"), api.get(f"{API}/policy", HTTP_ACCEPT="application/yaml")
    assert yaml.safe_load(as_yaml.content) == as_json.json()
    assert as_json["ETag"] == first["ETag"]
    assert api.get(f"{API}/policy", HTTP_IF_NONE_MATCH=first["ETag"]).status_code == 304
    assert not api.put(f"{API}/policy", as_json.json()).json()["created"]
    assert not put_file(api, "policy", b"\xef\xbb\xbf" + as_yaml.content.replace(b"\n", b"\r\n")).json()[
        "created"
    ]


def test_put_policy_reads_every_kind_of_file_and_honours_if_match(api):
    stale = api.get(f"{API}/policy")["ETag"]
    queues, cro = (
        (EXAMPLES / name).read_bytes() for name in ("queues.yaml", "cluster-resource-override.yaml")
    )
    fresh = put_file(api, "policy", queues, if_match=stale)["ETag"]
    assert put_file(api, "policy", cro, if_match=stale).status_code == 412
    assert put_file(api, "policy", cro, if_match=fresh).json()["number"] == 2
    assert set(api.get(f"{API}/policy").json()["spec"]) == {"overrides", "scheduler"}


def test_put_policy_spares_unpublished_edits_and_identity(api):
    api.post(f"{API}/overrides", {"name": "mine"})
    routed = policy_file(routing={"enabled": True})
    assert api.put(f"{API}/policy", routed).status_code == 200
    assert faults(api.put(f"{API}/policy?discardDraft=true", routed)) == ["discardDraft"]
    trusting = policy_file(identity={"bypassAuth": True})
    assert api.put(f"{API}/policy?discard_draft=true", trusting).status_code == 403
    assert api.put(f"{API}/draft", trusting).status_code == 403
    assert draft_of("editor").policy.overrides[0].name == "mine"
    assert api.put(f"{API}/policy?discard_draft=true", routed).status_code == 200
    assert not draft_of("editor").unpublished


@pytest.mark.parametrize("path", ["policy", "draft"])
@pytest.mark.parametrize("body", [b"", b"{}", b"[]", b"a: [", b"\xff\xfe\x00", b"[" * 5000, b"kind: Pod"])
def test_an_unreadable_file_is_refused(api, path, body):
    assert faults(put_file(api, path, body))
    assert (newest_revision(), draft_of("editor").unpublished) == (None, False)


def test_a_bad_file_is_refused_with_path_and_line(api):
    text = "apiVersion: ykconsole/v1\nkind: Policy\nspec:\n  namespacePatterns:\n  - pattern: '('\n"
    (error,) = put_file(api, "policy", text).json()["errors"]
    assert (error["path"], error["line"]) == ("spec.namespacePatterns[0].pattern", 5)


def test_review_publish_compare_and_roll_back(api):
    api.post(f"{API}/overrides", {"name": "batch"})
    reviewed = api.get(f"{API}/draft").json()
    assert [change["path"] for change in reviewed["changes"]] == ["overrides[batch]"]
    api.patch(f"{API}/settings", {"routing": {"enabled": True}})
    assert api.post(f"{API}/revisions", {"digest": reviewed["digest"]}).status_code == 409
    assert faults(api.post(f"{API}/revisions", {"message": "unreviewed"})) == ["digest"]

    order = {"digest": api.get(f"{API}/draft").json()["digest"], "message": "first"}
    assert [api.post(f"{API}/revisions", order).status_code for _ in range(2)] == [201, 200]
    api.put(f"{API}/policy", policy_file())
    assert api.post(f"{API}/revisions", {"rollbackTo": 1}).json()["message"] == "Roll back to revision 1"

    page = api.get(f"{API}/revisions?limit=2").json()
    assert [revision["number"] for revision in page["results"] + api.get(page["next"]).json()["results"]] == [
        3,
        2,
        1,
    ]
    assert api.get(f"{API}/revisions/3").json()["policy"] == api.get(f"{API}/revisions/1").json()["policy"]
    assert "+    enabled: true" in api.get(f"{API}/revisions/3/diff").json()["unified"]
    assert api.get(f"{API}/revisions/3/diff?against=1").json() == {"changes": [], "unified": ""}
    assert api.get(f"{API}/revisions/3/diff?against={10**30}").status_code == 404


def test_the_draft_is_replaced_and_discarded_only_as_it_was_seen(api):
    seen = api.get(f"{API}/draft")["ETag"]
    loose = "partitions: [{name: default, queues: [{name: a, resources: {max: {cpu: 1}}}]}]"
    imported = put_file(api, "draft", loose, if_match=seen)
    assert imported.json()["problems"][0]["severity"] == "warning"
    assert put_file(api, "draft", loose, if_match=seen).status_code == 412
    assert api.delete(f"{API}/draft", HTTP_IF_MATCH=seen).status_code == 412
    assert api.delete(f"{API}/draft", HTTP_IF_MATCH=imported["ETag"]).status_code == 204
    assert not api.get(f"{API}/draft").json()["unpublished"]


@pytest.mark.parametrize(
    ("kind", "body", "change"),
    [
        ("overrides", {"name": "new", "podSelector": {"matchLabels": {"a": "b"}}}, {"mode": "audit"}),
        ("namespace-patterns", {"pattern": "^new$"}, {"list": "noLabel"}),
        ("partitions", {"name": "gpu"}, {"preemption": {"enabled": False}}),
        ("queues", {"name": "new", "resources": {"max": {"vcore": "2"}}}, {"submitacl": "*"}),
        ("placement-rules", {"name": "user", "parent": {"name": "provided"}}, {"create": True}),
    ],
)
def test_every_object_is_created_read_changed_and_deleted_under_its_etag(api, sample, kind, body, change):
    created = api.post(f"{API}/{kind}", body)
    assert created.status_code == 201
    assert created.json() | body == created.json()
    url, first = created["Location"], created["ETag"]
    assert api.get(url, HTTP_IF_NONE_MATCH=first).status_code == 304
    assert created.json() in api.get(f"{API}/{kind}").json()["results"]
    assert api.put(url, created.json(), HTTP_IF_MATCH=first)["ETag"] == first

    changed = api.patch(url, change, HTTP_IF_MATCH=first)
    assert changed.json() == created.json() | change
    for send in (api.put, api.patch, api.delete):
        assert send(url, body, HTTP_IF_MATCH=first).status_code == 412
    assert faults(api.patch(url, {"colour": None})) == ["colour"]
    assert faults(api.put(url)) == faults(api.put(url, [])) == [""]
    assert api.delete(url, HTTP_IF_MATCH=changed["ETag"]).status_code == 204
    assert api.get(url).status_code == 404
    assert draft_of("editor").policy == sample


def test_patch_merges_maps_and_null_removes_a_key(api, sample):
    patch = {"resources": {"max": {"vcore": 200, "nvidia.com/gpu": None, "absent": None}}}
    resources = api.patch(f"{API}/queues/{queue('root.analytics').pk}", patch).json()["resources"]
    assert resources["max"] == {"vcore": "200", "memory": "640Gi"}
    assert resources["guaranteed"] == {"vcore": "64", "memory": "256Gi"}


@pytest.mark.parametrize(
    ("kind", "body", "path"),
    [
        ("overrides", {"name": "a", "cpuRequestToLimitPercent": 101}, "cpuRequestToLimitPercent"),
        ("overrides", {}, "name"),
        ("namespace-patterns", {"pattern": "a{2,1}"}, "pattern"),
        ("namespace-patterns", {"pattern": "^cert-manager$"}, "pattern"),
        ("partitions", {"name": "a", "nodesortpolicy": {"type": "Fair"}}, "nodesortpolicy.type"),
        ("partitions", {"name": "a", "queues": [{"name": "lost"}]}, "queues"),
        ("queues", {"name": "sandbox"}, "name"),
        ("queues", {"name": "a", "parentId": 10**9}, "parentId"),
        ("queues", {"name": "a", "position": -1}, "position"),
        ("placement-rules", {"name": "user", "parent": [{"name": "user"}]}, "parent"),
        ("placement-rules", {"name": "user", "filter": {"users": ["(*"]}}, "filter.users[0]"),
        ("placement-rules", {"name": "user", "partitionId": 10**30}, "partitionId"),
    ],
)
def test_bad_input_names_the_field_and_changes_nothing(api, sample, kind, body, path):
    assert faults(api.post(f"{API}/{kind}", body)) == [path]
    assert draft_of("editor").policy == sample


def test_lists_filter_and_refuse_a_misspelt_filter(api, sample):
    def found(query, field):
        return [item[field] for item in api.get(f"{API}/{query}").json()["results"]]

    assert found("overrides?mode=audit", "name") == found("overrides?q=HALVING", "name") == ["trial"]
    assert found("namespace-patterns?list=noLabel", "pattern") == ["^monitoring$"]
    assert found(f"queues?parent_id={queue('root.services').pk}", "name") == ["frontend", "databases"]
    assert found("queues?path=root.sandbox", "name") == ["sandbox"]
    assert found("placement-rules?name=tag", "position") == [0, 1]
    assert found("placement-rules?name=provided", "position") == []
    assert faults(api.get(f"{API}/queues?parent=1")) == ["parent"]
    assert faults(api.get(f"{API}/queues?parent_id={10**30}")) == ["parent_id"]


def test_queues_move_and_a_subtree_is_deleted_only_on_request(api, sample):
    services, sandbox = queue("root.services").pk, queue("root.sandbox").pk
    move = {"parentId": sandbox}
    assert "resources.max.memory" in faults(api.patch(f"{API}/queues/{services}", move))
    moved = api.patch(f"{API}/queues/{services}?allow_errors=true", move).json()
    assert moved["path"] == "root.sandbox.services"
    assert moved["problems"]
    assert api.delete(f"{API}/queues/{services}").status_code == 409
    assert api.delete(f"{API}/queues/{services}?recursive=true").status_code == 204
    assert api.get(f"{API}/draft").json()["problems"] == []


def test_rules_reorder_by_position_and_take_the_preset(api):
    set_draft(tree(placementrules=[{"name": "provided"}, {"name": "user"}]), "editor")
    last = api.get(f"{API}/placement-rules").json()["results"][-1]
    api.patch(f"{API}/placement-rules/{last['id']}", {"position": 0})
    assert api.post(f"{API}/partitions/{rows('partition')[0].pk}/parentqueue-preset").status_code == 204
    rules = draft_of("editor").policy.scheduler.partitions[0].placementrules
    assert [rule.name for rule in rules] == ["user", "provided", "tag"]


def test_the_scheduler_section_is_started_and_removed(api):
    assert faults(api.post(f"{API}/queues", {"name": "a"})) == ["parentId"]
    assert [api.post(f"{API}/scheduler").status_code for _ in range(2)] == [204, 409]
    assert api.post(f"{API}/queues", {"name": "a"}).json()["path"] == "root.a"
    assert api.delete(f"{API}/scheduler").status_code == 204
    assert draft_of("editor").policy == policy_with()


def test_an_editor_changes_routing_but_not_identity(api, api_as):
    read = api.get(f"{API}/settings")
    routed = read.json() | {"routing": {"enabled": True}}
    assert api.put(f"{API}/settings", routed, HTTP_IF_MATCH=read["ETag"]).json()["routing"]["enabled"]
    assert api.put(f"{API}/settings", read.json(), HTTP_IF_MATCH=read["ETag"]).status_code == 412
    assert api.patch(f"{API}/settings", {"identity": {"systemUsers": []}}).status_code == 403
    admin = api_as("admin")
    assert faults(admin.patch(f"{API}/settings", {"identity": {"externalUsers": ["^("]}})) == [
        "identity.externalUsers[0]"
    ]
    admin.patch(f"{API}/settings", {"identity": {"systemUsers": []}})
    assert draft_of("editor").policy == policy_with(routing={"enabled": True})
    assert draft_of("admin").policy == policy_with(identity={"systemUsers": []})


def test_the_published_schema_accepts_the_published_policy(api, sample):
    import jsonschema_rs

    validator = jsonschema_rs.validator_for(api.get(f"{API}/policy/schema").json())
    assert validator.is_valid(api.get(f"{API}/draft").json()["policy"])
    assert not validator.is_valid(policy_file(overides=[]))


def test_the_api_exports_the_same_files_as_the_page(api, client_as, sample):
    for query in ("", "queues=true", "published=true"):
        assert api.get(f"{API}/export?{query}").text == client_as("editor").get(f"/export/?{query}").text
    assert yaml.safe_load(api.get(f"{API}/export?queues=true").text)["partitions"][0]["name"] == "default"
    assert api.get(f"{API}/export?published=true&queues=true").status_code == 409


def test_a_change_is_refused_rather_than_made_past_an_unknown_parameter(api):
    api.post(f"{API}/overrides", {"name": "kept"})
    answer = api.delete(f"{API}/draft?dry_run=true")
    assert (answer.status_code, answer.json()["errors"][0]["path"]) == (400, "dry_run")
    assert api.get(f"{API}/draft").json()["unpublished"]
