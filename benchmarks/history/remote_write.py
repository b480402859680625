"""Prometheus's remote-write protocol, which loads a week of samples far sooner than promtool does."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import urllib3

from extender.arrays import Floats, Ints

_SAMPLES_A_REQUEST = 300_000
_HEADERS = {"Content-Encoding": "snappy", "Content-Type": "application/x-protobuf"}
# A sample's encoding has a fixed size, since every time from 1971 to 2109 is a varint of six bytes.
_SAMPLE = np.dtype([("start", "S3"), ("value", "<f8"), ("time_tag", "u1"), ("time", "u1", 6)])


class TimeSeries(NamedTuple):
    """Some consecutive samples of one series."""

    labels: Mapping[str, str]
    """The metric's name is under `__name__`."""
    milliseconds: Ints
    values: Floats


def remote_write(url: str, series: Iterable[TimeSeries]) -> None:
    """Send the samples. Prometheus refuses any that are over an hour older than the newest that it has."""
    messages, samples = [], 0
    for one in series:
        messages.append(_field(1, _encoded(one)))
        samples += len(one.values)
        if samples >= _SAMPLES_A_REQUEST:
            _post(url, b"".join(messages))
            messages, samples = [], 0
    if messages:
        _post(url, b"".join(messages))


def _post(url: str, message: bytes) -> None:
    # Snappy's format allows one literal with no compression.
    body = _varint(len(message)) + b"\xfc" + (len(message) - 1).to_bytes(4, "little") + message
    response = urllib3.request("POST", f"{url}/api/v1/write", body=body, headers=_HEADERS, timeout=300)
    if response.status >= 300:
        raise RuntimeError(f"{url} refused the samples: {response.data.decode()}")


def _encoded(series: TimeSeries) -> bytes:
    labels = (
        _field(1, _field(1, name.encode()) + _field(2, value.encode()))
        for name, value in sorted(series.labels.items())
    )
    samples = np.empty(len(series.values), _SAMPLE)
    samples["start"], samples["value"], samples["time_tag"] = b"\x12\x10\x09", series.values, 0x10
    samples["time"] = series.milliseconds[:, None] >> np.arange(0, 42, 7) & 0x7F | [0x80] * 5 + [0]
    return b"".join(labels) + samples.tobytes()


def _field(number: int, content: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
