"""The real scheduler's recorded replies, through the same client and tasks."""

import gzip
import json
from datetime import datetime, timedelta

from tests.workloads import story
from ykconsole.workloads.observe.run import observe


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
