"""docs/tour.md, followed in Chromium against `ykconsole up --demo`."""

import re

from playwright.sync_api import expect

from tests.support.processes import ROOT
from tests.support.product import Product


def exactly(text):
    """The label of a required field also has an asterisk."""
    return re.compile(rf"^\s*{re.escape(text)}\*?\s*$")


class Reader:
    """Uses the console by the words on its pages, and notes each of them."""

    def __init__(self, page):
        self.page, self.main, self.words = page, page.get_by_role("main"), set()

    def open(self, section):
        self.click("link", section, within=self.page.get_by_role("navigation", name="Main"))
        expect(self.page.get_by_role("heading", level=1)).to_have_text(section)

    def click(self, role, name, within=None):
        self.words.add(name)
        (within or self.main).get_by_role(role).filter(has_text=exactly(name)).click()

    def field(self, label):
        self.words.add(label)
        return self.main.get_by_label(exactly(label))

    def choose(self, label, option):
        self.words.add(option)
        self.field(label).select_option(label=option)

    def sees(self, *texts, within=None):
        self.words.update(texts)
        for text in texts:
            # Whole words, so that "10 Pods" does not pass for "0 Pods".
            words = r"\s+".join(map(re.escape, text.split()))
            pattern = re.compile(rf"(?<!\w){words}(?!\w)")
            expect(within or self.main).to_contain_text(pattern, use_inner_text=True)


def start(reader, password):
    reader.page.goto("/")
    reader.page.get_by_label("Username").fill("admin")
    reader.page.get_by_label("Password").fill(password)
    reader.click("button", "Sign in")
    reader.sees("Dashboard", "Revision 4")


def look_at_the_open_changes(reader):
    reader.sees("3 open changes", within=reader.page.locator("#draft-banner"))
    reader.open("Open changes")
    reader.click("link", "Less CPU for training")
    reader.sees("Take over")


def add_an_override(reader):
    reader.open("Overrides")
    reader.click("link", "Add override")
    reader.field("Name").fill("shop")
    reader.field("Namespace pattern").press_sequentially("^shop$")
    reader.field("Memory request, % of memory limit").fill("50")
    reader.field("CPU request, % of CPU limit").fill("25")
    reader.sees("Matches 1 of 9 namespaces")
    reader.click("button", "Save")
    reader.sees("Saved override shop in the draft")


def try_it_on_one_pod(reader):
    reader.open("Explain")
    reader.field("Namespace").fill("shop")
    reader.choose("Policy", "Draft")
    reader.click("button", "Explain")
    reader.sees("Runs", "root.web.shop", "Step by step", "What changes in the pod")
    reader.sees("Override shop (priority 40) applies")
    reader.sees("50% of the memory limit is 2Gi", "25% of the CPU limit is 500m")


def check_the_impact(reader):
    reader.open("Review and publish")
    reader.sees("1 change", "Impact", "Safe", "-19.5 cores", "-21 GiB", "16 Pods resized", "6 QoS changes")
    reader.sees("Override shop turns 6 Guaranteed pods Burstable")
    reader.click("button", "Leave Guaranteed pods alone")
    reader.sees("skipGuaranteed: true", "-15 cores", "10 Pods resized", "0 QoS changes")


def publish(reader):
    reader.field("Message").fill("Overcommit the shop")
    reader.click("button", "Publish")
    reader.sees("Published revision 5")
    reader.sees("Loaded", within=reader.page.locator("#revision-state"))
    reader.sees("Nothing to deliver")


def roll_back_from_the_history(reader):
    rows = reader.main.get_by_role("row")
    reader.open("Revisions")
    reader.sees("Current", within=rows.filter(has_text="Overcommit the shop"))
    reader.click("link", "Roll back", within=rows.filter(has_text="Revision 4"))
    reader.sees("Roll back to revision 4", "Removed", "+15 cores")
    reader.click("button", "Roll back")
    reader.sees("Published revision 6")
    reader.sees("Loaded", within=reader.page.locator("#revision-state"))

    reader.open("Overrides")
    expect(rows.filter(has_text="services-trial")).to_have_count(1)
    expect(rows.filter(has_text="shop")).to_have_count(0)
    reader.words.add("Setup and access")
    reader.page.get_by_text("Setup and access").click()
    reader.open("Audit log")
    reader.sees("revision.publish", "revision.rollback")


def test_the_tour_leads_from_a_first_override_to_its_rollback(tmp_path, open_page):
    with Product(tmp_path) as product:
        product.start("up", "--demo")
        reader = Reader(open_page(product.url))
        start(reader, product.password)
        look_at_the_open_changes(reader)
        add_an_override(reader)
        try_it_on_one_pod(reader)
        check_the_impact(reader)
        publish(reader)
        roll_back_from_the_history(reader)
        reader.page.close()  # before the console stops, or a request under way would fail

    # The tour puts in bold whatever it quotes from the screen.
    tour = " ".join((ROOT / "docs/tour.md").read_text().split())
    assert set(re.findall(r"\*\*(.+?)\*\*", tour)) == reader.words
