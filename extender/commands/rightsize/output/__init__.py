"""What `plimsoll rightsize` prints. `report` and its page print the same sections.

Start with `text.py`, which prints a `Section` of `section.py` in a terminal. `summary.py` has the headline
and each pool's cost, and `details.py` the sections after them. `yaml_patches.py` prints `-o patch`,
`helm_values.py` prints `-o values`, and `spreadsheet.py` prints `-o csv`.
"""
