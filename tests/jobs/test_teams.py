"""A team is onboarded, and its lead splits its quota, in a browser with single sign-on."""

import json

import requests
import yaml
from playwright.sync_api import expect

from tests.accounts.conftest import issuer  # noqa: F401
from tests.jobs.steps import follow, go, save
from tests.support.browser import assert_accessible
from tests.support.kube import manifest, object_path, pod
from tests.support.processes import eventually
from tests.support.product import Product

OPERATOR = "system:serviceaccount:spark:operator"
USER_INFO = "yunikorn.apache.org/user.info"


def sign_on(open_page, product, provider, name, group):
    requests.put(f"{provider}/users/{name}", json={"groups": [group]}, timeout=30)
    page = open_page(product.url, other_hosts=[provider])
    # The provider's own form loads a stylesheet from the internet, so it is given a bare one.
    form = f'<link rel="icon" href="data:,"><form method="post"><button name="sub" value="{name}">Allow'
    authorize = page.request.get("/sign-in/sso/", max_redirects=0).headers["location"]
    page.route(authorize, lambda route: route.fulfill(body=form, content_type="text/html"), times=1)
    page.goto(authorize)
    page.get_by_role("button", name="Allow").click()
    page.wait_for_url(f"{product.url}/**")
    return page


def run_the_story(kube, folder, open_page, provider, name, scheduler=None):
    oidc = {"oidc_issuer": provider, "oidc_client_id": "ykconsole", "oidc_client_secret": "s3cret"}
    state = "loaded" if scheduler else "written"
    with Product(
        folder, kube, scheduler_url=scheduler and scheduler.url, oidc_admin_groups="platform", **oidc
    ) as product:
        product.start()
        root = {"name": "root", "queues": [{"name": "sibling"}]}
        product.publish(
            wait=False,
            routing={"enabled": True},
            identity={"operators": [f"^{OPERATOR}$"]},
            scheduler={"partitions": [{"name": "default", "queues": [root]}]},
        )
        product.wait_for(state, target="queues")

        admin = sign_on(open_page, product, provider, "ada", "platform")
        go(admin, "Teams")
        follow(admin, "Onboard a team")
        values = {"name": name, "namespaces": f"^{name}-", "members_groups": "staff", "leads_groups": "leads"}
        values |= {"guaranteed_vcore": "4", "max_vcore": "8", "max_other": "nvidia.com/gpu=2"}
        for field, value in values.items():
            admin.locator(f"main [name={field}]").fill(value)
        admin.get_by_role("button", name="Add to the change").click()
        expect(admin.locator("#part-1")).to_contain_text(f"root.{name}.default")
        for item in yaml.safe_load_all(admin.locator("#manifests").inner_text()):
            kube.create(item)
        kube.create(manifest("v1", "ServiceAccount", "default", f"{name}-jobs"))
        follow(admin, "Review the change")
        admin.get_by_role("button", name="Publish", exact=True).click()
        expect(admin.get_by_text("Published revision")).to_be_visible()

        lead = sign_on(open_page, product, provider, "lee", "leads")
        expect(lead.get_by_role("heading", level=1)).to_have_text(f"Team {name}")
        follow(lead, "Add a queue below")
        save(lead, name="spark", guaranteed_vcore="3", max_vcore="6")
        go(lead, "Your team's change")
        expect(lead.locator("#impact h2")).to_be_visible()
        assert_accessible(lead)
        lead.get_by_role("button", name="Publish").click()
        expect(lead.get_by_text("Published revision 3")).to_be_visible()
        (sibling,) = product.call("GET", "queues", q="sibling")["results"]
        assert lead.request.get(f"/queues/{sibling['id']}/").status == 404
        product.wait_for("loaded", target="policy")
        product.wait_for(state, target="queues")

        labels = {"spark-app-selector": "spark-1", "spark-role": "driver", "queue": "spark"}
        driver = kube.create(pod(f"{name}-jobs", "driver", labels, limits={"cpu": "1"}), user=OPERATOR)
        identity = json.loads(driver["metadata"]["annotations"][USER_INFO])
        assert (identity["user"], identity["groups"][-1]) == (
            f"system:serviceaccount:{name}-jobs:default",
            f"team-{name}",
        )
        assert product.call("POST", "explain", driver, user=OPERATOR)["queue"] == f"root.{name}.spark"
        if scheduler:
            eventually(lambda: kube.get(object_path(driver))["spec"].get("nodeName"))
            assert (
                scheduler.get("/partition/default/application/spark-1").json()["queueName"]
                == f"root.{name}.spark"
            )
        token = product.run("token", "create", "ci", "--role", "viewer", "--team", name).stdout.strip()
        caller = product.http.get(
            f"{product.url}/api/v1/whoami", headers={"Authorization": f"Bearer {token}"}
        )
        assert caller.json()["teams"] == {name: "member"}
        go(lead, "Pods")
        expect(lead.get_by_role("row").filter(has_text="driver")).to_have_count(1)


def test_without_the_scheduler(kube, tmp_path, open_page, issuer):  # noqa: F811
    run_the_story(kube, tmp_path, open_page, issuer, "ml")
