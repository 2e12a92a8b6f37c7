"""The advice against KRR's and VPA's rules, on the trace in --trace and on made-up ones."""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.packing import RESOURCES, TEST_DAYS, judge, krr, ours, read_trace, vpa
from benchmarks.synthetic_use import SHAPES, synthetic_jobs
from ykconsole.engine.advice.profiles import STEPS_PER_DAY
from ykconsole.engine.advice.rule import MIN_DAYS

OVERLOADED = "% of node-steps"
LABELS = {"cpu": "CPU", "memory": "Memory"}


def run(options: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    if options.trace:
        trace = read_trace(options.trace)
        for resource in RESOURCES:
            yield from _against_target(resource, trace[resource], options.seed)
        for resource in RESOURCES:
            yield from _on_parts(resource, trace[resource], options.seed)
    for shape in SHAPES:
        result = judge(ours, "", synthetic_jobs(shape, options.seed), options.seed)
        yield Figure(
            f"Made up, {shape}: overloaded, with headroom {result.headroom:.1f}",
            result.overloaded,
            OVERLOADED,
        )


def _against_target(resource, jobs, seed):
    label, advised = LABELS[resource], judge(ours, resource, jobs, seed)
    references = {name: judge(rule, resource, jobs, seed) for name, rule in (("KRR", krr), ("VPA", vpa))}
    yield Figure(f"{label}: mean use of {len(jobs):,} jobs", advised.request - advised.headroom, "% of limit")
    for name, result in references.items():
        yield Figure(f"{label}, {name}'s rule: mean request", result.request, "% of limit")
        yield Figure(f"{label}, {name}'s rule: overloaded", result.overloaded, OVERLOADED)
    best = min(references.values())
    most = round(best.request + 1, 2) if resource == "cpu" else None
    yield Figure(f"{label}, advice: mean request", advised.request, "% of limit", most)
    if resource == "memory":
        yield Figure(f"{label}, advice: headroom", advised.headroom, "points", round(best.headroom / 2, 2))
    yield Figure(f"{label}, advice: overloaded", advised.overloaded, OVERLOADED, 0.1)


def _on_parts(resource, jobs, seed):
    """The same on other jobs and days. These have no target, but show a rule that fits only one file."""
    shuffled, half, fewest = random.Random(seed).sample(jobs, len(jobs)), len(jobs) // 2, MIN_DAYS + TEST_DAYS
    parts = {
        "half the jobs": shuffled[half:],
        "the other half": shuffled[:half],
        "backwards in time": [job[::-1] for job in jobs],
        f"the first {fewest} days": [job[: fewest * STEPS_PER_DAY] for job in jobs],
        f"the last {fewest} days": [job[-fewest * STEPS_PER_DAY :] for job in jobs],
    }
    for name, part in parts.items():
        if part:
            advised, *references = (judge(rule, resource, part, seed) for rule in (ours, krr, vpa))
            headroom = f"headroom {advised.headroom:.1f} against {min(references).headroom:.1f}"
            yield Figure(
                f"{LABELS[resource]}, {name}: overloaded, with {headroom}", advised.overloaded, OVERLOADED
            )
