"""The thresholds that the scheduler acts on and that `plimsoll top` also words its output by."""

LOW_COVERAGE = 0.8
"""Users are warned if a smaller share of pods has a fresh sample. A few are always too new for one."""

PRESSURE_IGNORED_PERCENT = 10.0
"""Pressure up to this does not count, since a healthy node that reads from its disk waits a little too."""
