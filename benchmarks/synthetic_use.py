"""Made-up traces, each with one trait that a rule for requests must survive."""

import math
import random

from ykconsole.engine.advice.profiles import STEPS_PER_DAY

# name: a job's use as a multiple of its level, from its random numbers and the day (with a fraction)
SHAPES = {
    "steady": lambda rng, day: rng.gauss(1, 0.05),
    "noisy": lambda rng, day: rng.gauss(1, 0.3),
    "the same daily peak": lambda rng, day: rng.gauss(1 + 0.5 * math.sin(2 * math.pi * day), 0.1),
    "lone bursts": lambda rng, day: 3 if rng.random() < 0.01 else rng.gauss(1, 0.05),
    "growth of 1% a day": lambda rng, day: rng.gauss(1 + 0.01 * day, 0.05),
    "growth of 3% a day": lambda rng, day: rng.gauss(1 + 0.03 * day, 0.05),
    "the same short daily spike": lambda rng, day: rng.gauss(2 if 0.5 <= day % 1 < 0.51 else 1, 0.05),
}


def synthetic_jobs(shape, seed, jobs=80, days=10):
    rng, use = random.Random(seed), SHAPES[shape]
    return [
        [max(0, min(100, level * use(rng, step / STEPS_PER_DAY))) for step in range(days * STEPS_PER_DAY)]
        for level in [rng.uniform(5, 35) for _ in range(jobs)]
    ]
