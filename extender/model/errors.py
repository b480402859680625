"""Failures that are the user's to fix. Their message is shown as it is, with no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec


class PlimsollError(Exception):
    pass


class BadInputError(PlimsollError):
    """A file, a request or an object in one is not what it should be."""


@contextmanager
def reading(place: str) -> Iterator[None]:
    """Turn whatever is wrong with the input read inside into a BadInputError that names `place`."""
    try:
        yield
    except (BadInputError, msgspec.DecodeError, UnicodeError) as error:
        raise BadInputError(f"{place}: {error}") from None
    except RecursionError:
        raise BadInputError(f"{place}: nested too deeply") from None
