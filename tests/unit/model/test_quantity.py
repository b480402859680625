from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.model.errors import BadInputError
from extender.model.quantity import nano_units, parse_resources, round_up


def amount(resource, quantity):
    return round_up(parse_resources({resource: quantity}))[resource]


@pytest.mark.parametrize(
    ("quantity", "millicores"),
    [
        ("1", 1000), ("250m", 250), (".5", 500), ("5.", 5000), ("+1", 1000), ("1.15", 1150), ("-0", 0),
        ("1n", 1), ("1000001n", 2), ("1500u", 2), ("1e-3", 1), ("1e-999999999", 1), ("0e999999999", 0),
        (2, 2000), (0.1, 100), (1e-05, 1), (" 1 ", 1000),
    ],
)  # fmt: skip
def test_cpu_rounds_up_to_millicores(quantity, millicores):
    assert amount("cpu", quantity) == millicores


@pytest.mark.parametrize(
    ("quantity", "size"),
    [
        ("1Ki", 1024), ("1.5Gi", 3 * 2**29), ("1k", 1000), ("1M", 10**6), ("1E", 10**18), ("1E3", 1000),
        ("1Ei", 2**60), ("1500m", 2), ("129e6", 129_000_000), (2**53 + 1, 2**53 + 1),
    ],
)  # fmt: skip
def test_memory_rounds_up_to_bytes(quantity, size):
    assert amount("memory", quantity) == size


@pytest.mark.parametrize(
    ("quantity", "cause"),
    [
        *(
            (bad, "not a quantity")
            for bad in ["", "1K", "1e3m", "NaN", "Infinity", "1 Gi", "1GB", "1,5", "٣", "."]
        ),
        (float("nan"), "not a quantity"),
        ("-1", "negative"),
        ("-1n", "negative"),
        ("1e999999999", "too large"),
        ("8Ei", "too large"),
        ("9" * 100_000, "longer than 64"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_quantity_is_refused_by_resource_and_cause(quantity, cause):
    with pytest.raises(BadInputError, match=f"^memory: .*{cause}"):
        amount("memory", quantity)


@given(st.integers(0, 10**9))
def test_spellings_of_one_amount_agree(n):
    assert nano_units(f"{n}k") == nano_units(f"{n}e3") == nano_units(n * 1000) == nano_units(f"{n}000000m")


@given(st.text("0123456789.eE+-mKiG ", max_size=12))
def test_any_text_is_an_amount_or_a_clear_error(text):
    with suppress(BadInputError):
        assert nano_units(text) >= 0
