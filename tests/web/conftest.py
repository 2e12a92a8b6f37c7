import pytest

from ykconsole.ui import demo


@pytest.fixture
def sample_data(db):
    """Rows for every list to show and every link to lead to."""
    demo.seed()
