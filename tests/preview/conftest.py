from tests.ui.conftest import sample  # noqa: F401
