"""The percentage of their limits that some pods should request.

A node is overloaded only when its pods *together* use more than it has. So a request has two parts:

- What pods do together is reserved in full. Daily peaks coincide and growth lasts, so each pod gets the
  busiest hour of its usual day, plus its growth.
- What pods do apart mostly cancels out, so the margin belongs to the node. If its pods' variances add up to
  V, it needs Z·√V. For any S, that is at most Z·V/2S + Z·S/2. This bound is a plain sum, so each pod can
  pay its own part, whichever pods it meets: for its variance, and for its share of the node.
"""

import math
import statistics
from collections.abc import Sequence
from itertools import chain, compress
from operator import mul, truediv

from msgspec import Struct

from ykconsole.engine.advice.profiles import STEPS_PER_HOUR, Profile

MIN_DAYS, MAX_DAYS = 3, 14
HORIZON_DAYS = 3  # how far a trend is followed
ACCEPTED_OVERLOAD = 0.001  # of a full node's time
_NORMAL = statistics.NormalDist()
Z = _NORMAL.inv_cdf(1 - ACCEPTED_OVERLOAD)
# S, as a share of the node. The bound holds for any value, and is tight where a node's use varies this much.
NODE_DEVIATION = 0.025


class Need(Struct, frozen=True):
    """What some pods need, in shares of their limits."""

    mean: float
    busy: float  # in their busiest hour
    needed: float
    variance: float  # for each unit of limit, in nodes

    @property
    def percent(self) -> int:
        """Rounding cancels out on a mixed node too, so it goes down if a node of only these pods allows."""
        nearest = max(1, min(100, round(100 * self.needed)))
        is_enough = (
            nearest >= min(100, 100 * self.needed) or self.overload(nearest / 100) <= ACCEPTED_OVERLOAD
        )
        return nearest if is_enough else nearest + 1

    def overload(self, share: float) -> float:
        """Return the chance that a node full of them is overloaded in that hour, if they request `share`."""
        deviation = math.sqrt(self.variance * share)
        return _NORMAL.cdf((self.busy - share) / deviation) if deviation else float(share < self.busy)


class UsualDay:
    """The hours of some whole days, added up. `days` are oldest first, and shares are of the limits."""

    def __init__(self, days: Sequence[Profile]) -> None:
        self._uses, self._limits = [day.use for day in days], [day.limit for day in days]
        use, limit = (list(map(sum, zip(*each, strict=True))) for each in (self._uses, self._limits))
        self._use, self._limit = list(compress(use, limit)), list(filter(None, limit))
        self.limits = sum(limit)
        self.mean = mean = sum(use) / self.limits
        # An hour with few pods counts for less, or one stray pod at night would set the size of all.
        usual = self.limits / len(self._limit)
        hours = zip(self._use, self._limit, strict=True)
        cycle = max([(used - mean * size) / (max(usual, size)) for used, size in hours])
        daily = list(map(truediv, map(sum, self._uses), map(sum, self._limits)))
        self.busy = mean + cycle + _growth(daily, mean)

    def swing(self) -> tuple[float, int]:
        """Return the variance of an hour's share around the usual one, and the number of hours with pods."""
        sizes = list(chain.from_iterable(self._limits))
        uses, sizes = list(compress(chain.from_iterable(self._uses), sizes)), list(filter(None, sizes))
        squares = _weighted_squares(uses, sizes) - _weighted_squares(self._use, self._limit)
        return max(0, squares) / self.limits, len(sizes)


def _weighted_squares(uses: Sequence[float], sizes: Sequence[float]) -> float:
    return float(sum(map(mul, uses, map(truediv, uses, sizes))))


def need_of(days: Sequence[Profile], node_size: float) -> Need:
    """`days` are whole days, oldest first. `node_size` is in the profiles' unit."""
    usual = UsualDay(days)
    limits, busy = usual.limits, usual.busy
    # These pods swing together, on any node that they share.
    swing, hours = usual.swing()
    swing *= (len(days) + 1) / max(1, len(days) - 1)  # the usual hour is itself only an estimate
    together = min(limits / hours / STEPS_PER_HOUR, node_size / max(busy, 0.01))
    variance = (sum(day.scatter for day in days) / limits + swing * together) / node_size

    # A pod that fills much of a node has few to pool with, but needs no more than it would alone.
    alone = max(max(day.peak for day in days) - busy, Z * math.sqrt(swing))
    own_margin = min(Z * variance / (2 * NODE_DEVIATION), alone)
    return Need(usual.mean, busy, (busy + own_margin) / (1 - Z * NODE_DEVIATION / 2), variance)


def _growth(daily: Sequence[float], mean: float) -> float:
    """Return how far above `mean` use will be: as on the newest day, and further if it keeps rising."""
    count, rise, excess = len(daily), 0.0, daily[-1] - mean
    if count > 2:
        slope, start = statistics.linear_regression(range(count), daily)
        misfit = sum((share - start - slope * day) ** 2 for day, share in enumerate(daily)) / (count - 2)
        # Only the part of the slope that chance does not explain.
        rise = max(0, slope - Z * math.sqrt(12 * misfit / (count**3 - count)))
        # The margin already covers a day that is high by chance. A step far beyond the rest stays whole.
        if excess > 0:
            earlier = statistics.fmean(daily[:-1])
            variance = sum((share - earlier) ** 2 for share in daily[:-1]) / (count - 2)
            excess = max(0, excess - variance / excess)
    return max(0, excess + rise * HORIZON_DAYS)
