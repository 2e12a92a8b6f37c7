"""One day of use against limits, in about fifty numbers however many pods there are."""

import operator
import struct
from collections.abc import Iterable, Sequence

from msgspec import Struct

STEP_SECONDS, STEPS_PER_HOUR, HOURS = 300, 12, 24
STEPS_PER_DAY = STEPS_PER_HOUR * HOURS

# Use in each step of a day, in millicores or bytes. None where nothing was measured.
Series = Sequence[float | None]

_HOURLY = struct.Struct(f"<{HOURS}f")


class Profile(Struct, array_like=True, gc=False):
    """One resource of some pods on one day. All but `peak` are sums over the pods' measured steps."""

    # By hour. As lists of floats, two weeks of a large cluster would not fit in the console's memory.
    packed_use: bytes
    packed_limit: bytes
    request: float
    limit_squares: float
    scatter: float  # squared distance of each pod's use from its share of that hour's use
    peak: float  # the largest share of its limit that a pod used

    @property
    def use(self) -> tuple[float, ...]:
        return _HOURLY.unpack(self.packed_use)

    @property
    def limit(self) -> tuple[float, ...]:
        return _HOURLY.unpack(self.packed_limit)

    @property
    def mean_share(self) -> float:
        return sum(self.use) / sum(self.limit)


class ProfileBuilder:
    def __init__(self) -> None:
        self._use, self._limit, self._use_by_limit, self._limit_squares = ([0.0] * HOURS for _ in range(4))
        self._use_squares = self._request = self._peak = 0.0

    def add(self, series: Series, limit: float, request: float, weight: float = 1) -> None:
        """Add a pod, which stands for `weight` pods."""
        for hour in range(HOURS):
            steps = series[hour * STEPS_PER_HOUR : (hour + 1) * STEPS_PER_HOUR]
            if not (values := [value for value in steps if value is not None]):
                continue
            use, count = weight * sum(values), weight * len(values)
            self._use[hour] += use
            self._limit[hour] += count * limit
            self._use_by_limit[hour] += use * limit
            self._limit_squares[hour] += count * limit**2
            self._use_squares += weight * sum(map(operator.mul, values, values))
            self._request += count * request
            self._peak = max(self._peak, max(values) / limit)

    def build(self) -> Profile | None:
        if not any(self._limit):
            return None
        scatter = self._use_squares
        for hour, limit in enumerate(self._limit):
            share = self._use[hour] / limit if limit else 0
            scatter += share * (share * self._limit_squares[hour] - 2 * self._use_by_limit[hour])
        return Profile(
            _HOURLY.pack(*self._use),
            _HOURLY.pack(*self._limit),
            *map(_rounded, (self._request, sum(self._limit_squares), max(0, scatter), self._peak)),
        )


def _rounded(value: float) -> float:
    """Six digits are plenty, and take a third of the room."""
    return float(f"{value:.6g}")


def combine(profiles: Iterable[Profile]) -> Profile:
    """Return the profile of all these pods together. The profiles are of one day."""
    parts = list(profiles)
    if len(parts) == 1:
        return parts[0]
    whole = Profile(
        _HOURLY.pack(*map(sum, zip(*(part.use for part in parts), strict=True))),
        _HOURLY.pack(*map(sum, zip(*(part.limit for part in parts), strict=True))),
        sum(part.request for part in parts),
        sum(part.limit_squares for part in parts),
        sum(part.scatter for part in parts),
        max(part.peak for part in parts),
    )
    # One percentage must serve them all, so the difference between them is scatter too.
    mean = whole.mean_share
    whole.scatter += sum(part.limit_squares * (part.mean_share - mean) ** 2 for part in parts)
    return whole
