"""The worker's steps, run one at a time in this process against a real API server."""

import base64
import gzip

import msgspec

from tests.support.drafts import draft_of
from tests.support.kube import manifest
from ykconsole.accounts.roles import Actor
from ykconsole.changes import publishing
from ykconsole.clients.kubernetes import configmap_path, connect
from ykconsole.delivery import drift, status, tasks, writing
from ykconsole.engine.policy import published
from ykconsole.engine.policy.document import Policy
from ykconsole.engine.queues.text import parse_queues

ADMIN = Actor("admin", "admin")
POLICY, CONFIGS, DEFAULTS = published.POLICY_CONFIGMAP, "yunikorn-configs", "yunikorn-defaults"
NAMESPACES = {POLICY: "ykconsole", CONFIGS: "yunikorn", DEFAULTS: "yunikorn"}
ROUTING = {"enabled": True}


def queues(*names, partitions=("default",), **settings):
    """The `spec.scheduler` of a policy with these queues under root."""
    root = {"name": "root", "submitacl": "*", "queues": [{"name": name, **settings} for name in names]}
    return {"partitions": [{"name": name, "queues": [root]} for name in partitions]}


def as_text(scheduler):
    return f"# kept by hand\n{msgspec.yaml.encode(scheduler).decode()}"


def packed(text):
    return base64.b64encode(gzip.compress(text.encode())).decode()


def publish(**spec):
    return publishing.apply(msgspec.convert(spec, Policy), ADMIN).revision


def leaves(config):
    return [queue.name for queue in config.partitions[0].queues[0].queues]


class Cluster:
    def __init__(self, kube, environment):
        self.kube, self.environment, self.client = kube, environment, connect(environment)
        self.scheduler = None  # the client through which the worker checks queues

    def path(self, name):
        return configmap_path(NAMESPACES[name], name)

    def put(self, name, data=None, **body):
        """Another writer's edit, merged into the ConfigMap."""
        item = manifest("v1", "ConfigMap", name, NAMESPACES[name], data=data or {}, **body)
        if not self.kube.submit(item).ok:
            self.kube.patch(self.path(name), item)

    def read(self, name):
        return self.client.find(self.path(name))

    def remove(self, *names):
        for name in names:
            self.client.delete(self.path(name))

    def live_revision(self):
        return published.decode(published.from_configmap(self.read(POLICY))).revision

    def live_queues(self, key="queues.yaml"):
        return leaves(parse_queues(self.read(CONFIGS)["data"][key]))

    def deliver(self):
        """One run of the delivery task. Returns each target's status."""
        writing.deliver(self.environment, self.client, self.scheduler)
        tasks._recorded.clear()
        tasks.record_run(tasks.deliver, None)
        return self.targets()

    def targets(self):
        return {target.name: target for target in status.current().targets}

    def drift(self, target):
        self.deliver()
        return next(found for found in drift.drifts() if found.target == target)


def publish_draft():
    return publishing.publish(ADMIN, "", draft_of("admin").digest)
