"""What the JSON of every command and route has in common."""

import math

import msgspec


class Result(msgspec.Struct, rename="camel"):
    """The base class of JSON output. Field names become camelCase keys, and shares are in percent."""


class Change(Result):
    """One figure before and after a change."""

    before: float
    after: float


class Range(Result):
    """The lower and upper bounds of an estimate."""

    low: float
    high: float


def points(share: float) -> float:
    """Convert a share from 0 to 1 to percentage points, with two decimals."""
    return round(100 * float(share), 2)


def seconds_or_none(seconds: float) -> float | None:
    return round(float(seconds), 1) if math.isfinite(seconds) else None
