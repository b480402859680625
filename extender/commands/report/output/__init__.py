"""Renders a `Report` for people. `report/command.py` calls it.

Start with `text.py`, for the terminal. `page.py` fills in `report.html`, with the SVG paths of `charts.py`.
Both lay out the same parts, in this order: `compare_at.py`, `summary.py` (the headline and the bill),
`pools.py` (a row for each pool), `next_steps.py`, and `details.py` (what `--verbose` adds).
"""
