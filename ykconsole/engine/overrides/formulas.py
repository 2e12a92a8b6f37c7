"""An override's four steps on one container, and the repairs that concern that container alone."""

from collections.abc import Callable

from ykconsole.engine.document import Override
from ykconsole.engine.overrides.bounds import Bounds, least_request
from ykconsole.engine.overrides.sizes import Sizes
from ykconsole.engine.quantity import millis

Say = Callable[[str], None]

# In thousandths of a byte.
MEBIBYTE, MEGABYTE, GIBIBYTE = 1000 << 20, 10**9, 1000 << 30


def request_range(bounds: Bounds, limit: int | None) -> tuple[int, int | None]:
    """The least and the most that a container with this limit may request."""
    if limit is None:
        return bounds.floor, bounds.container.most
    ratio = bounds.container.ratio
    least = max(bounds.floor, least_request(limit, ratio, bounds.unit)) if ratio and limit else bounds.floor
    return min(least, limit), limit


def override_container(
    override: Override, cpu: Bounds, memory: Bounds, submitted: Sizes, say: Say | None = None
) -> Sizes:
    def step(setting: str, percent: int, base: str, value: int, bounds: Bounds) -> int:
        most = bounds.container.most
        clamped = max(value, bounds.floor) if most is None else min(max(value, bounds.floor), most)
        if say:
            say(f"{setting}: {percent}% of {base} is {submitted.spelled(bounds.resource, value)}")
            if clamped != value:
                bound = "floor" if clamped > value else "maximum"
                origin = "LimitRange" if clamped < value or bounds.container.least else "default"
                say(f"Clamped to the {origin} {bound}, {submitted.spelled(bounds.resource, clamped)}")
        return clamped

    def settle(bounds: Bounds, request: int, limit: int | None) -> str | None:
        least, most = request_range(bounds, limit)
        fitted = max(request, least) if most is None else min(max(request, least), most)
        if say and fitted != request:
            cause = "to stay within the limit" if fitted < request else "to keep the LimitRange's ratio"
            say(
                f"The {bounds.resource} request moves to {submitted.spelled(bounds.resource, fitted)} {cause}"
            )
        before = submitted.of(bounds.resource)[0]
        return before if before and millis(before) == fitted else submitted.spelled(bounds.resource, fitted)

    def applies(setting: str, percent: int, amount: int | None, needed: str) -> bool:
        # A limit of 0 means no limit, so it is as absent as a missing one.
        if percent and say and (amount or 0) <= 0:
            say(f"{setting}: skipped, because the container has no {needed}")
        return bool(percent and amount and amount > 0)

    cpu_request_text, cpu_limit_text = submitted.cpu_request, submitted.cpu_limit
    memory_request_text = submitted.memory_request
    first_cpu_request = millis(cpu_request_text) if cpu_request_text else 0
    cpu_limit = millis(cpu_limit_text) if cpu_limit_text else None
    memory_limit = millis(submitted.memory_limit) if submitted.memory_limit else 0
    cpu_request = None

    setting, percent = "memoryRequestToLimitPercent", override.memory_request_to_limit_percent
    if applies(setting, percent, memory_limit, "memory limit"):
        unit = MEBIBYTE if str(submitted.memory_limit).endswith("i") else MEGABYTE
        value = memory_limit * percent // 100 // unit * unit
        memory_request_text = settle(
            memory, step(setting, percent, "the memory limit", value, memory), memory_limit
        )

    setting, percent = "limitCPUToMemoryPercent", override.limit_cpu_to_memory_percent
    if applies(setting, percent, memory_limit, "memory limit"):
        value = step(setting, percent, "one core per GiB", memory_limit * percent * 10 // GIBIBYTE, cpu)
        if value != cpu_limit:
            cpu_limit, cpu_limit_text = value, submitted.spelled("cpu", value)
            cpu_request = first_cpu_request if cpu_request_text else value

    setting, percent = "cpuRequestToLimitPercent", override.cpu_request_to_limit_percent
    if applies(setting, percent, cpu_limit, "CPU limit"):
        cpu_request = step(setting, percent, "the CPU limit", (cpu_limit or 0) * percent // 100, cpu)

    setting, percent = "cpuRequestToRequestPercent", override.cpu_request_to_request_percent
    if applies(setting, percent, first_cpu_request, "CPU request"):
        cpu_request = step(setting, percent, "the submitted request", first_cpu_request * percent // 100, cpu)

    # A request of 0 that no step replaced is valid under a new limit too.
    if cpu_request:
        cpu_request_text = settle(cpu, cpu_request, cpu_limit)
    return Sizes(cpu_request_text, cpu_limit_text, memory_request_text, submitted.memory_limit)
