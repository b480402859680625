"""Kubernetes quantities, such as `250m` and `2Gi`, in exact integer arithmetic."""

import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from math import ceil

from extender.model.errors import BadInputError

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"

Quantity = str | int | float
Amounts = Mapping[str, int]
"""Resource name to amount: millicores for CPU, whole units for the rest."""

NANO = 10**9
LARGEST_AMOUNT = 2**63 - 1
"""kube-scheduler keeps an amount in 64 bits, and so does numpy."""
_MAX_LENGTH = 64
_SUFFIXES: dict[str, int] = {
    **{suffix: 1000**power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"])},
    **{f"{letter}i": 1024**power * NANO for power, letter in enumerate("KMGTPE", start=1)},
}
_PATTERN = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d+)|([numkMGTPE]|[KMGTPE]i)?)", re.ASCII)
_ACCELERATOR = re.compile(r"gpu|\b(tpu|npu|ipu|mig|neuron|gaudi|ascend|fpga)", re.IGNORECASE)


def nano_units(quantity: Quantity) -> int:
    """The quantity in billionths, rounded up, which is the precision that Kubernetes keeps."""
    text = str(quantity).strip()
    if len(text) > _MAX_LENGTH:
        raise BadInputError(f"quantity {text[:20]!r}... is longer than {_MAX_LENGTH} characters")
    return _parse(text)


@lru_cache(maxsize=4096)
def _parse(text: str) -> int:
    match = _PATTERN.fullmatch(text)
    if not match:
        raise BadInputError(f"{text!r} is not a quantity (write it like 250m, 2 or 512Mi)")
    number, exponent, suffix = match.groups()
    value: int | Fraction = (int(number) if number.isdigit() else Fraction(number)) * _SUFFIXES[suffix or ""]
    if exponent:
        # Past these bounds the outcome no longer changes, and the power would take forever.
        value *= Fraction(10) ** max(-2 * _MAX_LENGTH, min(int(exponent), 2 * _MAX_LENGTH))
    if value < 0:
        raise BadInputError(f"quantity {text!r} is negative")
    if value > LARGEST_AMOUNT * NANO:
        raise BadInputError(f"quantity {text!r} is too large")
    return ceil(value)


def parse_resources(quantities: Mapping[str, Quantity] | None) -> dict[str, int]:
    """A resource list in billionths, so that it can be summed before it is rounded."""
    parsed = {}
    for resource, quantity in (quantities or {}).items():
        try:
            parsed[resource] = nano_units(quantity)
        except BadInputError as error:
            raise BadInputError(f"{resource}: {error}") from None
    return parsed


def nano_units_per_amount(resource: str) -> int:
    return NANO // 1000 if resource == CPU else NANO


def round_up(nanos: Mapping[str, int]) -> dict[str, int]:
    """Convert billionths to `Amounts`, capped at LARGEST_AMOUNT, which millicores or a sum could exceed."""
    return {
        name: min(-(-value // nano_units_per_amount(name)), LARGEST_AMOUNT) for name, value in nanos.items()
    }


@lru_cache(maxsize=256)
def is_accelerator(resource: str) -> bool:
    """Tell GPUs and their like from other extended resources, such as network interfaces."""
    return "/" in resource and bool(_ACCELERATOR.search(resource))
