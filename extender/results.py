"""What the JSON of every command and route has in common."""

import math

import msgspec


class Result(msgspec.Struct, rename="camel"):
    """A part of an answer. Its shares are in points, which are percent of a node's allocatable."""


class Change(Result):
    before: float
    after: float


class Range(Result):
    low: float
    high: float


def points(share: float) -> float:
    return round(100 * float(share), 2)


def seconds_or_none(seconds: float) -> float | None:
    return round(float(seconds), 1) if math.isfinite(seconds) else None
