"""Gangs under random overrides replace every placeholder: on the real scheduler, and in its recording."""

import gzip
import json
import random

import msgspec

from tests.admission.gangs import RECORDING, random_gang, random_override
from tests.engine.reviewing import ROUTING, admitted, resources, scope
from tests.support.kube import manifest, object_path
from tests.support.peers import Scheduler
from tests.support.processes import eventually
from tests.support.webhook import Webhook
from ykconsole.engine.admission.gangs import TASK_GROUP_NAME, is_placeholder
from ykconsole.engine.k8s.objects import TASK_GROUPS, Spec
from ykconsole.engine.k8s.quantity import millis
from ykconsole.engine.queues.amounts import request_of
from ykconsole.engine.queues.task_groups import read_gang

GANGS = 24
FLOOR = [{"type": "Container", "min": {"cpu": "3m", "memory": "2Mi"}}]
ROOT_QUEUE = {"name": "root", "submitacl": "*", "queues": [{"name": "gangs"}]}
QUEUES = {
    "partitions": [{"name": "default", "placementrules": [{"name": "provided"}], "queues": [ROOT_QUEUE]}]
}


def run_gang(kube, webhook, scheduler, seed):
    rng, name = random.Random(seed), f"gang-{seed}"
    policy = ROUTING | {"overrides": [random_override(rng)]}
    limits = FLOOR if seed % 12 > 9 else []
    kube.namespace(name)
    if limits:
        kube.create(manifest("v1", "LimitRange", "floor", name, spec={"limits": limits}))
    webhook.publish(policy)
    first, *others = submitted = random_gang(rng, ("spark", "ray")[seed % 2], name)

    def pods():
        return kube.get(f"/api/v1/namespaces/{name}/pods")["items"]

    def placeholders():
        return [each for each in pods() if is_placeholder(each["metadata"]["annotations"])]

    stored = [kube.create(first, user="tenant-a")]
    eventually(lambda: kube.get(object_path(stored[0]))["spec"].get("nodeName"), timeout=60)
    waiting = placeholders()
    stored += [kube.create(each, user="tenant-a") for each in others]
    eventually(lambda: all(each["spec"].get("nodeName") for each in pods()), timeout=60)
    application = scheduler.get(f"/partition/default/application/{name}").json()

    def essence(item):
        metadata = {key: item["metadata"][key] for key in ("labels", "annotations")}
        return {"kind": "Pod", "metadata": metadata, "spec": item["spec"]}

    return {
        "policy": policy,
        "limitRanges": kube.get(f"/api/v1/namespaces/{name}/limitranges")["items"],
        "submitted": submitted,
        "stored": list(map(essence, stored)),
        "placeholders": list(map(essence, waiting)),
        "placeholdersLeft": len(placeholders()),
        "placeholderData": application["placeholderData"],
    }


def groups_of(item):
    return read_gang(item["metadata"]["annotations"][TASK_GROUPS])


def amounts(item):
    return {
        (container, side, name): millis(text)
        for container, sides in resources(item).items()
        for side, texts in sides.items()
        for name, text in texts.items()
    }


def check(gangs):
    shrunk = 0
    for gang in gangs:
        groups = groups_of(gang["stored"][0])
        counts = {
            each["taskGroupName"]: (each["count"], each.get("replaced")) for each in gang["placeholderData"]
        }
        assert counts == {group.name: (group.members, group.members) for group in groups.groups}
        assert not gang["placeholdersLeft"]
        assert not any(each.get("timedout") for each in gang["placeholderData"])

        limits = [item for each in gang["limitRanges"] for item in each["spec"]["limits"]]
        in_scope = scope(gang["policy"], limitRanges=limits)
        for submitted, stored in zip(gang["submitted"], gang["stored"], strict=True):
            expected = admitted(submitted, in_scope)
            assert amounts(expected) == amounts(stored)
            assert len({each["metadata"]["annotations"].get(TASK_GROUPS) for each in (expected, stored)}) == 1
        assert gang["placeholders"]
        for placeholder in gang["placeholders"]:
            group = groups.group(placeholder["metadata"]["annotations"][TASK_GROUP_NAME])
            assert request_of(msgspec.convert(placeholder["spec"], Spec)) == group.placeholder
            again = admitted(placeholder, in_scope)
            assert (amounts(again), groups_of(again)) == (amounts(placeholder), groups)
        is_shrunk = groups.total != groups_of(gang["submitted"][0]).total
        assert is_shrunk == (not limits)
        shrunk += is_shrunk
    assert (len(gangs), shrunk) == (GANGS, GANGS - 4)


def test_the_real_scheduler_replaces_every_placeholder(scheduler_program, kube, tmp_path, request):
    kube.node("node-1", cpu="1000", memory="4000Gi")
    data = {"queues.yaml": json.dumps(QUEUES)}
    kube.create(manifest("v1", "ConfigMap", "yunikorn-configs", "yunikorn", data=data))
    with Scheduler(scheduler_program, kube) as scheduler, Webhook(tmp_path, kube) as webhook:
        gangs = [run_gang(kube, webhook, scheduler, seed) for seed in range(GANGS)]
    if request.config.getoption("--record"):
        RECORDING.write_bytes(gzip.compress(json.dumps(gangs).encode(), mtime=0))
    check(gangs)


def test_admission_still_gives_the_sizes_with_which_the_scheduler_replaced_them():
    check(json.loads(gzip.decompress(RECORDING.read_bytes())))
