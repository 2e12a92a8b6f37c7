"""The page shell and the account pages, in Chromium."""

import re

from playwright.sync_api import expect

from tests.support.accounts import PASSWORD
from tests.support.browser import NARROW, assert_accessible, sign_in
from ykconsole.accounts.models import User
from ykconsole.accounts.tokens import create_token

MARKUP = '<img src=x onerror="alert(1)">'


def test_an_admin_adds_a_user_who_makes_and_revokes_a_token(page_as, open_page, live_server):
    admin = page_as("admin")
    admin.goto("/users/")
    admin.get_by_role("link", name="Add user").click()
    admin.get_by_label("Username").fill("tenant-a")
    admin.get_by_label("Password").fill("short")
    admin.get_by_role("button", name="Add user").click()
    expect(admin.get_by_text("This password is too short")).to_be_visible()
    expect(admin.get_by_label("Username")).to_have_value("tenant-a")
    expect(admin.get_by_label("Password")).to_be_focused()
    assert_accessible(admin)
    admin.get_by_label("Password").fill(PASSWORD)
    admin.keyboard.press("Enter")
    expect(admin.get_by_text("Added tenant-a.")).to_be_visible()

    page = open_page(live_server.url)
    sign_in(page, "tenant-a")
    page.goto("/tokens/")
    expect(page.get_by_text("No tokens yet")).to_be_visible()
    expect(page.get_by_role("link", name="Users", include_hidden=True)).to_have_count(0)
    page.get_by_role("link", name="Create token").click()
    page.get_by_label("Name").fill(MARKUP)
    page.get_by_role("button", name="Create token").click()
    headers = {"Authorization": f"Bearer {page.locator('#secret').inner_text()}"}
    assert page.request.get("/api/v1/whoami", headers=headers).json()["name"] == "tenant-a"
    page.goto("/tokens/")
    page.get_by_role("link", name="Revoke").click()
    page.get_by_role("button", name="Revoke token").click()
    expect(page.get_by_text(f"Revoked {MARKUP}.")).to_be_visible()
    assert page.request.get("/api/v1/whoami", headers=headers).status == 401
    page.goto("/users/")
    expect(page.get_by_text("You need the admin role")).to_be_visible()

    admin.goto("/audit/")
    expect(admin.get_by_role("row").filter(has_text="token.revoke")).to_contain_text(MARKUP)
    assert_accessible(admin)


def test_a_list_is_searched_from_the_keyboard_and_keeps_its_order(page_as):
    User.objects.bulk_create(User(username=f"tenant-{n:02}", role="viewer") for n in range(60))
    page = page_as("admin")
    page.goto("/users/?sort=-username")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to content")).to_be_focused()
    page.keyboard.press("/")
    page.keyboard.type("tenant-1")
    expect(page.get_by_text("of 10")).to_be_visible()
    expect(page.locator("tbody a").first).to_have_text("tenant-19")
    page.reload()
    expect(page.get_by_label("Search")).to_have_value("tenant-1")
    page.get_by_label("Role").select_option("editor")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    page.get_by_label("Search").fill("x" * 9000)
    expect(page.get_by_role("alert")).to_contain_text("The URL is longer than")
    page.get_by_label("Search").fill("")
    expect(page.locator("#request-error")).to_be_hidden()


def test_the_theme_follows_the_system_until_chosen_and_a_phone_gets_a_menu(page_as):
    page = page_as("viewer")
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size(NARROW)
    page.goto("/password/")
    expect(page.locator("html")).to_have_attribute("data-bs-theme", "dark")
    page.get_by_label("Switch between light and dark").click()
    expect(page.get_by_role("link", name="API tokens")).to_be_hidden()
    page.get_by_label("Menu", exact=True).click()
    page.get_by_text("Setup and access").click()
    page.get_by_role("link", name="API tokens").click()
    expect(page).to_have_title("API tokens · ykconsole")
    expect(page.locator("html")).to_have_attribute("data-bs-theme", "light")
    page.get_by_label("Account: viewer").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page).to_have_url(re.compile("/sign-in/$"))


def test_the_api_browser_sends_a_write_as_the_user(page_as):
    token, _ = create_token("old", "viewer")
    page = page_as("admin")
    page.goto("/api-browser/")
    page.get_by_placeholder("Filter by tag").fill("tokens")
    operation = page.locator("#operations-tokens-tokens_destroy")
    operation.wait_for()
    assert_accessible(page)
    operation.get_by_role("button").first.click()
    operation.get_by_role("button", name="Try it out").click()
    operation.get_by_placeholder("id").fill(str(token.pk))
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table")).to_contain_text("204")
