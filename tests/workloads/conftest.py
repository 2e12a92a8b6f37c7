import pytest

from tests.workloads.stage import Stage
from ykconsole.workloads.observe import run


@pytest.fixture
def stage(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "CYCLE_SECONDS", 0.02)
    with Stage(tmp_path) as server:
        yield server
