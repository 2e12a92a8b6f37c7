"""What a replica has done since it started. Plain numbers: a metrics library's locks cost microseconds."""

import logging
import time
from collections import defaultdict, deque
from datetime import UTC, datetime

logger = logging.getLogger(__name__)

DURATION_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5)
SECONDS_BETWEEN_TRACEBACKS = 10
RATE_SAMPLES = 7  # one a heartbeat, which makes a minute


class Counters:
    def __init__(self) -> None:
        self.mutations: defaultdict[str, int] = defaultdict(int, refused=0)  # by outcome
        self.validations: defaultdict[str, int] = defaultdict(int, refused=0)
        self.failed_calls: defaultdict[int, int] = defaultdict(int)  # by HTTP status
        self.errors = 0
        self.unread_namespaces = 0
        self.durations = [0] * (len(DURATION_BUCKETS) + 1)
        self.total_duration = 0.0
        self.last_error_at: datetime | None = None
        self._quiet_until = 0.0
        self._samples = deque([(time.monotonic(), 0)], maxlen=RATE_SAMPLES)

    @property
    def reviews(self) -> int:
        return sum(self.mutations.copy().values()) + sum(self.validations.copy().values())

    def sample(self) -> None:
        self._samples.append((time.monotonic(), self.reviews))

    @property
    def reviews_per_second(self) -> float:
        """Since the oldest sample."""
        then, reviews = self._samples[0]
        return round((self.reviews - reviews) / max(time.monotonic() - then, 1), 2)

    def internal_error(self) -> None:
        """Count the exception being handled. A fault that every pod meets must not flood the log."""
        self.errors += 1
        self.last_error_at = datetime.now(UTC)
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + SECONDS_BETWEEN_TRACEBACKS
            logger.exception("Internal error in a review", extra={"errors": self.errors})
