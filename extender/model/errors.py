"""Failures that are the user's to fix. Their message is shown as it is, with no traceback."""

import msgspec


class PlimsollError(Exception):
    """The base class of errors whose message is written for the user."""


class BadInputError(PlimsollError):
    """A file, a request or an object in one is not what it should be."""


class DeniedError(PlimsollError):
    """Admission or validation refuses an object."""


class NotAllowedError(PlimsollError):
    """RBAC refuses this account, and so nothing is learned about the object."""


class NoVerdictError(PlimsollError):
    """The API server could not judge an object just now."""


class reading:  # noqa: N801
    """A context manager that turns any error in the input into a BadInputError that names `place`.

    It is entered several times for each pod, and `contextlib`'s decorator would cost five times as much.
    """

    def __init__(self, place: str) -> None:
        self._place = place

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, (BadInputError, msgspec.DecodeError, UnicodeError)):
            raise BadInputError(f"{self._place}: {error}") from None
        if isinstance(error, RecursionError):
            raise BadInputError(f"{self._place}: nested too deeply") from None
