"""The chart of the trace benchmark."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.traces.simulation import Figures

_COLOURS = {
    "default scheduler": "#8c959f",
    "Koordinator": "#d4a72c",
    "Trimaran": "#bf8bd1",
    "Plimsoll": "#0969da",
}
_PANELS = [
    ("hot_node_time", "Time over the ceiling", "percent of node-time over 85%", "%.2f"),
    ("cpu_sd", "Spread of CPU", "sd between nodes, in points", "%.1f"),
    ("memory_sd", "Spread of memory", "sd between nodes, in points", "%.1f"),
]


def draw(results: Mapping[str, Mapping[str, Figures]], path: Path) -> None:
    """Save the chart of `results`, which is keyed by scenario and then by scheduler."""
    figure = Figure(figsize=(9, 1.1 + 0.75 * len(results)), layout="constrained")
    panels = figure.subplots(1, len(_PANELS), sharey=True)
    for panel, (field, title, unit, form) in zip(panels, _PANELS, strict=True):
        for place, (name, colour) in enumerate(_COLOURS.items()):
            rows = [row + 0.2 * (place - 1.5) for row in range(len(results))]
            values = [getattr(by_scheduler[name], field) for by_scheduler in results.values()]
            label = name if name == "Plimsoll" else f"{name} (modelled)"
            panel.bar_label(
                panel.barh(rows, values, 0.19, color=colour, label=label), fmt=form, padding=2, size=8
            )
        panel.set_title(title)
        panel.set_xlabel(unit, size=9)
        panel.spines[["top", "right"]].set_visible(False)
        panel.margins(x=0.14, y=0.02)
    panels[0].set_yticks(range(len(results)), list(results))
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    # The same results should give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "plimsoll"}):
        figure.savefig(path, dpi=130, metadata={"Date": None})
