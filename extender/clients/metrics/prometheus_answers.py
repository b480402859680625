"""What Prometheus and compatible stores answer: series, errors and warnings."""

import re
from collections.abc import Mapping

import msgspec
import numpy as np

from extender.arrays import Floats

Labels = Mapping[str, str]

# No store has a code that tells a query that is too large from one that is wrong, so the message must.
_LIMIT_MESSAGES = (
    # Prometheus, and the stores that embed its engine
    r"too many samples|exceeded maximum resolution|query timed out|deadline exceeded",
    # Thanos
    r"exceeded (chunks|series|samples|bytes) limit|limit \d+ violated",
    # Cortex, Amazon's service and Mimir
    r"query hit the |query exceeded the |time range exceeds the limit|err-mimir-max-",
    # VictoriaMetrics
    r"-search\.max(Samples|Unique|Series|Points|Memory|Response|QueryLen)|not enough memory|timeout exceeded",
    r"matching timeseries exceeds",
)
_LIMIT = re.compile("|".join(_LIMIT_MESSAGES), re.IGNORECASE)
# The first two remark on the query. The last is Thanos's, for a time of which it has kept nothing.
_HARMLESS_WARNINGS = ("PromQL info", "PromQL warning", "No StoreAPIs matched")
_MAX_MESSAGE_LENGTH = 400


class Sample(msgspec.Struct, gc=False):
    """One element of an instant vector."""

    metric: dict[str, str]
    value: tuple[float, str]
    """The query's time in seconds since the epoch, and the value as a string."""


class _Series(msgspec.Struct, gc=False):
    metric: dict[str, str]
    values: msgspec.Raw = msgspec.Raw(b"[]")


class _Result(msgspec.Struct, rename="camel"):
    result_type: str
    result: list[msgspec.Raw] | None


class _GoogleError(msgspec.Struct):
    message: str = ""


class QueryAnswer(msgspec.Struct, rename="camel"):
    """The body of a response. Its series are decoded later, one at a time, to save memory."""

    data: _Result | None = None
    error: str | _GoogleError | None = None
    warnings: list[str] | None = None
    is_partial: bool = False
    """Set by a VictoriaMetrics cluster."""

    @property
    def error_message(self) -> str:
        return self.error.message if isinstance(self.error, _GoogleError) else self.error or ""

    @property
    def why_partial(self) -> str:
        """Why series may be missing, or "" if none are. A warning of an unknown kind counts as a reason."""
        reasons = [text for text in self.warnings or () if not text.startswith(_HARMLESS_WARNINGS)]
        return "; ".join(reasons) or ('"isPartial": true' if self.is_partial else "")


def is_about_a_limit(message: str) -> bool:
    """Whether a store's message says that a smaller query might succeed."""
    return _LIMIT.search(message) is not None


def shortened(message: str) -> str:
    """A store's message as one short line, without any query that it quotes."""
    without_query = re.sub(r'"(?:[^"\\]|\\.)*"', lambda quoted: _unless_long(quoted[0]), message)
    text = " ".join("".join(char if char.isprintable() else " " for char in without_query).split())
    if len(text) <= _MAX_MESSAGE_LENGTH:
        return text
    # Go wraps errors from the left, so the cause is at the end.
    return f"{text[: _MAX_MESSAGE_LENGTH // 4]} ... {text[-_MAX_MESSAGE_LENGTH * 3 // 4 :]}"


def _unless_long(quoted: str) -> str:
    return quoted if len(quoted) <= 80 else '"..."'


decode_sample = msgspec.json.Decoder(Sample).decode
_decode_series = msgspec.json.Decoder(_Series).decode
_decode_numbers = msgspec.json.Decoder(list[float | None]).decode


def decode_series(raw: msgspec.Raw) -> tuple[Labels, Floats]:
    """A series' labels, and its points with shape (samples, 2). An infinite value becomes NaN."""
    series = _decode_series(raw)
    # One flat list of numbers decodes much faster than a list of [time, "value"] pairs.
    text = bytes(series.values).translate(None, b'[]"')
    if b"N" in text or b"I" in text:
        text = re.sub(rb"NaN|[+-]?Inf", b"null", text)
    numbers = _decode_numbers(b"[%b]" % text)
    if len(numbers) % 2:
        raise msgspec.DecodeError("a point must be a time and a value")
    return series.metric, np.fromiter(numbers, float, len(numbers)).reshape(-1, 2)
