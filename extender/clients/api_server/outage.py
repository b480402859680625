"""Logging a failure that repeats."""

import threading

from extender import logs


class OutageLog:
    """Logs each cause of failure once across callers and retries, and `recovery` when all work again."""

    def __init__(self, recovery: str) -> None:
        self._recovery = recovery
        self._lock = threading.Lock()
        self._causes: dict[str, str] = {}

    def failed(self, caller: str, cause: str) -> None:
        with self._lock:
            if cause not in self._causes.values():
                logs.warning(f"{cause}; retrying")
            self._causes[caller] = cause

    def worked(self, caller: str) -> None:
        with self._lock:
            if self._causes.pop(caller, None) and not self._causes:
                logs.info(self._recovery)
