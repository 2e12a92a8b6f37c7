import pytest

pytest.register_assert_rewrite("tests.workloads.story")
