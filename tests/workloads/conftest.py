import pytest

from tests.workloads.stage import Stage
from tests.workloads.timeline import Timeline
from ykconsole.workloads.observe import run


@pytest.fixture
def stage(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "CYCLE_SECONDS", 0.02)
    with Stage(tmp_path) as server:
        yield server


@pytest.fixture
def timeline(db, stage, monkeypatch):
    made = Timeline(stage, monkeypatch)
    made.namespace("lab")
    made.look()
    return made
