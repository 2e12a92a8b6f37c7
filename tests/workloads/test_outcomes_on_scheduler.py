"""Opt-in, about four minutes: every way to end, on the real scheduler, with restarts of both sides."""

import gzip
import json
import threading
import time
from contextlib import contextmanager

import pytest
from django.utils import timezone

from tests.support.kube import manifest, object_path, pod
from tests.support.peers import Scheduler as SchedulerProcess
from tests.support.processes import eventually
from tests.workloads import outcomes_story as story
from tests.workloads.outcomes_story import GPU
from tests.workloads.stage import environment_for
from tests.workloads.statuses import ended, now_text
from ykconsole.clients.kubernetes import KubernetesClient
from ykconsole.clients.yunikorn import SchedulerClient
from ykconsole.engine.k8s.objects import USER_INFO, YUNIKORN
from ykconsole.workloads.models import Application, Gap, Preemption
from ykconsole.workloads.observe.run import observe
from ykconsole.workloads.observe.usage import fill_gaps, follow_queues

QUEUES = "/api/v1/namespaces/yunikorn/configmaps/yunikorn-configs"


class Run:
    def __init__(self, kube, process, folder):
        self.kube, self.process, self.scenes, self.pod_events = kube, process, [], []
        environment = environment_for(folder, kube.kubeconfig, process.url)
        self.clients = environment, KubernetesClient(environment), SchedulerClient(process.url)
        self.revisions = []

    @contextmanager
    def kubelet(self):
        """Record every pod event, and stop each pod that is being deleted."""
        done, client = threading.Event(), KubernetesClient(self.clients[0])

        def work(version=self.kube.get("/api/v1/pods")["metadata"]["resourceVersion"]):  # noqa: B008
            while not done.is_set():
                for event in client.watch("/api/v1/pods", version, 1):
                    version, item = event.version, event.object
                    if not item:
                        continue
                    self.pod_events.append({"type": event.type, "object": item})
                    is_stopping = item["metadata"].get("deletionGracePeriodSeconds")
                    if is_stopping and item["status"]["phase"] in ("Pending", "Running"):
                        self.kube.request("PATCH", object_path(item) + "/status", {"status": ended(143)})
                        self.kube.request("DELETE", object_path(item), gracePeriodSeconds=0)

        (thread := threading.Thread(target=work)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def submit(self, app, name=None, queue="open", cpu=1, gpus=0, job=None, more=None, **spec):
        labels = {YUNIKORN + "app-id": app, YUNIKORN + "queue": f"root.{queue}"}
        annotations = {USER_INFO: json.dumps({"user": "editor", "groups": ["tenants"]})} | (more or {})
        limits = {"cpu": str(cpu), "memory": "2Gi"} | ({GPU: str(gpus)} if gpus else {})
        namespace = "lab" if queue in ("research", "scavenger") else "works"
        made = pod(namespace, name or app, labels, annotations, limits, schedulerName="yunikorn", **spec)
        made["spec"] |= {"restartPolicy": "Never", "terminationGracePeriodSeconds": 30}
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job or app, "uid": job or app}
        made["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        return object_path(self.kube.create(made))

    def start(self, *args, **options):
        return self.bound(self.submit(*args, **options))

    def bound(self, path):
        eventually(lambda: self.kube.get(path)["spec"].get("nodeName"), timeout=60)
        return path

    def end(self, path, exit_code=0, reason=None):
        if self.kube.request("GET", path).ok:  # it may have been preempted
            self.kube.patch(f"{path}/status", {"status": ended(exit_code, reason)})

    def publish(self, batch_cores):
        self.revisions.append([len(self.revisions) + 1, batch_cores, now_text()])
        story.store_revision(*self.revisions[-1])
        self.kube.patch(QUEUES, {"data": {"queues.yaml": json.dumps(story.queues(batch_cores))}})

    def watch_until(self, condition, timeout=60):
        def look():
            observe(*self.clients, seconds=1)
            follow_queues(self.clients[2], timezone.now())
            fill_gaps()
            return condition()

        eventually(look, timeout=timeout)
        self.record()

    def record(self):
        def get(path):
            return self.process.get(f"/partition/default/{path}").json()

        lists = {which: get(f"applications/{which}") or [] for which in ("active", "completed", "rejected")}
        core = {"events": self.process.get("/events/batch").json(), "queues": get("queues"), "usage": {}}
        cluster = {kind: self.kube.get(f"/api/v1/{kind}")["items"] for kind in ("namespaces", "nodes")}
        scene = {"cluster": cluster | {"persistentvolumeclaims": []}, "scheduler": core | lists}
        self.scenes.append(scene | {"at": timezone.now().isoformat(), "podEvents": len(self.pod_events)})


def latest(app_id):
    return Application.objects.get(app_id=app_id, latest=True)


@pytest.mark.django_db
def test_outcomes_preemptions_and_hours_are_right(scheduler_program, kube, tmp_path, api_as, request):
    kube.namespace("works")
    kube.namespace("lab")
    for name in "node-1", "node-2":
        kube.node(name, cpu="32", memory="128Gi")
        kube.patch(
            f"/api/v1/nodes/{name}/status", {"status": {"capacity": {GPU: "4"}, "allocatable": {GPU: "4"}}}
        )
    data = {"queues.yaml": json.dumps(story.queues(8))}
    kube.create(manifest("v1", "ConfigMap", "yunikorn-configs", "yunikorn", data=data))
    with SchedulerProcess(scheduler_program, kube) as process:
        run = Run(kube, process, tmp_path)
        with run.kubelet():
            tell_the_story(run)
    if request.config.getoption("--record"):
        recording = {"revisions": run.revisions, "scenes": run.scenes, "podEvents": run.pod_events}
        story.RECORDING.write_bytes(gzip.compress(json.dumps(recording).encode(), mtime=0))
    story.check_the_end(api_as("viewer"), run.pod_events)


def tell_the_story(run):
    run.publish(batch_cores=8)
    run.watch_until(lambda: True)
    pods = {name: run.submit(name) for name in ("success", "oom", "retried", "evicted", "survivor")}
    pods |= {job: run.submit("shared", job, job=job) for job in ("good", "bad")}
    too_large = run.submit("never-ran", cpu=100)
    batch = [run.submit("batch", f"batch-{n}", "batch", cpu=2) for n in range(4)]
    for path in (*pods.values(), *batch):
        run.bound(path)

    # A gang reserves two GPUs while its third placeholder waits, since `success-gpus` holds the other six.
    hog = [run.start("success", f"success-gpus-{n}", gpus=3) for n in range(2)]
    group = {"name": "workers", "minMember": 3, "minResource": {"cpu": "2", "memory": "2Gi", GPU: "1"}}
    more = {YUNIKORN + "task-group-name": "workers", YUNIKORN + "task-groups": json.dumps([group])}
    gang = [run.submit("gang", f"gang-{n}", cpu=2, gpus=1, more=more) for n in range(3)]
    run.watch_until(lambda: (latest("gang").state, latest("gang").used.get("vcore")) == ("Reserving", 4000))

    for path in (pods["success"], pods["good"], *hog):
        run.end(path)
    run.end(pods["oom"], 137, "OOMKilled")
    run.end(pods["bad"], 3)
    run.end(pods["retried"], 1)
    run.kube.delete(too_large)
    eviction = manifest("policy/v1", "Eviction", "evicted", "works")
    # The API server marks a pod as evicted only if it had started.
    run.kube.patch(pods["evicted"] + "/status", {"status": {"phase": "Running"}})
    run.kube.call("POST", pods["evicted"] + "/eviction", eviction)
    retry = run.start("retried", "retried-again")
    for path in gang:
        run.bound(path)
    run.watch_until(lambda: latest("gang").state == "Running" and latest("oom").outcome)

    for path in (retry, *gang):
        run.end(path)
    scavengers = [run.start("scavenger", f"scavenger-{n}", "scavenger", gpus=2) for n in range(4)]
    research = [run.submit("research", f"research-{n}", "research", gpus=2) for n in range(2)]
    run.watch_until(lambda: latest("research").used.get(GPU) == 4, timeout=90)

    # ykconsole is down while a maximum is lowered, and while a whole application comes and goes.
    run.publish(batch_cores=4)
    unwatched = run.start("unwatched", cpu=3)
    time.sleep(8)
    run.end(unwatched)
    run.kube.delete(unwatched)
    time.sleep(35)
    run.watch_until(lambda: Preemption.objects.count() == 4 and Gap.objects.filter(filled=True).exists())

    last = run.start("before-restart")
    run.watch_until(lambda: latest("before-restart").state == "Running")
    run.end(last)
    run.process.kill()
    run.process.start()
    run.watch_until(lambda: any(step.note for step in latest("survivor").timeline))
    for path in (pods["survivor"], *research, *scavengers, *batch):
        run.end(path)
    run.kube.delete(pods["success"])
    run.watch_until(lambda: latest("survivor").outcome)
    run.watch_until(lambda: not Application.objects.filter(finished_at=None).exists(), timeout=100)
