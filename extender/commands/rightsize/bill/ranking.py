"""What each cut is worth, and which cuts matter. No placement is involved, so the order is stable."""

from collections.abc import Sequence

import numpy as np

from extender.arrays import Flags, Floats
from extender.commands.rightsize.bill.shapes import Shape
from extender.commands.rightsize.bill.totals import MEASURED_ROWS, Demand, NodeSize, PoolTotals

# The smallest cuts are left out as long as together they are worth no more than this share of all the cuts.
_NEXT_TO_NOTHING = 0.01


def worth_of_cuts(
    totals: PoolTotals, uncut: Demand, cut: Demand, least_nodes: float, shape: Shape | None = None
) -> Floats:
    """By measured resource: the pool's nodes that a millicore or a byte of the cuts saves.

    Cutting a resource is worth nothing once something else fills the nodes. With a `shape`, the result is
    the cost on that shape, still counted in the pool's own nodes.
    """
    size: NodeSize = shape.size if shape else totals.size
    before, after = (totals.nodes_by_row(demand, size) for demand in (uncut, cut))
    reached = np.maximum(after.max(axis=0), least_nodes)
    saved = totals.summarize(np.maximum(before[MEASURED_ROWS], reached)) - totals.summarize(reached)
    released = (uncut.of_pods - cut.of_pods).sum(axis=1) + (uncut.per_node - cut.per_node) * len(totals.nodes)
    worth: Floats = saved / np.maximum(released[MEASURED_ROWS], 1) * (shape.relative_price if shape else 1)
    return worth


def matters(worth: Floats) -> Flags:
    """Which of the cuts with this worth are listed."""
    order = worth.argsort(kind="stable")
    listed = np.zeros(len(worth), bool)
    listed[order] = worth[order].cumsum() > _NEXT_TO_NOTHING * worth.sum()
    return listed


def in_whole_parts(total: int, shares: Sequence[float]) -> list[int]:
    """Divide `total` by `shares`, which add up to 1 or are all 0. The earlier ones get what is left over."""
    running = np.ceil(total * np.cumsum([0, *shares]) - 1e-6).clip(0, total)
    parts: list[int] = np.diff(running).astype(int).tolist()
    return parts
