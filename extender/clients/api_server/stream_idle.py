"""Detecting that a watch has no more data for now, so that its reader can pause and batch events."""

import io
from collections.abc import Callable
from typing import Any

import urllib3
from urllib3.util import wait_for_read

_BUFFER_BYTES = 2**17


class _NotifyingReader(io.RawIOBase):
    """A socket reader that calls `caught_up` whenever its next read would block."""

    def __init__(self, source: Any, caught_up: Callable[[], None]) -> None:
        self._source, self._caught_up = source, caught_up
        self._has_begun = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._has_begun and not wait_for_read(self._source, timeout=0):
            self._caught_up()
        self._has_begun = True
        data = self._source.read1(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._source.close()
        super().close()


def call_before_waiting(response: urllib3.BaseHTTPResponse, caught_up: Callable[[], None]) -> None:
    """Call `caught_up` each time that all the data received so far has been read.

    Only a reader below the buffers can tell that they are empty, and urllib3 has no public API for that.
    `make bench PARTS=watch` measures what this saves.
    """
    http_response = response._original_response  # type: ignore[attr-defined]
    if not http_response.isclosed():
        http_response.fp = io.BufferedReader(_NotifyingReader(http_response.fp, caught_up), _BUFFER_BYTES)
