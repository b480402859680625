"""Renders a `Report` for people. `report/command.py` calls it.

Start with `text.py`, for the terminal. `page.py` fills in `report.html`, with the SVG paths of `charts.py`.
Both take their wording from the three `*_sentences.py` modules and `next_steps.py`, and the advice on
requests from `rightsize/output/`.
"""
