"""Reads a recorded state into the mirror, as the worker would, and asks the product for its forecasts."""

import json
import re
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial

import msgspec
from django.db import transaction
from django.utils import timezone

from tests.differential.cluster import CONFIGS
from tests.workloads.stage import Stage
from ykconsole.accounts.roles import COMMAND_LINE
from ykconsole.changes.impact import preview
from ykconsole.delivery import status
from ykconsole.delivery.confirming import confirm_replicas, confirm_scheduler
from ykconsole.delivery.targets import MARKER
from ykconsole.delivery.writing import deliver
from ykconsole.engine.policy.document import Policy, digest
from ykconsole.engine.yaml.manifests import read_workload
from ykconsole.explain.live import explain_live
from ykconsole.policy.models import Revision
from ykconsole.workloads.freshness import freshness
from ykconsole.workloads.models import Source
from ykconsole.workloads.observe.run import observe
from ykconsole.workloads.observe.usage import follow_queues

TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")
NANOSECONDS = re.compile(r"(?<=: )[1-4]\d{18}\b")
MILLISECONDS = re.compile(r'(?<="startTime": )\d{13}\b')


def moved_to_now(state):
    """The state with all its times moved, so that its pods are as old as when it was recorded."""
    seconds = int((timezone.now() - datetime.fromisoformat(state["at"])).total_seconds())

    def later(found):
        moment = datetime.fromisoformat(found[0])
        return (moment + timedelta(seconds=seconds)).isoformat() if moment.year > 1970 else found[0]

    text = TIMESTAMP.sub(later, json.dumps(state))
    text = NANOSECONDS.sub(lambda found: str(int(found[0]) + seconds * 10**9), text)
    return json.loads(MILLISECONDS.sub(lambda found: str(int(found[0]) + seconds * 10**3), text))


def _for_stage(state):
    replies = state["scheduler"]
    each_one = {
        f"usage/{kind}/{usage[f'{kind}Name']}": usage
        for kind in ("user", "group")
        for usage in replies[f"usage/{kind}s"]
    }
    core = {which: replies[f"applications/{which}"] for which in ("active", "completed", "rejected")}
    core |= {"queues": replies["queues"], "usage": replies | each_one}
    core["events"] = {"InstanceUUID": "recorded", "EventRecords": []}
    return {"cluster": state["cluster"], "scheduler": core}


def _delivery_reply(recorded, path):
    """The stage has no ConfigMaps, and no configuration of its own."""
    if path in recorded:
        return 200, json.dumps(recorded[path]).encode()
    return (404, b'{"kind": "Status", "code": 404}') if "/configmaps/" in path else None


@contextmanager
def mirrored(scene, folder):
    """The database holds the scene's revisions and state, and is empty again afterwards."""
    with transaction.atomic(), Stage(folder) as stage:
        for number, spec in enumerate(scene["policies"], 1):
            policy = msgspec.convert(spec, Policy)
            Revision.objects.create(number=number, document=policy, digest=digest(policy), author="admin")
        state = moved_to_now(scene["state"])
        stage.load(_for_stage(state))
        # The worker would have noted the revision beside the queues.
        state["delivery"][CONFIGS]["data"][MARKER] = str(len(scene["policies"]))
        stage.fault = partial(_delivery_reply, state["delivery"])
        environment, kube, scheduler = stage.clients()
        deliver(environment, kube, scheduler)
        confirm_replicas(environment, kube)
        confirm_scheduler(scheduler)
        observe(environment, kube, scheduler, seconds=0)
        follow_queues(scheduler, timezone.now())
        _keep_fresh()
        assert status.current().state == "loaded", status.current().cause
        assert freshness().connected
        assert not freshness().warnings
        yield
        transaction.set_rollback(True)


def _keep_fresh():
    """A worker would go on finding that nothing has changed, however long the questions take."""
    Source.objects.update(fresh_at=timezone.now())


def explanation_of(workload):
    _keep_fresh()
    item = workload["manifest"]
    manifests = read_workload("workload.json", json.dumps(item))
    groups = [workload["group"], "system:authenticated"]
    found = explain_live(
        manifests, workload["user"], groups, item["metadata"]["namespace"], actor=COMMAND_LINE
    )
    return {
        "outcome": found.outcome,
        "queue": found.queue,
        "user": found.parts[0].user,
        "reason": str(found.parts[0].reason),
        "unchecked": list(found.unchecked),
    }


def impact_of(change):
    _keep_fresh()
    impact = preview(msgspec.convert(change["candidate"], Policy)).impact
    pods = {
        which: sorted(f"{row.namespace}/{row.name}" for row in getattr(impact, which))
        for which in ("kills", "blocked", "starts")
    }
    return {"verdict": impact.verdict, **pods, "unchecked": list(impact.unchecked)}


def with_forecasts(scenes, folder):
    """All the workloads and all the changes, each with its `scene` and the product's `forecast`."""
    workloads, changes = [], []
    for name, scene in scenes.items():
        context = {"scene": name, "published": scene["policies"][-1]}
        with mirrored(scene, folder):
            workloads += [each | context | {"forecast": explanation_of(each)} for each in scene["workloads"]]
            changes += [each | context | {"forecast": impact_of(each)} for each in scene["changes"]]
    return workloads, changes
