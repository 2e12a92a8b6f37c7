"""Sample use for the demo: its live pods, as if they had run on each of the last days."""

import math
import random
from datetime import timedelta

from django.utils import timezone
from msgspec.structs import replace

from ykconsole.advice.collecting import store_day
from ykconsole.advice.day_pods import pods_of
from ykconsole.advice.models import Day, GroupSummary
from ykconsole.engine.advice.profiles import STEPS_PER_DAY
from ykconsole.engine.advice.summaries import PodDay, PodUse, Summariser
from ykconsole.engine.k8s.resources import RESOURCES

DAYS = 7
# namespace: the shares of their CPU and memory that its pods use
SHARES = {"etl": (0.27, 0.52), "reports": (0.12, 0.4), "training": (0.55, 0.7), "notebooks": (0.06, 0.3)}
OTHER_SHARES = 0.2, 0.45
NEW_NAMESPACE = "sandbox"  # it has too few days for advice
_CURVE = [math.sin(2 * math.pi * step / STEPS_PER_DAY) for step in range(STEPS_PER_DAY)]


def seed_real_use() -> None:
    now, rng = timezone.now(), random.Random(0)
    GroupSummary.objects.all().delete()
    Day.objects.all().delete()
    # The pods of tomorrow are those that run now.
    pods = [replace(pod, first=0) for pod in pods_of(now.date() + timedelta(days=1))]
    uses = [_use(pod, rng) for pod in pods]
    for age in range(1, DAYS + 1):
        if age in (1, 3):  # the days differ only in their pods
            summariser, count = Summariser(), 0
            for pod, use in zip(pods, uses, strict=True):
                if age == 1 or pod.group.namespace != NEW_NAMESPACE:
                    summariser.add(pod, use)
                    count += 1
        day = Day(now.date() - timedelta(days=age), Day.WHOLE, pods=count, measured_pods=count, read_at=now)
        store_day(day, summariser.summaries())


def _use(pod: PodDay, rng: random.Random) -> PodUse:
    shares = SHARES.get(pod.group.namespace, OTHER_SHARES)
    use = PodUse(periods=864_000, throttled_periods=86_400 * shares[0] ** 2)
    for resource, share, original, swing in zip(RESOURCES, shares, pod.originals, (0.3, 0.05), strict=True):
        names, limit, _ = pod.shape.limited[resource]
        level = share * (limit or original) * rng.uniform(0.9, 1.1)
        series = [level * (1 + swing * (height + rng.random() - 0.5)) for height in _CURVE]
        use.series[resource] = {names[0] if names else "main": series}
    return use
