"""A small queue tree, with schedules and adjustments for it."""

import msgspec

from tests.delivery.cluster import ADMIN
from ykconsole.changes import adjustments


def cores(count):
    return {"max": {"vcore": str(count)}}


def tree(kills=False, etl=4, name="etl"):
    leaf = {"name": name, "resources": cores(etl), "properties": {"quota.preemption.delay": "1s"}}
    data = {"name": "data", "resources": cores(20), "queues": [leaf, {"name": "reports"}]}
    root = {"name": "root", "submitacl": "*", "queues": [data, {"name": "web"}]}
    return {
        "partitions": [{"name": "default", "preemption": {"quotapreemptionenabled": kills}, "queues": [root]}]
    }


def nightly(count=8, name="night", queue="root.data.etl", start="22:00", end="06:00", **fields):
    window = {"from": start, "to": end, "timeZone": "UTC"}
    return {"name": name, "queue": queue, "resources": cores(count), **window, **fields}


def loan(count=10, queue="root.data.etl", until="2031-03-03T18:00:00Z", **fields):
    return {"queue": queue, "resources": cores(count), "until": until, "reason": "Backfill", **fields}


def pause(queue="root.data", until="2031-03-03T18:00:00Z"):
    return {"kind": "pause", "queue": queue, "until": until, "reason": "Storage is down"}


def exemption(namespace, until="2031-03-03T18:00:00Z"):
    return {"kind": "exemption", "namespace": namespace, "until": until, "reason": "Load test"}


def make(body):
    return adjustments.make(msgspec.convert(body, adjustments.AdjustmentRequest), ADMIN)


def etl_cores(config):
    return int(config.partitions[0].queues[0].queues[0].queues[0].resources.max["vcore"])
