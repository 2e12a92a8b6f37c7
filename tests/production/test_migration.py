"""docs/migration.md, step by step, beside YuniKorn's and OpenShift's real webhooks. Opt-in."""

import base64
import re
import subprocess
from types import SimpleNamespace
from urllib.parse import urlsplit

from tests.production.kubelet import UNVERIFIED_PROBES
from tests.production.release import Release, memory_request, try_pod
from tests.production.workloads import CONTROLLERS, pods_of, roll, start_workload
from tests.support.kube import manifest, object_path
from tests.support.peers import AdmissionController, ClusterResourceOverride
from tests.support.processes import ROOT, eventually, program
from tests.support.traffic import Traffic
from tests.support.webhook import HANDOVER, forge, stamped_user
from ykconsole.engine.admission.overrides.record import RECORD_ANNOTATION
from ykconsole.engine.k8s.objects import USER_INFO
from ykconsole.engine.policy.upstream import CRO_LABEL

pytestmark = UNVERIFIED_PROBES

CRO = "clusterresourceoverrides.admission.autoscaling.openshift.io"
RATIOS = {"memoryRequestToLimitPercent": 50, "limitCPUToMemoryPercent": 200, "cpuRequestToLimitPercent": 25}
QUEUES = "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [{name: default}]}]}]"


def start_yunikorns_webhook(cluster, path):
    settings = {
        "queues.yaml": QUEUES,
        "admissionController.filtering.bypassNamespaces": "^kube-system$,^bypassed$",
        "admissionController.webHook.schedulerServiceAddress": urlsplit(cluster.scheduler_url).netloc,
    }
    cluster.create(manifest("v1", "ConfigMap", "yunikorn-defaults", "yunikorn", data=settings))
    labels = {"component": "admission-controller"}
    spec = {"selector": labels, "ports": [{"port": 443, "targetPort": "https"}]}
    cluster.create(manifest("v1", "Service", "yunikorn-admission-controller-service", "yunikorn", spec=spec))
    process = cluster.enter_context(AdmissionController(path, cluster))
    ports = {"https": urlsplit(process.url).port}
    cluster.services.endpoints.append(SimpleNamespace(ready=True, labels=labels, ip="127.0.0.1", ports=ports))
    return process


def start_openshifts_webhook(cluster, path):
    """Registered as its operator does it: failing closed, and for updates too."""
    process = cluster.enter_context(ClusterResourceOverride(path, cluster, RATIOS))
    rule = {
        "operations": ["CREATE", "UPDATE"],
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "resources": ["pods"],
    }
    entry = {
        "name": CRO,
        "clientConfig": {
            "url": process.url,
            "caBundle": base64.b64encode(process.ca_file.read_bytes()).decode(),
        },
        "rules": [rule],
        "namespaceSelector": {"matchLabels": {CRO_LABEL: "true"}},
        "failurePolicy": "Fail",
        "reinvocationPolicy": "IfNeeded",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    cluster.create(
        manifest("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", CRO, webhooks=[entry])
    )
    return process


def run_deletions_of_step(cluster, number):
    section = (ROOT / "docs/migration.md").read_text().split(f"\n## {number}. ")[1].split("\n## ")[0]
    for words in re.findall(r"^kubectl (delete .+)$", section, re.MULTILINE):
        command = [program("kubectl"), f"--kubeconfig={cluster.kubeconfig}", *words.split()]
        subprocess.run(command, env={"HOME": str(cluster.folder)}, check=True)


def test_following_the_guide_misses_and_refuses_no_pod(cluster, admission_program, cro_program):
    cluster.start_controllers(*CONTROLLERS)
    yunikorn = start_yunikorns_webhook(cluster, admission_program)
    openshift = start_openshifts_webhook(cluster, cro_program)
    namespace, bypassed = cluster.namespace(labels={CRO_LABEL: "true"}), cluster.namespace("bypassed")

    def outcome():
        created = try_pod(cluster, namespace)
        return (
            stamped_user(created),
            created["spec"]["schedulerName"],
            created["spec"]["containers"][0]["resources"],
        )

    eventually(lambda: outcome()[1] == "yunikorn" and memory_request(try_pod(cluster, namespace)) != "100Mi")
    theirs = outcome()
    deployment = start_workload(cluster, "Deployment", namespace)
    [old_pod] = pods_of(cluster, deployment)
    old_path = f"/api/v1/namespaces/{namespace}/pods/{old_pod['metadata']['name']}"
    admitted = []

    def was_handled(created):
        admitted.append(created)
        found = stamped_user(created), created["spec"]["schedulerName"], memory_request(created)
        return found == ("tenant-a", "yunikorn", "512Mi")

    with (
        Release(cluster) as release,
        Traffic(cluster, namespace, was_handled, clients=2, pause=0, dry_run=False) as traffic,
    ):

        def nothing_has_changed():
            eventually(lambda: outcome() == theirs)
            traffic.flow()
            assert traffic.failures == []
            assert try_pod(cluster, bypassed)["spec"]["schedulerName"] == "default-scheduler"
            answer = forge(cluster, namespace)  # YuniKorn's controller refuses it, and we replace it
            assert stamped_user(answer.json()) == "tenant-a" if answer.ok else "is not allowed" in answer.text
            cluster.patch(old_path, {"metadata": {"labels": {"seen": str(traffic.count)}}}, user="tenant-a")

        def standing_down():
            return len(release.status()["standingDown"])

        cluster.install()
        release.start_all()
        assert {each.spec["schedulerName"] for each in release.pods} == {"default-scheduler"}
        nothing_has_changed()

        release.run("adopt")
        release.run(
            "apply",
            "--draft",
            "-",
            input={"apiVersion": "v1", "kind": "ClusterResourceOverrideConfig", "spec": RATIOS},
        )
        [adopted] = release.call("GET", "changes")["results"]
        release.call("POST", f"changes/{adopted['id']}/take-over")
        release.call("PATCH", "settings", {"routing": {"enabled": True}})
        release.call("POST", "revisions", {"digest": release.call("GET", "draft")["digest"]})
        release.wait_for("loaded", target="policy")
        eventually(lambda: standing_down() == 2)
        nothing_has_changed()

        run_deletions_of_step(cluster, 4)
        eventually(lambda: standing_down() == 1)
        nothing_has_changed()
        yunikorn.stop()
        nothing_has_changed()

        run_deletions_of_step(cluster, 5)
        eventually(lambda: standing_down() == 0)
        openshift.kill()
        nothing_has_changed()
        assert RECORD_ANNOTATION in try_pod(cluster, namespace)["metadata"]["annotations"]

        # As a tool that replaces the whole object sends it: without the stamp.
        replaced = cluster.get(object_path(deployment))
        stamp = replaced["spec"]["template"]["metadata"].pop("annotations")[USER_INFO]
        del replaced["metadata"]["resourceVersion"]
        stored = cluster.call("PUT", object_path(deployment), replaced, user="tenant-b")
        assert stored["spec"]["template"]["metadata"]["annotations"][USER_INFO] == stamp
        replica_sets, [new_pod] = roll(cluster, deployment, 2, user="tenant-b")
        assert (replica_sets, stamped_user(new_pod)) == (2, "tenant-a")
        assert new_pod["spec"]["containers"][0]["resources"] == old_pod["spec"]["containers"][0]["resources"]

        eventually(lambda: cluster.request("GET", HANDOVER).status_code == 404)
        last = admitted[-1]["metadata"]["name"]
        eventually(lambda: release.call("GET", "pods", q=last)["results"])
        assert release.call("GET", "pods", escape="missed")["results"] == []
        assert [call for call in cluster.calls_by_our_accounts() if call[-1] == 403] == []
    assert traffic.failures == []
