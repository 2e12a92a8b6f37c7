"""What the story with the real scheduler must come to, live and when CI replays its recording."""

from collections import Counter, defaultdict
from datetime import datetime

import msgspec
import pytest
from django.db.models import QuerySet

from tests.support.processes import ROOT
from ykconsole.engine.policy.document import Policy
from ykconsole.policy.models import Revision

RECORDING = ROOT / "tests/cases/outcomes.json.gz"
GPU = "example.com/gpu"
GIB = 2**30


def queues(batch_cores):
    children = [
        {"name": "open"},
        {"name": "batch", "resources": {"max": {"vcore": str(batch_cores)}}},
        {"name": "scavenger"},
        {
            "name": "research",
            "resources": {"guaranteed": {GPU: "4"}},
            "properties": {"preemption.delay": "1s"},
        },
    ]
    root = {
        "name": "root",
        "submitacl": "*",
        "properties": {"quota.preemption.delay": "1s"},
        "queues": children,
    }
    partition = {"name": "default", "placementrules": [{"name": "provided"}], "queues": [root]}
    return {"partitions": [partition | {"preemption": {"quotapreemptionenabled": True}}]}


def store_revision(number, batch_cores, at):
    document = msgspec.convert({"scheduler": queues(batch_cores)}, Policy)
    Revision.objects.create(number=number, document=document, digest=str(number), author="admin")
    QuerySet(Revision).filter(number=number).update(created_at=at)


# application: (outcome, detail)
OUTCOMES = {
    "success": ("succeeded", ""),
    "oom": ("failed", "OOMKilled, exit code 137"),
    "retried": ("succeeded", ""),
    "shared": ("failed", "1 of 2 jobs: exit code 3"),
    "evicted": ("failed", "Evicted, exit code 143"),
    "never-ran": ("cancelled", "never ran"),
    "gang": ("succeeded", ""),
    "scavenger": ("preempted", ""),
    "research": ("succeeded", ""),
    "batch": ("preempted", ""),
    "unwatched": ("succeeded", ""),
    "before-restart": ("succeeded", ""),
    "survivor": ("succeeded", ""),
}


def _seconds(text):
    return datetime.fromisoformat(text).timestamp()


def hours_from_timestamps(pod_events, column):
    """Work the report out from the last version of each pod, with none of the product's code."""
    hours = defaultdict(Counter)
    for pod in {event["object"]["metadata"]["uid"]: event["object"] for event in pod_events}.values():
        if not pod["spec"].get("nodeName"):
            continue
        status, metadata = pod["status"], pod["metadata"]
        start = next(
            each["lastTransitionTime"] for each in status["conditions"] if each["type"] == "PodScheduled"
        )
        if "containerStatuses" in status:
            end = status["containerStatuses"][0]["state"]["terminated"]["finishedAt"]
        else:  # a placeholder is deleted with no grace period
            end = metadata["deletionTimestamp"]
        held = (_seconds(end) - _seconds(start)) / 3600
        requests = pod["spec"]["containers"][0]["resources"]["requests"]
        queue = metadata["labels"].get("yunikorn.apache.org/queue") or metadata["labels"]["queue"]
        row = hours[{"queue": queue, "namespace": metadata["namespace"], "user": "editor"}[column]]
        row["vcore"] += held * int(requests["cpu"])
        row["memory"] += held * int(requests["memory"].removesuffix("Gi"))
        row[GPU] += held * int(requests.get(GPU, 0))
    return {name: dict(+row) for name, row in hours.items()}


def check_the_end(api, pod_events):
    def get(path):
        answer = api.get(f"/api/v1/{path}")
        assert answer.status_code == 200, answer.content
        return answer.json()

    runs = {run["applicationId"]: run for run in get("applications")["results"] if run["latest"]}
    assert {name: (run["outcome"], run["outcomeDetail"]) for name, run in runs.items()} == OUTCOMES
    assert runs["before-restart"]["state"] == "Vanished"

    jobs = get(f"applications/{runs['shared']['id']}/jobs")["results"]
    assert {job["name"]: job["outcome"] for job in jobs} == {"Job/good": "succeeded", "Job/bad": "failed"}
    assert all(0 <= job["waitSeconds"] < 10 for job in jobs)

    taken = get("preemptions")["results"]
    causes = Counter(
        (p["cause"], p["queue"], p["takerApplicationId"], p["takerQueue"], p["revision"]) for p in taken
    )
    assert causes == {
        ("demand", "root.scavenger", "research", "root.research", 1): 2,
        ("quota", "root.batch", "", "", 2): 2,
    }
    assert {p["name"] for p in taken} == {p["name"] for p in get("pods?outcome=preempted")["results"]}
    assert {p["resources"].get(GPU) for p in taken if p["takerName"].startswith("research-")} == {2}
    for app_id, words in ("scavenger", "was preempted for research"), ("research", "It preempted"):
        timeline = get(f"applications/{runs[app_id]['id']}")["timeline"]
        assert sum(words in step.get("note", "") for step in timeline) == 2

    day = pod_events[0]["object"]["metadata"]["creationTimestamp"][:10]
    last_day = max(run["submittedAt"] for run in runs.values())[:10]
    for column in "queue", "namespace", "user":
        report = get(f"usage/report?by={column}&from={day}&to={last_day}")
        expected = hours_from_timestamps(pod_events, column)
        assert {row["name"] for row in report["results"]} == expected.keys()
        for row in report["results"]:
            assert row["hours"] == pytest.approx(expected[row["name"]], rel=0.001)
