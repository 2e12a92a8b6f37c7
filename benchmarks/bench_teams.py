"""500 teams: the webhook against the same queues without teams, and a lead's pages on a long history."""

import itertools
import random
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import msgspec
import psycopg
from msgspec.structs import replace

from benchmarks import bench_history
from benchmarks.bench_webhook import add_namespaces, load
from benchmarks.figures import Figure, median_ms, page_getter
from benchmarks.load import varied_reviews
from tests.support.kube import ControlPlane
from tests.support.processes import eventually
from tests.support.product import Product
from tests.support.services import Postgres
from tests.support.webhook import Webhook
from ykconsole.engine.admission.admit import admit
from ykconsole.engine.admission.compiled_policy import CompiledPolicy
from ykconsole.engine.admission.deployment import DeploymentSettings
from ykconsole.engine.k8s.objects import AdmissionRequest, NamespaceInfo
from ykconsole.engine.policy.document import People, Policy, TeamSpec, to_data
from ykconsole.engine.policy.onboarding import onboard
from ykconsole.engine.policy.outline import Outline
from ykconsole.engine.policy.published import encode
from ykconsole.engine.queues.model import QueueResources

TEAMS = 500
NAMESPACES = [f"tenant-{number}" for number in range(2 * TEAMS)]
PAGES = """
    /teams/ /teams/t7/ /applications/ /applications/?q=spark /applications/pending/ /applications/preemptions/
    /pods/ /pods/?sort=name /usage/ /usage/report/ /usage/report/?by=user /overrides/ /team-change/
"""


class Review(msgspec.Struct):
    request: AdmissionRequest


def policies() -> dict[str, Policy]:
    """As onboarding makes it, with two rules for each team."""
    root = {"name": "root", "queues": [{"name": f"team-{number}", "parent": True} for number in range(20)]}
    spec = {
        "routing": {"enabled": True},
        "scheduler": {"partitions": [{"name": "default", "queues": [root]}]},
    }
    ids = itertools.count(1)
    outline = Outline.with_ids(msgspec.convert(spec, Policy), ids)
    for number in range(TEAMS):
        team = TeamSpec(
            name=f"t{number}",
            queue=f"root.team-{number % 20}.tenant-{number}",
            namespaces=(f"^tenant-{number}$", f"^tenant-{number + TEAMS}$"),
            leads=People(users=(f"lead-{number}",)),
        )
        outline = onboard(outline, team, QueueResources(max={"vcore": "64"}), ids)
    (partition,) = outline.policy.scheduler.partitions
    rule = msgspec.convert(
        {"name": "fixed", "value": "root.team-0.tenant-0.default"}, type(partition.placementrules[0])
    )
    plain = replace(partition, placementrules=(rule,), queues=(replace(partition.queues[0], submitacl="*"),))
    without = replace(
        outline.policy, teams=(), scheduler=replace(outline.policy.scheduler, partitions=(plain,))
    )
    return {"no teams and one rule": without, f"{TEAMS} teams": outline.policy}


def webhook_figures(rng: random.Random, folder: Path, by_name: dict[str, Policy]) -> Iterator[Figure]:
    bodies = varied_reviews("small", rng, NAMESPACES, 2000, distinct_callers=True)
    requests = [msgspec.json.decode(body, type=Review).request for body in bodies]
    firsts = {request.namespace: request for request in requests}
    for name, policy in by_name.items():
        started = time.process_time()
        compiled = CompiledPolicy(policy, 1, DeploymentSettings())
        yield Figure(f"Compile a revision: {name}", (time.process_time() - started) * 1000, "ms")
        started = time.process_time()
        for namespace, request in firsts.items():
            admit(request, compiled.for_namespace(NamespaceInfo(name=namespace)))
        took = (time.process_time() - started) / len(firsts) * 1e6
        yield Figure(f"CPU to decide on a namespace's first pod, with cold caches: {name}", took, "µs")
    with ControlPlane(folder) as kube, Webhook(folder, kube) as webhook:
        add_namespaces(webhook.environment, NAMESPACES)
        for number, (name, policy) in enumerate(by_name.items(), 1):
            webhook.store(encode(number, policy))
            eventually(lambda number=number: webhook.metric("revision") == number)
            result = load(webhook, bodies, 3)
            yield Figure(f"CPU per review, from a new revision on: {name}", result.cpu_microseconds, "µs")


def page_figures(folder: Path, policy: Policy) -> Iterator[Figure]:
    with Postgres() as postgres, Product(folder, database_url=(url := postgres.create_database())) as product:
        product.start("console")
        subprocess.run([sys.executable, "-c", bench_history.SEED], env=product.environment(), check=True)
        product.call("PUT", "policy", to_data(policy), allow_disruption=True)
        with psycopg.connect(url, autocommit=True) as database:
            bench_history.fill(database)
        getter = page_getter(product, "lead-7", role="")
        for path in PAGES.split():
            name = f"A lead's `{path}`, with {bench_history.RECORDS:,} deleted pods"
            yield Figure(name, median_ms(getter(path)), "ms", at_most=200)


def run(options: Namespace, folder: Path) -> Iterator[Figure]:
    by_name = policies()
    yield from webhook_figures(random.Random(options.seed), folder, by_name)
    yield from page_figures(folder / "console", by_name[f"{TEAMS} teams"])
