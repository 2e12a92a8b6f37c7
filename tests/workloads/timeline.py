"""A cluster whose pods, applications and clock a test moves by hand."""

import json
import uuid
from datetime import timedelta

from django.utils import timezone

from tests.workloads.statuses import ended, now_text
from ykconsole.engine.k8s.objects import USER_INFO
from ykconsole.workloads.models import Source
from ykconsole.workloads.observe.run import observe
from ykconsole.workloads.observe.usage import fill_gaps, follow_queues

GPU = "example.com/gpu"


class Timeline:
    """It begins three hours before a midnight, four days ago."""

    def __init__(self, stage, monkeypatch):
        self.stage, self.clients = stage, stage.clients()
        self.now = self.began = timezone.now().replace(
            hour=21, minute=0, second=0, microsecond=0
        ) - timedelta(days=4)
        monkeypatch.setattr(timezone, "now", lambda: self.now)

    def look(self):
        observe(*self.clients, seconds=0, clock=lambda: self.now)
        follow_queues(self.clients[2], self.now)
        fill_gaps()

    def wait(self, **span):
        """Let time pass with nothing watching."""
        self.now += timedelta(**span)

    def watch(self, **span):
        """Let time pass in which the worker sees no change."""
        self.wait(**span)
        Source.objects.update(fresh_at=self.now)

    def namespace(self, name, labels=None, **metadata):
        metadata = {"name": name, "uid": name, "creationTimestamp": now_text(self.began), **metadata}
        self.stage.put("namespaces", {"metadata": metadata | {"labels": labels or {}}})

    def pod(self, app="job", name=None, requests=None, namespace="lab", annotations=None, **spec):
        metadata = {"name": name or app, "namespace": namespace, "uid": str(uuid.uuid4())}
        metadata |= {"creationTimestamp": now_text(self.now), "labels": {"applicationId": app}}
        metadata["annotations"] = {USER_INFO: '{"user":"editor"}'} | (annotations or {})
        containers = [{"name": "main", "resources": {"requests": requests or {"cpu": "2", GPU: "1"}}}]
        spec = {"schedulerName": "yunikorn", "containers": containers} | spec
        self.stage.put("pods", pod := {"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}})
        return pod

    def bind(self, pod):
        scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": now_text(self.now)}
        pod["spec"]["nodeName"], pod["status"] = "node-1", {"phase": "Running", "conditions": [scheduled]}
        self.stage.put("pods", pod)
        return pod

    def end(self, pod, exit_code=0, reason=None):
        pod["status"] |= ended(exit_code, reason, self.now)
        self.stage.put("pods", pod)

    def delete(self, pod):
        pod["metadata"] |= {"deletionTimestamp": now_text(self.now), "deletionGracePeriodSeconds": 0}
        self.stage.put("pods", pod)
        self.stage.remove("pods", pod["metadata"]["uid"])

    def report(self, app="job", queue="root.lab", holds=(), asks=()):
        """Have the scheduler list the application as Running, with these pods."""
        nanos = int(self.now.timestamp()) * 10**9
        known = self.stage.active.get(app)
        log = [
            {"time": nanos + n, "applicationState": state} for n, state in enumerate(("Accepted", "Running"))
        ]
        listed = json.loads(known) if known else {"submissionTime": nanos, "stateLog": log}
        listed |= {"applicationID": app, "applicationState": "Running", "queueName": queue, "user": "editor"}
        listed["allocations"] = [{"allocationKey": p["metadata"]["uid"], "nodeId": "node-1"} for p in holds]
        listed["requests"] = [{"allocationKey": p["metadata"]["uid"]} for p in asks]
        self.stage.list_active(listed)
        self.stage.events.append({"type": 2, "objectID": app, "timestampNano": nanos})

    def queue(self, used=0, pending=0, present=True):
        amounts = {
            "allocatedResource": {GPU: used} if used else {},
            "pendingResource": {GPU: pending} if pending else {},
        }
        children = [{"queuename": "root.lab", "isLeaf": True, **amounts}] if present else []
        self.stage.queues = {"queuename": "root", "isManaged": True, "children": children, **amounts}
        self.stage.events.append({"type": 4})
        self.look()
