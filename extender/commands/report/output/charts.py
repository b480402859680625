"""The shapes of the page's charts. Each is an SVG path, stretched to fit; its axes are text beside it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from math import ceil

import numpy as np

from extender.arrays import Floats

MOST_ROWS, MOST_COLUMNS = 100, 168
_TICKS = 4
UNKNOWN, ABSENT = -1, -2
"""In place of a utilization, these say that a node had no sample, and that it was not there."""


@dataclass(frozen=True)
class HeatMap:
    rows: int
    columns: int
    paths: list[str]
    """There is one for each shade."""
    unknown: str
    nodes_a_row: int


@dataclass(frozen=True)
class Timeline:
    """This places the judged steps, which may have gaps between them, along an axis."""

    times: Floats
    step_seconds: float

    @property
    def start(self) -> float:
        return float(self.times[0] - self.step_seconds)

    @property
    def seconds(self) -> float:
        return float(self.times[-1] - self.start)

    @property
    def hours_a_column(self) -> int:
        return max(ceil(self.seconds / 3600 / MOST_COLUMNS), ceil(self.step_seconds / 3600))

    def ticks(self) -> list[tuple[float, str]]:
        """Give a few round times, each with how far along it is, in percent."""
        hours = next((h for h in (1, 2, 3, 6, 12, 24, 48, 96) if self.seconds / 3600 / h <= _TICKS), 168)
        moments = np.arange(ceil(self.start / 3600 / hours), self.times[-1] / 3600 / hours) * 3600 * hours
        shape = "%-d %b" if hours >= 24 else "%H:%M"
        return [(self.along(at), f"{datetime.fromtimestamp(at, UTC):{shape}}") for at in moments.tolist()]

    def along(self, moment: float) -> float:
        return 100 * (moment - self.start) / self.seconds


def shades(ceiling: float) -> list[float]:
    """Give the utilization above which each shade but the first begins. The last two are over the ceiling."""
    return [*(5 * round(share * ceiling / 5) for share in (0.3, 0.6, 0.8)), ceiling, max(100, ceiling)]


def heat_map(points: Floats, timeline: Timeline, ceiling: float) -> HeatMap:
    """`points` is by node and step. A cell shows the highest among its steps and nodes.

    What is unknown hides a cool shade, and not a hot one. So does a step that the timeline lacks.
    """
    bounds, nodes_a_row = shades(ceiling), max(1, ceil(len(points) / MOST_ROWS))
    unknown = len(bounds) - 1
    ranks = np.searchsorted(bounds, points)
    ranks = np.select([points == UNKNOWN, points == ABSENT], [unknown, -1], ranks + (ranks >= unknown))
    by_row = np.maximum.reduceat(ranks, np.arange(0, len(points), nodes_a_row)) if len(points) else ranks
    columns = ((timeline.times - timeline.start - 1) // (3600 * timeline.hours_a_column)).astype(np.intp)
    cells = np.full((columns[-1] + 1, len(by_row)), unknown)
    cells[columns] = -1
    np.maximum.at(cells, columns, by_row.T)
    paths = [list[str]() for _ in range(len(bounds) + 2)]
    for y, row in enumerate(cells.T.tolist()):
        x = 0
        for rank, run in groupby(row):
            width = len(list(run))
            if rank >= 0:
                paths[rank].append(f"M{x} {y}h{width}v1h-{width}z")
            x += width
    drawn = list(map("".join, paths))
    return HeatMap(
        len(by_row), len(cells), drawn[:unknown] + drawn[unknown + 1 :], drawn[unknown], nodes_a_row
    )


def line_over_time(points: Floats, times: Floats, timeline: Timeline, top: float) -> str:
    """Give a line in a box of 1,000 by 100, which breaks where there is no data."""
    x, y = 1000 * (times - timeline.start) / timeline.seconds, 100 - 100 * points / top
    follows = np.diff(times, prepend=-np.inf) < 1.5 * timeline.step_seconds
    return "".join(f"{'ML'[f]}{a:.1f} {b:.1f}" for f, a, b in zip(follows.tolist(), x, y, strict=True))


def line_over_nodes(points: Floats, top: float) -> str:
    """Give a staircase in the same box, with a step for each node, from the hottest."""
    heights = 100 - 100 * np.sort(points)[::-1] / top
    steps = (f"V{height:.1f}H{1000 * (node + 1) / len(heights):.1f}" for node, height in enumerate(heights))
    return f"M0 {heights[0]:.1f}{''.join(steps)}"
