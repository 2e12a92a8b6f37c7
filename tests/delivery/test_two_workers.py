"""Two real workers on PostgreSQL and a real API server, driven by the commands over REST."""

from tests.delivery.cluster import CONFIGS, as_text, queues
from tests.support.kube import manifest
from tests.support.processes import eventually
from tests.support.product import Product
from ykconsole.clients.kubernetes import configmap_path

PATH, KEY = configmap_path("yunikorn", CONFIGS), "admissionController.filtering.bypassNamespaces"


def test_their_own_writes_are_never_drift_and_an_outside_edit_is_audited_once(tmp_path, kube, postgres):
    data = {"queues.yaml": as_text(queues("q0")), KEY: "^a$", "admissionController.typo": "x"}
    kube.create(manifest("v1", "ConfigMap", CONFIGS, "yunikorn", data=data))
    with Product(tmp_path, kube, database_url=postgres.create_database()) as product:
        remote = {"server": product.url, "token": product.token, "database_url": "unused"}
        product.start("console")
        for _ in range(2):
            product.start("worker", "--lane=delivery")

        def audited(text):
            return [entry["action"] for entry in product.call("GET", "audit", q=text)["results"]]

        assert "typo: is left out" in product.run("adopt", **remote).stderr
        product.run("apply", "-", input=product.run("export", "--draft", **remote).stdout, **remote)
        for number in range(1, 16):
            product.run("apply", "-", "-m", f"Änderung {number}", input=queues(f"q{number % 4}"), **remote)
        product.wait_for("written", "queues")
        assert (audited("the worker"), audited("äNDERUNG 15 apply token:tes")[:1]) == ([], ["revision.apply"])

        edit = {"queues.yaml": as_text(queues("q2")), KEY: "^b$"}
        kube.patch(PATH, {"data": edit})
        product.wait_for("drift", "queues")
        assert "Drift in" in product.run("rollback", 2, "--wait", status=1, **remote).stderr
        eventually(lambda: KEY in product.run("status", **remote).stdout)
        assert sorted(audited("the worker")) == ["drift.detect", "setting.ignore"]
        assert kube.get(PATH)["data"].items() >= edit.items()
