import pytest

pytest.register_assert_rewrite(
    "tests.workloads.bypasses", "tests.workloads.story", "tests.workloads.outcomes_story"
)
