import pytest

from ykconsole.demo import seeding


@pytest.fixture
def sample_data(db):
    """Rows for every list to show and every link to lead to."""
    seeding.seed(with_timetable=True)
