"""Quantities in YuniKorn's grammar, which is stricter than Kubernetes': whole numbers only."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

from ykconsole.engine.k8s import quantity
from ykconsole.engine.k8s.objects import Spec
from ykconsole.engine.k8s.resources import pod_totals
from ykconsole.engine.queues.names import SPACES, quoted

VCORE = "vcore"
INT64_MAX = 2**63 - 1

# Resource name to amount: thousandths of a core for vcore, bytes for memory, otherwise a count.
Amounts = dict[str, int]

_BINARY = {suffix + "i": 1024**power for power, suffix in enumerate("KMGTPE", 1)}
_DECIMAL = {suffix: 1000**power for power, suffix in enumerate("kMGTPE", 1)}
_SCALES = {"": 1} | _BINARY | _DECIMAL
_LARGEST_FIRST = sorted(_SCALES.items(), key=lambda item: -item[1])
_AMOUNT = re.compile(r"([0-9]+)[\t\n\f\r ]*([a-zA-Z]{0,2})")
_FRACTION = re.compile(r"([0-9]{0,18})\.([0-9]{1,18}) *([a-zA-Z]{0,2})")


@lru_cache(maxsize=1024)
def parse_amount(name: str, text: str) -> int:
    """Parse a quantity, or raise ValueError with advice on how to write it."""
    found = _AMOUNT.fullmatch(text.strip(SPACES))
    scale = _scale(name, found[2]) if found else None
    if not found or not scale:
        raise ValueError(f"{quoted(text)} is not a quantity to YuniKorn: {_advice(name, text)}")
    digits = found[1].lstrip("0") or "0"
    if len(digits) > 19 or (amount := int(digits) * scale) > INT64_MAX:
        raise ValueError(f"{quoted(text)} is too large: it does not fit in 64 bits")
    return amount


def _scale(name: str, suffix: str) -> int | None:
    if name != VCORE:
        return _SCALES.get(suffix)
    return 1 if suffix == "m" else _SCALES.get(suffix, 0) * 1000


def _advice(name: str, text: str) -> str:
    if (found := _FRACTION.fullmatch(text)) and (scale := _scale(name, found[3])):
        amount, rest = divmod(int(found[1] + found[2]) * scale, 10 ** len(found[2]))
        if not rest and amount <= INT64_MAX:
            return f"it takes whole numbers only, so write {format_amount(name, amount)}"
    if name == VCORE:
        return "write whole cores, such as 4, or thousandths, such as 500m"
    return f"write a whole number, alone or with one of {' '.join([*_DECIMAL, *_BINARY])}"


def format_amount(name: str, amount: int) -> str:
    """Format an amount in its shortest exact form."""
    if name == VCORE:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and is_size(name):
        suffix, scale = next(item for item in _LARGEST_FIRST if amount % item[1] == 0)
        return f"{amount // scale}{suffix}"
    return str(amount)


def describe_number(name: str, amount: int) -> str:
    """Format an amount for a sentence: cores as a decimal, and awkward sizes rounded."""
    if name == VCORE:
        return f"{amount / 1000:.3f}".rstrip("0").rstrip(".")
    if is_size(name):
        exact = quantity.format_memory(amount)
        return exact if len(exact) <= 6 or amount < 2**30 else f"{amount / 2**30:,.2f}Gi"
    return str(amount)


def describe_amount(name: str, amount: int) -> str:
    return f"{describe_number(name, amount)} {'CPU' if name == VCORE else name}"


def describe_request(asked: Amounts) -> str:
    parts = (describe_amount(name, amount) for name, amount in sorted(asked.items()) if name != "pods")
    return " and ".join(parts) or "a pod slot"


def other_resources(amounts: Mapping[str, int]) -> Amounts:
    """Return the amounts that are not zero, without CPU, memory and the count of pods."""
    return {name: each for name, each in amounts.items() if each and name not in (VCORE, "memory", "pods")}


def is_size(name: str) -> bool:
    return name in ("memory", "ephemeral-storage") or name.startswith("hugepages-")


def parse_quantities(texts: Mapping[str, str]) -> Amounts:
    """Parse Kubernetes quantities, and use the scheduler's resource names. Raises ValueError."""
    return {
        VCORE if name == "cpu" else name: (quantity.millis if name == "cpu" else quantity.whole)(text)
        for name, text in texts.items()
    }


def request_of(spec: Spec, overhead: Mapping[str, str] | None = None) -> Amounts:
    """Return what a pod asks the scheduler for. Raises ValueError if a quantity is out of range."""
    asked = {VCORE if name == "cpu" else name: amount for name, amount in pod_totals(spec).items() if amount}
    add_to(asked, parse_quantities(overhead or {}))
    return asked | {"pods": 1}


def read_amounts(texts: Mapping[str, str] | None) -> Amounts:
    """Parse a map of quantities, and skip invalid ones. A draft may have them; validation reports them."""
    amounts = {}
    for name, text in (texts or {}).items():
        with suppress(ValueError):
            amounts[name] = parse_amount(name, text)
    return amounts


def unless_all_zero(amounts: Amounts) -> Amounts:
    """Return the amounts, or {} if all are zero: the scheduler treats such a max or guarantee as unset."""
    return amounts if any(amounts.values()) else {}


def min_amounts(first: Amounts, second: Amounts) -> Amounts:
    """Return the smaller bound for each resource. A resource that is missing from a bound is unlimited."""
    if not first or not second:
        return first or second
    return first | {name: min(amount, first.get(name, amount)) for name, amount in second.items()}


def exceeded_resources(amounts: Amounts, bound: Amounts) -> list[str]:
    """Return the names of the resources for which `amounts` exceeds `bound`."""
    return [name for name, amount in amounts.items() if amount > bound.get(name, amount)]


def add_to(total: Amounts, amounts: Amounts, times: int = 1) -> None:
    for name, amount in amounts.items():
        total[name] = min(total.get(name, 0) + amount * times, INT64_MAX)
