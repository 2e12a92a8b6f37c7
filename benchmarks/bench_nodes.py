"""The node pages of a large cluster: the real console on PostgreSQL, with the mirror filled directly."""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import psycopg

from benchmarks.figures import Figure, median_ms, page_getter
from tests.support.product import Product
from tests.support.services import Postgres

NODES, PODS_PER_NODE = 3000, 50
SEED = "import ykconsole.config.wsgi; from ykconsole.demo.mirror import seed_mirror; seed_mirror()"
# Copies of a sample node, with as many labels as a cloud sets. Every third has 8 GPUs.
ADD_NODES = f"""
INSERT INTO workloads_node SELECT copy.* FROM workloads_node sample, generate_series(0, {NODES - 1}) n,
LATERAL jsonb_populate_record(sample, jsonb_build_object(
    'key', 'n' || n, 'name', 'n' || n,
    'labels', ((SELECT jsonb_object_agg('cloud.example.com/label-' || i, 'value-' || n % i) FROM
        generate_series(1, 25) i) || jsonb_build_object('karpenter.sh/nodepool', 'pool-' || n % 30))::text,
    'allocatable', jsonb_build_object('vcore', 64000, 'memory', 1::bigint << 38, 'pods', 110,
        'hugepages-2Mi', 0, 'ephemeral-storage', 1::bigint << 39,
        'nvidia.com/gpu', CASE WHEN n % 3 = 0 THEN 8 ELSE 0 END)::text
)) copy WHERE sample.key = 'node-01'
"""
# Copies of a sample pod. Six on each GPU node ask for a GPU, and a tenth of all ask for ephemeral storage.
ADD_PODS = f"""
INSERT INTO workloads_pod SELECT copy.* FROM workloads_pod sample,
generate_series(0, {NODES * PODS_PER_NODE - 1}) n, LATERAL jsonb_populate_record(sample, jsonb_build_object(
    'uid', md5(n::text), 'name', 'pod-' || n, 'node', 'n' || n % {NODES}, 'app_id', 'app-' || n / 3,
    'namespace', 'team-' || n / 300, 'cpu', 500 + n % 1499, 'memory', (1 + n % 7)::bigint << 30,
    'extra', CASE WHEN n % 3 = 0 AND n / {NODES} < 6 THEN '{{"nvidia.com/gpu":1}}'
        WHEN n / {NODES} >= 45 THEN '{{"ephemeral-storage":1073741824}}' ELSE '' END
)) copy WHERE sample.name = 'storefront-0'
"""
PAGES = ("/nodes/", "/nodes/?sort=-nvidia.com/gpu&show=stranded", "/nodes/by_pool/", "/nodes/n3/")


def run(options: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    with Postgres() as postgres, Product(folder, database_url=(url := postgres.create_database())) as product:
        product.start("console")
        subprocess.run([sys.executable, "-c", SEED], env=product.environment(), check=True)
        with psycopg.connect(url, autocommit=True) as database:
            for statement in ADD_NODES, ADD_PODS, "VACUUM ANALYZE":
                database.execute(statement)
        getter = page_getter(product)
        for path in (*PAGES, "/api/v1/nodes", "/metrics"):
            name = f"{NODES:,} nodes, {NODES * PODS_PER_NODE:,} pods: `{path}`"
            yield Figure(name, median_ms(getter(path), 9), "ms", None if path == "/metrics" else 200)
