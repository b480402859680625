"""Structured logging: one line for each event, as text or JSON."""

import json
import logging
import traceback
from datetime import UTC, datetime

_logger = logging.getLogger("plimsoll")
_to_json = json.JSONEncoder(default=str).encode


def info(event: str, **fields: object) -> None:
    _logger.info(event, extra={"fields": fields})


def warning(event: str, **fields: object) -> None:
    _logger.warning(event, extra={"fields": fields})


def crash(event: str, **fields: object) -> None:
    """Log the exception being handled. It is a bug, so the line says where it was raised."""
    _logger.exception(event, extra={"fields": fields})


def printable(text: str) -> str:
    """Escape control characters, so that a name cannot add a line or send commands to a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _entry(record: logging.LogRecord) -> dict[str, object]:
    entry: dict[str, object] = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "event": record.getMessage(),
        **getattr(record, "fields", {}),
    }
    if record.exc_info and record.exc_info[1]:
        frames = traceback.extract_tb(record.exc_info[2])
        entry["error"] = repr(record.exc_info[1])
        entry["at"] = " < ".join(f"{frame.name}:{frame.lineno}" for frame in reversed(frames))
    return entry


class JsonFormatter(logging.Formatter):
    """Formats an event as one JSON object."""

    def format(self, record: logging.LogRecord) -> str:
        return _to_json(_entry(record))


class TextFormatter(logging.Formatter):
    """Formats an event as its time, level and name, followed by key=value pairs."""

    def format(self, record: logging.LogRecord) -> str:
        entry = _entry(record)
        words = [str(entry.pop(key)) for key in ("time", "level", "event")]
        for key, value in entry.items():
            text = str(value)
            words.append(f"{key}={json.dumps(text, ensure_ascii=False) if ' ' in text else text}")
        return printable(" ".join(words))


FORMATTERS = {"text": TextFormatter, "json": JsonFormatter}


def configure(log_format: str, level: str) -> None:
    """Send our events, and the warnings of libraries, to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(FORMATTERS[log_format]())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    # Every decision writes a line, and none shows its thread, process or source line. See "Optimization"
    # in Python's logging HOWTO.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None
    _logger.setLevel(level.upper())
