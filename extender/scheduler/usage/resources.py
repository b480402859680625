"""The resources whose use is measured. Every table of usage has a row for each, in this order."""

from extender.model.quantity import CPU, MEMORY, Amounts

MEASURED = (CPU, MEMORY)
ROW = {resource: row for row, resource in enumerate(MEASURED)}


def in_rows(amounts: Amounts) -> tuple[int, ...]:
    """Return the amounts of the measured resources, in the order of `MEASURED`."""
    return tuple([amounts.get(resource, 0) for resource in MEASURED])
