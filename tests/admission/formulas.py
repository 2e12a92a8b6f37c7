"""The documented formulas, worked out apart from the engine, to judge how close its results are."""

import copy
import math
from fractions import Fraction

from kubernetes.utils import parse_quantity

UNITS = {"cpu": Fraction(1, 1000), "memory": 1}
FLOORS = {"cpu": Fraction(1, 1000), "memory": 2**20}


def containers(spec):
    return spec.get("initContainers", []) + spec["containers"]


def by_value(resources):
    return {
        side: {name: Fraction(parse_quantity(text)) for name, text in resources.get(side, {}).items()}
        for side in ("limits", "requests")
    }


def values_of(spec):
    return {container["name"]: by_value(container.get("resources", {})) for container in containers(spec)}


def with_values(spec, values):
    spec = copy.deepcopy(spec)
    for container in containers(spec):
        container["resources"] = {
            side: {name: f"{amount * 1000}m" for name, amount in amounts.items()}
            for side, amounts in values[container["name"]].items()
        }
    return spec


def by_formula(settings, limit_ranges, resources):
    """One container after the four steps and their clamps, before any repair."""
    entries = [entry for limits in limit_ranges for entry in limits if entry["type"] == "Container"]

    def result(name, base, setting, unit):
        least, most = (
            [
                Fraction(parse_quantity(entry[bound][name]))
                for entry in entries
                if name in entry.get(bound, {})
            ]
            for bound in ("min", "max")
        )
        value = math.floor(base * settings[setting] / 100 / unit) * unit
        return min([max([value, *(least or [FLOORS[name]])]), *most])

    values = by_value(resources)
    limits, requests = values["limits"], values["requests"]
    first_request, milli = requests.get("cpu"), UNITS["cpu"]
    if settings.get("memoryRequestToLimitPercent") and limits.get("memory"):
        unit = 2**20 if resources["limits"]["memory"].endswith("i") else 10**6
        requests["memory"] = result("memory", limits["memory"], "memoryRequestToLimitPercent", unit)
    if settings.get("limitCPUToMemoryPercent") and limits.get("memory"):
        limits["cpu"] = result("cpu", limits["memory"] / 2**30, "limitCPUToMemoryPercent", milli)
        requests.setdefault("cpu", limits["cpu"])
    if settings.get("cpuRequestToLimitPercent") and limits.get("cpu"):
        requests["cpu"] = result("cpu", limits["cpu"], "cpuRequestToLimitPercent", milli)
    if settings.get("cpuRequestToRequestPercent") and first_request:
        requests["cpu"] = result("cpu", first_request, "cpuRequestToRequestPercent", milli)
    return values
