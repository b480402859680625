"""`plimsoll rightsize -o csv`: a row for each container that changes."""

import csv
import io
from collections.abc import Callable

from extender.commands.rightsize.output.details import notes_on
from extender.commands.rightsize.results import RequestChange, Rightsizing
from extender.logs import printable

_Cell = str | float | None
_FORMULA_SIGNS = ("=", "+", "-", "@")


def _mib(amount: int | None) -> float | None:
    return None if amount is None else round(amount / 2**20, 1)


_COLUMNS: dict[str, Callable[[RequestChange], _Cell]] = {
    "namespace": lambda change: change.workload.split("/", 2)[0],
    "kind": lambda change: change.workload.split("/", 2)[1],
    "name": lambda change: change.workload.split("/", 2)[2],
    "container": lambda change: change.container,
    "pods": lambda change: change.pods,
    "cpu_used_m": lambda change: change.observed_cpu,
    "cpu_request_m": lambda change: change.cpu.old if change.cpu else None,
    "new_cpu_request_m": lambda change: change.cpu.to if change.cpu else None,
    "cpu_limit_m": lambda change: change.cpu_limit,
    "memory_used_mib": lambda change: _mib(change.observed_memory),
    "memory_request_mib": lambda change: _mib(change.memory.old) if change.memory else None,
    "new_memory_request_mib": lambda change: _mib(change.memory.to) if change.memory else None,
    "memory_limit_mib": lambda change: _mib(change.memory_limit),
    "new_memory_limit_mib": lambda change: _mib(change.new_memory_limit),
    "hpa_target_percent": lambda change: change.hpa_target.old if change.hpa_target else None,
    "new_hpa_target_percent": lambda change: change.hpa_target.to if change.hpa_target else None,
    "share_of_saving_percent": lambda change: change.share_of_saving,
    "monthly_saving": lambda change: change.monthly_saving,
    "notes": lambda change: "; ".join(notes_on(change)),
}


def as_csv(result: Rightsizing) -> str:
    text = io.StringIO()
    # Text is quoted, since some spreadsheets also split at semicolons.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(_COLUMNS)
    writer.writerows([_inert(cell(change)) for cell in _COLUMNS.values()] for change in result.changes)
    return text.getvalue()


def _inert(cell: _Cell) -> _Cell:
    """An apostrophe keeps a spreadsheet from reading text as a formula."""
    if not isinstance(cell, str):
        return cell
    return "'" * cell.lstrip().startswith(_FORMULA_SIGNS) + printable(cell)
