"""Nothing that one browser typed or saved is lost to what another does meanwhile.

`b` is the editor. `a` is either a colleague who publishes, or the editor's second browser on the same change.
"""

import pytest
from playwright.sync_api import expect

from tests.policy.conftest import ADMIN, EXAMPLES, queue, tree
from tests.support.accounts import PASSWORD
from tests.support.browser import assert_accessible
from tests.support.drafts import draft_of, rows
from ykconsole.accounts.models import Token
from ykconsole.changes import approval, publishing
from ykconsole.policy.published import newest_revision
from ykconsole.workloads.models import Namespace

LIMITS = [{"users": [user], "maxapplications": 1} for user in ("first", "second", "third")]


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    page.wait_for_load_state()


def save(page, **typed):
    for name, value in typed.items():
        page.locator(f"#id_{name}").fill(value)
    click(page, "Save")


def publish(page):
    page.goto("/review/")
    click(page, "Publish")
    expect(page.get_by_text("Published revision")).to_be_visible()


@pytest.fixture
def b(page_as):
    filler = [{"name": f"q{number}"} for number in range(40)]
    publishing.apply(tree(*filler, {"name": "team", "limits": LIMITS}), ADMIN)
    page = page_as("editor")
    page.set_viewport_size({"width": 1280, "height": 800})
    page.queue_url = f"/queues/{queue('root.team').pk}/"
    page.goto(page.queue_url)
    return page


@pytest.fixture(params=["colleague", "second browser"])
def a(request, page_as, b):
    page = page_as("admin" if request.param == "colleague" else "editor")

    def finish():
        expect(page.locator("main > .alert-success")).to_be_visible()
        if request.param == "colleague":
            publish(page)

    page.finish = finish
    page.goto(b.queue_url)
    return page


def team():
    return rows("queue")[-1].part


def test_going_back_does_not_undo_what_was_saved_meanwhile(a, b):
    save(b, maxapplications="5", max_vcore="4")
    publish(b.context.new_page())
    a.reload()
    save(a, maxapplications="7", max_vcore="6")
    a.finish()
    b.go_back()
    save(b, submit_groups="dev")
    expect(b.get_by_text("Saved queue root.team")).to_be_visible()
    assert (team().maxapplications, team().resources.max, team().submitacl) == (7, {"vcore": "6"}, " dev")


def test_submitting_again_after_a_clash_keeps_the_fields_that_were_not_touched(a, b):
    save(a, name="renamed", maxapplications="7", submit_groups="ops")
    a.finish()
    save(b, maxapplications="9", submit_users="lead")
    expect(b.get_by_text("Saved now: 7")).to_be_visible()
    expect(b.locator("#id_name")).to_have_value("renamed")
    save(b)
    expect(b.get_by_text("Saved queue root.renamed")).to_be_visible()
    assert (team().name, team().maxapplications, team().submitacl) == ("renamed", 9, "lead ops")


def test_routing_stays_on_when_a_stale_settings_form_is_submitted_again(a, b):
    for page in a, b:
        page.goto("/settings/")
    a.get_by_label("Route pods to YuniKorn").check()
    save(a, ignored_schedulers="volcano")
    a.finish()
    save(b, ignored_schedulers="kai")
    expect(b.get_by_text("Saved now: volcano")).to_be_visible()
    save(b)
    expect(b.get_by_text("Saved the settings")).to_be_visible()
    routing = draft_of("editor").policy.routing
    assert (routing.enabled, routing.ignored_schedulers) == (True, ("kai",))


@pytest.mark.parametrize("action", ["save", "delete"])
def test_a_limit_is_still_the_same_limit_after_another_is_deleted(a, b, action):
    click(b, "Users second" if action == "save" else "Delete the limit of users second")
    click(a, "Delete the limit of users first")
    expect(a.get_by_text("It applies to users first")).to_be_visible()
    click(a, "Delete")
    a.finish()
    if action == "save":
        save(b, maxapplications="9")
    else:
        click(b, "Delete")
    expect(b.get_by_text("Saved the limits")).to_be_visible()
    left = {limit.users[0]: limit.maxapplications for limit in team().limits}
    assert left == {"third": 1} | ({"second": 9} if action == "save" else {})


def test_adding_a_limit_saves_what_was_typed_in_the_queue_form(b):
    b.locator("#id_max_vcore").fill("8")
    click(b, "Add limit")
    expect(b.get_by_role("heading", name="Add a limit")).to_be_visible()
    save(b, users="fourth", maxapplications="1")
    expect(b.locator("#id_max_vcore")).to_have_value("8")
    expect(b.locator("#restored")).to_be_hidden()
    assert (team().resources.max, len(team().limits)) == ({"vcore": "8"}, 4)


def test_what_was_typed_outlives_being_signed_out_and_is_still_merged(a, b):
    b.locator("#id_max_vcore").fill("8")
    b.get_by_label("Holds queues").check()
    b.context.clear_cookies(name="ykconsole_session")
    save(a, maxapplications="7")
    a.finish()
    save(b)
    b.get_by_label("Username").fill("editor")
    b.get_by_label("Password").fill(PASSWORD)
    click(b, "Sign in")
    expect(b.get_by_text("What you typed earlier is back")).to_be_visible()
    save(b)
    expect(b.get_by_text("Saved queue root.team")).to_be_visible()
    assert (team().resources.max, team().parent, team().maxapplications) == ({"vcore": "8"}, True, 7)


@pytest.mark.parametrize("was_refused", [False, True])
def test_only_what_was_typed_is_restored_and_it_still_clashes(a, b, was_refused):
    b.locator("#id_max_vcore").fill("8")
    if was_refused:
        save(b, max_memory="lots")
    save(a, maxapplications="7", max_vcore="6")
    a.finish()
    for _ in range(2):
        b.goto("/queues/")
        b.goto(b.queue_url)
        expect(b.locator("#id_maxapplications")).to_have_value("7")
        expect(b.locator("#id_max_vcore")).to_have_value("8")
        b.locator("#id_submit_groups").fill("dev")
    save(b, max_other="no equals sign")
    save(b, max_memory="", max_other="", maxapplications="3")
    expect(b.get_by_text("Saved now:")).to_have_text(["Saved now: 6"])
    save(b)
    expect(b.get_by_text("Saved queue root.team")).to_be_visible()
    assert (team().maxapplications, team().resources.max) == (3, {"vcore": "8"})


def test_cancelling_forgets_what_was_typed(b):
    b.locator("#id_max_vcore").fill("8")
    b.get_by_role("link", name="Cancel").click()
    b.goto(b.queue_url)
    expect(b.locator("#id_max_vcore")).to_have_value("")


def test_an_import_conflict_keeps_the_chosen_file(a, b):
    b.goto("/import/")
    b.get_by_label("Upload a file").set_input_files(EXAMPLES / "cluster-resource-override.yaml")
    save(a, maxapplications="7")
    a.finish()
    click(b, "Import into the draft")
    expect(b.get_by_text("This is the content of cluster-resource-override.yaml")).to_be_visible()
    click(b, "Import into the draft")
    expect(b.get_by_text("Imported into the draft.")).to_be_visible()
    assert ([str(row) for row in rows("override")], team().maxapplications) == (["cluster"], 7)


def test_reloading_a_new_token_makes_no_second_one(b):
    b.goto("/tokens/add/")
    b.get_by_label("Name").fill("laptop")
    click(b, "Create token")
    expect(b.locator("#secret")).to_be_visible()
    b.reload()
    expect(b.get_by_text("That token was already created")).to_be_visible()
    assert Token.objects.count() == 1


def test_the_warnings_of_a_saved_queue_are_in_view_and_its_badge_cuts_off_no_button(b):
    save(b, name="a-long-name-" * 4 + "end", max_other="cpu=4", max_vcore="100", guaranteed_memory="640Gi")
    expect(b.locator("main > .alert-warning").first).to_be_in_viewport()
    button = b.get_by_role("link", name="Add child").last.bounding_box()
    table = b.locator("#tree").bounding_box()
    assert button["x"] + button["width"] <= table["x"] + table["width"]


def test_the_matches_follow_labels_and_mark_what_an_annotation_overrules(b):
    routed = {"yunikorn.apache.org/namespace.enableYuniKorn": "true"}
    Namespace.objects.create(key="t-a", name="t-a", labels={"tier": "batch"}, annotations=routed)
    Namespace.objects.create(key="t-b", name="t-b")
    b.goto("/overrides/add/")
    b.locator("#id_namespace_labels").fill("tier=batch")
    expect(b.locator("#pattern-matches li")).to_have_text(["t-a"])
    b.goto("/patterns/add/")
    b.locator("#id_pattern").fill("^t-")
    expect(b.locator("#pattern-matches li")).to_have_text(["t-a (overruled)", "t-b"])
    b.locator("#id_list").select_option("process")
    expect(b.locator("#pattern-matches li")).to_have_text(["t-a", "t-b"])


def test_a_clash_is_resolved_side_by_side_and_then_approved(b, page_as):
    a = page_as("admin")
    save(b, maxapplications="9", max_vcore="8")
    a.goto(b.queue_url)
    save(a, maxapplications="7", submit_groups="ops")
    publish(a)
    approval.set_required(ADMIN, True)

    b.goto("/review/")
    expect(b.get_by_role("row").filter(has_text="maxapplications").get_by_role("cell")).to_have_text(
        ["0", "9", "7"]
    )
    assert_accessible(b)
    b.get_by_role("radio", name="7").check()
    click(b, "Keep the chosen values")
    expect(b.get_by_text("This needs the approval")).to_be_visible()
    expect(b.get_by_role("button", name="Publish")).to_have_count(0)

    a.get_by_role("link", name="Open changes").first.click()
    expect(a.get_by_text("Awaits approval")).to_be_visible()
    assert_accessible(a)
    a.get_by_role("link", name="Queue root.team").click()
    click(a, "Approve")
    expect(a.get_by_text("Approved by admin")).to_be_visible()
    publish(b)
    assert (newest_revision().author, newest_revision().approver) == ("editor", "admin")
    assert (team().maxapplications, team().resources.max, team().submitacl) == (7, {"vcore": "8"}, " ops")
