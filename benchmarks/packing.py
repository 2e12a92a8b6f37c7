"""Judges a rule for requests on a trace: fit on the first days, pack nodes, and replay the last days."""

import csv
import gzip
import math
import random
import statistics
import zlib
from collections import defaultdict
from typing import NamedTuple

from ykconsole.engine.advice.profiles import STEPS_PER_DAY, ProfileBuilder
from ykconsole.engine.advice.rule import MAX_DAYS, MIN_DAYS, need_of

LIMIT, NODE, TEST_DAYS, ORDERS = 100, 400, 3, 30
RESOURCES = ("cpu", "memory")


class Result(NamedTuple):
    request: float  # the mean
    headroom: float
    overloaded: float  # percent of node-steps


def read_trace(path):
    """Return each resource's series, one for each job. A step that a job lacks is None."""
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            rows, jobs = csv.reader(file.readlines(), skipinitialspace=True), defaultdict(dict)
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise SystemExit(f"{path}: cannot be read as UTF-8 text: {error}") from None
    header = [name.strip().lower() for name in next(rows, ())]
    for cells in filter(any, rows):
        row = dict(zip(header, cells, strict=False))
        try:
            jobs[row["job"]][int(row["step"])] = [_use(row[name]) for name in RESOURCES]
        except (KeyError, ValueError):
            raise SystemExit(f"{path}, line {rows.line_num}: expected job,step,cpu,memory") from None
    steps = range(min(map(min, jobs.values()), default=0), max(map(max, jobs.values()), default=0) + 1)
    if len(steps) < (MIN_DAYS + TEST_DAYS) * STEPS_PER_DAY:
        raise SystemExit(f"{path}: needs at least {MIN_DAYS + TEST_DAYS} days of 5-minute steps")
    return {
        name: [[job[step][column] if step in job else None for step in steps] for job in jobs.values()]
        for column, name in enumerate(RESOURCES)
    }


def _use(text):
    """An empty cell, or NaN, was not measured."""
    value = float(text or "nan")
    return None if math.isnan(value) else min(LIMIT, value)


def days_of(series):
    """Cut a series into days, counting back from its end."""
    starts = range(len(series) % STEPS_PER_DAY, len(series), STEPS_PER_DAY)
    return [series[start : start + STEPS_PER_DAY] for start in starts]


def _known(series):
    return [value for value in series if value is not None]


def _percentile(series, percent):
    values = sorted(_known(series)) or [LIMIT]
    below, part = divmod((len(values) - 1) * percent, 100)
    return values[below] + (values[min(below + 1, len(values) - 1)] - values[below]) * part / 100


def krr(resource, series):
    return _percentile(series, 95) if resource == "cpu" else 1.15 * _percentile(series, 100)


def vpa(resource, series):
    peaks = [max(_known(day), default=None) for day in days_of(series)]
    return 1.15 * _percentile(series if resource == "cpu" else peaks, 90)


def ours(resource, series):
    """The console's advice for an override whose only pod is this job."""
    profiles = []
    for day in days_of(series)[-MAX_DAYS:]:
        builder = ProfileBuilder()
        builder.add(day, LIMIT, LIMIT)
        profiles.append(builder.build())
    profiles = _known(profiles)
    return need_of(profiles, NODE).percent if len(profiles) >= MIN_DAYS else LIMIT


def judge(rule, resource, jobs, seed, test_days=TEST_DAYS):
    cut = -test_days * STEPS_PER_DAY
    requests = [min(LIMIT, rule(resource, job[:cut])) for job in jobs]
    tests = [[value or 0 for value in job[cut:]] for job in jobs]
    order, shuffle, overloaded, steps = list(range(len(jobs))), random.Random(seed).shuffle, 0, 0
    for _ in range(ORDERS):
        shuffle(order)
        free, nodes = [], []
        for job in order:
            node = next((n for n, room in enumerate(free) if requests[job] <= room), len(free))
            if node == len(free):
                free.append(NODE)
                nodes.append([])
            free[node] -= requests[job]
            nodes[node].append(tests[job])
        overloaded += sum(sum(step) > NODE for node in nodes for step in zip(*node, strict=True))
        steps += len(nodes) * -cut
    request = statistics.fmean(requests)
    return Result(request, request - statistics.fmean(map(statistics.fmean, tests)), 100 * overloaded / steps)
