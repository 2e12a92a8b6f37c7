"""Opt-in: a team's first day, with YuniKorn's own scheduler."""

from tests.accounts.conftest import issuer  # noqa: F401
from tests.jobs.test_teams import run_the_story


def test_a_spark_driver_lands_in_the_queue_that_the_lead_made(kube, scheduler, tmp_path, open_page, issuer):  # noqa: F811
    kube.node("node-1")
    run_the_story(kube, tmp_path, open_page, issuer, "ml", scheduler)
