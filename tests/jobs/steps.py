"""What an administrator does in the browser, a step at a time."""

from playwright.sync_api import expect

from tests.support.processes import eventually
from tests.support.product import policy

ROUTING = {"enabled": True}
LIMITS = {"cpu": "2", "memory": "4Gi"}


def go(page, section):
    menu = page.get_by_role("navigation", name="Main")
    if menu.locator("details:not([open])").filter(has_text=section).count():
        menu.locator("summary").click()
    menu.get_by_role("link", name=section, exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(section)


def follow(page, name):
    page.get_by_role("main").get_by_role("link", name=name).first.click()
    page.wait_for_load_state()


def save(page, **values):
    """Fill in the fields that have these names, and save the form."""
    for name, value in values.items():
        field = page.locator(f"main [name={name}]")
        if isinstance(value, bool):
            field.set_checked(value)
        elif field.evaluate("element => element.tagName") == "SELECT":
            field.select_option(value)
        else:
            field.fill(value)
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#draft-banner")).to_contain_text("Unpublished changes")
    expect(page.locator(".is-invalid")).to_have_count(0)


def review(page):
    """Open the review page, and return its impact once that has arrived."""
    go(page, "Review and publish")
    expect(impact := page.locator("#impact")).to_contain_text("replayed as if created again")
    return impact


def publish(page, message, until="Loaded"):
    page.get_by_label("Message").fill(message)
    page.get_by_role("button", name="Publish", exact=True).click()
    delivered(page, until)


def delivered(page, until="Loaded"):
    expect(page.get_by_text("Published revision")).to_be_visible()
    expect(page.locator("#revision-state")).to_have_text(until)


def mirrored(product, namespace, pods=0):
    """Wait until the worker has seen the namespace, with this many pods."""

    def seen():
        rows = product.call("GET", "draft/impact/namespaces", limit=1000)["results"]
        found = sum(row["now"]["pods"] for row in rows if row["name"] == namespace)
        probe = {"kind": "Pod", "spec": {"containers": [{"name": "main"}]}}
        steps = product.call("POST", "explain", probe, namespace=namespace)["steps"]
        return found == pods and not any("is not known" in step["message"] for step in steps)

    eventually(seen, interval=0.2)


def start_from(product, **spec):
    product.call("PUT", "policy", policy(**spec), discard_draft=True)
    product.wait_for("loaded", target="policy")
    if "scheduler" in spec:
        product.wait_for("written", target="queues")


def override(name, namespace, **settings):
    return {"name": name, "namespaceSelector": {"pattern": f"^{namespace}"}, **settings}


def requests_of(stored):
    return stored["spec"]["containers"][0]["resources"]["requests"]


def admitted(kube, item, **options):
    return kube.create(item, dryRun="All", **options)
