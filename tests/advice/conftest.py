from tests.support.console import sample  # noqa: F401
