"""The shapes of the page's charts. Each is an SVG path, stretched to fit; its axes are text beside it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from math import ceil

import numpy as np

from extender.arrays import Floats

MAX_ROWS, MAX_COLUMNS = 100, 168
_TICKS = 4
UNKNOWN, ABSENT = -1, -2
"""Values in place of a utilization: the node had no sample, or did not exist."""


@dataclass(frozen=True)
class HeatMap:
    """A grid of utilization, with nodes as rows and time as columns."""

    rows: int
    columns: int
    paths: list[str]
    """An SVG path for each shade."""
    unknown: str
    """The SVG path of the cells without samples."""
    nodes_a_row: int


@dataclass(frozen=True)
class Timeline:
    """A time axis for the steps of a history, which may have gaps between them."""

    times: Floats
    """The end of each step, in seconds since the epoch."""
    step_seconds: float

    @property
    def start(self) -> float:
        return float(self.times[0] - self.step_seconds)

    @property
    def seconds(self) -> float:
        return float(self.times[-1] - self.start)

    @property
    def hours_a_column(self) -> int:
        return max(ceil(self.seconds / 3600 / MAX_COLUMNS), ceil(self.step_seconds / 3600))

    def ticks(self) -> list[tuple[float, str]]:
        """A few round times, each as its position in percent and its label."""
        hours = next((h for h in (1, 2, 3, 6, 12, 24, 48, 96) if self.seconds / 3600 / h <= _TICKS), 168)
        moments = np.arange(ceil(self.start / 3600 / hours), self.times[-1] / 3600 / hours) * 3600 * hours
        shape = "%-d %b" if hours >= 24 else "%H:%M"
        return [(self.along(at), f"{datetime.fromtimestamp(at, UTC):{shape}}") for at in moments.tolist()]

    def along(self, moment: float) -> float:
        """The position of a moment on the axis, in percent."""
        return 100 * (moment - self.start) / self.seconds


def shades(ceiling: float) -> list[float]:
    """The utilization above which each shade but the first begins. The last two are over the ceiling."""
    return [*(5 * round(share * ceiling / 5) for share in (0.3, 0.6, 0.8)), ceiling, max(100, ceiling)]


def heat_map(points: Floats, timeline: Timeline, ceiling: float) -> HeatMap:
    """Draw `points`, which is in percent with shape (nodes, steps). A cell shows its highest value.

    A missing sample or step hides a cool shade, but not a hot one.
    """
    bounds, nodes_a_row = shades(ceiling), max(1, ceil(len(points) / MAX_ROWS))
    # A cell takes the highest rank in it: absent (-1), the cool shades, unknown, and then the hot shades.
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
    """A line in a box of 1,000 by 100, which breaks where there is no data. `top` is the y axis's maximum."""
    xs = 1000 * (times - timeline.start) / timeline.seconds
    ys = 100 - 100 * points / top
    follows_on = np.diff(times, prepend=-np.inf) < 1.5 * timeline.step_seconds
    commands = np.where(follows_on, "L", "M").tolist()
    return "".join(f"{command}{x:.1f} {y:.1f}" for command, x, y in zip(commands, xs, ys, strict=True))


def line_over_nodes(points: Floats, top: float) -> str:
    """A stepped line in a box of 1,000 by 100, with a step for each node, from the hottest."""
    heights = 100 - 100 * np.sort(points)[::-1] / top
    steps = (f"V{height:.1f}H{1000 * (node + 1) / len(heights):.1f}" for node, height in enumerate(heights))
    return f"M0 {heights[0]:.1f}{''.join(steps)}"
