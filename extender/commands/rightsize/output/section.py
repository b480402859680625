"""A part of the output, before it is laid out for a terminal or a page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Entry(NamedTuple):
    """A short heading, and the lines under it."""

    heading: str
    lines: Sequence[str]


@dataclass(frozen=True)
class Section:
    """A title, and then a table, entries and notes. Any of them may be empty."""

    title: str
    columns: Sequence[str] = ()
    """The first two hold names, and the rest figures, unless `name_columns` says otherwise."""
    rows: Sequence[Sequence[str]] = ()
    entries: Sequence[Entry] = ()
    notes: Sequence[str] = ()
    name_columns: int = 2
    ends_in_text: bool = False
    """Whether the last column, after the figures, holds text."""

    @property
    def align(self) -> str:
        """A < or a > for each column."""
        sides = ("<" * self.name_columns).ljust(len(self.columns), ">")[: len(self.columns)]
        return f"{sides[:-1]}<" if self.ends_in_text else sides


def pool_name(name: str, pools: int) -> str:
    """A cluster without pools has one, which is shown as "all"."""
    return "all" if pools == 1 and name == "unlabelled" else name


def short_name(workload: str) -> str:
    """namespace/Kind/name, without the kind if that is Deployment."""
    return workload.replace("/Deployment/", "/", 1)


def money(amount: float | None) -> str:
    return "" if amount is None else f"{amount:,.0f}"


def number_of_nodes(nodes: float) -> str:
    """A mean need not be whole. From 100 up it is rounded."""
    return f"{nodes:,.0f}" if nodes >= 100 else f"{round(nodes, 1):g}"


def count_of_nodes(nodes: float) -> str:
    number = number_of_nodes(nodes)
    return f"{number} node{'' if number == '1' else 's'}"
