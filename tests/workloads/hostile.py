"""Pods that the API server stores, but that a database or a URL would choke on."""

import secrets

APP_ID = "yunikorn.apache.org/app-id"


def hostile_pods(model):
    def variant(number, annotations, limits=None):
        container = {"name": "main", "image": "busybox", "resources": {"limits": limits, "requests": limits}}
        container |= {"env": [{"name": "PASSWORD", "value": "hunter2"}], "args": ["--password=hunter2"]}
        applied = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
        identity = {"name": f"hostile-{number}", "uid": f"hostile-{number}", "labels": {}}
        metadata = model["metadata"] | identity | {"annotations": annotations | applied}
        return model | {
            "metadata": metadata,
            "spec": {"schedulerName": "yunikorn", "containers": [container]},
        }

    variants = [
        ({APP_ID: "a/b"},),
        ({APP_ID: "nul\0 and \\u0000"},),
        ({APP_ID: secrets.token_hex(20_000)},),
        ({APP_ID: "..", "yunikorn.apache.org/queue": "\0"},),
        ({"ykconsole/override": '{"revision": 99999999999999999999, "override": "x"}'},),
        (
            {"ykconsole/override": '{"revision": 1, "override": "batch", "original": {"main": {}}}'},
            {"cpu": "1e200"},
        ),
        ({}, {"cpu": "9e18", "memory": "9e30"}),
    ]
    return [variant(number, *parts) for number, parts in enumerate(variants)]
