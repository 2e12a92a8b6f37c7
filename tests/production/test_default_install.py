"""The chart with no values, from the first sign-in to the uninstall, beside the real controller manager.

The tests share one installation, and run in the order of its life.
"""

import re
import shlex
import shutil
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPSConnection

import pytest

from tests.production.cluster import CHART
from tests.production.kubelet import UNVERIFIED_PROBES
from tests.production.release import (
    QUEUES,
    Release,
    memory_request,
    tenant_namespace,
    try_pod,
)
from tests.production.workloads import CONTROLLERS, KINDS, pods_of, roll, start_workload
from tests.support.kube import manifest, object_path, pod
from tests.support.processes import ROOT, eventually
from tests.support.webhook import HANDOVER, MUTATING, POLICY, VALIDATING, forge, stamped_user
from webhook.state import OVERRIDE_REGISTRATION

pytestmark = UNVERIFIED_PROBES

ALERTS = (CHART / "files/alerts.yaml").read_text()


def call_twice_a_minute_apart(replica):
    unverified = ssl.create_default_context()
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    statuses = []
    with closing(HTTPSConnection(replica.ip, replica.ports["webhook"], context=unverified)) as connection:
        connection.connect()
        connection.auto_open = False
        for pause in (0, 60):
            time.sleep(pause)
            connection.request("GET", "/healthz")
            (response := connection.getresponse()).read()
            statuses.append(response.status)
    return statuses


@pytest.fixture(scope="module")
def release(cluster):
    cluster.start_controllers(*CONTROLLERS, "garbagecollector")
    with Release(cluster) as release, ThreadPoolExecutor() as background:
        release.notes = cluster.install()
        release.older = start_workload(cluster, "Deployment", tenant_namespace(cluster))
        pods_of(cluster, release.older)
        release.bring_up(50)
        # The minute passes while the other tests run.
        release.idle_connection = background.submit(call_twice_a_minute_apart, release.running("webhook")[0])
        eventually(lambda: stamped_user(try_pod(cluster, release.older["metadata"]["namespace"])))
        yield release


def exec_words(text, containing):
    """What the one `kubectl exec` command in a text with these words would run in the console."""
    commands = re.findall(r"exec (?:-i )?deploy/ykconsole-console -- ((?:[^'\n<>|]|'[^']*')+)", text)
    [command] = {each.strip() for each in commands if containing in each}
    return shlex.split(command)


def test_the_notes_lead_to_a_password_that_signs_in(release):
    password = release.console.exec(*exec_words(release.notes, "password")).decode().strip()
    form = release.http.get(release.url)
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', form.text)[1]
    answer = release.http.post(
        form.url,
        {"login": "admin", "password": password, "csrfmiddlewaretoken": token},
        cookies=dict(form.cookies),
        allow_redirects=False,
    )
    release.http.cookies.clear()
    assert (answer.status_code, answer.headers["Location"]) == (302, "/")


def test_every_probe_passes(release):
    for running in release.pods:
        assert running.passes("startupProbe")
        assert running.passes("livenessProbe")
    worker = release.console.spec["containers"][1]
    eventually(lambda: release.console.exec(*worker["livenessProbe"]["exec"]["command"], container=worker))


def test_the_alerts_read_metrics_that_exist(release):
    exposed = release.running("webhook")[0].request("GET", "/metrics").text
    token = {"Authorization": f"Bearer {release.token}"}
    exposed += release.console.request("GET", "/metrics", headers=token).text
    used = set(re.findall(r"\bykconsole_\w+", ALERTS))
    assert used
    assert used - set(re.findall(r"^(?:# TYPE )?(\w+)", exposed, re.MULTILINE)) == set()


@pytest.mark.parametrize("kind", KINDS)
def test_a_workloads_pods_carry_its_creator(cluster, release, kind):
    workload = start_workload(cluster, kind, tenant_namespace(cluster))
    for each in pods_of(cluster, workload):
        assert (stamped_user(each), each["spec"]["schedulerName"]) == ("tenant-a", "yunikorn")
        assert memory_request(each) == "50Mi"


def test_a_rollout_makes_exactly_one_replica_set_and_keeps_the_creator(cluster, release):
    deployment = start_workload(cluster, "Deployment", tenant_namespace(cluster))
    for version in (2, 3):
        replica_sets, pods = roll(cluster, deployment, version, user="tenant-b")
        assert replica_sets == version
        assert {stamped_user(each) for each in pods} == {"tenant-a"}


def test_so_does_that_of_a_deployment_from_before_the_install(cluster, release):
    replica_sets, pods = roll(cluster, release.older, 2, user="tenant-b")
    assert replica_sets == 2
    assert {each["spec"]["schedulerName"] for each in pods} == {"yunikorn"}


def test_a_rotated_token_is_picked_up(cluster, release):
    revoked = [(each.folder / "token").read_text() for each in release.pods]
    for each in release.pods:
        each.rotate_token()
    for token in revoked:  # the API server remembers a good token for some seconds
        headers = {"Authorization": f"Bearer {token}"}
        eventually(lambda headers=headers: cluster.request("GET", "/api", headers=headers).status_code == 401)
    release.deliver(40)
    release.adopt_and_discard()


def versions_of_what_we_write(cluster):
    return [cluster.get(path)["metadata"]["resourceVersion"] for path in (POLICY, QUEUES)]


def test_a_restored_database_overwrites_nothing(cluster, release):
    guide = (ROOT / "docs/install.md").read_text()
    release.deliver(35)
    backup = release.console.exec(*exec_words(guide, "ykconsole backup"))
    release.deliver(30)
    written = versions_of_what_we_write(cluster)

    release.console.exec(*exec_words(guide, "restore - --replace"), input=backup)
    for target in ("policy", "queues"):
        release.wait_for("drift", target=target)
    assert versions_of_what_we_write(cluster) == written
    assert memory_request(try_pod(cluster, tenant_namespace(cluster))) == "30Mi"

    for target in ("policy", "queues"):
        release.resolve_drift(target, "overwrite")
    release.wait_until_delivered(35)


def test_an_empty_database_overwrites_nothing_and_can_adopt_what_runs(cluster, release):
    release.deliver(25)
    policy, written = release.call("GET", "policy"), versions_of_what_we_write(cluster)
    release.console.close()
    shutil.rmtree(release.console.volume("data"))
    release.start("console").wait()
    del release.token

    release.publish(wait=False, routing={"enabled": False})
    release.wait_for("drift", target="policy")
    assert versions_of_what_we_write(cluster) == written

    release.resolve_drift("policy", "adopt")
    release.call("POST", "revisions", {"digest": release.call("GET", "draft")["digest"]})
    release.wait_until_delivered(25)
    assert release.call("GET", "policy") == policy


def test_a_connection_that_was_idle_for_a_minute_still_works(release):
    assert release.idle_connection.result() == [200, 200]


def test_with_every_replica_down_pods_are_admitted_forgeries_refused_and_the_missed_listed(cluster, release):
    namespace = tenant_namespace(cluster)
    before = cluster.create(pod(namespace), user="tenant-a")
    for replica in release.running("webhook"):
        replica.close()
    time.sleep(4)  # a pod created just after a revision or its namespace is given the benefit of the doubt

    missed = [cluster.create(pod(namespace), user="tenant-a") for _ in range(10)]
    assert {each["spec"]["schedulerName"] for each in missed} == {"default-scheduler"}
    refusal = forge(cluster, namespace)
    assert (refusal.status_code, "failed calling webhook" in refusal.text) == (500, True)
    counted = cluster.request("GET", "/metrics").text
    for metric, names in re.findall(r'(apiserver_\w+){name=~"(.+?)"', ALERTS):
        assert re.search(f'^{metric}{{.*name="{names}"', counted, re.MULTILINE), "its alert would not fire"

    release.start("webhook").wait()
    assert stamped_user(before) == stamped_user(cluster.create(pod(namespace), user="tenant-a")) == "tenant-a"

    def listed():
        found = release.call("GET", "pods", escape="missed", namespace=namespace)["results"]
        return sorted(each["name"] for each in found)

    eventually(lambda: listed() == sorted(each["metadata"]["name"] for each in missed))


def test_the_chart_lets_a_replica_stand_down_and_take_over(cluster, release):
    old = manifest("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", OVERRIDE_REGISTRATION)
    cluster.create(old)
    eventually(lambda: cluster.get(HANDOVER)["metadata"]["ownerReferences"])
    namespace = tenant_namespace(cluster)
    eventually(lambda: memory_request(try_pod(cluster, namespace)) == "100Mi")
    cluster.delete(object_path(old))
    eventually(lambda: memory_request(try_pod(cluster, namespace)) == "25Mi")
    eventually(lambda: cluster.request("GET", HANDOVER).status_code == 404)


def test_no_call_of_any_role_was_forbidden(cluster, release):
    calls = cluster.calls_by_our_accounts()
    assert {account for account, *_ in calls} == {"ykconsole-console", "ykconsole-webhook"}
    assert [call for call in calls if call[-1] == 403] == []


def test_an_uninstall_leaves_no_registration_even_while_a_replica_still_runs(cluster, release):
    assert release.running("webhook")
    assert all(cluster.request("GET", path).ok for path in (MUTATING, VALIDATING))
    cluster.uninstall()
    eventually(lambda: {cluster.request("GET", path).status_code for path in (MUTATING, VALIDATING)} == {404})
    namespace = tenant_namespace(cluster)
    eventually(lambda: forge(cluster, namespace).ok)
    assert cluster.get("/api/v1/namespaces/ykconsole/persistentvolumeclaims/ykconsole-console")
