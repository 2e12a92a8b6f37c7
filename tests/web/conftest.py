import pytest

from ykconsole.accounts.roles import COMMAND_LINE
from ykconsole.policy import revisions
from ykconsole.workloads import demo
from ykconsole.workloads.demo.cluster import sample_policy


@pytest.fixture
def sample_data(db):
    """Rows for every list to show and every link to lead to."""
    revisions.apply(sample_policy(), COMMAND_LINE, "Sample")
    demo.seed()
