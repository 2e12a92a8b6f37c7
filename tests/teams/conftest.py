import pytest

from tests.accounts.conftest import issuer, use_issuer  # noqa: F401
from tests.teams import world


@pytest.fixture
def teams(db):
    world.publish()
    world.fill_mirror()
