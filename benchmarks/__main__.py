"""Run the benchmarks and print a Markdown table for each. A module named bench_<name> is one benchmark."""

import argparse
import importlib
import random
import tempfile
from pathlib import Path

from tests.support.peers import PEER_OPTIONS

NAMES = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; default all")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000), help="default: a new one")
    parser.add_argument("--trace", type=Path, metavar="FILE", help="for advice: CSV of job,step,cpu,memory")
    for option, program in PEER_OPTIONS.values():
        parser.add_argument(option, metavar="PATH|URL", help=f"{program}, to start or already running")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no benchmark named {', '.join(sorted(unknown))}")

    print(f"Seed {options.seed}")
    for name in options.names or NAMES:
        print(f"\n### {name}\n\n| Measure | Result | Target |\n| --- | --- | --- |", flush=True)
        with tempfile.TemporaryDirectory(prefix="ykconsole-benchmark-") as folder:
            for figure in importlib.import_module(f"benchmarks.bench_{name}").run(options, Path(folder)):
                value = f"{figure.value:,.0f}" if figure.value >= 100 else f"{figure.value:.3g}"
                print(f"| {figure.name} | {value} {figure.unit} | {figure.target} |", flush=True)


if __name__ == "__main__":
    main()
