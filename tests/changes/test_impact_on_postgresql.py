"""PostgreSQL streams the pods to a replay, which SQLite does not."""

import subprocess
import sys

from tests.support.processes import ROOT
from tests.support.product import Product

SCRIPT = """
import ykconsole.config.wsgi
from django.core.management import call_command
from ykconsole.policy.draft import open_draft
from ykconsole.policy.models import Change
from ykconsole.changes import impact
from ykconsole.demo import seeding
from ykconsole.workloads.models import Pod

call_command("migrate", verbosity=0)
impact.ROWS_PER_FETCH = 7
seeding.seed()
candidate = open_draft(seeding.AUTHOR, Change.objects.last().pk).policy
made = impact.preview(candidate).impact
assert made.resized and made.total.now.pods == Pod.objects.filter(live=True).count() > 7

impact.replay = lambda _, __, cluster: next(cluster.pods_in(None)) and 1 / 0
try:
    impact.preview(candidate)
except ZeroDivisionError:
    print("usable after a failure:", Pod.objects.exists())
"""


def test_a_replay_reads_every_pod_and_one_that_fails_frees_the_connection(postgres, tmp_path):
    environment = Product(tmp_path, database_url=postgres.create_database()).environment()
    command = [sys.executable, "-c", SCRIPT]
    done = subprocess.run(
        command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=180, check=False
    )
    assert "usable after a failure: True" in done.stdout, done.stderr
