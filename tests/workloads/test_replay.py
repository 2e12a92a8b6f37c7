"""The real scheduler's recorded replies, through the same client and tasks."""

import gzip
import json
from datetime import datetime, timedelta

from django.utils import timezone

from tests.workloads import outcomes_story, story
from ykconsole.workloads.models import Source
from ykconsole.workloads.observe.run import observe
from ykconsole.workloads.observe.usage import follow_queues


def test_the_recorded_run_is_reported_as_it_was_live(db, stage):
    scenes, clients = json.loads(gzip.decompress(story.RECORDING.read_bytes())), stage.clients()
    assert list(scenes) == list(story.SCENES)
    for name, scene in scenes.items():
        stage.load(scene)
        # Live, each scene was looked at until it had settled.
        for seconds_early in (6, 0):
            now = datetime.fromisoformat(scene["at"]) - timedelta(seconds=seconds_early)
            observe(*clients, seconds=0, clock=lambda now=now: now)
        story.check(name)


def test_the_recorded_outcomes_and_hours_are_reported_as_they_were_live(db, stage, api_as):
    recording, clients = json.loads(gzip.decompress(outcomes_story.RECORDING.read_bytes())), stage.clients()
    for revision in recording["revisions"]:
        outcomes_story.store_revision(*revision)
    played = 0
    *_, last = recording["scenes"]
    # Live, the last scene was looked at until it had settled.
    settled = last | {"at": (datetime.fromisoformat(last["at"]) + timedelta(minutes=1)).isoformat()}
    for scene in (*recording["scenes"], settled):
        stage.load(scene)
        for event in recording["podEvents"][played : scene["podEvents"]]:
            stage.put("pods", event["object"])
            if event["type"] == "DELETED":
                stage.remove("pods", event["object"]["metadata"]["uid"])
        played = scene["podEvents"]
        now = datetime.fromisoformat(scene["at"])
        for _ in range(2):  # after a pause, the pods count as current only once a watch has ended
            observe(*clients, seconds=0, clock=lambda now=now: now)
        follow_queues(clients[2], now)
    Source.objects.update(fresh_at=timezone.now())
    outcomes_story.check_the_end(api_as("viewer"), recording["podEvents"])
