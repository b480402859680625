"""A pod's namespace and labels, encoded as one string to save memory."""

from collections.abc import Mapping
from itertools import islice

from extender.model.constraints.complexity_limits import MAX_LABELS

NAMESPACE = ""
"""A pod's namespace is kept as a label under this key, which no real label can have."""


def as_text(namespace: str, labels: Mapping[str, str] | None) -> str:
    """Encode as key=value lines, with a newline before each.

    One string takes a third of the memory of a dict, and pods with equal labels can share it.
    """
    pairs = map("=".join, islice((labels or {}).items(), MAX_LABELS))
    return "\n".join(["", f"{NAMESPACE}={namespace}", *pairs])


def value_in(text: str, key: str) -> str | None:
    """Return a label's value from the result of `as_text`."""
    _, found, rest = text.partition(f"\n{key}=")
    return rest.partition("\n")[0] if found else None


def pairs_in(text: str) -> list[tuple[str, str]]:
    return [(key, value) for key, _, value in (line.partition("=") for line in text.split("\n")[1:])]
