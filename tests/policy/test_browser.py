from playwright.sync_api import expect

from tests.policy.conftest import EXAMPLES, queue, tree
from tests.support.browser import assert_accessible
from tests.support.drafts import draft_of, rows, set_draft
from ykconsole.policy.views.tree import TREE_PAGE_SIZE


def save(page):
    page.get_by_role("button", name="Save").click()


def rule_kinds():
    return [rule.name for rule in draft_of("editor").policy.scheduler.partitions[0].placementrules]


def test_a_scheduler_section_is_built_from_nothing(page_as):
    page = page_as("editor")
    page.goto("/queues/")
    page.get_by_role("button", name="Start from YuniKorn's defaults").click()
    page.get_by_role("link", name="Add queue").click()
    page.get_by_label("Name", exact=False).first.fill("analytics")
    page.get_by_label("Holds queues").check()
    page.get_by_label("Guaranteed memory").first.fill("1.5Gi")
    save(page)
    memory = page.get_by_label("Guaranteed memory").first
    expect(memory).to_be_focused()
    expect(page.get_by_text("write 1536Mi")).to_be_visible()
    assert_accessible(page)
    memory.fill("1536Mi")
    save(page)
    expect(page.get_by_role("row").filter(has_text="analytics")).to_contain_text("1.5 GiB")

    page.get_by_role("link", name="Placement rules").click()
    page.get_by_role("button", name="Add the parentqueue preset").click()
    expect(
        page.locator("[data-rule]").filter(has_text="root.<namespace.parentqueue>.<namespace>")
    ).to_be_visible()
    assert_accessible(page)


def test_rules_reorder_by_keyboard_and_by_drag(page_as):
    rules = [{"name": "provided"}, {"name": "user"}, {"name": "tag", "value": "namespace"}]
    set_draft(tree(placementrules=rules), "editor")
    page = page_as("editor")
    page.goto("/rules/")
    page.get_by_role("button", name="Move rule 1 down").focus()
    for place in (2, 3):
        page.keyboard.press("Enter")
        expect(page.locator("#rule-status")).to_have_text(f"Moved the provided rule to place {place} of 3.")
        expect(page.get_by_role("button", name=f"Move rule {place} down")).to_be_focused()
        expect(page.locator(".htmx-settling")).to_have_count(0)
    assert rule_kinds() == ["user", "tag", "provided"]

    page.locator(".grip").nth(1).drag_to(page.locator("[data-rule]").first)
    expect(page.locator("#rule-status")).to_have_text("Moved the tag rule to place 1 of 3.")
    assert rule_kinds() == ["tag", "user", "provided"]


def test_a_large_tree_unfolds_and_is_searched_on_demand(page_as):
    wide = {"name": "wide", "queues": [{"name": f"q{number}"} for number in range(TREE_PAGE_SIZE + 20)]}
    set_draft(tree(*({"name": f"t{number}"} for number in range(20)), wide), "viewer")
    page = page_as("viewer")
    page.goto("/queues/")
    lines, toggle = page.locator("tr[id]"), page.get_by_role("button", name="Queues below root.wide")
    expect(lines).to_have_count(22)
    toggle.click()
    expect(toggle).to_have_attribute("aria-expanded", "true")
    page.get_by_role("button", name="Show more (20 left)").click()
    expect(lines).to_have_count(22 + TREE_PAGE_SIZE + 20)
    toggle.click()
    expect(lines).to_have_count(22)
    page.get_by_role("searchbox").fill("wide.q69")
    expect(lines).to_have_count(1)
    page.get_by_role("link", name="root.wide.q69").click()
    expect(page.get_by_label("Parent queue")).to_be_disabled()


def test_a_pattern_is_judged_as_it_is_typed(page_as):
    page = page_as("editor")
    page.goto("/patterns/")
    expect(page.get_by_text("^kube-system$")).to_be_visible()
    page.get_by_role("link", name="Add pattern").click()
    page.locator("#id_pattern").fill("^tenant-(")
    expect(page.locator("#pattern-matches")).to_contain_text("not a valid RE2 pattern")
    page.locator("#id_pattern").fill("^tenant-")
    expect(page.locator("#pattern-matches")).to_contain_text("The pattern is valid")
    assert_accessible(page)
    save(page)
    expect(page.get_by_role("link", name="^tenant-", exact=True)).to_be_visible()


def test_a_file_is_uploaded_into_the_draft(page_as):
    page = page_as("editor")
    page.goto("/import/")
    page.get_by_label("Upload a file").set_input_files(EXAMPLES / "cluster-resource-override.yaml")
    page.get_by_role("button", name="Import into the draft").click()
    expect(page.get_by_text("Imported into the draft.")).to_be_visible()
    assert rows("override")[0].part.name == "cluster"
    assert_accessible(page)


def test_the_pages_are_accessible(page_as, sample):
    page = page_as("editor")
    analytics = f"/queues/{queue('root.analytics').pk}/"
    forms = ["/overrides/add/", "/settings/", analytics, f"/rules/{rows('rule')[-1].pk}/"]
    for url in ["/overrides/", "/patterns/", "/queues/", *forms]:
        page.goto(url)
        assert_accessible(page)
