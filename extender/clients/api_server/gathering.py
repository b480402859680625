"""Telling when a streamed answer has been read to its present end, so that more can be left to gather."""

import io
from collections.abc import Callable
from typing import Any

import urllib3
from urllib3.util import wait_for_read

_BUFFER_BYTES = 2**17


class _Source(io.RawIOBase):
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
    """Only a reader under the buffers can tell that they are empty, and urllib3 has no public way in.

    `make bench PARTS=watch` shows what doing without would cost.
    """
    answer = response._original_response  # type: ignore[attr-defined]
    if not answer.isclosed():
        answer.fp = io.BufferedReader(_Source(answer.fp, caught_up), _BUFFER_BYTES)
